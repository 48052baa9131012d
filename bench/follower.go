package bench

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/weirlog/weir/bench/internal/result"
	"github.com/weirlog/weir/bench/internal/wire"
)

// stopFollower stops a node cleanly, so that it hands over what it leads and is then
// a follower of every partition that it holds. It spares the controller if it can.
func (t *trial) stopFollower(ctx context.Context) (err error) {
	replicas := t.topic.Partitions[0].Replicas
	for _, id := range replicas {
		if t.follower == wire.NoNode || id != t.topic.Controller {
			t.follower = id
		}
	}
	if err := t.cluster.Stop(t.follower); err != nil {
		return err
	}
	t.topic, err = t.admin.AwaitTopic(ctx, t.topic.Name, func(topic wire.Topic) error { return topic.CheckWithout(t.follower) })
	if err != nil {
		return fmt.Errorf("after node %d stopped: %w", t.follower, err)
	}
	return nil
}

func (t *trial) startFollower(ctx context.Context) error {
	for p, tally := range t.producer.Ledger() {
		if slices.Contains(t.topic.Partitions[p].Replicas, t.follower) {
			t.behind += tally.Bytes
		}
	}
	t.restarted = time.Now()
	return t.cluster.Start(ctx, t.follower)
}

// awaitFollower times a follower that catches up with no other traffic.
func (t *trial) awaitFollower(ctx context.Context) error {
	if _, err := t.admin.AwaitTopic(ctx, t.topic.Name, inSync); err != nil {
		return fmt.Errorf("after node %d started again: %w", t.follower, err)
	}
	t.recordCatchUp(time.Now())
	return nil
}

func (t *trial) recordCatchUp(inSyncAt time.Time) {
	t.figures[result.CatchUpSeconds] = inSyncAt.Sub(t.restarted).Seconds()
	t.figures[result.CatchUpBytes] = float64(t.behind)
}
