//go:build !linux

package netio

import "golang.org/x/sys/unix"

// Other systems are for development, and take the plain way: one piece a call,
// and file ranges through a buffer.
type vectors struct{}

func (vectors) write(fd int, pieces []Range) (int, error) { return unix.Write(fd, pieces[0].Mapped) }

func readSocket(fd int, into []byte) (int, error) { return unix.Read(fd, into) }

func sendfile(fd int, r Range) (int, error) {
	buf := getBuffer(readAhead)
	defer putBuffer(buf)
	n, err := unix.Pread(r.FD, (*buf)[:min(r.Len, len(*buf))], r.Offset)
	if err != nil {
		return 0, err
	}
	return unix.Write(fd, (*buf)[:n])
}

func cork(int, bool) error { return nil }
