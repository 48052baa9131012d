package result

import (
	"fmt"
	"strings"
)

// Acks is when a write is acknowledged.
type Acks string

// The modes, from the weakest promise to the strongest.
const (
	AcksNone   Acks = "0"
	AcksLeader Acks = "1"
	AcksAll    Acks = "all"
	// AcksFsync is acks=all on a topic with flush.messages=1.
	AcksFsync Acks = "fsync"
)

// Follower is the state of one of the nodes during a run.
type Follower string

// The states. CatchingUp starts the node as the clock starts, a whole run behind.
const (
	FollowerUp         Follower = "up"
	FollowerDown       Follower = "down"
	FollowerCatchingUp Follower = "catching-up"
)

// Load is the shape of the traffic. Rows with equal loads can be compared.
type Load struct {
	Acks       Acks `json:"acks"`
	Replicas   int  `json:"replication_factor"`
	MinISR     int  `json:"min_insync_replicas"`
	Partitions int  `json:"partitions"`
	// BatchBytes is a batch's size before compression.
	BatchBytes int `json:"batch_bytes"`
	// RecordBytes is zero where each record is one line, whatever its length.
	RecordBytes int    `json:"record_bytes"`
	Codec       string `json:"codec"`
	// Producers is the number of connections to each broker.
	Producers  int  `json:"producers"`
	InFlight   int  `json:"in_flight"`
	Idempotent bool `json:"idempotent"`
	// Rate is in requests a second over all connections; zero is as fast as possible.
	Rate             int      `json:"rate"`
	Consumers        int      `json:"consumers"`
	CatchUpConsumers int      `json:"catch_up_consumers"`
	Follower         Follower `json:"follower"`
}

// Standard is the load from which every other departs.
func Standard() Load {
	return Load{
		Acks: AcksAll, Replicas: 3, MinISR: 2, Partitions: 12, BatchBytes: 16 << 10,
		Codec: "none", Producers: 2, InFlight: 5, Follower: FollowerUp,
	}
}

// DefaultMinISR is Weir's default for a replication factor, which lets a cluster
// of three lose one node.
func DefaultMinISR(replicas int) int {
	if replicas >= 3 {
		return 2
	}
	return 1
}

// OneCopy is the same traffic with no replication: the base of every cost.
func (l Load) OneCopy() Load {
	l.Acks, l.Replicas, l.MinISR, l.Follower = AcksLeader, 1, 1, FollowerUp
	return l
}

// String names the load by its mode, and by how it departs from Standard.
func (l Load) String() string {
	standard := Standard()
	words := []string{fmt.Sprintf("acks=%s rf=%d %s", l.Acks, l.Replicas, Size(int64(l.BatchBytes)))}
	add := func(departs bool, word string) {
		if departs {
			words = append(words, word)
		}
	}
	add(l.Codec != standard.Codec, l.Codec)
	add(l.MinISR != DefaultMinISR(l.Replicas), fmt.Sprintf("minISR=%d", l.MinISR))
	add(l.RecordBytes != 0, "record="+Size(int64(l.RecordBytes)))
	add(l.Partitions != standard.Partitions, fmt.Sprintf("partitions=%d", l.Partitions))
	add(l.Producers != standard.Producers, fmt.Sprintf("producers=%d", l.Producers))
	add(l.InFlight != standard.InFlight, fmt.Sprintf("in-flight=%d", l.InFlight))
	add(l.Idempotent, "idempotent")
	add(l.Rate != 0, fmt.Sprintf("%d/s", l.Rate))
	add(l.Consumers != 0, fmt.Sprintf("tail=%d", l.Consumers))
	add(l.CatchUpConsumers != 0, fmt.Sprintf("behind=%d", l.CatchUpConsumers))
	add(l.Follower != FollowerUp, "follower "+string(l.Follower))
	return strings.Join(words, " ")
}

// Size writes a byte count in binary units, to one decimal unless it is whole.
func Size(n int64) string {
	units := []string{"B", "KiB", "MiB", "GiB", "TiB"}
	value, unit := float64(n), 0
	for value >= 1024 && unit < len(units)-1 {
		value /= 1024
		unit++
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", value), ".0") + units[unit]
}
