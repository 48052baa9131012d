package fault_test

import (
	"errors"
	"testing"

	"github.com/weirlog/weir/segment/batch"
)

// soundHistory has a record that was sent and never stored, one that was stored and never
// acknowledged, and two answers that overlap.
func soundHistory() *history {
	return &history{
		sent:    5,
		acks:    []ack{{record{0, 0}, 10}, {record{1, 1}, 20}},
		reads:   [][]record{{{0, 0}, {1, 1}, {2, 3}}, {{0, 0}}},
		latests: []sighting{{1, 11, 12}, {3, 30, 31}, {2, 29, 35}, {4, 40, 41}},
		final:   []record{{0, 0}, {1, 1}, {2, 3}, {3, 4}},
	}
}

func TestHistoryChecker(t *testing.T) {
	for _, tc := range []struct {
		name  string
		spoil func(*history)
		want  error
	}{
		{"sound", func(*history) {}, nil},
		{"lost tail", func(h *history) { h.final = h.final[:1] }, errLost},
		{"overwritten", func(h *history) { h.final[1].number = 2 }, errLost},
		{"acknowledged at another offset", func(h *history) { h.acks[1].offset = 2 }, errLost},
		{"doubled", func(h *history) { h.final[3].number = 3 }, errDoubled},
		{"reordered", func(h *history) { h.final[3].number = 2 }, errReordered},
		{"invented", func(h *history) { h.final[3].number = 5 }, errInvented},
		{"garbled", func(h *history) { h.final[3].number = garbled }, errInvented},
		{"gap in the log", func(h *history) { h.final[3].offset = 4 }, errSkipped},
		{"read and then replaced", func(h *history) { h.reads[0][2].number = 2 }, errUncommitted},
		{"read and then cut", func(h *history) { h.reads[1] = append(h.reads[1], record{4, 4}) }, errUncommitted},
		{"consumer skipped", func(h *history) { h.reads[1] = append(h.reads[1], record{2, 3}) }, errSkipped},
		{"consumer repeated", func(h *history) { h.reads[1] = append(h.reads[1], record{0, 0}) }, errSkipped},
		{"latest went back", func(h *history) { h.latests[2].asked = 32 }, errWentBack},
		{"latest behind an acknowledgement", func(h *history) { h.latests[0].offset = 0 }, errWentBack},
		{"latest past the end", func(h *history) { h.latests[3].offset = 5 }, errUncommitted},
	} {
		h := soundHistory()
		tc.spoil(h)
		if err := h.check(); !errors.Is(err, tc.want) {
			t.Errorf("%s: got %v, want %v", tc.name, err, tc.want)
		}
	}
}

func TestReplicaChecker(t *testing.T) {
	at := func(offset int64, epoch int32, value string) stored {
		var b batch.Builder
		b.Add(batch.Record{Value: []byte(value)})
		built, err := b.Build()
		if err != nil {
			t.Fatal(err)
		}
		built.Stamp(offset, epoch)
		return stored{Batch: built}
	}
	a, b, c := at(0, 0, "a"), at(1, 0, "b"), at(2, 1, "c")
	for _, tc := range []struct {
		name  string
		other []stored
		same  bool
	}{
		{"identical", []stored{a, b, c}, true},
		{"longer", []stored{a, b, c, at(3, 1, "d")}, true},
		{"empty", nil, false},
		{"short", []stored{a, b}, false},
		{"hole", []stored{a, c}, false},
		{"other record", []stored{a, at(1, 0, "x"), c}, false},
		{"other epoch", []stored{a, b, at(2, 2, "c")}, false},
	} {
		if err := compareReplicas(map[int32][]stored{1: {a, b, c}, 2: tc.other}, 3); (err == nil) != tc.same {
			t.Errorf("%s: got %v", tc.name, err)
		}
	}
}
