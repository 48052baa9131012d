package netio

import (
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"sync"
	"syscall"
	"time"
)

const (
	// closeGrace is how long a closing server lets replies drain.
	closeGrace  = 250 * time.Millisecond
	acceptPause = 100 * time.Millisecond
)

// A Handler handles one request of a connection, and queues its reply if it
// has one. The frame is valid only during the call. An error closes the
// connection, after the replies queued so far.
type Handler func(frame []byte) error

// Options configure a [Server]. All are required.
type Options struct {
	// Accept returns the handler of a new connection.
	Accept func(*Conn) Handler
	// MaxFrameBytes bounds a request. A longer one closes its connection.
	MaxFrameBytes int
	// IdleTimeout closes a connection that sends no whole request, or takes no
	// byte of a reply, for this long. It also bounds the wait for a reply to be ready.
	IdleTimeout time.Duration
	Counters    *Counters
	Logger      *slog.Logger
}

// A Server serves the connections of one listener.
type Server struct {
	opts     Options
	listener *net.TCPListener
	closing  chan struct{}
	running  sync.WaitGroup

	mu    sync.Mutex
	conns map[*Conn]struct{} // nil once closed
}

// Serve takes over a listener and starts accepting connections.
func Serve(listener *net.TCPListener, opts Options) *Server {
	s := &Server{opts: opts, listener: listener, closing: make(chan struct{}), conns: map[*Conn]struct{}{}}
	s.running.Go(s.accept)
	return s
}

// Close stops reading requests, gives the replies still owed a moment to
// leave, closes every connection and waits for the handlers.
func (s *Server) Close() {
	close(s.closing)
	_ = s.listener.Close()
	s.mu.Lock()
	conns := s.conns
	s.conns = nil
	s.mu.Unlock()
	for c := range conns {
		_ = c.tcp.CloseRead()
	}
	force := time.AfterFunc(closeGrace, func() {
		for c := range conns {
			_ = c.tcp.Close()
		}
	})
	defer force.Stop()
	s.running.Wait()
}

func (s *Server) accept() {
	for {
		tcp, err := s.listener.AcceptTCP()
		if err != nil {
			select {
			case <-s.closing:
				return
			case <-time.After(acceptPause):
				s.opts.Logger.Warn("cannot accept a connection", "error", err)
				continue
			}
		}
		c := &Conn{
			tcp:     tcp,
			replies: make(chan queued, maxPipelined),
			paid:    make(chan struct{}, 1),
			wake:    make(chan struct{}, 1),
			ended:   make(chan struct{}),
			hurry:   s.closing,
		}
		s.mu.Lock()
		if s.conns == nil {
			_ = tcp.Close()
		} else {
			s.conns[c] = struct{}{}
			s.running.Go(func() { s.serve(c) })
		}
		s.mu.Unlock()
	}
}

func (s *Server) serve(c *Conn) {
	defer func() {
		_ = c.tcp.Close()
		s.mu.Lock()
		delete(s.conns, c)
		s.mu.Unlock()
	}()
	w, err := NewWriter(c.tcp, s.opts.IdleTimeout, s.opts.Counters)
	if err != nil {
		return
	}
	var writer sync.WaitGroup
	writer.Go(func() { c.writeReplies(w) })
	if err := s.readRequests(c, w.raw); !hungUp(err) {
		s.opts.Logger.Warn("closing a client's connection", "client", c.RemoteAddr(), "error", err)
	}
	close(c.ended)
	close(c.replies)
	writer.Wait()
}

func (s *Server) readRequests(c *Conn, raw syscall.RawConn) error {
	r := NewReader(raw, s.opts.MaxFrameBytes)
	defer r.Release()
	handle := s.opts.Accept(c)
	// Moving a deadline is dear, so it is moved only once it has lost an eighth.
	slack := s.opts.IdleTimeout / 8
	var moved time.Time
	for {
		if time.Since(moved) > slack {
			moved = time.Now()
			if err := c.tcp.SetReadDeadline(moved.Add(s.opts.IdleTimeout + slack)); err != nil {
				return err
			}
		}
		frame, err := r.Next()
		if err != nil {
			return err
		}
		s.opts.Counters.In.Add(int64(prefixBytes + len(frame)))
		if err := handle(frame); err != nil {
			return err
		}
	}
}

// hungUp reports whether err is one of the ordinary ends of a connection.
func hungUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, net.ErrClosed) ||
		errors.Is(err, syscall.ECONNRESET) || errors.Is(err, os.ErrDeadlineExceeded)
}
