package nodestats

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

var fileSystemNames = map[uint32]string{
	unix.EXT4_SUPER_MAGIC:      "ext4",
	unix.XFS_SUPER_MAGIC:       "xfs",
	unix.BTRFS_SUPER_MAGIC:     "btrfs",
	unix.TMPFS_MAGIC:           "tmpfs",
	unix.OVERLAYFS_SUPER_MAGIC: "overlay",
	unix.NFS_SUPER_MAGIC:       "nfs",
	0x2fc12fc1:                 "zfs",
}

func describeMachine(h *Hardware, dir string) {
	h.Kernel = kernelRelease()
	h.CPUModel = procValue(readProc("cpuinfo"), "model name")
	if kib, ok := procNumber(readProc("meminfo"), "MemTotal"); ok {
		h.MemoryBytes = kib << 10
	}
	// Writers run free until halfway between the two thresholds.
	vmstat := readProc("vmstat")
	background, _ := procNumber(vmstat, "nr_dirty_background_threshold")
	limit, _ := procNumber(vmstat, "nr_dirty_threshold")
	h.DirtyLimitBytes = (background + limit) / 2 * int64(os.Getpagesize())

	var fs unix.Statfs_t
	if unix.Statfs(dir, &fs) == nil {
		h.FileSystem = fileSystemNames[uint32(fs.Type)]
		h.DiskFreeBytes = int64(fs.Bavail * uint64(fs.Bsize))
	}
}

// ProcessOf reports on any process of this machine that the caller may inspect.
func ProcessOf(pid int) Process {
	var p Process
	// The process's CPU clock counts nanoseconds, where /proc counts 10 ms ticks.
	// Its id is what clock_getcpuclockid(3) computes.
	var cpu unix.Timespec
	if pid == os.Getpid() {
		p.CPUSeconds = ownCPUSeconds()
	} else if pid > 0 && unix.ClockGettime(int32(^pid<<3|2), &cpu) == nil {
		p.CPUSeconds = new(time.Duration(cpu.Nano()).Seconds())
	}
	if kib, ok := procNumber(readProc(fmt.Sprintf("%d/status", pid)), "RssAnon"); ok {
		p.AnonymousBytes = new(kib << 10)
	}
	if n, ok := procNumber(readProc(fmt.Sprintf("%d/io", pid)), "write_bytes"); ok {
		p.DiskWriteBytes = &n
	}
	return p
}

// LoopbackBytes counts what all processes have sent over the loopback interface.
func LoopbackBytes() (n int64, known bool) {
	return procNumber(readProc("net/dev"), "lo")
}

// BusySeconds is the CPU time that the whole machine has spent on anything but
// idling and waiting for the disk.
func BusySeconds() (seconds float64, known bool) {
	const ticksPerSecond, idle, iowait, steal = 100, 3, 4, 7
	fields := strings.Fields(procValue(readProc("stat"), "cpu"))
	if len(fields) <= steal {
		return 0, false
	}
	for i, field := range fields[:steal+1] {
		ticks, err := strconv.ParseFloat(field, 64)
		if err != nil {
			return 0, false
		}
		if i != idle && i != iowait {
			seconds += ticks / ticksPerSecond
		}
	}
	return seconds, true
}

func readProc(name string) string {
	text, _ := os.ReadFile("/proc/" + name) // an unreadable file has no keys
	return string(text)
}

// procValue returns the rest of the first line that starts with the whole key.
func procValue(text, key string) string {
	const separators = " \t:"
	for line := range strings.Lines(text) {
		rest, ok := strings.CutPrefix(strings.TrimSpace(line), key)
		if ok && rest != "" && strings.ContainsRune(separators, rune(rest[0])) {
			return strings.TrimLeft(rest, separators)
		}
	}
	return ""
}

func procNumber(text, key string) (int64, bool) {
	first, _, _ := strings.Cut(procValue(text, key), " ")
	n, err := strconv.ParseInt(first, 10, 64)
	return n, err == nil
}
