package fault_test

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"
)

// A history is what the clients of one partition saw. It has one producer, which numbers its
// records from 0.
type history struct {
	sent    int64
	acks    []ack
	reads   [][]record // by consumer, each of which starts at offset 0
	latests []sighting
	final   []record // the whole log, once all was quiet
}

type record struct{ offset, number int64 }

type ack struct {
	record
	at time.Duration
}

// A sighting is an answer about the latest offset.
type sighting struct {
	offset          int64
	asked, answered time.Duration
}

// The ways in which a history can be wrong.
var (
	errLost        = errors.New("an acknowledged record was lost")
	errDoubled     = errors.New("a record was doubled")
	errReordered   = errors.New("records were reordered")
	errInvented    = errors.New("a record was never sent")
	errSkipped     = errors.New("offsets were skipped or repeated")
	errUncommitted = errors.New("something uncommitted was shown")
	errWentBack    = errors.New("the latest offset went back")
)

// check returns the first breach of each rule.
func (h *history) check() error {
	return errors.Join(h.checkFinal(), h.checkAcks(), h.checkReads(), h.checkLatests())
}

func (h *history) holds(r record) bool {
	return r.offset >= 0 && r.offset < int64(len(h.final)) && h.final[r.offset] == r
}

func (h *history) checkFinal() error {
	seen := make([]bool, h.sent)
	for i, r := range h.final {
		switch {
		case r.offset != int64(i):
			return fmt.Errorf("%w: the final log has offset %d in place of %d", errSkipped, r.offset, i)
		case r.number < 0 || r.number >= h.sent:
			return fmt.Errorf("%w: %+v", errInvented, r)
		case seen[r.number]:
			return fmt.Errorf("%w: %+v", errDoubled, r)
		case i > 0 && r.number < h.final[i-1].number:
			return fmt.Errorf("%w: %+v follows %+v", errReordered, r, h.final[i-1])
		}
		seen[r.number] = true
	}
	return nil
}

func (h *history) checkAcks() error {
	for _, a := range h.acks {
		if !h.holds(a.record) {
			return fmt.Errorf("%w: %+v, acknowledged after %v", errLost, a.record, a.at)
		}
	}
	return nil
}

func (h *history) checkReads() error {
	for consumer, reads := range h.reads {
		for i, r := range reads {
			if !h.holds(r) {
				return fmt.Errorf("%w: consumer %d read %+v, which the final log lacks", errUncommitted, consumer, r)
			}
			if r.offset != int64(i) {
				return fmt.Errorf("%w: consumer %d read offset %d in place of %d", errSkipped, consumer, r.offset, i)
			}
		}
	}
	return nil
}

// checkLatests holds each answer to all that any client knew before it asked. Answers that
// overlap in time may come in any order.
func (h *history) checkLatests() error {
	known := slices.Clone(h.latests)
	for _, a := range h.acks {
		known = append(known, sighting{offset: a.offset + 1, answered: a.at})
	}
	slices.SortFunc(known, func(a, b sighting) int { return cmp.Compare(a.answered, b.answered) })
	var floor sighting
	for _, s := range slices.SortedFunc(slices.Values(h.latests), func(a, b sighting) int { return cmp.Compare(a.asked, b.asked) }) {
		for ; len(known) > 0 && known[0].answered < s.asked; known = known[1:] {
			if known[0].offset > floor.offset {
				floor = known[0]
			}
		}
		if s.offset < floor.offset {
			return fmt.Errorf("%w: to %d when asked after %v, from %d after %v", errWentBack, s.offset, s.asked, floor.offset, floor.answered)
		}
		if s.offset > int64(len(h.final)) {
			return fmt.Errorf("%w: the latest offset was %d, and the final log ends at %d", errUncommitted, s.offset, len(h.final))
		}
	}
	return nil
}
