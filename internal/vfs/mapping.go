package vfs

import (
	"runtime/debug"

	"golang.org/x/sys/unix"
)

type osMapping []byte

func (m osMapping) Load(p []byte, pos int64) error  { return guardedCopy(p, m[pos:pos+int64(len(p))]) }
func (m osMapping) Store(p []byte, pos int64) error { return guardedCopy(m[pos:pos+int64(len(p))], p) }
func (m osMapping) Bytes() []byte                   { return m }
func (m osMapping) Close() error                    { return unix.Munmap(m) }

// Evict is advice, and the pages of a shared mapping keep their contents.
func (m osMapping) Evict() { _ = unix.Madvise(m, unix.MADV_DONTNEED) }

// guardedCopy survives SIGBUS. Nothing else in it can panic.
func guardedCopy(dst, src []byte) (err error) {
	was := debug.SetPanicOnFault(true)
	defer func() {
		debug.SetPanicOnFault(was)
		if recover() != nil {
			err = ErrFault
		}
	}()
	copy(dst, src)
	return nil
}
