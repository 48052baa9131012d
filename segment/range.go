package segment

import (
	"fmt"
	"slices"
)

// Range is a run of bytes in a segment file. It holds one reference, so its
// bytes stay as they are until Release, whatever becomes of the log. The zero
// Range is empty and holds nothing.
type Range struct {
	file *File
	pos  int64
	n    int
}

// Range turns one of the caller's references into a Range of n bytes at pos.
func (f *File) Range(pos int64, n int) Range { return Range{f, pos, n} }

// Len is the number of bytes.
func (r Range) Len() int { return r.n }

// Mapped returns the bytes in place, or nil if they are not mapped or probably
// not in memory. Hand them only to a system call, where a fault is an error;
// touching them from Go could end the process.
func (r Range) Mapped() []byte {
	if r.file == nil || !r.file.Hot(r.pos, int64(r.n)) {
		return nil
	}
	all := r.file.mapping.Bytes()
	if all == nil {
		return nil
	}
	return slices.Clip(all[r.pos:][:r.n])
}

// File returns the arguments for sendfile. fd is negative if there is no real file.
func (r Range) File() (fd int, offset int64) {
	if r.file == nil {
		return -1, 0
	}
	return r.file.file.Fd(), r.pos
}

// Owner returns the holder of the reference, or nil for the zero Range.
// Releasing it is the same as releasing the Range: do one or the other.
func (r Range) Owner() interface{ Release() } {
	if r.file == nil {
		return nil
	}
	return r.file
}

// AppendTo appends a copy of the bytes to dst.
func (r Range) AppendTo(dst []byte) ([]byte, error) {
	if r.n == 0 {
		return dst, nil
	}
	grown := slices.Grow(dst, r.n)[:len(dst)+r.n]
	if n, err := r.file.ReadAt(grown[len(dst):], r.pos); n < r.n {
		return dst, fmt.Errorf("read %d bytes at position %d of a segment: %w", r.n, r.pos, err)
	}
	return grown, nil
}

// Release gives up the reference. Call it once, for one copy of the Range.
func (r Range) Release() {
	if r.file != nil {
		r.file.Release()
	}
}
