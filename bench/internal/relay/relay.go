// Package relay cuts a local node off the network, with no privilege and whatever
// protocol it speaks. Every listener of a cluster is advertised through a relay.
// A cut holds back, silently and in both directions, the bytes of each connection
// that leads to the node or that the node's process opened, as a dead link does.
package relay

import (
	"context"
	"net"
	"sync"
)

// Network is a set of relays with at most one node cut off.
type Network struct {
	ctx   context.Context
	stop  context.CancelFunc
	tasks sync.WaitGroup

	mu  sync.Mutex
	cut *cut
}

type cut struct {
	node, pid int
	healed    chan struct{}
}

// New returns a network with no relays. The caller must call Close.
func New() *Network {
	n := &Network{}
	n.ctx, n.stop = context.WithCancel(context.Background())
	return n
}

// Close drops every listener and connection.
func (n *Network) Close() {
	n.stop()
	n.tasks.Wait()
}

// Open starts a relay to one of a node's listeners, and returns its address.
func (n *Network) Open(node int, target string) (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	context.AfterFunc(n.ctx, func() { listener.Close() })
	n.tasks.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			n.tasks.Go(func() { n.serve(&link{node: node, from: conn}, target) })
		}
	})
	return listener.Addr().String(), nil
}

// Cut isolates a node, which runs as the given process, until heal is called.
// What was held back is then delivered, as TCP would retransmit it.
func (n *Network) Cut(node, pid int) (heal func()) {
	c := &cut{node: node, pid: pid, healed: make(chan struct{})}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.cut = c
	return sync.OnceFunc(func() { close(c.healed) })
}

// link is one relayed connection.
type link struct {
	node int // at the listening end
	from net.Conn

	mu      sync.Mutex
	judged  *cut
	severed bool // by the cut last judged
}

func (l *link) severedBy(c *cut) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.judged != c {
		l.judged = c
		l.severed = l.node == c.node || opened(c.pid, l.from)
	}
	return l.severed
}

// pass blocks while the link is cut.
func (n *Network) pass(l *link) {
	n.mu.Lock()
	c := n.cut
	n.mu.Unlock()
	if c == nil {
		return
	}
	select {
	case <-c.healed:
		return
	default:
	}
	if l.severedBy(c) {
		select {
		case <-c.healed:
		case <-n.ctx.Done():
		}
	}
}

func (n *Network) serve(l *link, target string) {
	defer l.from.Close()
	n.pass(l)
	var dialer net.Dialer
	to, err := dialer.DialContext(n.ctx, "tcp", target)
	if err != nil {
		return
	}
	hangUp := func() {
		l.from.Close()
		to.Close()
	}
	defer context.AfterFunc(n.ctx, hangUp)()

	forward := func(dst, src net.Conn) {
		defer hangUp()
		buffer := make([]byte, 32<<10)
		for {
			size, readErr := src.Read(buffer)
			n.pass(l) // news of a close does not cross a cut either
			if _, err := dst.Write(buffer[:size]); err != nil || readErr != nil {
				return
			}
		}
	}
	n.tasks.Go(func() { forward(l.from, to) })
	forward(to, l.from)
}
