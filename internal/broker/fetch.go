package broker

// Fetch, versions 4 to 18. Sessions are declined, so every request is a full one.

import (
	"sync"
	"time"

	"github.com/weirlog/weir/netio"
	"github.com/weirlog/weir/replication"
)

// maxFetchRanges bounds the partitions with records in one response, since each
// keeps a file open until it is sent.
const maxFetchRanges = 512

// A fetch is a request and then its reply. It reads when its turn to be
// written comes, and again whenever one of its partitions has moved.
type fetch struct {
	header
	c                  *client
	deadline           time.Time
	minBytes, maxBytes int
	readCommitted      bool
	inSession          bool // it continues a session, and there are none
	topics             []topicEntry
	entries            []fetchEntry
	names              []byte

	watching bool
	ready    bool // entries hold what is to be sent
}

type fetchEntry struct {
	index     int32
	request   replication.Fetch
	partition *replication.Partition
	replication.Fetched
	err error
}

var fetches sync.Pool

func (c *client) fetch(h header, body []byte) error {
	f, ok := fetches.Get().(*fetch)
	if !ok {
		f = new(fetch)
	}
	f.header, f.c = h, c
	if !f.decode(body) {
		f.release()
		return errMalformed
	}
	if f.inSession {
		f.topics, f.entries = f.topics[:0], f.entries[:0]
	}
	f.maxBytes = min(f.maxBytes, c.Config.FetchMaxBytes)
	view, entries := c.Replicas.View(), f.entries
	for _, ref := range f.topics {
		t := ref.find(view)
		for i := range entries[:ref.count] {
			entries[i].partition, entries[i].err = ref.partition(t, entries[i].index)
		}
		entries = entries[ref.count:]
	}
	c.conn.Queue(f, (len(f.topics)+len(f.entries))*entryBytes+len(f.names))
	return nil
}

// read reads every partition, and reports whether that is worth sending now.
func (f *fetch) read() (enough bool) {
	bytes, ranges := 0, 0
	for i := range f.entries {
		e := &f.entries[i]
		if e.partition != nil {
			request := e.request
			request.MaxBytes, request.AtLeastOne = max(0, min(request.MaxBytes, f.maxBytes-bytes)), bytes == 0
			if ranges == maxFetchRanges {
				request.MaxBytes = 0
			}
			e.Fetched, e.err = e.partition.Read(request)
		}
		if e.Records.Len > 0 {
			bytes += e.Records.Len
			ranges++
		}
		enough = enough || e.err != nil || e.More
	}
	return enough || bytes >= f.minBytes || ranges == maxFetchRanges || len(f.entries) == 0
}

// Ready implements [netio.Reply].
func (f *fetch) Ready() bool {
	for !f.ready {
		if f.ready = f.read() || !time.Now().Before(f.deadline); f.ready {
			break
		}
		for i := range f.entries {
			e := &f.entries[i]
			if e.Records.Owner != nil {
				e.Records.Owner.Release()
			}
			if e.Records = (netio.Range{}); !f.watching {
				f.c.watch(e.partition)
			}
		}
		if f.watching {
			break
		}
		f.watching = true // and read again, for what came before the watch began
	}
	return f.ready
}

func (c *client) watch(p *replication.Partition) {
	if _, ok := c.watched[p]; !ok {
		c.watched[p] = struct{}{}
		p.Watch(c.conn)
	}
}

// Deadline implements [netio.Reply].
func (f *fetch) Deadline() time.Time { return f.deadline }

// Write implements [netio.Reply].
func (f *fetch) Write(w *netio.Writer) {
	if !f.ready {
		f.read()
	}
	if f.watching {
		for p := range f.c.watched {
			p.Unwatch(f.c.conn)
		}
		clear(f.c.watched)
	}
	f.encode(w)
	f.release()
}

func (f *fetch) release() {
	if cap(f.entries)+cap(f.topics) <= maxPooledEntries && cap(f.names) <= 64*maxPooledEntries {
		clear(f.entries)
		*f = fetch{topics: f.topics[:0], entries: f.entries[:0], names: f.names[:0]}
		fetches.Put(f)
	}
}
