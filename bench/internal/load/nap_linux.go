package load

import (
	"time"

	"golang.org/x/sys/unix"
)

// nap sleeps in the kernel. On Linux an idle Go process rounds its timers up to a
// millisecond, which would be counted in every latency.
func nap(d time.Duration) {
	spec := unix.NsecToTimespec(d.Nanoseconds())
	_ = unix.Nanosleep(&spec, nil) // the caller goes by the clock, so waking early is harmless
}
