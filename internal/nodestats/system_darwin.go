package nodestats

import (
	"os"

	"golang.org/x/sys/unix"
)

func describeMachine(h *Hardware, dir string) {
	h.Kernel = kernelRelease()
	h.CPUModel, _ = unix.Sysctl("machdep.cpu.brand_string") // unknown is allowed
	if size, err := unix.SysctlUint64("hw.memsize"); err == nil {
		h.MemoryBytes = int64(size)
	}
	var fs unix.Statfs_t
	if unix.Statfs(dir, &fs) == nil {
		h.FileSystem = unix.ByteSliceToString(fs.Fstypename[:])
		h.DiskFreeBytes = int64(fs.Bavail * uint64(fs.Bsize))
	}
}

// ProcessOf knows only the calling process's CPU time on this platform.
func ProcessOf(pid int) Process {
	if pid != os.Getpid() {
		return Process{}
	}
	return Process{CPUSeconds: ownCPUSeconds()}
}

// LoopbackBytes is unknown on this platform.
func LoopbackBytes() (n int64, known bool) { return 0, false }

// BusySeconds is unknown on this platform.
func BusySeconds() (seconds float64, known bool) { return 0, false }
