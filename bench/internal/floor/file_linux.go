package floor

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

func allocate(file *os.File, size int64) error {
	err := unix.Fallocate(int(file.Fd()), 0, 0, size)
	if errors.Is(err, unix.EOPNOTSUPP) {
		return file.Truncate(size)
	}
	return err
}

// prefault maps pages ahead of the copy at the given position, many in one call.
// Both kinds of advice only save time, so a kernel may refuse them.
func prefault(mapping []byte, at int) {
	const stride = 2 << 20
	if at == 0 {
		_ = unix.Madvise(mapping, unix.MADV_HUGEPAGE)
	}
	if at%stride == 0 {
		_ = unix.Madvise(mapping[at:min(at+stride, len(mapping))], unix.MADV_POPULATE_WRITE)
	}
}
