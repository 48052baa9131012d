package bench

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weirlog/weir/bench/internal/result"
	"github.com/weirlog/weir/segment/batch"
)

// Options say what [Run] measures. The zero value is the suite "cost".
type Options struct {
	Session
	// Suite is "cost" or "versus". Without one, a Sweep departs from one standard
	// load: acks=all, three replicas, 12 partitions and 16 KiB batches.
	Suite string
	// Rows picks rows of the suite by name.
	Rows []string
	// Sweep is applied to every row.
	Sweep Sweep
	// Duration and Repeats replace those of every row.
	Duration time.Duration
	Repeats  int
	// MaxBytes ends a run early once it has produced that much. The default is 1 GiB
	// on a launched cluster, or less if the disk is short, and 256 MiB on any other.
	MaxBytes int64
	// WarmMemory holds as much touched memory as a run can store, and frees it as the
	// page cache grows. It is for virtual machines that give free memory to their host.
	WarmMemory bool
	// Input is a file whose lines become the records. By default they are generated.
	Input string
}

// Sweep lists values for the parts of a load. Every combination is measured, and
// an empty list leaves that part as it is.
type Sweep struct {
	// Acks holds "0", "1", "all" or "fsync", which is acks=all with flush.messages=1.
	Acks              []string
	ReplicationFactor []int
	MinISR            []int
	Partitions        []int
	// BatchBytes is the size before compression.
	BatchBytes []int
	// RecordBytes of 0 makes each line a record.
	RecordBytes []int
	Codec       []string
	// Producers counts connections to each broker, and InFlight the requests on each.
	Producers  []int
	InFlight   []int
	Idempotent []bool
	// Rate is in requests a second; 0 is as fast as possible.
	Rate []int
	// Consumers wait at the end of the log. CatchUpConsumers start a whole run behind.
	Consumers        []int
	CatchUpConsumers []int
	// Follower holds "up", "down" or "catching-up".
	Follower []string
}

const (
	maxRows       = 1000
	maxRepeats    = 1000
	maxDuration   = 24 * time.Hour
	maxBatchBytes = 16 << 20
)

// Validate returns the error that Run would give for these options, without running anything.
func (o Options) Validate() error {
	_, err := o.plan()
	return err
}

func (o Options) plan() (plan, error) {
	switch {
	case o.Duration < 0 || o.Duration > maxDuration:
		return plan{}, fmt.Errorf("the duration must be positive and at most %v, not %v", maxDuration, o.Duration)
	case o.Repeats < 0 || o.Repeats > maxRepeats:
		return plan{}, fmt.Errorf("repeats must be from 1 to %d, not %d", maxRepeats, o.Repeats)
	case o.MaxBytes < 0:
		return plan{}, fmt.Errorf("the bytes of a run must be positive, not %d", o.MaxBytes)
	}
	p, err := o.suite()
	if err != nil {
		return plan{}, err
	}
	if p.rows, err = o.Sweep.apply(p.rows); err != nil {
		return plan{}, err
	}
	override := func(s *scenario) {
		s.duration, s.repeats = cmp.Or(o.Duration, s.duration), cmp.Or(o.Repeats, s.repeats)
	}
	for i := range p.rows {
		override(&p.rows[i])
	}
	if p.floor != nil {
		override(p.floor)
	}
	return p, nil
}

func (o Options) suite() (plan, error) {
	if o.Suite == "" && len(o.Rows) == 0 && !o.Sweep.Empty() {
		return plan{rows: []scenario{{load: result.Standard(), duration: defaultDuration, repeats: defaultRepeats}}}, nil
	}
	name := cmp.Or(o.Suite, "cost")
	build, ok := suites[name]
	if !ok {
		return plan{}, fmt.Errorf("there is no suite %q; there are: %s", name, strings.Join(slices.Sorted(maps.Keys(suites)), ", "))
	}
	p := build()
	if len(o.Rows) == 0 {
		return p, nil
	}
	names := []string{floorName}
	for _, row := range p.rows {
		names = append(names, row.name)
	}
	for _, wanted := range o.Rows {
		if !slices.Contains(names, wanted) {
			return plan{}, fmt.Errorf("the suite %s has no row %q; it has: %s", name, wanted, strings.Join(names, ", "))
		}
	}
	p.rows = slices.DeleteFunc(p.rows, func(s scenario) bool { return !slices.Contains(o.Rows, s.name) })
	if !slices.Contains(o.Rows, floorName) {
		p.floor = nil
	}
	return p, nil
}

// axis is the ways in which one part of a load is varied.
type axis []func(*result.Load)

func vary[T any](values []T, set func(*result.Load, T)) (a axis) {
	for _, value := range values {
		a = append(a, func(l *result.Load) { set(l, value) })
	}
	return a
}

