package fault_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/weirlog/weir/internal/localcluster"
	"github.com/weirlog/weir/internal/peer"
)

func TestKillEachNodeInTurnThenAll(t *testing.T) {
	t.Parallel()
	c := startCluster(t, localcluster.Options{})
	partitions := c.create("events", nil, rotations(c.ids())...)
	load := c.startWorkload(partitions...)
	for _, id := range c.ids() {
		load.awaitProgress()
		c.kill(id)
		load.awaitProgress()
		c.start(id)
		c.awaitWhole(partitions...)
	}
	load.awaitProgress()
	c.kill(c.ids()...)
	c.start(c.ids()...)
	load.finish()
}

func TestScenario14_FirstBackHasTheShortestLog(t *testing.T) {
	t.Parallel()
	c := startCluster(t, localcluster.Options{Settings: steady(nil)})
	p := c.createOne(nil)
	c.writer(p).write(10)
	c.kill(c.ids()...)
	c.zero(c.replica(1, p)[4:], 0)
	c.start(1, 2)
	c.awaitReady()
	c.start(3)
	c.wantLog(p, numbered(10))
	c.awaitIdentical(p)
	c.awaitLog(`elected by comparing logs.*may be lost`)
}

func TestRollingRestartFailsNoSend(t *testing.T) {
	t.Parallel()
	c := startCluster(t, localcluster.Options{Settings: steady(nil)})
	partitions := c.create("events", nil, rotations(c.ids())...)
	load := c.startWorkload(partitions...)
	for _, id := range c.ids() {
		load.awaitProgress()
		c.stop(id)
		c.awaitLog(fmt.Sprintf(`broker=%d .*it was asked to stop`, id))
		load.awaitProgress()
		c.start(id)
		c.awaitWhole(partitions...)
	}
	load.finish()
	if count := c.logged(`unclean stop|without a full handover`); count > 0 {
		t.Errorf("the logs tell of %d stops that were not clean", count)
	}
}

// A handover loses not even what was written with acks=1 and has yet to reach a follower.
func TestHandoverWaitsForFollowers(t *testing.T) {
	t.Parallel()
	c := startCluster(t, localcluster.Options{Settings: steady(nil)})
	p := c.createOne(nil)
	w := c.writer(p)
	w.write(1)
	c.net.cut(cut{from: 1, lane: peer.Stream, pace: 300 * time.Millisecond})
	for offset := int64(1); offset < 10; offset++ {
		c.wantOffset("acks=1", w.send(c.Node(1), acksLeader, w.batch()), offset)
	}
	c.stop(1)
	c.wantLog(p, numbered(10))
}

func TestWipedBrokerRejoins(t *testing.T) {
	t.Parallel()
	c := startCluster(t, localcluster.Options{Nodes: 4})
	partitions := c.create("events", nil, []int32{4, 1, 2}, []int32{3, 4, 1})
	load := c.startWorkload(partitions...)
	load.awaitProgress()
	c.awaitWhole(partitions...)
	c.kill(4)
	c.wipe(4)
	c.start(4)
	c.awaitLog(`broker=4 .*started with another log directory`)
	load.finish()
}

// In the end no founder is left, so each replacement must really have got its vote.
func TestWipedVotersRejoin(t *testing.T) {
	t.Parallel()
	c := startCluster(t, localcluster.Options{})
	partitions := c.create("events", nil, rotations(c.ids())...)
	load := c.startWorkload(partitions...)
	for _, id := range slices.Backward(c.ids()) {
		load.awaitProgress()
		promotions := c.logged(votesAgain)
		c.kill(id)
		c.wipe(id)
		c.start(id)
		c.awaitLogBeyond(promotions, votesAgain)
		c.awaitWhole(partitions...)
	}
	c.kill(2)
	load.awaitProgress()
	c.start(2)
	load.finish()
}

func TestUncleanElectionOnlyWhereEnabled(t *testing.T) {
	t.Parallel()
	c := startCluster(t, localcluster.Options{Settings: steady(settings{"replica.lag.time.max.ms": "500", "min.insync.replicas": "1"})})
	safe := c.create("safe", nil, []int32{1, 2})[0]
	risky := c.create("risky", settings{"unclean.leader.election.enable": "true"}, []int32{1, 2})[0]
	writers := []*writer{c.writer(safe), c.writer(risky)}
	for _, w := range writers {
		w.write(3)
		c.awaitIdentical(w.p)
	}
	c.net.cut(cut{from: 1, lane: peer.Stream})
	for _, w := range writers {
		w.write(2)
	}
	c.kill(1)
	c.net.reset()

	c.wantLog(risky, numbered(3))
	c.awaitLog(`unclean election.*from offset 3 on may be lost`)
	if s, err := c.stateAt(c.Node(2), safe); err != nil || hasLeader(s) {
		t.Fatalf("with no replica in sync, %v has leader %d (%v)", safe, s.Leader, err)
	}
	c.start(1)
	c.wantLog(safe, numbered(5))
	c.awaitLog(`dropping .*records.*topic=risky partition=0 from=3 to=5`, 1)
	c.writer(risky).write(1)
	c.awaitWhole(safe, risky)
	c.awaitIdentical(safe, risky)
}
