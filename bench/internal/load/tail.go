package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/weirlog/weir/bench/internal/wire"
	"github.com/weirlog/weir/segment/batch"
)

var errTailClosed = errors.New("the consumer was closed")

// Tail is a consumer that waits at the end of every partition and times each batch
// from its send. Batches carry no timestamp of their own, which would cost a CRC
// for each send, so the producer announces them and they are known by their CRCs.
type Tail struct {
	latencies *Latencies
	group     *group

	mu      sync.Mutex
	awaited [][]announcement // by partition, oldest first
	pending int
}

type announcement struct {
	crc uint32
	at  time.Time
}

// StartTail starts to read at the given offsets. The caller must call Close.
func StartTail(ctx context.Context, topic wire.Topic, from []int64, latencies *Latencies) (*Tail, error) {
	t := &Tail{latencies: latencies, group: newGroup(ctx), awaited: make([][]announcement, len(from))}
	positions := slices.Clone(from)
	for leader, partitions := range topic.ByLeader() {
		f, err := newFetcher(ctx, topic, leader, positions, t.arrived)
		if err != nil {
			t.Close()
			return nil, err
		}
		t.group.run(func() error {
			defer f.conn.Close()
			defer context.AfterFunc(t.group.ctx, f.conn.Close)()
			for {
				if err := f.fetch(partitions); err != nil {
					return err
				}
			}
		})
	}
	return t, nil
}

func (t *Tail) expect(partition int32, crc uint32, at time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.awaited[partition] = append(t.awaited[partition], announcement{crc, at})
	t.pending++
}

func (t *Tail) arrived(partition int32, header batch.Batch) {
	t.mu.Lock()
	defer t.mu.Unlock()
	queue, crc := t.awaited[partition], crcOf(header)
	// Connections overtake each other only a little, so the match is near the front.
	i := slices.IndexFunc(queue, func(a announcement) bool { return a.crc == crc })
	if i < 0 {
		t.group.cancel(fmt.Errorf("partition %d has a batch at offset %d that was not sent", partition, header.BaseOffset()))
		return
	}
	t.latencies.Record(time.Since(queue[i].at))
	copy(queue[1:], queue[:i])
	t.awaited[partition] = queue[1:]
	t.pending--
}

// Drain waits until every batch that was announced has arrived.
func (t *Tail) Drain() error {
	err := wire.Await(t.group.ctx, time.Millisecond, func(context.Context) error {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.pending > 0 {
			return fmt.Errorf("%d batches never reached a tailing consumer", t.pending)
		}
		return nil
	})
	return cmp.Or(context.Cause(t.group.ctx), err)
}

// Close stops the consumer.
func (t *Tail) Close() {
	t.group.cancel(errTailClosed)
	t.group.tasks.Wait()
}
