package reserve

import "golang.org/x/sys/unix"

// preferHugePages makes freeing cheap, and what is freed fit for the page cache's large folios.
func preferHugePages(memory []byte) {
	_ = unix.Madvise(memory, unix.MADV_HUGEPAGE) // a kernel may have none
}
