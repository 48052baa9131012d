package wire_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var be = binary.BigEndian

// A conn is a connection that retries nothing and hides nothing.
type conn struct {
	t *testing.T
	net.Conn
	correlation int32
}

func dial(t *testing.T, addr string) *conn {
	t.Helper()
	tcp, err := net.DialTimeout("tcp", addr, patience)
	must(t, err)
	t.Cleanup(func() { tcp.Close() })
	return &conn{t: t, Conn: tcp}
}

// A pending is a request whose response has not been read.
type pending struct {
	request     kmsg.Request
	correlation int32
}

// encode returns a request's frame. Its client id is null.
func (c *conn) encode(request kmsg.Request) ([]byte, pending) {
	c.correlation++
	return new(kmsg.RequestFormatter).AppendRequest(nil, request, c.correlation), pending{request, c.correlation}
}

func (c *conn) write(data []byte) {
	c.t.Helper()
	must(c.t, c.SetWriteDeadline(time.Now().Add(patience)))
	_, err := c.Write(data)
	must(c.t, err)
}

func (c *conn) send(request kmsg.Request) pending {
	c.t.Helper()
	frame, p := c.encode(request)
	c.write(frame)
	return p
}

// readBody returns what follows the correlation id in the next frame.
func (c *conn) readBody(correlation int32) []byte {
	c.t.Helper()
	must(c.t, c.SetReadDeadline(time.Now().Add(patience)))
	var size int32
	must(c.t, binary.Read(c, be, &size))
	frame := make([]byte, size)
	_, err := io.ReadFull(c, frame)
	must(c.t, err)
	if size < 4 || int32(be.Uint32(frame)) != correlation {
		c.t.Fatalf("got the frame %.20x, want one with the correlation id %d", frame, correlation)
	}
	return frame[4:]
}

// receive reads a response, which must be exactly what kmsg would have written.
func receive[Response kmsg.Response](c *conn, p pending) Response {
	c.t.Helper()
	body, response := c.readBody(p.correlation), p.request.ResponseKind()
	if response.IsFlexible() && p.request.Key() != kmsg.ApiVersions.Int16() {
		body = bytes.TrimPrefix(body, []byte{0}) // the header's tags
	}
	must(c.t, response.ReadFrom(body))
	if again := response.AppendTo(nil); !bytes.Equal(again, body) {
		c.t.Errorf("%T v%d is\n%.200x, and kmsg writes it as\n%.200x", response, response.GetVersion(), body, again)
	}
	return response.(Response)
}

func ask[Response kmsg.Response](c *conn, request kmsg.Request) Response {
	c.t.Helper()
	return receive[Response](c, c.send(request))
}

// wantClosed checks that the broker hangs up with nothing more to say.
func (c *conn) wantClosed(what string) {
	c.t.Helper()
	must(c.t, c.SetReadDeadline(time.Now().Add(patience)))
	if n, err := c.Read(make([]byte, 1)); !errors.Is(err, io.EOF) && !errors.Is(err, syscall.ECONNRESET) {
		c.t.Errorf("%s: read %d bytes and %v, want the connection closed", what, n, err)
	}
}

// wantSilence checks that no reply has come after a moment. A busy machine can only make it pass.
func (c *conn) wantSilence(what string) {
	c.t.Helper()
	must(c.t, c.SetReadDeadline(time.Now().Add(30*time.Millisecond)))
	if n, err := c.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		c.t.Fatalf("%s: read %d bytes and %v, want nothing yet", what, n, err)
	}
}

// served returns the versions that the shared broker advertises.
func served(t *testing.T) []kmsg.ApiVersionsResponseApiKey {
	t.Helper()
	return ask[*kmsg.ApiVersionsResponse](dial(t, broker), kmsg.NewPtrApiVersionsRequest()).ApiKeys
}

// eachVersion runs a subtest, with a new connection, at each advertised version of an API from some version on.
func eachVersion(t *testing.T, key kmsg.Key, from int16, test func(t *testing.T, c *conn, v int16)) {
	t.Helper()
	ran := false
	for _, api := range served(t) {
		for v := max(from, api.MinVersion); api.ApiKey == key.Int16() && v <= min(api.MaxVersion, key.Request().MaxVersion()); v++ {
			ran = true
			t.Run(fmt.Sprintf("v%d", v), func(t *testing.T) { test(t, dial(t, broker), v) })
		}
	}
	if !ran {
		t.Fatalf("%s is not served at version %d or later", key.Name(), from)
	}
}
