package segment

import (
	"bytes"
	"errors"
	"hash/crc32"
	"io"

	"github.com/weirlog/weir/segment/batch"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Scanner finds batches in a file that may hold anything. It never needs more
// memory than its buffer, whatever a damaged length claims.
type Scanner struct {
	r      io.ReaderAt
	end    int64
	buf    []byte
	window []byte // the bytes at start, within buf
	start  int64
	header [batch.HeaderSize]byte
}

// Reset points the scanner at the first end bytes of r, which it reads in pieces
// of len(buf), at least [batch.HeaderSize]. r may turn out to be shorter.
func (s *Scanner) Reset(r io.ReaderAt, end int64, buf []byte) {
	*s = Scanner{r: r, end: end, buf: buf}
}

// from returns bytes that start at pos: at least n, unless the file ends first.
func (s *Scanner) from(pos int64, n int) ([]byte, error) {
	if pos >= s.end {
		return nil, nil
	}
	if pos < s.start || pos+int64(n) > s.start+int64(len(s.window)) {
		got, err := s.r.ReadAt(s.buf[:min(int64(len(s.buf)), s.end-pos)], pos)
		s.start, s.window = pos, s.buf[:got]
		if errors.Is(err, io.EOF) {
			s.end = pos + int64(got)
		} else if err != nil {
			return nil, err
		}
	}
	return s.window[pos-s.start:], nil
}

// Header returns the header at pos, or nil if there is no plausible one whose
// batch would fit. The result is valid until the next call of Header or Find.
func (s *Scanner) Header(pos int64) (batch.Batch, error) {
	b, err := s.from(pos, batch.HeaderSize)
	if err != nil || !batch.Plausible(b) || batch.Batch(b).Size() > s.end-pos {
		return nil, err
	}
	copy(s.header[:], b)
	return s.header[:], nil
}

// Intact reports whether the batch at pos, whose header is h, matches its CRC.
func (s *Scanner) Intact(pos int64, h batch.Batch) (bool, error) {
	var sum uint32
	for at, end := pos+batch.CRCStart, pos+h.Size(); at < end; {
		b, err := s.from(at, 1)
		if len(b) == 0 {
			return false, err
		}
		b = b[:min(int64(len(b)), end-at)]
		sum = crc32.Update(sum, castagnoli, b)
		at += int64(len(b))
	}
	return sum == h.CRC(), nil
}

// Find returns the first position from pos on that has a plausible header, or -1.
func (s *Scanner) Find(pos int64) (int64, error) {
	for {
		b, err := s.from(pos, batch.HeaderSize)
		if len(b) < batch.HeaderSize {
			return -1, err
		}
		for ; len(b) >= batch.HeaderSize; b, pos = b[1:], pos+1 {
			if batch.Plausible(b) {
				return pos, nil
			}
		}
	}
}

// Blank reports whether every byte from pos on is zero.
func (s *Scanner) Blank(pos int64) (bool, error) {
	for {
		b, err := s.from(pos, 1)
		if len(b) == 0 {
			return err == nil, err
		}
		if bytes.Count(b, []byte{0}) != len(b) {
			return false, nil
		}
		pos += int64(len(b))
	}
}
