//go:build linux || darwin

package nodestats

import (
	"time"

	"golang.org/x/sys/unix"
)

func ownCPUSeconds() *float64 {
	var usage unix.Rusage
	if unix.Getrusage(unix.RUSAGE_SELF, &usage) != nil {
		return nil
	}
	return new(time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds())
}

func kernelRelease() string {
	var name unix.Utsname
	if unix.Uname(&name) != nil {
		return ""
	}
	return unix.ByteSliceToString(name.Release[:])
}
