// Package simfs is a file system in memory that fails on request.
//
// It keeps what was synced apart from what was only written, so that a test can
// kill the process or cut the power at any operation, and it promises no more
// than POSIX does: unsynced sectors and directory changes survive in any
// combination.
package simfs

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/weirlog/weir/internal/vfs"
)

// ErrDead is what every operation returns once its process has been killed.
var ErrDead = errors.New("simfs: the process is dead")

// Op describes an operation that is about to run.
type Op struct {
	Kind string // the method's name in lower case, such as "sync" or "syncdir"
	Path string
}

// FS is one process's view of a simulated disk.
type FS struct {
	*disk
	dead     bool
	hook     func(Op) error
	locked   map[*node]bool
	files    int
	mappings int
}

// disk outlives a process. Its lock guards every FS, node and file.
type disk struct {
	mu       sync.Mutex
	root     *node
	capacity int64
}

// New returns an empty disk of 1 TiB.
func New() *FS { return on(&disk{root: newDir(), capacity: 1 << 40}) }

func on(d *disk) *FS { return &FS{disk: d, locked: map[*node]bool{}} }

// Intercept has hook called before each operation, with no lock held. An error
// from it fails the operation, and ErrDead kills the process there.
func (s *FS) Intercept(hook func(Op) error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hook = hook
}

// SetFree sizes the disk so that n bytes are free.
func (s *FS) SetFree(n int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.capacity = s.root.used() + n
}

// Handles counts the process's open files and mappings.
func (s *FS) Handles() (files, mappings int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.files, s.mappings
}

// do runs one operation. If the hook fails it, failed (if any) runs in its place.
func (s *FS) do(kind, path string, run func() error, failed func(error)) error {
	s.mu.Lock()
	hook := s.hook
	s.mu.Unlock()
	var err error
	if hook != nil {
		err = hook(Op{kind, path})
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.dead:
		err = ErrDead
	case err == nil:
		err = run()
	default:
		s.dead = errors.Is(err, ErrDead)
		if failed != nil {
			failed(err)
		}
	}
	if err != nil {
		return &fs.PathError{Op: kind, Path: path, Err: err}
	}
	return nil
}

func parts(path string) []string {
	return strings.FieldsFunc(filepath.Clean(path), func(r rune) bool { return r == '/' })
}

func (s *FS) find(path string) *node {
	n := s.root
	for _, name := range parts(path) {
		if n = n.names[name]; n == nil {
			break
		}
	}
	return n
}

// with runs an operation on a path that must exist.
func (s *FS) with(kind, path string, run func(*node) error) error {
	return s.do(kind, path, func() error {
		if n := s.find(path); n != nil {
			return run(n)
		}
		return syscall.ENOENT
	}, nil)
}

// Create implements vfs.FS.
func (s *FS) Create(path string) (vfs.File, error) {
	var f vfs.File
	err := s.do("create", path, func() error {
		dir, name := s.find(filepath.Dir(path)), filepath.Base(path)
		if dir == nil {
			return syscall.ENOENT
		}
		if dir.names[name] != nil {
			dir.apply(change{name: nil})
		}
		n := new(node)
		dir.apply(change{name: n})
		f = s.newFile(n, path)
		return nil
	}, nil)
	return f, err
}

// Open implements vfs.FS.
func (s *FS) Open(path string) (f vfs.File, err error) {
	err = s.with("open", path, func(n *node) error {
		f = s.newFile(n, path)
		return nil
	})
	return f, err
}

// OpenUncached implements vfs.FS.
func (s *FS) OpenUncached(path string) (vfs.Reader, error) { return s.Open(path) }

// Size implements vfs.FS.
func (s *FS) Size(path string) (size int64, err error) {
	err = s.with("size", path, func(n *node) error {
		size = int64(len(n.data))
		return nil
	})
	return size, err
}

// Remove implements vfs.FS.
func (s *FS) Remove(path string) error {
	return s.with("remove", path, func(n *node) error {
		if len(n.names) > 0 {
			return syscall.ENOTEMPTY
		}
		s.find(filepath.Dir(path)).apply(change{filepath.Base(path): nil})
		return nil
	})
}

// Rename implements vfs.FS.
func (s *FS) Rename(from, to string) error {
	return s.with("rename", from, func(n *node) error {
		s.find(filepath.Dir(from)).apply(change{filepath.Base(from): nil, filepath.Base(to): n})
		return nil
	})
}

// Link implements vfs.FS.
func (s *FS) Link(from, to string) error {
	return s.with("link", from, func(n *node) error {
		if s.find(to) != nil {
			return syscall.EEXIST
		}
		s.find(filepath.Dir(from)).apply(change{filepath.Base(to): n})
		return nil
	})
}

// MkdirAll implements vfs.FS.
func (s *FS) MkdirAll(path string) error {
	return s.do("mkdirall", path, func() error {
		n := s.root
		for _, name := range parts(path) {
			if n.names[name] == nil {
				n.apply(change{name: newDir()})
			}
			if n = n.names[name]; n.names == nil {
				return syscall.ENOTDIR
			}
		}
		return nil
	}, nil)
}

// List implements vfs.FS.
func (s *FS) List(path string) (entries []vfs.Entry, err error) {
	err = s.with("list", path, func(n *node) error {
		for _, name := range slices.Sorted(maps.Keys(n.names)) {
			entries = append(entries, vfs.Entry{Name: name, IsDir: n.names[name].names != nil})
		}
		return nil
	})
	return entries, err
}

// SyncDir implements vfs.FS.
func (s *FS) SyncDir(path string) error {
	return s.with("syncdir", path, func(n *node) error {
		for _, c := range n.pending {
			c.applyTo(n.durableNames)
		}
		n.pending = nil
		return nil
	})
}

// Lock implements vfs.FS.
func (s *FS) Lock(path string) (lock io.Closer, err error) {
	err = s.with("lock", path, func(n *node) error {
		if s.locked[n] {
			return vfs.ErrLocked
		}
		s.locked[n], lock = true, dirLock{s, n}
		return nil
	})
	return lock, err
}

type dirLock struct {
	fs  *FS
	dir *node
}

func (l dirLock) Close() error {
	l.fs.mu.Lock()
	defer l.fs.mu.Unlock()
	delete(l.fs.locked, l.dir)
	return nil
}

// Disk implements vfs.FS.
func (s *FS) Disk(path string) (d vfs.Disk, err error) {
	err = s.with("disk", path, func(*node) error {
		d = vfs.Disk{Free: s.capacity - s.root.used(), Total: s.capacity, Reserves: true}
		return nil
	})
	return d, err
}
