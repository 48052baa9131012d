package broker

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kbin"
)

// Produce and Fetch have hand-written codecs, since kmsg allocates for every
// partition and copies every fetched byte. These are their primitives.

var errMalformed = errors.New("malformed request")

// A decoder reads a request without copying it. After an error it reads zeros.
type decoder struct {
	kbin.Reader
	flexible bool
	entries  int
}

func (d *decoder) fail() { d.Span(-1) }

// span reads n bytes, where a negative n stands for null.
func (d *decoder) span(n int) []byte {
	if n < 0 {
		return nil
	}
	return d.Span(n)
}

func (d *decoder) text() []byte {
	if d.flexible {
		return d.span(int(d.Uvarint()) - 1)
	}
	return d.span(int(d.Int16()))
}

func (d *decoder) length() int {
	if d.flexible {
		return int(d.Uvarint()) - 1
	}
	return int(d.Int32())
}

func (d *decoder) bytes() []byte { return d.span(d.length()) }

// count reads the length of an array.
func (d *decoder) count() int {
	n := max(0, d.length())
	if d.entries += n; n > len(d.Src) || d.entries > maxEntries {
		d.fail()
		return 0
	}
	return n
}

func (d *decoder) skipTags() {
	if !d.flexible {
		return
	}
	for n := d.Uvarint(); n > 0 && d.Ok(); n-- {
		d.Uvarint()
		d.Span(int(d.Uvarint()))
	}
}

// topic reads a topic's id or name. The name is copied to the end of names, to
// outlive the frame.
func (d *decoder) topic(byID bool, names *[]byte) topicRef {
	if byID {
		return topicRef{id: d.Uuid(), byID: true}
	}
	from := len(*names)
	*names = append(*names, d.text()...)
	return topicRef{name: (*names)[from:]}
}

// An encoder appends a response.
type encoder struct {
	buf      []byte
	flexible bool
}

func (e *encoder) int16(v int16) { e.buf = kbin.AppendInt16(e.buf, v) }
func (e *encoder) int32(v int32) { e.buf = kbin.AppendInt32(e.buf, v) }
func (e *encoder) int64(v int64) { e.buf = kbin.AppendInt64(e.buf, v) }

// length writes the length of an array or of bytes, or -1 for null.
func (e *encoder) length(n int) {
	if e.flexible {
		e.buf = kbin.AppendUvarint(e.buf, uint32(n+1))
	} else {
		e.int32(int32(n))
	}
}

// textLength writes the length of a string, or -1 for null.
func (e *encoder) textLength(n int) {
	if e.flexible {
		e.length(n)
	} else {
		e.int16(int16(n))
	}
}

// text writes a string, or null for nil.
func (e *encoder) text(s *string) {
	if s == nil {
		e.textLength(-1)
		return
	}
	e.textLength(len(*s))
	e.buf = append(e.buf, *s...)
}

func (e *encoder) topic(t topicRef) {
	if t.byID {
		e.buf = append(e.buf, t.id[:]...)
		return
	}
	e.textLength(len(t.name))
	e.buf = append(e.buf, t.name...)
}

func (e *encoder) noTags() {
	if e.flexible {
		e.buf = append(e.buf, 0)
	}
}

// oneTag writes tagged fields of which there is one.
func (e *encoder) oneTag(tag byte, value []byte) {
	e.buf = append(kbin.AppendUvarint(append(e.buf, 1, tag), uint32(len(value))), value...)
}
