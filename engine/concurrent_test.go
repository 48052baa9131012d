package engine

import (
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/weirlog/weir/segment/batch"
)

// Readers, syncs, snapshots and the scrub run beside a writer that also
// truncates, and then beside Close. None may see a wrong byte or report damage.
func TestEverythingAtOnce(t *testing.T) {
	bothWritePaths(t, func(t *testing.T, path func(*rig)) {
		r := onDisk(t, path, withBackground, func(r *rig) { r.config.SegmentBytes = 200 * pairBytes })
		l := r.log
		var group sync.WaitGroup
		var reads atomic.Int64
		untilClosed := func(op func() error) {
			group.Go(func() {
				for r.store.usable() == nil {
					err := op()
					if err != nil && !errors.Is(err, ErrClosed) && !errors.Is(err, ErrOutOfRange) && !errors.Is(err, errMoved) {
						t.Error(err)
						return
					}
				}
			})
		}
		untilClosed(l.Sync)
		untilClosed(l.save)
		untilClosed(func() error { return l.scrub(unpaced) })
		untilClosed(func() error {
			l.Reserve(4 << 10)
			_, _, err := l.MaxTimestamp(l.EndOffset())
			return err
		})
		untilClosed(func() error {
			offset := rand.Int64N(l.EndOffset()+1) &^ 1
			s, err := l.Read(ReadRequest{Offset: offset, Limit: offset + 40, MaxBytes: 2000})
			if err != nil {
				return err
			}
			defer s.Release()
			data, err := s.AppendTo(nil)
			for ; len(data) > 0 && err == nil; offset += 2 {
				var b batch.Batch
				if b, data, err = splitStored(data); err == nil && (b.BaseOffset() != offset || b.MaxTimestamp() != offset) {
					err = errors.New("read the wrong batch")
				}
				reads.Add(1)
			}
			return err
		})
		var want []byte
		for epoch := range int32(12) {
			want = append(want, r.fill(150, epoch)...)
			must(t, l.Truncate(l.EndOffset()-2*rand.Int64N(100)))
			want = span(want, 0, l.EndOffset())
		}
		eventually(t, "something was read", func() bool { return reads.Load() > 0 })
		r.stop()
		group.Wait()
		r.open()
		r.wantLog(want)
	})
}
