package peer

import (
	"context"
	"fmt"
	"net"
	"sync"
	"time"
)

const (
	// maxConns bounds the connections being served; further ones are closed.
	maxConns    = 4096
	acceptPause = 100 * time.Millisecond
)

// A Service serves the connections of one lane.
type Service struct {
	// Admit, if set, returns a reason to refuse a node, or nil.
	Admit func(Hello) error
	// Serve uses the connection, which is closed when it returns.
	Serve func(*Conn)
}

// An Endpoint is a node's identity among its peers, and its peer listener.
type Endpoint struct {
	listener *net.TCPListener
	ctx      context.Context
	cancel   context.CancelFunc
	running  sync.WaitGroup
	slots    chan struct{}

	mu       sync.Mutex
	self     Hello
	services map[Lane]Service
}

// NewEndpoint takes over a listener that other nodes reach at addr. A lane is
// refused until [Endpoint.Handle] gives it a service.
func NewEndpoint(listener *net.TCPListener, node int32, addr string) *Endpoint {
	e := &Endpoint{
		listener: listener,
		slots:    make(chan struct{}, maxConns),
		self:     Hello{Node: node, Addr: addr},
		services: map[Lane]Service{},
	}
	e.ctx, e.cancel = context.WithCancel(context.Background())
	e.running.Go(e.accept)
	return e
}

// Handle sets the service of a lane.
func (e *Endpoint) Handle(lane Lane, s Service) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.services[lane] = s
}

// SetCluster names the node's cluster. Until then only probes are served.
func (e *Endpoint) SetCluster(id string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.self.Cluster = id
}

// Hello returns what this node says of itself on a lane.
func (e *Endpoint) Hello(lane Lane) Hello {
	e.mu.Lock()
	defer e.mu.Unlock()
	h := e.self
	h.Lane = lane
	return h
}

// Close closes the listener, then its connections, and waits for the services.
// In that order, a peer that loses its connection finds a new one refused.
func (e *Endpoint) Close() {
	_ = e.listener.Close()
	e.cancel()
	e.running.Wait()
}

func (e *Endpoint) accept() {
	for {
		tcp, err := e.listener.AcceptTCP()
		if err != nil {
			select {
			case <-e.ctx.Done():
				return
			case <-time.After(acceptPause):
				continue
			}
		}
		select {
		case e.slots <- struct{}{}:
			e.running.Go(func() {
				defer func() { _ = tcp.Close(); <-e.slots }()
				defer context.AfterFunc(e.ctx, func() { _ = tcp.Close() })()
				e.serve(&Conn{TCPConn: tcp})
			})
		default:
			_ = tcp.Close()
		}
	}
}

func (e *Endpoint) serve(c *Conn) {
	err := c.SetDeadline(time.Now().Add(handshakeTimeout))
	if err != nil {
		return
	}
	if c.Remote, err = readHello(c); err != nil {
		return
	}
	e.mu.Lock()
	self, service := e.self, e.services[c.Remote.Lane]
	e.mu.Unlock()
	self.Refusal = mismatch(self, c.Remote)
	switch {
	case self.Refusal != "":
	case service.Serve == nil:
		self.Refusal = fmt.Sprintf("node %d is not serving that lane", self.Node)
	case service.Admit != nil:
		if err := service.Admit(c.Remote); err != nil {
			self.Refusal = err.Error()
		}
	}
	if writeHello(c, self) == nil && self.Refusal == "" && c.SetDeadline(time.Time{}) == nil {
		service.Serve(c)
	}
}
