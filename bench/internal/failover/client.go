// Package failover is the client that measures an outage: an idempotent acks=all
// producer that retries at once, and that never waits on a node that has lost its
// partitions. What it sees is the cluster's part of the gap, with no client back-off.
package failover

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirlog/weir/bench/internal/load"
	"github.com/weirlog/weir/bench/internal/result"
	"github.com/weirlog/weir/bench/internal/wire"
	"github.com/weirlog/weir/segment/batch"
)

const (
	// pause lies between an answer and the next send, and is the least gap there can be.
	pause = 5 * time.Millisecond
	// metadataInterval is how often each broker is asked who leads.
	metadataInterval = 20 * time.Millisecond
)

// Client writes numbered records to every partition of a topic, one at a time.
type Client struct {
	topic   wire.Topic
	writers []*writer
	stop    context.CancelFunc
	tasks   sync.WaitGroup
}

// Start begins to write to a topic that is empty. The caller must call Stop.
func Start(ctx context.Context, admin *wire.Admin, topic wire.Topic) (*Client, error) {
	id, epoch, err := admin.NewProducerID(ctx)
	if err != nil {
		return nil, err
	}
	c := &Client{topic: topic}
	ctx, c.stop = context.WithCancel(ctx)
	for i, p := range topic.Partitions {
		w := &writer{topic: topic, partition: int32(i), producerID: id, producerEpoch: epoch, leader: wire.NoNode, leaderEpoch: -1}
		w.learn(p.Leader, p.LeaderEpoch)
		c.writers = append(c.writers, w)
		c.tasks.Go(func() { w.run(ctx) })
	}
	for _, addr := range topic.Addrs {
		c.tasks.Go(func() { c.watch(ctx, addr) })
	}
	return c, nil
}

// Stop ends the writing. A record that is then in flight counts as not sent.
func (c *Client) Stop() {
	c.stop()
	c.tasks.Wait()
}

// watch has a goroutine for each broker, so that one that hangs delays no news.
func (c *Client) watch(ctx context.Context, addr string) {
	for ; ctx.Err() == nil; _ = wire.Sleep(ctx, metadataInterval) {
		conn, err := wire.Dial(ctx, addr, 4<<10)
		if err != nil {
			continue
		}
		for err == nil {
			var resp *kmsg.MetadataResponse
			if resp, err = wire.Call[*kmsg.MetadataResponse](ctx, conn, wire.MetadataRequest(c.topic.Name)); err != nil {
				break
			}
			if topic, err := wire.TopicOf(resp, c.topic.Name); err == nil && len(topic.Partitions) == len(c.writers) {
				for i, p := range topic.Partitions {
					c.writers[i].learn(p.Leader, p.LeaderEpoch)
				}
			}
			err = wire.Sleep(ctx, metadataInterval)
		}
		conn.Close()
	}
}

// AwaitSteady waits until every partition has had a run of acknowledgements since
// the call, or one of them has failed for good.
func (c *Client) AwaitSteady(ctx context.Context) error {
	const run = 40
	var failure error
	from := make([]int, len(c.writers))
	for i, w := range c.writers {
		from[i] = len(w.history().acks)
	}
	err := wire.Await(ctx, 2*pause, func(context.Context) error {
		for i, w := range c.writers {
			h := w.history()
			if h.failure != nil {
				failure = fmt.Errorf("a send to partition %d failed: %w", i, h.failure)
				return nil
			}
			if len(h.acks) < from[i]+run {
				return fmt.Errorf("partition %d takes no writes: %w", i, cmp.Or(h.lastError, errNoAnswer))
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return failure
}

// Gaps gives each partition's longest wait for an acknowledgement that came after from.
func (c *Client) Gaps(from time.Time) []time.Duration {
	gaps := make([]time.Duration, len(c.writers))
	for i, w := range c.writers {
		gaps[i] = longestGap(w.history().acks, from)
	}
	return gaps
}

func longestGap(acks []ack, from time.Time) (longest time.Duration) {
	for i := 1; i < len(acks); i++ {
		if acks[i].at.After(from) {
			longest = max(longest, acks[i].at.Sub(acks[i-1].at))
		}
	}
	return longest
}

// Counts sums up the sends so far.
func (c *Client) Counts() (acknowledged, retries, failed int) {
	for _, w := range c.writers {
		h := w.history()
		acknowledged += len(h.acks)
		retries += h.retries
		if h.failure != nil {
			failed++
		}
	}
	return acknowledged, retries, failed
}

// Audit reads the topic back, after Stop, and compares it with the acknowledgements.
func (c *Client) Audit(ctx context.Context, admin *wire.Admin, topic wire.Topic) (result.Audit, error) {
	ends, err := admin.HighWatermarks(ctx, topic)
	if err != nil {
		return result.Audit{}, err
	}
	logs := make([][]int32, len(ends))
	if _, err := load.Read(ctx, topic, ends, func(p int32, header batch.Batch) {
		logs[p] = append(logs[p], header.BaseSequence())
	}); err != nil {
		return result.Audit{}, err
	}
	var total result.Audit
	for i, w := range c.writers {
		found := audit(w.history().acks, logs[i])
		total.Lost += found.Lost
		total.Doubled += found.Doubled
	}
	return total, nil
}

// audit takes the acknowledgements by sequence number, and the sequence numbers by
// offset. A record that is not at its acknowledged offset counts as lost.
func audit(acks []ack, log []int32) (found result.Audit) {
	for sequence, a := range acks {
		if a.offset < 0 || a.offset >= int64(len(log)) || log[a.offset] != int32(sequence) {
			found.Lost++
		}
	}
	seen := make(map[int32]bool, len(log))
	for _, sequence := range log {
		if seen[sequence] {
			found.Doubled++
		}
		seen[sequence] = true
	}
	return found
}
