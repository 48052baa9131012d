// Package vfs is the seam between storage and the file system. It exists so
// that tests can put a simulated disk, which crashes and fails, in its place.
package vfs

import (
	"errors"
	"io"
	"syscall"
)

var (
	// ErrLocked means that another process holds a directory's lock.
	ErrLocked = errors.New("locked by another process")
	// ErrFault means that a page of a mapping could not be reached: the file
	// has shrunk, or the disk has failed.
	ErrFault = errors.New("fault in a mapped file")
)

// FS is a file system. A change to a directory is durable only after SyncDir.
type FS interface {
	// Create makes a new, empty file. One of that name is unlinked first, so
	// whoever has it open or mapped keeps its bytes.
	Create(path string) (File, error)
	// Open opens a file for reading and writing.
	Open(path string) (File, error)
	// OpenUncached opens a file for reads that, where the system allows it,
	// come from the disk and leave the page cache as it is.
	OpenUncached(path string) (Reader, error)
	Size(path string) (int64, error)
	// Remove unlinks a file or an empty directory.
	Remove(path string) error
	// Rename and Link work within one directory.
	Rename(from, to string) error
	Link(from, to string) error
	MkdirAll(path string) error
	// List returns a directory's entries, sorted by name.
	List(path string) ([]Entry, error)
	SyncDir(path string) error
	// Lock takes a directory for this process without writing to it.
	Lock(path string) (io.Closer, error)
	Disk(path string) (Disk, error)
}

// Entry is a name in a directory.
type Entry struct {
	Name  string
	IsDir bool
}

// Disk describes the file system that holds a path.
type Disk struct {
	Free, Total int64
	// Reserves says that Allocate sets blocks aside, so that writing to a
	// mapping cannot run out of room. Copy-on-write file systems do not.
	Reserves bool
}

// Reader is a file that is open for reading.
type Reader interface {
	io.ReaderAt
	io.Closer
}

// File is an open file. Its bytes and its size are durable only after Sync.
type File interface {
	Reader
	io.WriterAt
	Size() (int64, error)
	Truncate(size int64) error
	// Allocate reserves blocks for a range, and extends the file over it.
	Allocate(pos, n int64) error
	Sync() error
	// DropCache discards the file's clean, unmapped pages.
	DropCache()
	// DropIfCold does so for n bytes at pos, if the byte at probe is not cached.
	DropIfCold(probe, pos, n int64)
	// Map maps the first n bytes, which may reach past the file's end. The
	// mapping outlives the File.
	Map(n int64) (Mapping, error)
	// Fd is the descriptor for sendfile, or -1.
	Fd() int
}

// Mapping is a shared mapping of a file. Callers keep within its length.
type Mapping interface {
	// Load and Store copy bytes, and turn a fault into ErrFault.
	Load(p []byte, pos int64) error
	Store(p []byte, pos int64) error
	// Bytes is the memory itself, to hand to a system call, or nil.
	Bytes() []byte
	// Populate makes a range writable ahead of Store, as far as it can.
	Populate(pos, n int64)
	// PreferHuge asks for huge pages from now on, or no longer.
	PreferHuge(on bool)
	// Evict gives up the mapping's hold on the file's pages.
	Evict()
	Close() error
}

// IsFull reports whether err means that there is no room on the disk.
func IsFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// IsExhausted reports whether err means that the process is short of
// descriptors or memory, which says nothing about the disk.
func IsExhausted(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) || errors.Is(err, syscall.ENOMEM)
}
