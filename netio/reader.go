package netio

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"syscall"
)

const (
	prefixBytes = 4
	// readAhead is as far as a buffer grows merely to take more frames per
	// system call. It fits in a core's second-level cache.
	readAhead = 512 << 10
)

// ErrFrameSize means that a frame's length is negative or above the limit.
var ErrFrameSize = errors.New("frame length out of bounds")

// A Reader splits a socket's bytes into frames, each led by its length as four
// big-endian bytes. It holds a buffer only while bytes are pending, and grows
// it only as they arrive, so neither silence nor a false length costs memory.
type Reader struct {
	conn     syscall.RawConn
	maxFrame int

	buf        *[]byte
	start, end int // the unconsumed bytes of buf
	size       int // what to ask of the pool next time

	limit  int // the next read fills buf up to here, or all of it if zero
	err    error
	readFn func(fd uintptr) bool // read, bound once so that calls do not allocate
}

// NewReader returns a Reader of frames of up to maxFrame bytes.
func NewReader(conn syscall.RawConn, maxFrame int) *Reader {
	r := &Reader{conn: conn, maxFrame: maxFrame, size: minBuffer}
	r.readFn = r.read
	return r
}

// Next returns the next frame without its length. The caller may change the
// bytes, and loses them at the next call.
func (r *Reader) Next() ([]byte, error) {
	for {
		need := prefixBytes
		if length, ok := r.nextLength(); ok {
			if length < 0 || length > r.maxFrame {
				return nil, fmt.Errorf("%w: %d bytes, where at most %d are allowed", ErrFrameSize, length, r.maxFrame)
			}
			if need += length; need <= r.end-r.start {
				from := r.start + prefixBytes
				r.start += need
				return (*r.buf)[from:r.start:r.start], nil
			}
		}
		r.makeRoom(need)
		if err := r.conn.Read(r.readFn); err != nil {
			return nil, err
		}
		if r.err != nil {
			return nil, r.err
		}
	}
}

// Buffered reports whether Next would return without reading the socket.
func (r *Reader) Buffered() bool {
	length, ok := r.nextLength()
	return ok && prefixBytes+length <= r.end-r.start
}

// Release gives up the buffer, with any bytes that are in it.
func (r *Reader) Release() {
	if r.buf != nil {
		putBuffer(r.buf)
	}
	r.buf, r.start, r.end = nil, 0, 0
}

func (r *Reader) nextLength() (int, bool) {
	if r.end-r.start < prefixBytes {
		return 0, false
	}
	return int(int32(binary.BigEndian.Uint32((*r.buf)[r.start:]))), true
}

// makeRoom prepares to read more of a frame that takes need bytes in all.
func (r *Reader) makeRoom(need int) {
	r.limit = 0
	if r.buf == nil {
		return
	}
	size := len(*r.buf)
	if r.end == size && (size < readAhead || r.start == 0 && need > size) {
		grown := getBuffer(min(2*size, max(need, readAhead)))
		pending := copy(*grown, (*r.buf)[r.start:r.end])
		r.Release()
		r.buf, r.end, r.size = grown, pending, min(len(*grown), maxBuffer)
		return
	}
	if r.start == r.end || r.start+need > size {
		r.start, r.end = 0, copy(*r.buf, (*r.buf)[r.start:r.end])
	}
	// If another frame of this size would not fit, read little of it, since
	// what is read has to be moved to the front.
	if r.start+2*need > size && size >= readAhead {
		r.limit = min(r.start+need+prefixBytes, size)
	}
}

// read reads once, and reports false if the socket had nothing.
func (r *Reader) read(fd uintptr) bool {
	if r.buf == nil {
		r.buf = getBuffer(r.size)
	}
	room := (*r.buf)[r.end:]
	if r.limit > 0 {
		room = (*r.buf)[r.end:r.limit]
	}
	n, err := readSocket(int(fd), room)
	switch {
	case errors.Is(err, syscall.EAGAIN):
		if r.start == r.end {
			r.Release()
		}
		return false
	case errors.Is(err, syscall.EINTR):
	case err != nil:
		r.err = err
	case n == 0 && r.start == r.end:
		r.err = io.EOF
	case n == 0:
		r.err = io.ErrUnexpectedEOF
	default:
		r.end += n
	}
	return true
}
