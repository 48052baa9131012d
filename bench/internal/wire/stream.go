package wire

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// ErrMalformed means that the other end does not speak Kafka's protocol in plain text.
var ErrMalformed = errors.New("malformed response (is this a Kafka listener without TLS or SASL?)")

// MaxTake is the most that one call of Take can return.
const MaxTake = 64

// Stream decodes responses straight from a read buffer, with no allocation and
// however large they are. The first error sticks, and every later read yields zeros.
type Stream struct {
	r     *bufio.Reader
	left  int // unread bytes of the current response
	err   error
	zeros [MaxTake]byte
}

// NewStream reads from r through a buffer of the given size.
func NewStream(r io.Reader, size int) *Stream {
	return &Stream{r: bufio.NewReaderSize(r, max(size, MaxTake))}
}

// Begin skips what is left of the last response and opens the next.
func (s *Stream) Begin(correlation int32) {
	s.Skip(s.left)
	s.left = 8
	size, got := s.Int32(), s.Int32()
	if s.err == nil && (size < 4 || got != correlation) {
		s.err = fmt.Errorf("%w: size %d, correlation id %d for %d", ErrMalformed, size, got, correlation)
	}
	if s.err == nil {
		s.left = int(size) - 4
	}
}

// Err returns the first error met.
func (s *Stream) Err() error { return s.err }

// Left is the number of unread bytes in the current response.
func (s *Stream) Left() int { return s.left }

// More reports whether some of a further response has already been read.
func (s *Stream) More() bool { return s.r.Buffered() > s.left }

func (s *Stream) claim(n int) bool {
	if s.err == nil && (n < 0 || n > s.left) {
		s.err = fmt.Errorf("%w: a field of %d bytes where %d are left", ErrMalformed, n, s.left)
	}
	if s.err != nil {
		return false
	}
	s.left -= n
	return true
}

// Take returns the next n bytes, at most MaxTake. They are valid until the next read.
func (s *Stream) Take(n int) []byte {
	if s.claim(n) {
		var b []byte
		if b, s.err = s.r.Peek(n); s.err == nil {
			_, s.err = s.r.Discard(n)
			return b
		}
	}
	return s.zeros[:n]
}

// Chunks passes the next n bytes to visit, in the pieces in which they arrive.
func (s *Stream) Chunks(n int, visit func([]byte)) {
	if !s.claim(n) {
		return
	}
	for n > 0 {
		if _, s.err = s.r.Peek(1); s.err != nil {
			return
		}
		chunk, _ := s.r.Peek(min(n, s.r.Buffered())) // buffered bytes cannot fail
		visit(chunk)
		_, _ = s.r.Discard(len(chunk))
		n -= len(chunk)
	}
}

// Skip drops the next n bytes.
func (s *Stream) Skip(n int) {
	if s.claim(n) {
		_, s.err = s.r.Discard(n)
	}
}

// SkipString drops a string, which may be null.
func (s *Stream) SkipString() { s.Skip(max(0, int(s.Int16()))) }

// Int16 reads a big-endian integer.
func (s *Stream) Int16() int16 { return int16(binary.BigEndian.Uint16(s.Take(2))) }

// Int32 reads a big-endian integer.
func (s *Stream) Int32() int32 { return int32(binary.BigEndian.Uint32(s.Take(4))) }

// Count reads the length of an array or of bytes; null counts as empty. No element
// is smaller than a byte, so a loop over the count is bounded by the response.
func (s *Stream) Count() int {
	n := max(0, int(s.Int32()))
	if n > s.left {
		s.claim(n)
		return 0
	}
	return n
}
