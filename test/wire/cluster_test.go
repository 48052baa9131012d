package wire_test

import (
	"fmt"
	"net"
	"slices"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirlog/weir/internal/localcluster"
)

// place makes a topic of one partition on those nodes, and waits until every node knows it.
func place(t *testing.T, cluster *localcluster.Cluster, replicas ...int32) topic {
	t.Helper()
	created := dial(t, cluster.Node(1).Addr).create(createTopicsVersion, assigned(newName(), replicas))
	wantCode(t, "creating a topic", created.ErrorCode, nil)
	for _, n := range cluster.Nodes() {
		c := dial(t, n.Addr)
		eventually(t, "the topic", func() bool { return c.describe(created.Topic).ErrorCode == 0 })
	}
	return topic{created.Topic, created.TopicID}
}

func TestAnyBrokerTakesAdminRequests(t *testing.T) {
	cluster, producers := startCluster(t, 3, nil), map[int64]bool{}
	for i, n := range cluster.Nodes() {
		c, name := dial(t, n.Addr), newName()
		resp := ask[*kmsg.MetadataResponse](c, metadataRequest(metadataVersion))
		equal(t, "the controller being a broker", slices.ContainsFunc(resp.Brokers, func(b kmsg.MetadataResponseBroker) bool { return b.NodeID == resp.ControllerID }), true)
		wantCode(t, "creating", c.create(createTopicsVersion, topicSpec(name, 1, -1)).ErrorCode, nil)
		equal(t, "the replicas, straight away", len(only(t, c.describe(name).Partitions).Replicas), 3)
		other := dial(t, cluster.Nodes()[(i+1)%3].Addr)
		wantCode(t, "deleting through another broker", other.delete(6, name).ErrorCode, nil)
		wantCode(t, "looking there, straight away", other.describe(name).ErrorCode, kerr.UnknownTopicOrPartition)
		producers[c.newProducer(4)] = true
	}
	equal(t, "the number of different producer ids", len(producers), 3)
}

func TestABrokerThatDoesNotLeadNamesTheLeader(t *testing.T) {
	cluster := startCluster(t, 3, nil)
	tp, leader := place(t, cluster, 1, 2), cluster.Node(1).Addr
	others := cluster.Nodes()[1:] // a follower, and a broker with no replica
	eachVersion(t, kmsg.Produce, 3, func(t *testing.T, _ *conn, v int16) {
		for _, n := range others {
			resp := ask[*kmsg.ProduceResponse](dial(t, n.Addr), produceRequest(v, 1, tp, pair(t)))
			got := produced(t, resp)
			if wantCode(t, "writing", got.ErrorCode, kerr.NotLeaderForPartition); v >= 10 {
				b := only(t, resp.Brokers)
				equal(t, "the leader, epoch and broker", fmt.Sprint(got.CurrentLeader.LeaderID, got.CurrentLeader.LeaderEpoch, b.NodeID), "1 0 1")
				equal(t, "the address", net.JoinHostPort(b.Host, fmt.Sprint(b.Port)), leader)
			}
		}
	})
	eachVersion(t, kmsg.Fetch, 0, func(t *testing.T, _ *conn, v int16) {
		for _, n := range others {
			resp := ask[*kmsg.FetchResponse](dial(t, n.Addr), longPoll(v, tp, 99))
			got := fetched(t, resp)
			if wantNoRecords(t, "reading", got, kerr.NotLeaderForPartition); v >= 16 {
				b := only(t, resp.Brokers)
				equal(t, "the leader, epoch and broker", fmt.Sprint(got.CurrentLeader.LeaderID, got.CurrentLeader.LeaderEpoch, b.NodeID), "1 0 1")
				equal(t, "the address", net.JoinHostPort(b.Host, fmt.Sprint(b.Port)), leader)
			}
		}
	})
	for _, n := range others {
		wantCode(t, "listing offsets", dial(t, n.Addr).listOffset(listOffsetsVersion, tp, 0, latest).ErrorCode, kerr.NotLeaderForPartition)
	}
}

