package relay

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

// Supported reports whether this system tells which process opened a connection.
const Supported = runtime.GOOS == "linux"

// opened reports whether a process holds the other end of an accepted loopback connection.
func opened(pid int, accepted net.Conn) bool {
	from, to := accepted.RemoteAddr().(*net.TCPAddr), accepted.LocalAddr().(*net.TCPAddr)
	socket := "socket:[" + socketInode(from.Port, to.Port) + "]"
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid)) // the pattern is well formed
	for _, descriptor := range descriptors {
		if target, err := os.Readlink(descriptor); err == nil && target == socket {
			return true
		}
	}
	return false
}

// socketInode finds a socket by its ports. The JVM reaches IPv4 through IPv6 sockets.
func socketInode(localPort, remotePort int) string {
	const localField, remoteField, inodeField = 1, 2, 9
	local, remote := fmt.Sprintf(":%04X", localPort), fmt.Sprintf(":%04X", remotePort)
	for _, table := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		text, _ := os.ReadFile(table) // a missing table has no sockets
		for line := range strings.Lines(string(text)) {
			if !strings.Contains(line, local) {
				continue
			}
			f := strings.Fields(line)
			if len(f) > inodeField && strings.HasSuffix(f[localField], local) && strings.HasSuffix(f[remoteField], remote) {
				return f[inodeField]
			}
		}
	}
	return ""
}
