//go:build !linux

package floor

import "os"

func allocate(file *os.File, size int64) error { return file.Truncate(size) }

func prefault([]byte, int) {}
