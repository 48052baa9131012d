package fault_test

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirlog/weir/internal/localcluster"
	"github.com/weirlog/weir/internal/peer"
)

// outlastLeases shows that there is no controller, by asking for a topic for twice the default lease.
func (c *cluster) outlastLeases() {
	c.t.Helper()
	resp, err := ask[*kmsg.CreateTopicsResponse](c.t.Context(), c.brokers()[0], &kmsg.CreateTopicsRequest{
		Version: 4, TimeoutMillis: 3000, Topics: []kmsg.CreateTopicsRequestTopic{{Topic: "late", NumPartitions: 1, ReplicationFactor: 1}},
	})
	c.must(err)
	c.wantError("creating a topic", kerr.ErrorForCode(resp.Topics[0].ErrorCode), kerr.RequestTimedOut)
}

// awaitSuccessor waits until all other brokers name a new leader.
func (c *cluster) awaitSuccessor(p partition, old *localcluster.Node) *localcluster.Node {
	c.t.Helper()
	others := slices.DeleteFunc(c.brokers(), func(n *localcluster.Node) bool { return n == old })
	return c.Node(c.awaitState(p, "a new leader", func(s state) bool { return hasLeader(s) && s.Leader != old.ID }, others...).Leader)
}

func TestLostQuorumLeavesWholePartitionsServing(t *testing.T) {
	t.Parallel()
	c := startCluster(t, localcluster.Options{})
	partitions := c.create("events", nil, rotations(c.ids())...)
	load := c.startWorkload(partitions...)
	load.awaitProgress()
	c.awaitWhole(partitions...)

	c.net.cut(cut{lane: peer.Raft})
	c.outlastLeases()
	load.finish()
}

func TestScenario08_IsolatedLeaderStops(t *testing.T) {
	t.Parallel()
	c := startCluster(t, localcluster.Options{})
	p := c.createOne(nil)
	w, other := c.writer(p), c.writer(p)
	w.write(2)
	c.awaitWhole(p)

	old := c.leader(p)
	c.net.isolate(old.ID)
	doomed := other.batchOf([]byte("doomed"))
	waiting := other.sendLater(old, doomed)
	next, b := c.awaitSuccessor(p, old), w.batch()
	c.await("the new leader to take a write", func() error { return w.send(next, acksAll, b).err })
	c.wantError("the write that waited", (<-waiting).err, kerr.NotLeaderForPartition)

	c.wantError("acks=1", other.send(old, acksLeader, doomed).err, kerr.NotLeaderForPartition)
	_, err := latest(t.Context(), old, p)
	c.wantError("the latest offset", err, kerr.NotLeaderForPartition)
	_, err = fetch(t.Context(), old, p, 100)
	c.wantError("a fetch past the end", err, kerr.NotLeaderForPartition)
	c.awaitState(p, "no leader", func(s state) bool { return !hasLeader(s) }, old)

	c.net.heal()
	c.awaitWhole(p)
	c.wantLog(p, numbered(3))
	c.awaitIdentical(p)
}

func TestScenario28_LeaderThatCannotReachItsFollowersResigns(t *testing.T) {
	t.Parallel()
	c := startCluster(t, localcluster.Options{Settings: settings{"replica.lag.time.max.ms": "600000"}})
	p := c.createOne(nil)
	w := c.writer(p)
	w.write(1)
	c.awaitWhole(p)

	old := c.leader(p)
	c.net.cut(cut{from: old.ID, lane: peer.Stream}, cut{to: old.ID, lane: peer.Stream})
	c.awaitSuccessor(p, old)
	c.awaitLog(`its leader cannot reach its followers`)
	w.write(1)
	c.net.heal()
	c.awaitWhole(p)
	c.wantLog(p, numbered(2))
}
