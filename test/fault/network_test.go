package fault_test

import (
	"bytes"
	"encoding/json"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/weirlog/weir/internal/localcluster"
	"github.com/weirlog/weir/internal/peer"
)

// A cut holds back the bytes that travel from one node to another, whichever of them dialled.
type cut struct {
	from, to int32     // 0 is any node
	lane     peer.Lane // empty is every lane
	// pace, if set, lets a piece through after that long instead.
	pace time.Duration
}

func (c cut) covers(from, to int32, lane peer.Lane) bool {
	return (c.from == 0 || c.from == from) && (c.to == 0 || c.to == to) && (c.lane == "" || c.lane == lane)
}

// A network carries all traffic between a cluster's nodes. Clients reach the nodes directly, so
// they go on talking to one that its peers have lost.
type network struct {
	running sync.WaitGroup

	mu        sync.Mutex
	changed   *sync.Cond
	cuts      []cut
	listeners map[int32]net.Listener
	resets    int // counts the times that held bytes were dropped
}

func newNetwork() *network {
	w := &network{listeners: map[int32]net.Listener{}}
	w.changed = sync.NewCond(&w.mu)
	return w
}

// plug makes a node reachable.
func (w *network) plug(n *localcluster.Node) error {
	w.unplug(n.ID)
	l, err := net.Listen("tcp", n.PeerAddr)
	if err != nil {
		return err
	}
	w.mu.Lock()
	w.listeners[n.ID] = l
	w.mu.Unlock()
	w.running.Go(func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			w.running.Go(func() { w.forward(conn, n) })
		}
	})
	return nil
}

// unplug refuses new connections to a node, as its host does once the process is gone.
func (w *network) unplug(id int32) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if l := w.listeners[id]; l != nil {
		l.Close()
		delete(w.listeners, id)
	}
}

func (w *network) cut(cuts ...cut) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.cuts = append(w.cuts, cuts...)
}

func (w *network) isolate(id int32) { w.cut(cut{from: id}, cut{to: id}) }

// heal ends every cut. What was held back arrives late.
func (w *network) heal() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.cuts = nil
	w.changed.Broadcast()
}

// reset ends every cut. What was held back is lost, with its connection.
func (w *network) reset() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.cuts = nil
	w.resets++
	w.changed.Broadcast()
}

// close waits for the connections to end, so the nodes must have exited and been unplugged.
func (w *network) close() {
	w.reset()
	w.running.Wait()
}

// pass waits until bytes may travel, and reports false if they are lost instead.
func (w *network) pass(from, to int32, lane peer.Lane) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	for resets := w.resets; resets == w.resets; w.changed.Wait() {
		i := slices.IndexFunc(w.cuts, func(c cut) bool { return c.covers(from, to, lane) })
		if i < 0 {
			return true
		}
		if pace := w.cuts[i].pace; pace > 0 {
			w.mu.Unlock()
			time.Sleep(pace)
			w.mu.Lock()
			return true
		}
	}
	return false
}

// forward carries one connection. Its handshake says who dialled.
func (w *network) forward(dialler net.Conn, n *localcluster.Node) {
	defer dialler.Close()
	var opening bytes.Buffer
	hello, err := readHello(io.TeeReader(dialler, &opening))
	if err != nil {
		return
	}
	target, err := net.Dial("tcp", n.PeerBind)
	if err != nil {
		return
	}
	carry := func(dst io.Writer, src io.Reader, from, to int32) {
		defer dialler.Close()
		defer target.Close()
		for buf := make([]byte, 64<<10); ; {
			size, err := src.Read(buf)
			if !w.pass(from, to, hello.Lane) || err != nil {
				return
			}
			if _, err := dst.Write(buf[:size]); err != nil {
				return
			}
		}
	}
	w.running.Go(func() { carry(dialler, target, n.ID, hello.Node) })
	carry(target, io.MultiReader(&opening, dialler), hello.Node, n.ID)
}

func readHello(r io.Reader) (hello peer.Hello, err error) {
	if _, err := io.CopyN(io.Discard, r, int64(len("WEIR"))); err != nil {
		return hello, err
	}
	body, err := peer.ReadFrame(r, 4<<10)
	if err != nil {
		return hello, err
	}
	return hello, json.Unmarshal(body, &hello)
}
