package fault_test

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirlog/weir/internal/localcluster"
	"github.com/weirlog/weir/internal/nodestats"
	"github.com/weirlog/weir/internal/peer"
)

func (c *cluster) traffic(id int32) nodestats.Traffic {
	c.t.Helper()
	stats, err := nodestats.Query(c.t.Context(), c.Node(id).Addr)
	c.must(err)
	return stats.Traffic
}

func (c *cluster) wantNoShrink(leader int32) {
	c.t.Helper()
	if shrinks := c.traffic(leader).ISRShrinks; shrinks > 0 {
		c.t.Fatalf("an ISR shrank %d times", shrinks)
	}
}

func (c *cluster) awaitStored(id int32, p partition, count int) {
	c.t.Helper()
	c.await(fmt.Sprintf("node %d to store %d batches of %v", id, count, p), func() error {
		batches, err := c.readReplica(id, p)
		if err == nil && len(batches) != count {
			err = fmt.Errorf("it has %d", len(batches))
		}
		return err
	})
}

func TestOnlyTheLeaderInSync(t *testing.T) {
	t.Parallel()
	c := startCluster(t, localcluster.Options{Settings: steady(settings{"replica.lag.time.max.ms": "1000"})})
	p, leader := c.createOne(settings{"min.insync.replicas": "2"}), c.Node(1)
	w := c.writer(p)
	w.write(1)
	c.awaitWhole(p)
	expansions := c.traffic(1).ISRExpands

	c.net.cut(cut{from: 1, lane: peer.Stream})
	c.wantError("the write that waited", w.send(leader, acksAll, w.batch()).err, kerr.NotEnoughReplicasAfterAppend)
	b := w.batch()
	c.wantError("acks=all", w.send(leader, acksAll, b).err, kerr.NotEnoughReplicas)
	c.awaitStored(1, p, 2)
	c.wantOffset("acks=1", w.send(leader, acksLeader, b), 2)
	c.wantLog(p, numbered(1))
	for offset := int64(1); offset <= 3; offset++ {
		if data, err := fetch(t.Context(), leader, p, offset); err != nil || len(data) > 0 {
			t.Fatalf("a fetch at %d, past the high watermark, got %d bytes and %v", offset, len(data), err)
		}
	}
	c.awaitISR(p, 1)
	if c.traffic(1).ISRExpands > expansions {
		t.Error("a follower that is cut off was taken back into the ISR")
	}
	c.awaitLog(`too few replicas are in sync: acks=all is refused, and consumers see nothing new.*topic=events`, 1)

	c.net.heal()
	w.write(1)
	c.wantLog(p, numbered(4))
	c.awaitIdentical(p)
}

func TestScenario27_WriteCompletesOnceTheLaggardIsDropped(t *testing.T) {
	t.Parallel()
	c := startCluster(t, localcluster.Options{Settings: steady(settings{"replica.lag.time.max.ms": "2000"})})
	p := c.createOne(nil)
	w := c.writer(p)
	w.write(1)
	c.awaitWhole(p)

	c.net.cut(cut{from: 1, to: 3, lane: peer.Stream})
	began := time.Now()
	c.wantOffset("the write that waited", w.send(c.Node(1), acksAll, w.batch()), 1)
	if waited := time.Since(began); waited < time.Second {
		t.Errorf("the follower was dropped after only %v", waited)
	}
	c.awaitISR(p, 1, 2)
	c.awaitLog(`broker 3 has not caught up for 2s`)
	c.net.heal()
	c.awaitWhole(p)
	c.awaitIdentical(p)
}

func TestFollowerTooManyRecordsBehind(t *testing.T) {
	t.Parallel()
	c := startCluster(t, localcluster.Options{Settings: steady(settings{"replica.lag.max.messages": "10"})})
	p := c.createOne(nil)
	w := c.writer(p)
	w.write(1)

	c.net.cut(cut{from: 1, to: 3, lane: peer.Stream})
	for offset := int64(1); offset <= 10; offset++ {
		c.wantOffset("acks=1", w.send(c.Node(1), acksLeader, w.batch()), offset)
	}
	c.awaitStored(2, p, 11)
	c.wantNoShrink(1)
	c.wantOffset("one record too many", w.send(c.Node(1), acksAll, w.batch()), 11)
	c.awaitISR(p, 1, 2)
	c.awaitLog(`broker 3 is 11 records behind`)
	c.net.heal()
	c.awaitWhole(p)
}

func TestScenario29_BatchLargerThanTheWindow(t *testing.T) {
	t.Parallel()
	c := startCluster(t, localcluster.Options{Settings: steady(nil)})
	p := c.createOne(settings{"max.message.bytes": "16777216"})
	w := c.writer(p)
	for offset, size := range []int{5 << 20, 1, 9 << 20, 1} { // a stream's window starts at 2 MiB
		c.wantOffset("a write", w.send(c.Node(1), acksAll, w.batchOf(bytes.Repeat([]byte{'x'}, size))), int64(offset))
	}
	c.awaitIdentical(p)
	c.wantNoShrink(1)
}

// Records take longer to reach the follower than the next takes to arrive, so it is never at the
// leader's end. Another partition gets no records at all.
func TestScenario29_BusyAndIdleFollowersStayInSync(t *testing.T) {
	t.Parallel()
	const lagTime = 4 * time.Second
	c := startCluster(t, localcluster.Options{Settings: steady(settings{"replica.lag.time.max.ms": fmt.Sprint(lagTime.Milliseconds())})})
	partitions := c.create("events", nil, []int32{1, 2, 3}, []int32{1, 2, 3})
	w := c.writer(partitions[0])
	c.net.cut(cut{from: 1, to: 3, lane: peer.Stream, pace: 100 * time.Millisecond})
	tick := time.NewTicker(beat)
	defer tick.Stop()
	for began := time.Now(); time.Since(began) < lagTime*3/2; <-tick.C {
		c.must(w.send(c.Node(1), acksLeader, w.batch()).err)
	}
	w.write(1)
	c.wantNoShrink(1)
	c.awaitIdentical(partitions...)
}
