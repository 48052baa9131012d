package netio

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// Sockets never block, so read and writev are made without telling the scheduler,
// which would wake its monitor thread for each. sendfile may wait for the disk.

// vectors is the scratch space of writev, which unix.Writev would allocate.
type vectors []unix.Iovec

func (v *vectors) write(fd int, pieces []Range) (int, error) {
	for _, p := range pieces {
		vec := unix.Iovec{Base: &p.Mapped[0]}
		vec.SetLen(p.Len)
		*v = append(*v, vec)
	}
	n, _, errno := unix.RawSyscall(unix.SYS_WRITEV, uintptr(fd), uintptr(unsafe.Pointer(&(*v)[0])), uintptr(len(*v)))
	clear(*v)
	*v = (*v)[:0]
	return result(n, errno)
}

func readSocket(fd int, into []byte) (int, error) {
	n, _, errno := unix.RawSyscall(unix.SYS_READ, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(into))), uintptr(len(into)))
	return result(n, errno)
}

func result(n uintptr, errno unix.Errno) (int, error) {
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

func sendfile(fd int, r Range) (int, error) { return unix.Sendfile(fd, r.FD, &r.Offset, r.Len) }

func cork(fd int, on bool) error {
	value := 0
	if on {
		value = 1
	}
	return unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_CORK, value)
}
