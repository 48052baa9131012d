// Package segment is one memory-mapped file of record batches: it appends to
// the file, scans it, and hands out reference-counted ranges of its bytes.
//
// It does not know which offsets a file holds or where its log ends. Its caller
// does, and never writes to a position twice, because a socket may go on
// referring to a range's pages long after sendfile has returned.
package segment

import (
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirlog/weir/internal/vfs"
)

const (
	// hotBytes is how far behind the last write the data is taken to be in memory.
	hotBytes = 64 << 20
	// A reader is cold if what lies coldAhead of it, past any read-ahead, is not
	// cached. Its pages are dropped in steps, once sockets are done with them.
	coldAhead, coldStep, coldBehind = 32 << 20, 4 << 20, 8 << 20
)

// Options say how to open a segment file.
type Options struct {
	FS   vfs.FS
	Path string
	// Create makes a new, empty file in place of any other.
	Create bool
	// MapBytes is the size that the file may grow to. With 0, as for a sealed
	// segment, there is no mapping: reads use pread and sendfile.
	MapBytes int64
	// Admit, if set, may refuse to let the file grow by n bytes.
	Admit func(n int64) error
	// OnClose, if set, runs after the last reference has gone.
	OnClose func()
}

// File is an open segment file. It closes when its last reference is released.
// Write and Trim must not run beside one another; all else may run at any time.
type File struct {
	file     vfs.File
	mapping  vfs.Mapping // nil if there is none
	mapBytes int64
	admit    func(int64) error
	onClose  func()
	refs     atomic.Int64

	// The range that was written through this File.
	firstWrite, lastWrite atomic.Int64
	// What is before cooled was written two syncs ago or more, and may have left the cache.
	cooled atomic.Int64

	syncMu   sync.Mutex // the kernel reports a failure to only one caller
	syncErr  error
	syncedTo int64

	growMu     sync.Mutex   // held to change size or populated
	size       atomic.Int64 // of the file, preallocation included
	populated  atomic.Int64 // the mapping is ready for writing up to here
	noAllocate atomic.Bool  // the file system has no fallocate

	// Under growMu: whether it grows fast enough for huge pages, as of a position and a time.
	huge     bool
	pacedPos int64
	pacedAt  time.Time
}

// Open returns a File with one reference.
func Open(o Options) (*File, error) {
	open := o.FS.Open
	if o.Create {
		open = o.FS.Create
	}
	file, err := open(o.Path)
	if err != nil {
		return nil, err
	}
	size, err := file.Size()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	f := &File{file: file, admit: o.Admit, onClose: o.OnClose}
	f.refs.Store(1)
	f.size.Store(size)
	f.firstWrite.Store(math.MaxInt64)
	if o.MapBytes > 0 {
		// Out of address space, the file still works, through pwrite and pread.
		if m, err := file.Map(o.MapBytes); err == nil {
			f.mapping, f.mapBytes = m, o.MapBytes
		}
	}
	return f, nil
}

// Acquire takes a reference, unless the file has closed.
func (f *File) Acquire() bool {
	for {
		n := f.refs.Load()
		if n <= 0 {
			return false
		}
		if f.refs.CompareAndSwap(n, n+1) {
			return true
		}
	}
}

// Release gives up a reference.
func (f *File) Release() {
	switch n := f.refs.Add(-1); {
	case n < 0:
		panic("segment: a reference was released twice")
	case n == 0:
		// Only Sync says whether data is safe, so these errors add nothing.
		if f.mapping != nil {
			_ = f.mapping.Close()
		}
		_ = f.file.Close()
		if f.onClose != nil {
			f.onClose()
		}
	}
}

// Size is the file's length, preallocation included.
func (f *File) Size() int64 { return f.size.Load() }

// Hot reports whether n bytes at pos are mapped and were written lately, so that
// touching them is unlikely to wait for the disk.
func (f *File) Hot(pos, n int64) bool {
	return pos+n <= f.mapBytes && pos >= max(f.firstWrite.Load(), f.cooled.Load(), f.lastWrite.Load()-hotBytes)
}

// ReadAt copies hot bytes from the mapping. It reads the others with pread,
// because a page fault would stall one of the runtime's few processors.
func (f *File) ReadAt(p []byte, pos int64) (int, error) {
	if f.Hot(pos, int64(len(p))) && f.mapping.Load(p, pos) == nil {
		return len(p), nil
	}
	return f.file.ReadAt(p, pos)
}

// Passed says that a reader has moved from one position to another, in data that
// goes on to end. One that reads from the disk leaves nothing in the page cache
// behind it, where it would push out the tails that other readers need.
func (f *File) Passed(from, to, end int64) {
	from, to = max(from/coldStep*coldStep-coldBehind, 0), to/coldStep*coldStep-coldBehind
	if from < to {
		f.file.DropIfCold(min(to+coldBehind+coldAhead, end-1), from, to-from)
	}
}

// Sync makes what was written durable. After a failure it drops the cached
// pages, which the kernel now takes for clean, so that the next process sees
// what the disk really holds. It never tries again.
func (f *File) Sync() error {
	f.syncMu.Lock()
	defer f.syncMu.Unlock()
	if f.syncErr != nil {
		return f.syncErr
	}
	f.cooled.Store(f.syncedTo)
	f.syncedTo = f.lastWrite.Load()
	if f.syncErr = f.file.Sync(); f.syncErr != nil {
		if f.mapping != nil {
			f.mapping.Evict()
		}
		f.file.DropCache()
	}
	return f.syncErr
}
