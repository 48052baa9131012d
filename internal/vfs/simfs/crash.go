package simfs

import (
	"bytes"
	"maps"
	"math/rand/v2"
	"slices"
)

// sectorBytes is far less than a disk's, so that small batches tear too.
const sectorBytes = 64

// node is a file, or a directory if names is not nil.
type node struct {
	data    []byte
	durable []byte
	// phantom is the data as it stood when a sync failed. Like Linux, the
	// simulation then takes those sectors for clean, and never writes them.
	phantom []byte

	names        map[string]*node
	durableNames map[string]*node
	pending      []change
}

// change is one atomic step in a directory. A nil node removes the name.
type change map[string]*node

func newDir() *node { return &node{names: map[string]*node{}, durableNames: map[string]*node{}} }

func (n *node) apply(c change) {
	c.applyTo(n.names)
	n.pending = append(n.pending, c)
}

func (c change) applyTo(names map[string]*node) {
	for name, n := range c {
		if names[name] = n; n == nil {
			delete(names, name)
		}
	}
}

func (n *node) used() int64 {
	total := int64(len(n.data))
	for _, child := range n.names {
		total += child.used()
	}
	return total
}

func sector(b []byte, at int) []byte { return b[min(at, len(b)):min(at+sectorBytes, len(b))] }

// withoutPhantoms is the data with the sectors that a failed sync dropped put
// back to what the disk holds.
func (n *node) withoutPhantoms() []byte {
	data := slices.Clone(n.data)
	for at := 0; at < len(n.phantom); at += sectorBytes {
		if s := sector(data, at); bytes.Equal(s, sector(n.phantom, at)) {
			clear(s)
			copy(s, sector(n.durable, at))
		}
	}
	return data
}

// Kill ends the process and returns the next one's view. Nothing is lost, and
// nothing becomes durable.
func (s *FS) Kill() *FS {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dead = true
	return on(s.disk)
}

// CutPower ends the process and returns a copy of the disk that holds what was
// synced and a share of the rest, which the seed decides.
func (s *FS) CutPower(seed uint64) *FS {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dead = true
	return on(&disk{root: s.root.survivor(rand.New(rand.NewPCG(seed, 0))), capacity: s.capacity})
}

func (n *node) survivor(r *rand.Rand) *node {
	share := []float64{0, 0.5, 0.9, 1}[r.IntN(4)]
	if n.names != nil {
		names := maps.Clone(n.durableNames)
		for _, c := range n.pending {
			if r.Float64() < share {
				c.applyTo(names)
			}
		}
		for _, name := range slices.Sorted(maps.Keys(names)) {
			names[name] = names[name].survivor(r)
		}
		return &node{names: names, durableNames: maps.Clone(names)}
	}
	written, size := n.withoutPhantoms(), len(n.durable)
	if r.IntN(3) > 0 {
		size = len(written)
	}
	data := make([]byte, size)
	copy(data, n.durable)
	for at := 0; at < size; at += sectorBytes {
		if r.Float64() < share {
			copy(sector(data, at), sector(written, at))
		}
	}
	return &node{data: data, durable: slices.Clone(data)}
}