func TestANewLeaderKnowsTheProducersAndTheEpochs(t *testing.T) {
	cluster := startCluster(t, 3, nil)
	tp, old, c := place(t, cluster, 1, 2, 3), dial(t, cluster.Node(1).Addr), dial(t, cluster.Node(2).Addr)
	id := old.newProducer(4)
	old.fill(tp, pair(t))
	old.fill(tp, sequenced(t, id, 0, 0))
	must(t, cluster.Node(1).Stop())
	c.awaitLeading(tp, 0)
	eventually(t, "the new epoch in Metadata", func() bool { return only(t, c.describe(tp.name).Partitions).LeaderEpoch > 0 })
	epoch := only(t, c.describe(tp.name).Partitions).LeaderEpoch

	equal(t, "the offset of a duplicate", c.produce(produceVersion, tp, sequenced(t, id, 0, 0)).BaseOffset, 2)
	equal(t, "the offset of the next batch", c.produce(produceVersion, tp, sequenced(t, id, 0, 2)).BaseOffset, 4)
	for v := int16(2); v <= 4; v++ {
		c.wantEpochEnd(v, tp, epoch, 0, epochEnd{0, 4}, nil)
		c.wantEpochEnd(v, tp, epoch, epoch, epochEnd{epoch, 6}, nil)
		c.wantEpochEnd(v, tp, 0, 0, epochEnd{-1, -1}, kerr.FencedLeaderEpoch)
	}
	stale := longPoll(fetchVersion, tp, 0)
	stale.Topics[0].Partitions[0].CurrentLeaderEpoch = 0
	got := c.fetch(stale)
	wantNoRecords(t, "a fetch in the old epoch", got, kerr.FencedLeaderEpoch)
	equal(t, "the epoch that it is told", got.CurrentLeader.LeaderEpoch, epoch)
}

func TestConsumersSeeOnlyWhatIsCommitted(t *testing.T) {
	cluster := startCluster(t, 4, nil) // the fourth has no vote, so that freezing it starts no election
	tp, c, consumer := place(t, cluster, 1, 4), dial(t, cluster.Node(1).Addr), dial(t, cluster.Node(1).Addr)
	c.fill(tp, pair(t))
	follower := cluster.Node(4)
	must(t, follower.Signal(syscall.SIGSTOP))
	eventually(t, "the follower to freeze", func() bool {
		_, err := follower.Metadata(t.Context())
		return err != nil
	})

	impatient := produceRequest(produceVersion, acksAll, tp, pair(t))
	impatient.TimeoutMillis = 20
	wantCode(t, "acks=all", produced(t, ask[*kmsg.ProduceResponse](c, impatient)).ErrorCode, kerr.RequestTimedOut)
	equal(t, "the offset with acks=1", produced(t, ask[*kmsg.ProduceResponse](c, produceRequest(produceVersion, 1, tp, timed(t, 0, 50)))).BaseOffset, 4)
	equal(t, "the latest offset", c.end(tp), 2)
	c.wantOffset(listOffsetsVersion, tp, 0, noon+50, found{-1, -1})
	wantNoRecords(t, "at the high watermark", c.fetch(fetchRequest(fetchVersion, tp, 2)), nil)
	wantNoRecords(t, "between it and the log's end", c.fetch(fetchRequest(fetchVersion, tp, 4)), nil)

	poll, write := consumer.send(longPoll(fetchVersion, tp, 4)), c.send(produceRequest(produceVersion, acksAll, tp, pair(t)))
	c.wantSilence("acks=all")
	must(t, follower.Signal(syscall.SIGCONT))
	equal(t, "the offset of the write that waited", produced(t, receive[*kmsg.ProduceResponse](c, write)).BaseOffset, 5)
	equal(t, "the consumer getting records", len(fetched(t, receive[*kmsg.FetchResponse](consumer, poll)).RecordBatches) > 0, true)
}

func TestTooFewReplicasRefuseAcksAllAndNoLeaderShowsInMetadata(t *testing.T) {
	cluster := startCluster(t, 3, map[string]string{"min.insync.replicas": "2"})
	tp, orphan, c := place(t, cluster, 1, 3), place(t, cluster, 3), dial(t, cluster.Node(1).Addr)
	cluster.Node(3).Kill()
	eventually(t, "the ISR to shrink", func() bool { return len(only(t, c.describe(tp.name).Partitions).ISR) == 1 })
	eachVersion(t, kmsg.Produce, 3, func(t *testing.T, _ *conn, v int16) {
		wantCode(t, "acks=all", dial(t, cluster.Node(1).Addr).produce(v, tp, pair(t)).ErrorCode, kerr.NotEnoughReplicas)
	})
	eventually(t, "the broker to be fenced", func() bool { return only(t, c.describe(orphan.name).Partitions).Leader == -1 })
	eachVersion(t, kmsg.Metadata, 0, func(t *testing.T, _ *conn, v int16) {
		resp := ask[*kmsg.MetadataResponse](dial(t, cluster.Node(1).Addr), metadataRequest(v, orphan.name))
		p := only(t, only(t, resp.Topics).Partitions)
		equal(t, "the brokers", len(resp.Brokers), 2)
		wantCode(t, "the partition", p.ErrorCode, kerr.LeaderNotAvailable)
		equal(t, "its replica being offline", slices.Equal(p.OfflineReplicas, []int32{3}), v >= 5)
	})
}
