package fault_test

import (
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirlog/weir/internal/localcluster"
)

type partition struct {
	topic string
	index int32
}

func (p partition) String() string { return fmt.Sprintf("%s-%d", p.topic, p.index) }

// create makes a topic with a partition for each list of replicas, and waits until all brokers know it.
func (c *cluster) create(topic string, config settings, replicas ...[]int32) (partitions []partition) {
	c.t.Helper()
	spec := kmsg.CreateTopicsRequestTopic{Topic: topic, NumPartitions: -1, ReplicationFactor: -1}
	for i, ids := range replicas {
		partitions = append(partitions, partition{topic, int32(i)})
		spec.ReplicaAssignment = append(spec.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(i), Replicas: ids})
	}
	for name, value := range config {
		spec.Configs = append(spec.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: &value})
	}
	req := &kmsg.CreateTopicsRequest{Version: 4, TimeoutMillis: int32(patience.Milliseconds()), Topics: []kmsg.CreateTopicsRequestTopic{spec}}
	resp, err := ask[*kmsg.CreateTopicsResponse](c.t.Context(), c.brokers()[0], req)
	c.must(err)
	c.must(kerr.ErrorForCode(resp.Topics[0].ErrorCode))
	for _, p := range partitions {
		c.awaitState(p, "a leader", hasLeader, c.brokers()...)
	}
	return partitions
}

func (c *cluster) deleteTopic(topic string) {
	c.t.Helper()
	req := &kmsg.DeleteTopicsRequest{Version: 3, TimeoutMillis: int32(patience.Milliseconds()), TopicNames: []string{topic}}
	resp, err := ask[*kmsg.DeleteTopicsResponse](c.t.Context(), c.brokers()[0], req)
	c.must(err)
	c.must(kerr.ErrorForCode(resp.Topics[0].ErrorCode))
}

// rotations returns a list of three replicas that begins with each of the brokers.
func rotations(brokers []int32) (replicas [][]int32) {
	for i := range brokers {
		replicas = append(replicas, slices.Concat(brokers[i:], brokers[:i])[:3])
	}
	return replicas
}

// A state is what a broker's Metadata says of a partition.
type state = kmsg.MetadataResponseTopicPartition

func hasLeader(s state) bool { return s.Leader >= 0 }
func isWhole(s state) bool   { return hasLeader(s) && len(s.ISR) == len(s.Replicas) }

func (c *cluster) stateAt(n *localcluster.Node, p partition) (state, error) {
	resp, err := n.Metadata(c.t.Context())
	if err != nil {
		return state{}, err
	}
	for _, t := range resp.Topics {
		if *t.Topic == p.topic {
			return t.Partitions[p.index], nil
		}
	}
	return state{}, errors.New("there is no such topic")
}

// awaitState waits until the brokers agree on a leader epoch of p, in a state that passes.
func (c *cluster) awaitState(p partition, what string, pass func(state) bool, brokers ...*localcluster.Node) (s state) {
	c.t.Helper()
	c.await(fmt.Sprintf("%v to have %s", p, what), func() (err error) {
		for i, n := range brokers {
			epoch := s.LeaderEpoch
			if s, err = c.stateAt(n, p); err != nil {
				return fmt.Errorf("node %d: %w", n.ID, err)
			}
			if !pass(s) || i > 0 && s.LeaderEpoch != epoch {
				return fmt.Errorf("node %d has leader %d, epoch %d, ISR %v", n.ID, s.Leader, s.LeaderEpoch, s.ISR)
			}
		}
		return nil
	})
	return s
}

// awaitWhole waits until every replica is in sync, and every broker that is up says so.
func (c *cluster) awaitWhole(partitions ...partition) {
	c.t.Helper()
	for _, p := range partitions {
		c.awaitState(p, "a whole ISR", isWhole, c.brokers()...)
	}
}

// leader waits until every broker that is up names the same leader.
func (c *cluster) leader(p partition) *localcluster.Node {
	c.t.Helper()
	return c.Node(c.awaitState(p, "a leader", func(s state) bool { return c.up[s.Leader] }, c.brokers()...).Leader)
}

func (c *cluster) awaitISR(p partition, isr ...int32) {
	c.t.Helper()
	c.awaitState(p, fmt.Sprint("the ISR ", isr), func(s state) bool { return slices.Equal(s.ISR, isr) }, c.brokers()...)
}

// handOver restarts the leader of p, and returns its successor: the first other replica.
func (c *cluster) handOver(p partition) *localcluster.Node {
	c.t.Helper()
	c.awaitWhole(p)
	old := c.leader(p).ID
	c.stop(old)
	next := c.leader(p)
	c.start(old)
	c.awaitWhole(p)
	return next
}

// createOne makes a topic of one partition on nodes 1, 2 and 3, which node 1 leads at first.
func (c *cluster) createOne(config settings) partition {
	c.t.Helper()
	return c.create("events", config, []int32{1, 2, 3})[0]
}