// Empty reports whether the sweep changes nothing.
func (s Sweep) Empty() bool { return len(s.axes()) == 0 }

func (s Sweep) axes() []axis {
	return slices.DeleteFunc([]axis{
		// The replication factor comes before minISR, whose default it sets.
		vary(s.ReplicationFactor, func(l *result.Load, n int) { l.Replicas, l.MinISR = n, result.DefaultMinISR(n) }),
		vary(s.MinISR, func(l *result.Load, n int) { l.MinISR = n }),
		vary(s.Acks, func(l *result.Load, acks string) {
			if l.Acks = result.Acks(acks); acks == "-1" {
				l.Acks = result.AcksAll
			}
		}),
		vary(s.Partitions, func(l *result.Load, n int) { l.Partitions = n }),
		vary(s.Codec, func(l *result.Load, codec string) { l.Codec = codec }),
		vary(s.BatchBytes, func(l *result.Load, n int) { l.BatchBytes = n }),
		vary(s.RecordBytes, func(l *result.Load, n int) { l.RecordBytes = n }),
		vary(s.Producers, func(l *result.Load, n int) { l.Producers = n }),
		vary(s.InFlight, func(l *result.Load, n int) { l.InFlight = n }),
		vary(s.Idempotent, func(l *result.Load, on bool) { l.Idempotent = on }),
		vary(s.Rate, func(l *result.Load, n int) { l.Rate = n }),
		vary(s.Consumers, func(l *result.Load, n int) { l.Consumers = n }),
		vary(s.CatchUpConsumers, func(l *result.Load, n int) { l.CatchUpConsumers = n }),
		vary(s.Follower, func(l *result.Load, state string) { l.Follower = result.Follower(state) }),
	}, func(a axis) bool { return len(a) == 0 })
}

// apply returns every combination once. One whose parts contradict each other is
// left out, so that minISR and the replication factor can be swept together.
func (s Sweep) apply(rows []scenario) ([]scenario, error) {
	for _, a := range s.axes() {
		if len(rows)*len(a) > maxRows {
			return nil, fmt.Errorf("the sweep has more than %d combinations", maxRows)
		}
		var next []scenario
		for _, row := range rows {
			for _, set := range a {
				varied := row
				if set(&varied.load); varied.load != row.load {
					varied.name = ""
				}
				next = append(next, varied)
			}
		}
		rows = next
	}

	var kept []scenario
	var contradiction error
	for _, row := range rows {
		if err := checkParts(row.load); err != nil {
			return nil, err
		}
		if err := checkWhole(row.load); err != nil {
			contradiction = err
		} else if !slices.ContainsFunc(kept, func(k scenario) bool { return k.load == row.load }) {
			kept = append(kept, row)
		}
	}
	if len(kept) == 0 {
		return nil, contradiction
	}
	return kept, nil
}

func checkParts(l result.Load) error {
	within := func(what string, n, least, most int) error {
		if n < least || n > most {
			return fmt.Errorf("%s must be from %d to %d, not %d", what, least, most, n)
		}
		return nil
	}
	oneOf := func(what, value string, choices ...string) error {
		if !slices.Contains(choices, value) {
			return fmt.Errorf("%s must be one of %s, not %q", what, strings.Join(choices, ", "), value)
		}
		return nil
	}
	_, codecErr := batch.ParseCodec(l.Codec)
	return errors.Join(
		oneOf("acks", string(l.Acks), "0", "1", "all", "fsync"),
		oneOf("the follower", string(l.Follower), "up", "down", "catching-up"),
		codecErr,
		within("the replication factor", l.Replicas, 1, 32),
		within("minISR", l.MinISR, 1, 32),
		within("partitions", l.Partitions, 1, 100_000),
		within("the batch size", l.BatchBytes, 1, maxBatchBytes),
		within("the record size", l.RecordBytes, 0, maxBatchBytes),
		within("producers", l.Producers, 1, 10_000),
		within("requests in flight", l.InFlight, 1, 500),
		within("the rate", l.Rate, 0, 1_000_000),
		within("consumers", l.Consumers, 0, 100),
		within("catch-up consumers", l.CatchUpConsumers, 0, 100),
	)
}

func checkWhole(l result.Load) error {
	switch {
	case l.MinISR > l.Replicas:
		return fmt.Errorf("minISR %d exceeds the replication factor %d", l.MinISR, l.Replicas)
	case l.Follower != result.FollowerUp && l.MinISR >= l.Replicas:
		return fmt.Errorf("with a follower %s, the replication factor %d must exceed minISR %d", l.Follower, l.Replicas, l.MinISR)
	}
	return nil
}
