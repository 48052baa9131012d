package simfs

import (
	"errors"
	"io"
	"slices"
	"syscall"

	"github.com/weirlog/weir/internal/vfs"
)

// Below this capacity the disk is checked for room on every growth.
const smallDisk = 1 << 39

type file struct {
	fs     *FS
	node   *node
	path   string
	closed bool
}

func (s *FS) newFile(n *node, path string) *file {
	s.files++
	return &file{fs: s, node: n, path: path}
}

func (f *file) do(kind string, run func() error, failed func(error)) error {
	return f.fs.do(kind, f.path, func() error {
		if f.closed {
			panic("simfs: " + kind + " after close: " + f.path)
		}
		return run()
	}, failed)
}

// grow extends the file to size, or as far as there is room.
func (f *file) grow(size int64) (err error) {
	more := size - int64(len(f.node.data))
	if more > 0 && f.fs.capacity < smallDisk {
		if free := f.fs.capacity - f.fs.root.used(); free < more {
			more, err = free, syscall.ENOSPC
		}
	}
	if more > 0 {
		f.node.data = append(f.node.data, make([]byte, more)...)
	}
	return err
}

func (f *file) write(p []byte, pos int64) error {
	err := f.grow(pos + int64(len(p)))
	copy(f.node.data[min(pos, int64(len(f.node.data))):], p)
	return err
}

func (f *file) ReadAt(p []byte, pos int64) (n int, err error) {
	err = f.do("readat", func() error {
		n = copy(p, f.node.data[min(pos, int64(len(f.node.data))):])
		return nil
	}, nil)
	if err == nil && n < len(p) {
		err = io.EOF
	}
	return n, err
}

// WriteAt writes the first half when it is made to fail.
func (f *file) WriteAt(p []byte, pos int64) (int, error) {
	err := f.do("writeat", func() error { return f.write(p, pos) }, func(error) { _ = f.write(p[:len(p)/2], pos) })
	if err != nil {
		return 0, err
	}
	return len(p), nil
}

func (f *file) Size() (size int64, err error) {
	err = f.do("size", func() error {
		size = int64(len(f.node.data))
		return nil
	}, nil)
	return size, err
}

func (f *file) Truncate(size int64) error {
	return f.do("truncate", func() error {
		f.node.data = f.node.data[:min(size, int64(len(f.node.data)))]
		return f.grow(size)
	}, nil)
}

func (f *file) Allocate(pos, n int64) error {
	return f.do("allocate", func() error { return f.grow(pos + n) }, nil)
}

func (f *file) Sync() error {
	return f.do("sync", func() error {
		f.node.durable = f.node.withoutPhantoms()
		return nil
	}, func(err error) {
		if !errors.Is(err, ErrDead) {
			f.node.phantom = slices.Clone(f.node.data)
		}
	})
}

func (f *file) DropIfCold(_, _, _ int64) {}

func (f *file) DropCache() {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	if !f.fs.dead {
		f.node.data, f.node.phantom = f.node.withoutPhantoms(), nil
	}
}

func (f *file) Fd() int { return -1 }

func (f *file) Close() error {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	if f.closed {
		panic("simfs: closed twice: " + f.path)
	}
	f.closed = true
	f.fs.files--
	return nil
}

func (f *file) Map(n int64) (m vfs.Mapping, err error) {
	err = f.do("map", func() error {
		f.fs.mappings++
		m = &mapping{file{fs: f.fs, node: f.node, path: f.path}, n}
		return nil
	}, nil)
	return m, err
}

type mapping struct {
	file   file
	length int64
}

func (m *mapping) access(kind string, p []byte, pos int64, run func(mapped []byte), failed func(mapped []byte)) error {
	end := pos + int64(len(p))
	if end > m.length {
		panic("simfs: access outside the mapping of " + m.file.path)
	}
	within := func(f func([]byte)) error {
		if end > int64(len(m.file.node.data)) {
			return vfs.ErrFault
		}
		f(m.file.node.data[pos:end])
		return nil
	}
	return m.file.do(kind, func() error { return within(run) }, func(error) { _ = within(failed) })
}

func (m *mapping) Load(p []byte, pos int64) error {
	return m.access("load", p, pos, func(b []byte) { copy(p, b) }, func([]byte) {})
}

// Store leaves a gap when it is made to fail, since a copy need not run forwards.
// The gap is bytes 12 to 15: in a batch, the field that is hardest to check.
func (m *mapping) Store(p []byte, pos int64) error {
	from, to := min(12, len(p)), min(16, len(p))
	return m.access("store", p, pos, func(b []byte) { copy(b, p) }, func(b []byte) {
		copy(b, p[:from])
		copy(b[to:], p[to:])
	})
}

func (m *mapping) Bytes() []byte       { return nil }
func (m *mapping) Populate(_, _ int64) {}
func (m *mapping) PreferHuge(bool)     {}
func (m *mapping) Evict()              {}

func (m *mapping) Close() error {
	m.file.fs.mu.Lock()
	defer m.file.fs.mu.Unlock()
	m.file.closed = true
	m.file.fs.mappings--
	return nil
}
