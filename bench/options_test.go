package bench

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirlog/weir/internal/nodestats"
)

func TestPlans(t *testing.T) {
	for name, c := range map[string]struct {
		Options
		floor bool
		want  []string
	}{
		"a sweep leaves out what contradicts itself": {
			Options: Options{Sweep: Sweep{ReplicationFactor: []int{1, 3}, MinISR: []int{1, 3}, Acks: []string{"all", "-1"}}},
			want:    []string{"acks=all rf=1 16KiB", "acks=all rf=3 16KiB minISR=1", "acks=all rf=3 16KiB minISR=3"},
		},
		"rows by name": {
			Options: Options{Suite: "versus", Rows: []string{"zstd", "floor", "16k-0"}}, floor: true,
			want: []string{"acks=0 rf=3 16KiB", "acks=all rf=3 64KiB zstd"},
		},
		"a sweep over rows gives each load once": {
			Options: Options{Rows: []string{"rf1-1", "rf2-1"}, Sweep: Sweep{ReplicationFactor: []int{3}, Partitions: []int{1}}},
			want:    []string{"acks=1 rf=3 16KiB partitions=1"},
		},
	} {
		p, err := c.plan()
		var got []string
		for _, row := range p.rows {
			got = append(got, row.load.String())
		}
		if err != nil || !slices.Equal(got, c.want) || (p.floor != nil) != c.floor {
			t.Errorf("%s: got %q, floor %v, %v", name, got, p.floor, err)
		}
	}
}

func TestEveryRowOfTheDefaultSuiteHasItsOneCopy(t *testing.T) {
	p, err := Options{Duration: time.Hour}.plan()
	if err != nil || len(p.rows) == 0 {
		t.Fatal(p, err)
	}
	for _, row := range p.rows {
		if row.duration != time.Hour || !slices.ContainsFunc(p.rows, func(s scenario) bool { return s.load == row.load.OneCopy() }) {
			t.Errorf("%s lasts %v, or has nothing to be compared with", row.load, row.duration)
		}
	}
}

func TestWrongOptionsSayWhatIsWrong(t *testing.T) {
	forty := slices.Repeat([]int{1}, 40)
	for want, o := range map[string]Options{
		"there are: cost, versus":       {Suite: "fast"},
		"it has: floor, 16k-all":        {Suite: "versus", Rows: []string{"rf1-1"}},
		"acks must be one of":           {Sweep: Sweep{Acks: []string{"1", "2"}}},
		"brotli":                        {Sweep: Sweep{Codec: []string{"brotli"}}},
		"partitions must be from 1":     {Sweep: Sweep{Partitions: []int{0}}},
		"minISR 4 exceeds":              {Sweep: Sweep{MinISR: []int{4}}},
		"with a follower down":          {Sweep: Sweep{ReplicationFactor: []int{1}, Follower: []string{"down"}}},
		"more than 1000 combinations":   {Sweep: Sweep{Partitions: forty, Producers: forty}},
		"the duration must be positive": {Duration: -1},
	} {
		if err := o.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if err := (FailoverOptions{Faults: []string{"flood"}}).Validate(); err == nil || !strings.Contains(err.Error(), "kill, freeze, term") {
		t.Errorf("an unknown fault: %v", err)
	}
}

func TestARunLeavesHalfTheDiskFree(t *testing.T) {
	r := &runner{machine: nodestats.Hardware{DiskFreeBytes: 2 * gib}}
	threeCopies := func(n int64) int64 { return 3 * n }
	if got, err := r.maxBytes(true, threeCopies); err != nil || got != 256*mib {
		t.Errorf("the default shrank to %d, %v", got, err)
	}
	r.opts.MaxBytes = gib
	if got, err := r.maxBytes(true, threeCopies); err == nil {
		t.Errorf("a choice that does not fit became %d", got)
	}
	if got, err := r.maxBytes(false, threeCopies); err != nil || got != gib {
		t.Errorf("this machine's disk bounded another cluster: %d, %v", got, err)
	}
}
