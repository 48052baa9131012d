package controller

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// reserve allocates the first size bytes of a file, without changing its length.
func reserve(path string, size int64) error {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return errors.Join(unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, size), f.Close())
}
