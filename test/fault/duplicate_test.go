package fault_test

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirlog/weir/internal/localcluster"
	"github.com/weirlog/weir/internal/peer"
	"github.com/weirlog/weir/segment/batch"
)

func TestScenario20_DuplicateWaitsForTheHighWatermark(t *testing.T) {
	t.Parallel()
	c := startCluster(t, localcluster.Options{Settings: steady(nil)})
	p, leader := c.createOne(nil), c.Node(1)
	w := c.writer(p)
	committed := w.batch()
	w.commit(committed)

	c.net.cut(cut{from: 1, lane: peer.Stream})
	b := w.batch()
	for _, what := range []string{"the original", "its duplicate"} {
		c.wantError(what, produce(t.Context(), leader, p, acksAll, 200*time.Millisecond, b).err, kerr.RequestTimedOut)
	}
	waiting := w.sendLater(leader, b)
	c.wantOffset("a duplicate of what is committed", w.send(leader, acksAll, committed), 0)
	c.net.heal()
	c.wantOffset("the duplicate that waited", <-waiting, 1)
	c.wantLog(p, numbered(2))
}

func TestScenario21_NewLeaderKnowsDuplicates(t *testing.T) {
	t.Parallel()
	c := startCluster(t, localcluster.Options{Settings: steady(nil)})
	p := c.createOne(nil)
	w := c.writer(p)
	var sent []batch.Batch
	resend := func() {
		t.Helper()
		for i, b := range sent {
			if offset := w.commit(b); offset != int64(i) {
				t.Fatalf("batch %d got offset %d", i, offset)
			}
		}
	}
	for range 5 {
		sent = append(sent, w.batch())
	}
	resend()
	c.kill(1)
	resend()
	c.kill(2, 3)
	c.start(c.ids()...)
	resend()
	c.wantLog(p, numbered(5))
}

func TestScenario21_TruncatedBatchIsNoDuplicate(t *testing.T) {
	t.Parallel()
	c := startCluster(t, localcluster.Options{Settings: steady(nil)})
	p := c.createOne(nil)
	w, other := c.writer(p), c.writer(p)
	first := w.batch()
	w.commit(first)

	c.net.cut(cut{from: 1, lane: peer.Stream})
	second := w.batch()
	c.wantOffset("acks=1", w.send(c.Node(1), acksLeader, second), 1)
	c.kill(1)
	other.write(1)
	c.net.reset()
	c.start(1)
	c.awaitLog(`dropping records that the leader does not have`, 1)

	leader := c.handOver(p)
	if leader.ID != 1 {
		t.Fatalf("node %d leads, and not the one that truncated", leader.ID)
	}
	c.wantOffset("the batch that stayed", w.send(leader, acksAll, first), 0)
	c.wantOffset("the batch that was cut", w.send(leader, acksAll, second), 2)
	c.wantLog(p, []record{{0, 0}, {1, 0}, {2, 1}})
}
