package wire

import (
	"fmt"
	"net"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// NoNode stands where there is no leader, controller or absent node.
const NoNode int32 = -1

// Brokers is the membership of a cluster as one broker sees it.
type Brokers struct {
	Addrs      map[int32]string
	Controller int32
}

// Topic is one topic's layout as one broker sees it.
type Topic struct {
	Brokers
	Name       string
	Partitions []Partition // by partition number
}

// Partition says where one partition lives.
type Partition struct {
	Leader      int32
	LeaderEpoch int32
	Replicas    []int32
	ISR         []int32
}

// ByLeader lists the partitions that each broker leads, in ascending order.
func (t Topic) ByLeader() map[int32][]int32 {
	led := make(map[int32][]int32)
	for i, p := range t.Partitions {
		led[p.Leader] = append(led[p.Leader], int32(i))
	}
	return led
}

// CheckInSync returns an error unless every partition has a leader, and every
// replica but the one on the excused node is in sync.
func (t Topic) CheckInSync(excused int32) error {
	for i, p := range t.Partitions {
		if _, known := t.Addrs[p.Leader]; !known {
			return fmt.Errorf("partition %d has no leader", i)
		}
		for _, replica := range p.Replicas {
			if replica != excused && !slices.Contains(p.ISR, replica) {
				return fmt.Errorf("node %d is out of the ISR of partition %d", replica, i)
			}
		}
	}
	return nil
}

// CheckWithout returns an error unless the topic is in sync but for one node,
// which is in no ISR.
func (t Topic) CheckWithout(node int32) error {
	for i, p := range t.Partitions {
		if slices.Contains(p.ISR, node) {
			return fmt.Errorf("node %d is still in the ISR of partition %d", node, i)
		}
	}
	return t.CheckInSync(node)
}

// MetadataRequest asks about the named topics, and creates none.
func MetadataRequest(topics ...string) *kmsg.MetadataRequest {
	req := kmsg.NewPtrMetadataRequest()
	req.Version = metadataVersion
	req.AllowAutoTopicCreation = false
	req.Topics = []kmsg.MetadataRequestTopic{} // null would mean all
	for _, name := range topics {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	return req
}

func brokersOf(resp *kmsg.MetadataResponse) Brokers {
	b := Brokers{Addrs: make(map[int32]string), Controller: resp.ControllerID}
	for _, broker := range resp.Brokers {
		b.Addrs[broker.NodeID] = net.JoinHostPort(broker.Host, strconv.Itoa(int(broker.Port)))
	}
	return b
}

// TopicOf reads the answer to a MetadataRequest for one topic.
func TopicOf(resp *kmsg.MetadataResponse, name string) (Topic, error) {
	if len(resp.Topics) != 1 {
		return Topic{}, fmt.Errorf("%w: metadata of %d topics for one", ErrMalformed, len(resp.Topics))
	}
	found := resp.Topics[0]
	if err := kerr.ErrorForCode(found.ErrorCode); err != nil {
		return Topic{}, fmt.Errorf("topic %s: %w", name, err)
	}
	if len(found.Partitions) == 0 {
		return Topic{}, fmt.Errorf("topic %s has no partitions yet", name)
	}
	t := Topic{Brokers: brokersOf(resp), Name: name, Partitions: make([]Partition, len(found.Partitions))}
	for _, p := range found.Partitions {
		if p.Partition < 0 || int(p.Partition) >= len(t.Partitions) {
			return Topic{}, fmt.Errorf("%w: partition %d of %d", ErrMalformed, p.Partition, len(t.Partitions))
		}
		t.Partitions[p.Partition] = Partition{Leader: p.Leader, LeaderEpoch: p.LeaderEpoch, Replicas: p.Replicas, ISR: p.ISR}
	}
	return t, nil
}
