package broker

import (
	"errors"
	"slices"

	"github.com/weirlog/weir/internal/metadata"
	"github.com/weirlog/weir/replication"
)

// A leader is a partition's leader and epoch, as a refusal names them so that
// the client can go there without asking for metadata (KIP-951).
type leader struct {
	known     bool
	id, epoch int32
}

// redirects are the addresses of the leaders that one response names.
type redirects []endpoint

// add returns the leader to name beside err, if there is one to name.
func (r *redirects) add(c *client, err error, ref topicRef, index int32) leader {
	if !errors.Is(err, replication.ErrNotLeader) && !errors.Is(err, replication.ErrOldEpoch) {
		return leader{}
	}
	view := c.Replicas.View()
	l := leader{known: true, id: metadata.NoLeader}
	switch t := ref.find(view); {
	case t.Local(index) != nil: // which hears of an election before the view does
		l.id, l.epoch = t.Local(index).Leader()
	case t != nil && t.Partition(index) != nil:
		l.id, l.epoch = t.Partition(index).Leader, t.Partition(index).LeaderEpoch
	}
	e, ok := c.endpoint(view.Image, l.id)
	if !ok || l.id == c.Config.ID && errors.Is(err, replication.ErrNotLeader) {
		return leader{}
	}
	if !slices.ContainsFunc(*r, func(o endpoint) bool { return o.id == e.id }) {
		*r = append(*r, e)
	}
	return l
}

// leaderTag writes a partition's tagged fields.
func (e *encoder) leaderTag(tag byte, l leader) {
	if !l.known {
		e.noTags()
		return
	}
	value := encoder{flexible: true}
	value.int32(l.id)
	value.int32(l.epoch)
	value.noTags()
	e.oneTag(tag, value.buf)
}

// redirectsTag writes a response's tagged fields.
func (e *encoder) redirectsTag(r redirects) {
	if len(r) == 0 {
		e.noTags()
		return
	}
	value := encoder{flexible: true}
	value.length(len(r))
	for _, b := range r {
		value.int32(b.id)
		value.text(&b.host)
		value.int32(b.port)
		value.text(b.rack)
		value.noTags()
	}
	e.oneTag(0, value.buf)
}
