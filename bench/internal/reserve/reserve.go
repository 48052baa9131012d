// Package reserve keeps the cost of a hypervisor's page faults out of a run.
//
// Some virtual machines give memory back to their host a second or two after it is
// freed, and touching it again can cost more than all that a broker does with it. A
// long-running broker reuses a full page cache and never pays that; a benchmark that
// deletes its topics does, by an amount that depends on timing. A Reserve holds touched
// memory and frees it just as the page cache is about to need it, which is the same
// help for a slow run as for a fast one.
package reserve

import (
	"fmt"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	// step is freed at a time, and the freeing stays lead ahead of the writing.
	step = 16 << 20
	lead = 2 * step
)

// Reserve is memory held back. A nil Reserve holds none, and its methods do nothing.
type Reserve struct {
	memory []byte

	mu           sync.Mutex
	spent, freed int64 // since the last Fill
}

// New maps size bytes, and touches none until Fill.
func New(size int64) (*Reserve, error) {
	size = (size + lead + step - 1) / step * step
	memory, err := unix.Mmap(-1, 0, int(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return nil, fmt.Errorf("reserve %d MiB of memory: %w", size>>20, err)
	}
	preferHugePages(memory)
	return &Reserve{memory: memory, freed: size}, nil
}

// Fill takes back, and touches, what has been freed.
func (r *Reserve) Fill() {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for at, page := 0, unix.Getpagesize(); int64(at) < r.freed; at += page {
		r.memory[at] = 1
	}
	r.spent, r.freed = 0, 0
}

// Spend says that n more bytes are on their way to the page cache.
func (r *Reserve) Spend(n int64) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.spent += n; r.freed < min(r.spent+lead, int64(len(r.memory))); r.freed += step {
		_ = unix.Madvise(r.memory[r.freed:r.freed+step], unix.MADV_DONTNEED) // a refusal only leaves memory held
	}
}

// Close frees everything.
func (r *Reserve) Close() error {
	if r == nil {
		return nil
	}
	return unix.Munmap(r.memory)
}
