package netio

import (
	"net"
	"sync/atomic"
	"time"
)

const (
	// maxPipelined and maxOwedBytes bound the replies that one connection may owe,
	// and their memory. At either, it is not read until a reply has gone.
	maxPipelined = 128
	maxOwedBytes = 8 << 20
	// flushBytes is how much may gather before it is sent although further
	// replies are ready.
	flushBytes = 1 << 20
)

// A Reply is the answer to one request. It may become ready long after later
// requests were handled, and is still sent before their replies. Its methods
// are called on the connection's writing goroutine.
type Reply interface {
	// Ready reports whether there is nothing left to wait for. It is asked
	// again after each [Conn.Wake].
	Ready() bool
	// Deadline is when to write the reply even though it is not ready.
	Deadline() time.Time
	// Write adds the frame's body to w. It is the last call, and is made even
	// if the connection has broken, so it is also where to release things.
	Write(w *Writer)
}

// A Conn is one client's connection. One goroutine reads and handles its
// requests without waiting for their replies, and another writes those in order.
type Conn struct {
	tcp     *net.TCPConn
	replies chan queued
	owed    atomic.Int64  // the bytes of the queued replies
	paid    chan struct{} // says that owed has fallen
	wake    chan struct{}
	ended   chan struct{} // closed when no more requests will be read
	hurry   <-chan struct{}
}

type queued struct {
	Reply
	bytes int64
}

// RemoteAddr returns the client's address.
func (c *Conn) RemoteAddr() net.Addr { return c.tcp.RemoteAddr() }

// Queue makes r, which holds about that many bytes of memory, the next reply.
// It waits while too much is owed. Only the connection's [Handler] may call it.
func (c *Conn) Queue(r Reply, bytes int) {
	c.owed.Add(int64(bytes))
	c.replies <- queued{r, int64(bytes)}
	for c.owed.Load() > maxOwedBytes {
		<-c.paid
	}
}

// Wake says that a queued reply may have become ready. It never blocks, and
// any goroutine may call it at any time.
func (c *Conn) Wake() { signal(c.wake) }

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// writeReplies runs until the queue is closed and empty.
func (c *Conn) writeReplies(w *Writer) {
	flush := func() {
		if w.Flush() != nil {
			_ = c.tcp.Close() // ends the reading side too
		}
	}
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	for r := range c.replies {
		if !r.Ready() {
			if flush(); w.err == nil {
				c.await(r.Reply, timer, w.stall)
			}
		}
		w.Begin()
		r.Write(w)
		w.End()
		if len(c.replies) == 0 || w.Len() >= flushBytes {
			flush()
		}
		if c.owed.Add(-r.bytes)+r.bytes > maxOwedBytes {
			signal(c.paid)
		}
	}
}

// await waits no longer than limit, whatever the deadline: while the queue is
// full nothing reads the socket, so only a write can find that the client is gone.
func (c *Conn) await(r Reply, timer *time.Timer, limit time.Duration) {
	timer.Reset(min(time.Until(r.Deadline()), limit))
	defer timer.Stop()
	for {
		select {
		case <-c.wake:
			if r.Ready() {
				return
			}
		case <-timer.C:
			return
		case <-c.ended:
			return
		case <-c.hurry:
			return
		}
	}
}
