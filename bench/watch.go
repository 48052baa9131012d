package bench

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/weirlog/weir/bench/internal/wire"
	"github.com/weirlog/weir/internal/nodestats"
)

const (
	watchInterval = 250 * time.Millisecond
	// rejoinInterval is used while a follower is timed as it catches up.
	rejoinInterval = 20 * time.Millisecond
)

// watch looks at a trial's topic while the clock runs, and voids the run if it changes.
type watch struct {
	trial *trial
	// admin avoids the follower, whose metadata may be stale just after it starts.
	admin *wire.Admin
	stop  func()
	whole chan struct{} // closed when every replica is first seen in sync

	// These may be read once stop has returned.
	wholeAt    time.Time
	peakMemory float64
}

func (t *trial) startWatch(ctx context.Context, void context.CancelCauseFunc) *watch {
	w := &watch{trial: t, admin: t.adminWithout(t.follower), whole: make(chan struct{})}
	ctx, cancel := context.WithCancel(ctx)
	var task sync.WaitGroup
	w.stop = func() {
		cancel()
		task.Wait()
		w.admin.Close()
	}
	task.Go(func() {
		for {
			interval := watchInterval
			if !t.restarted.IsZero() && w.wholeAt.IsZero() {
				interval = rejoinInterval
			}
			if wire.Sleep(ctx, interval) != nil {
				return
			}
			if err := w.look(ctx); err != nil && ctx.Err() == nil {
				void(err)
				return
			}
		}
	})
	return w
}

func (w *watch) look(ctx context.Context) error {
	t := w.trial
	if err := t.checkRunning(t.absent()); err != nil {
		return err
	}
	for _, id := range t.ids() {
		if used := nodestats.ProcessOf(t.pid(id)).AnonymousBytes; used != nil {
			w.peakMemory = max(w.peakMemory, float64(*used)/mib)
		}
	}
	now, err := w.admin.Topic(ctx, t.topic.Name)
	if err != nil {
		return err
	}
	excused := t.follower
	if !w.wholeAt.IsZero() {
		excused = wire.NoNode
	} else if inSync(now) == nil {
		w.wholeAt = time.Now()
		close(w.whole)
	}
	return checkUnchanged(t.topic, now, excused)
}

// awaitWhole waits for the follower that is catching up.
func (w *watch) awaitWhole(ctx context.Context) error {
	select {
	case <-w.whole:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(wire.Patience):
		return fmt.Errorf("node %d had not caught up %v after the load ended", w.trial.follower, wire.Patience)
	}
}

// checkUnchanged returns the reason why figures taken between two views of a topic
// would not be those of the replication that was asked for.
func checkUnchanged(was, now wire.Topic, excused int32) error {
	if len(now.Partitions) != len(was.Partitions) {
		return fmt.Errorf("the topic went from %d partitions to %d", len(was.Partitions), len(now.Partitions))
	}
	for i, p := range now.Partitions {
		if before := was.Partitions[i].Leader; p.Leader != before {
			return fmt.Errorf("the leader of partition %d changed from node %d to %d", i, before, p.Leader)
		}
	}
	if err := now.CheckInSync(excused); err != nil {
		return fmt.Errorf("the ISR shrank: %w", err)
	}
	return nil
}
