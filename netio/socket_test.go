package netio

import (
	"encoding/binary"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
)

// patience bounds every wait. It is long because the machine may be busy; nothing should come near it.
const patience = 30 * time.Second

func TestMain(m *testing.M) {
	// A fuzzing run leaves the testing package's own signal handler behind.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("os/signal.NotifyContext.func1"))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	tick := time.NewTicker(time.Millisecond)
	defer tick.Stop()
	for deadline := time.Now().Add(patience); !done(); <-tick.C {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func listen(t *testing.T) *net.TCPListener {
	t.Helper()
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	return l
}

func dial(t *testing.T, l *net.TCPListener) *net.TCPConn {
	t.Helper()
	c, err := net.DialTCP("tcp", nil, l.Addr().(*net.TCPAddr))
	must(t, err)
	t.Cleanup(func() { _ = c.Close() })
	must(t, c.SetDeadline(time.Now().Add(patience)))
	return c
}

func socketPair(t *testing.T) (near, far *net.TCPConn) {
	t.Helper()
	l := listen(t)
	defer func() { must(t, l.Close()) }()
	far = dial(t, l)
	near, err := l.AcceptTCP()
	must(t, err)
	t.Cleanup(func() { _ = near.Close() })
	return near, far
}

func frames(bodies ...[]byte) (stream []byte) {
	for _, body := range bodies {
		stream = append(binary.BigEndian.AppendUint32(stream, uint32(len(body))), body...)
	}
	return stream
}

func readFrame(t *testing.T, r io.Reader) []byte {
	t.Helper()
	var size uint32
	must(t, binary.Read(r, binary.BigEndian, &size))
	body := make([]byte, size)
	_, err := io.ReadFull(r, body)
	must(t, err)
	return body
}

// noise returns bytes that do not repeat, and are the same in every run.
func noise(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // never fails
	return data
}

// A file hands out ranges of itself, and counts those not yet released.
type file struct {
	data []byte
	fd   int
	held atomic.Int64
}

func newFile(t *testing.T, size int) *file {
	t.Helper()
	data, path := noise(size), filepath.Join(t.TempDir(), "data")
	must(t, os.WriteFile(path, data, 0o600))
	f, err := os.Open(path)
	must(t, err)
	t.Cleanup(func() { must(t, f.Close()) })
	return &file{data: data, fd: int(f.Fd())}
}

func (f *file) Release() { f.held.Add(-1) }

func (f *file) cold(offset, n int) Range {
	f.held.Add(1)
	return Range{FD: f.fd, Offset: int64(offset), Len: n, Owner: f}
}

func (f *file) mapped(offset, n int) Range {
	r := f.cold(offset, n)
	r.Mapped = f.data[offset:][:n]
	return r
}
