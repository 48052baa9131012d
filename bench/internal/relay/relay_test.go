package relay

import (
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"
)

// echoVia connects to an echo server that is the given node, through a relay.
func echoVia(t *testing.T, n *Network, node int) net.Conn {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	go func() {
		if conn, err := listener.Accept(); err == nil {
			defer conn.Close()
			_, _ = io.Copy(conn, conn)
		}
	}()
	addr, err := n.Open(node, listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn
}

func send(t *testing.T, conn net.Conn) {
	t.Helper()
	if _, err := conn.Write([]byte{1}); err != nil {
		t.Fatal(err)
	}
}

func expectEcho(t *testing.T, conn net.Conn, want bool) {
	t.Helper()
	wait := 100 * time.Millisecond
	if want {
		wait = time.Minute
	}
	_ = conn.SetReadDeadline(time.Now().Add(wait))
	if _, err := conn.Read(make([]byte, 1)); (want && err != nil) || (!want && !errors.Is(err, os.ErrDeadlineExceeded)) {
		t.Fatalf("an echo was due: %v; the read gave: %v", want, err)
	}
}

func TestACutHoldsWhatGoesToTheNodeUntilItHeals(t *testing.T) {
	n := New()
	defer n.Close()
	victim, bystander := echoVia(t, n, 1), echoVia(t, n, 2)
	send(t, victim)
	expectEcho(t, victim, true)

	const noProcess = 0
	heal := n.Cut(1, noProcess)
	send(t, victim)
	send(t, bystander)
	expectEcho(t, bystander, true)
	expectEcho(t, victim, false)
	heal()
	expectEcho(t, victim, true)
}

func TestACutHoldsWhatTheNodesProcessSends(t *testing.T) {
	if !Supported {
		t.Skip("this system does not tell who opened a connection")
	}
	n := New()
	defer n.Close()
	n.Cut(1, os.Getpid())
	outgoing := echoVia(t, n, 2)
	send(t, outgoing)
	expectEcho(t, outgoing, false)
}
