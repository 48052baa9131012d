package metadata

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
)

// MaxPartitions bounds the partitions of a cluster.
const MaxPartitions = 100_000

// A TopicSpec asks for a topic.
type TopicSpec struct {
	Name       string `json:"name"`
	Partitions int32  `json:"partitions"`
	// ReplicationFactor is 0 for three, or as many as there are brokers.
	ReplicationFactor int16 `json:"replicationFactor"`
	// Assignment, if set, gives each partition's replicas, and overrides both.
	Assignment [][]int32         `json:"assignment,omitempty"`
	Settings   map[string]string `json:"settings,omitempty"`
	MinISR     int               `json:"minISR,omitempty"`
	Unclean    *bool             `json:"unclean,omitempty"`
}

// A Cause is a kind of refusal.
type Cause string

// The causes of refusing a topic.
const (
	TopicExists          Cause = "exists"
	NameCollides         Cause = "name"
	BadPartitions        Cause = "partitions"
	BadReplicationFactor Cause = "replicationFactor"
	BadAssignment        Cause = "assignment"
)

// A Refusal says why a topic was not made.
type Refusal struct {
	Cause   Cause  `json:"cause"`
	Message string `json:"message"`
}

func refuse(cause Cause, message string) (*Topic, *Refusal) { return nil, &Refusal{cause, message} }

// A census is what placing a topic needs to know of all the others.
type census struct {
	partitions int
	preferred  map[int32]int     // how many partitions prefer each broker
	folded     map[string]string // names by their spelling in Kafka's metrics
}

func fold(name string) string { return strings.ReplaceAll(name, ".", "_") }

func (c *census) add(t *Topic) {
	c.partitions += len(t.Partitions)
	c.folded[fold(t.Name)] = t.Name
	for _, p := range t.Partitions {
		c.preferred[p.Replicas[0]]++
	}
}

// CreateTopic makes a topic, whose name the caller has checked. A second call
// with the same token returns the same topic.
func (d *Draft) CreateTopic(spec TopicSpec, token uint64) (*Topic, *Refusal) {
	if t := d.next.byName[spec.Name]; t != nil {
		if t.Token == token {
			return t, nil
		}
		return refuse(TopicExists, fmt.Sprintf("Topic '%s' already exists.", spec.Name))
	}
	if d.census == nil {
		d.census = &census{preferred: map[int32]int{}, folded: map[string]string{}}
		for _, t := range d.next.byID {
			d.census.add(t)
		}
	}
	if other, ok := d.census.folded[fold(spec.Name)]; ok {
		return refuse(NameCollides, fmt.Sprintf("Topic '%s' collides with topic '%s': '.' and '_' count as the same.", spec.Name, other))
	}
	count := int(spec.Partitions)
	if spec.Assignment != nil {
		count = len(spec.Assignment)
	}
	if room := MaxPartitions - d.census.partitions; count < 1 || count > room {
		return refuse(BadPartitions, fmt.Sprintf("The number of partitions must be from 1 to %d, not %d: a cluster holds at most %d.", room, count, MaxPartitions))
	}
	assignment, refusal := d.assign(spec)
	if refusal != nil {
		return nil, refusal
	}

	// The version makes the id new even if an old request is replayed.
	sum := sha256.Sum256(fmt.Appendf(nil, "%s/%d/%s", d.next.Cluster, d.next.Version, spec.Name))
	sum[0] &= 0x7f // Kafka's tools take an id that begins with '-' for a flag
	t := &Topic{ID: ID(sum[:16]), Name: spec.Name, Token: token, Settings: spec.Settings, MinISR: spec.MinISR, Unclean: spec.Unclean}
	for _, replicas := range assignment {
		isr := only(replicas, d.live)
		p := t.withISR(Partition{Replicas: replicas, Leader: isr[0]}, isr, nil)
		t.Partitions = append(t.Partitions, &p)
	}
	d.census.add(t)
	d.next.putTopic(t)
	d.delta.Created = append(d.delta.Created, t)
	return t, nil
}

// DeleteTopic deletes a topic, if it is there.
func (d *Draft) DeleteTopic(id ID) {
	if d.next.Topic(id) != nil && !slices.ContainsFunc(d.delta.Created, func(t *Topic) bool { return t.ID == id }) {
		d.next.dropTopic(id)
		d.delta.Deleted = append(d.delta.Deleted, id)
		d.census = nil
	}
}
