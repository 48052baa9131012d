package metadata

import (
	"maps"
	"slices"
)

// A Delta turns the image at version Base into the next one.
type Delta struct {
	Base int64 `json:"base"`
	// Term is the epoch of the controller that decided it.
	Term           uint64            `json:"term"`
	Members        []Member          `json:"members,omitempty"`
	Brokers        []BrokerChange    `json:"brokers,omitempty"`
	Deleted        []ID              `json:"deleted,omitempty"`
	Created        []*Topic          `json:"created,omitempty"`
	Partitions     []PartitionChange `json:"partitions,omitempty"`
	NextProducerID int64             `json:"nextProducerID,omitempty"`
}

// A BrokerChange is a broker's new record, and the reason for it.
type BrokerChange struct {
	Broker
	Why string `json:"why"`
}

// A PartitionChange is a partition's new record, and the reason for it.
type PartitionChange struct {
	Key
	Partition
	Why string `json:"why"`
	// Risky marks an election that may have lost committed records.
	Risky bool `json:"risky,omitempty"`
}

// Apply returns the image that d leads to. If d was decided on another version
// than this one, it changes nothing and Apply reports false.
func (im *Image) Apply(d *Delta) (*Image, bool) {
	if d.Base != im.Version {
		return im, false
	}
	e := edit(im)
	e.Version++
	e.NextProducerID = max(e.NextProducerID, d.NextProducerID)
	if d.Members != nil {
		e.Members = d.Members
	}
	for _, c := range d.Brokers {
		e.Brokers[c.ID] = &c.Broker
	}
	for _, id := range d.Deleted {
		e.dropTopic(id)
	}
	for _, t := range d.Created {
		e.putTopic(t)
	}
	for _, c := range d.Partitions {
		e.putPartition(c.Key, c.Partition)
	}
	return e.Image, true
}

// An editor changes a copy of an image, and copies a topic when it first changes it.
type editor struct {
	*Image
	copied map[ID]bool
}

func edit(im *Image) editor {
	next := *im
	next.Brokers, next.byID, next.byName = cloneMap(im.Brokers), cloneMap(im.byID), cloneMap(im.byName)
	return editor{&next, map[ID]bool{}}
}

func cloneMap[K comparable, V *Broker | *Topic](m map[K]V) map[K]V {
	if m == nil {
		return map[K]V{}
	}
	return maps.Clone(m)
}

func (e editor) putTopic(t *Topic) { e.byID[t.ID], e.byName[t.Name] = t, t }

func (e editor) dropTopic(id ID) {
	if t := e.byID[id]; t != nil {
		delete(e.byID, id)
		delete(e.byName, t.Name)
	}
}

func (e editor) putPartition(key Key, p Partition) {
	t := e.byID[key.Topic]
	if t.Partition(key.Index) == nil {
		return // deleted by the same delta
	}
	if !e.copied[key.Topic] {
		own := *t
		own.Partitions = slices.Clone(t.Partitions)
		t = &own
		e.putTopic(t)
		e.copied[key.Topic] = true
	}
	t.Partitions[key.Index] = &p
}
