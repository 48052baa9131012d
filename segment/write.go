package segment

import (
	"errors"
	"fmt"
	"time"

	"github.com/weirlog/weir/internal/vfs"
)

// Both steps grow with what has been written, so that a quiet log takes little
// disk and page cache, and a busy one makes few system calls.
const (
	minAllocate = 64 << 10
	maxAllocate = 8 << 20
	minPopulate = 16 << 10
	maxPopulate = 64 << 10 // a write waits for it, so it sets the tail of the latency
)

// A large file that grows by hugeBytes within hugeWithin gets huge pages, which cost
// far less to map and to write back. A slower one does not, since each sync
// writes the whole of its last page.
const (
	hugeBytes  = 2 << 20
	hugeWithin = time.Second
)

// framingBytes is a batch's base offset and length.
const framingBytes = 12

// Reserve readies the mapping for n more bytes after the last mapped write. This
// is where the kernel throttles a writer, so call it outside of locks. It is
// only advice: Write does what is left, and reports the errors.
func (f *File) Reserve(n int64) {
	pos := f.lastWrite.Load()
	if !f.unprepared(pos + n) {
		return
	}
	f.growMu.Lock()
	defer f.growMu.Unlock()
	if f.populated.Load() > 0 { // or else it was trimmed, and must stay so
		_ = f.prepare(pos, pos+n)
	}
}

func (f *File) unprepared(end int64) bool {
	return end > f.populated.Load() && end <= f.mapBytes && !f.noAllocate.Load()
}

// prepare allocates and faults in a range and some more, under growMu.
func (f *File) prepare(pos, end int64) error {
	written := max(0, pos-f.firstWrite.Load())
	ready, allocated := end+min(max(written/4, minPopulate), maxPopulate), end+min(max(written, minAllocate), maxAllocate)
	if written >= maxAllocate {
		f.pace(pos)
	}
	if f.huge {
		ready = (end + hugeBytes - 1) &^ (hugeBytes - 1)
		allocated = ready + maxAllocate - hugeBytes
	}
	// The kernel reads a huge page ahead, and makes it only if the file has room for it.
	if end > f.size.Load() || f.huge && min(ready+hugeBytes, f.mapBytes) > f.size.Load() {
		err := f.allocate(min(allocated, f.mapBytes))
		if err != nil {
			err = f.allocate(end)
		}
		if errors.Is(err, errors.ErrUnsupported) {
			f.noAllocate.Store(true)
			return nil
		} else if err != nil {
			return err
		}
	}
	from := max(pos, f.populated.Load())
	if from < end {
		to := min(ready, f.size.Load(), f.mapBytes)
		f.mapping.Populate(from, to-from)
		f.populated.Store(to)
	}
	return nil
}

// pace decides on huge pages, under growMu.
func (f *File) pace(pos int64) {
	if !f.pacedAt.IsZero() && pos-f.pacedPos < hugeBytes {
		return
	}
	if huge := time.Since(f.pacedAt) < hugeWithin*time.Duration((pos-f.pacedPos)/hugeBytes); huge != f.huge {
		f.huge = huge
		f.mapping.PreferHuge(huge)
	}
	f.pacedPos, f.pacedAt = pos, time.Now()
}

func (f *File) allocate(end int64) error {
	size := f.size.Load()
	if end <= size {
		return nil
	}
	if err := f.admitUpTo(end); err != nil {
		return err
	}
	if err := f.file.Allocate(size, end-size); err != nil {
		return err
	}
	f.size.Store(end)
	return nil
}

func (f *File) admitUpTo(end int64) error {
	if more := end - f.size.Load(); more > 0 && f.admit != nil {
		return f.admit(more)
	}
	return nil
}

// Write puts whole batches at pos, which is the end of the data: through the
// mapping if mapped is set and that is possible, and otherwise with pwrite.
// After an error that means a full disk, nothing of them is left in the file.
func (f *File) Write(batches []byte, pos int64, mapped bool) error {
	end := pos + int64(len(batches))
	if mapped && f.unprepared(end) {
		f.growMu.Lock()
		err := f.prepare(pos, end)
		f.growMu.Unlock()
		if err != nil {
			return err
		}
	}
	// After a fault, pwrite either succeeds or names the cause.
	if !mapped || end > f.populated.Load() || f.store(batches, pos) != nil {
		if err := f.pwrite(batches, pos); err != nil {
			return err
		}
	}
	if pos < f.firstWrite.Load() {
		f.firstWrite.Store(pos)
	}
	f.lastWrite.Store(end)
	return nil
}

// store writes the framing last. The CRC does not cover the leader epoch, so a
// copy that was killed halfway could otherwise leave a valid batch with a wrong one.
func (f *File) store(batches []byte, pos int64) error {
	if err := f.mapping.Store(batches[framingBytes:], pos+framingBytes); err != nil {
		return err
	}
	return f.mapping.Store(batches[:framingBytes], pos)
}

func (f *File) pwrite(batches []byte, pos int64) error {
	f.growMu.Lock()
	defer f.growMu.Unlock()
	end := pos + int64(len(batches))
	if err := f.admitUpTo(end); err != nil {
		return err
	}
	if _, err := f.file.WriteAt(batches, pos); err != nil {
		// Whole batches may have got through, and recovery must not find them.
		undoErr := f.truncate(pos)
		if undoErr == nil && vfs.IsFull(err) {
			undoErr = f.Sync()
		}
		if undoErr != nil {
			return fmt.Errorf("cannot undo a failed write: %v", undoErr) //nolint:errorlint // it must not pass for a full disk
		}
		return err
	}
	f.size.Store(max(end, f.size.Load()))
	return nil
}

// Trim drops whatever lies past size. No Range may ever have covered it.
func (f *File) Trim(size int64) error {
	f.growMu.Lock()
	defer f.growMu.Unlock()
	if f.size.Load() <= size {
		return nil
	}
	return f.truncate(size)
}

func (f *File) truncate(size int64) error {
	f.populated.Store(0)
	f.size.Store(size)
	return f.file.Truncate(size)
}
