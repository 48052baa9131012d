package cli_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// devNode is a row of the table that `weir dev` prints.
type devNode struct {
	pid          int
	addr, folder string
}

func startDev(t *testing.T, args ...string) (*process, []devNode) {
	t.Helper()
	cmd := exec.Command("weir", append([]string{"dev", "--port", "0"}, args...)...)
	cmd.Env = append(os.Environ(), "TMPDIR="+t.TempDir())
	dev := startCommand(t, cmd)
	dev.await(&dev.stdout, "Ctrl-C stops the cluster")
	var nodes []devNode
	for _, row := range regexp.MustCompile(`(?m)^\d+ +(\d+) +(127\S+) +(.+)$`).FindAllStringSubmatch(dev.stdout.String(), -1) {
		pid, err := strconv.Atoi(row[1])
		dev.check(err)
		nodes = append(nodes, devNode{pid, row[2], row[3]})
	}
	return dev, nodes
}

func alive(pid int) bool {
	// An orphan stays a zombie until the system's first process collects it, which in a container may be never.
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return syscall.Kill(pid, 0) == nil && !strings.Contains(string(stat), ") Z ")
}

func TestDevTour(t *testing.T) {
	dev, nodes := startDev(t)
	if len(nodes) != 3 {
		t.Fatalf("want three nodes: %v", dev)
	}

	// The commands that it prints work when pasted, all at once.
	tour := dev.await(&dev.stdout, `(?s)another terminal:\n\n(.*?)\n\n`)[1]
	shell := startCommand(t, exec.Command("sh", "-ec", tour))
	shell.wait(0)
	shell.await(&shell.stdout, `(?s)Produced 1 record .*\n0 +1 +0 +1,2,3 .*\nhello\n$`)

	dev.await(&dev.stdout, fmt.Sprintf(`node 1 \(pid %d\) was killed\n.*node [23] took over demo-0 from node 1 in [\d.]+ m?s\n`, nodes[0].pid))
	pid, err := strconv.Atoi(dev.await(&dev.stdout, `node 1 started again, as pid (\d+)`)[1])
	dev.check(err)
	dev.await(&dev.stdout, "node 1 is back in sync")

	dev.signal(syscall.SIGTERM)
	dev.wait(0)
	dev.await(&dev.stdout, "Stopped 3 nodes")
	for _, pid := range []int{pid, nodes[1].pid, nodes[2].pid} {
		if alive(pid) {
			t.Errorf("process %d is left", pid)
		}
	}
	if _, err := os.Stat(filepath.Dir(nodes[0].folder)); !os.IsNotExist(err) {
		t.Errorf("the temporary folder is left: %v", err)
	}
}

func TestDevKeepsItsFolder(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "my cluster #1")
	dev, nodes := startDev(t, "--dir", dir, "--set", "num.partitions=2")
	run(t, "kept\n", "produce", "t", "-b", nodes[0].addr)

	second := start(t, "dev", "--dir", dir, "--port", "0")
	second.wait(1)
	second.await(&second.stderr, "another 'weir dev' is using")
	dev.signal(syscall.SIGINT)
	dev.wait(0)

	resized := start(t, "dev", "--dir", dir, "--port", "0", "--nodes", "1")
	resized.wait(1)
	resized.await(&resized.stderr, "holds a cluster of 3 nodes: pass --nodes 3")

	dev, nodes = startDev(t, "--dir", dir)
	if got := run(t, "", "consume", "t", "--from-beginning", "-e", "-b", nodes[0].addr); got != "kept\n" {
		t.Errorf("got %q", got)
	}
	if got := run(t, "", "topics", "describe", "t", "-b", nodes[0].addr); !strings.Contains(got, "2 partitions") {
		t.Errorf("--set had no effect: %s", got)
	}
	dev.signal(syscall.SIGHUP)
	dev.wait(0)
}

func TestDevGivesUpOnANodeThatCannotStart(t *testing.T) {
	dev, nodes := startDev(t, "--nodes", "1")
	dev.check(os.WriteFile(filepath.Join(nodes[0].folder, "server.properties"), []byte("node.id=broken\n"), 0o600))
	dev.check(syscall.Kill(nodes[0].pid, syscall.SIGTERM))
	dev.wait(1)
	dev.await(&dev.stdout, `node 1 \(pid \d+\) stopped`)
	dev.await(&dev.stderr, `(?s)giving up after 3 failures in a row.*node.id=broken`)
}

func TestDevReportsAPortInUse(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	_, port, _ := strings.Cut(taken.Addr().String(), ":")
	dev := start(t, "dev", "--port", port)
	dev.wait(1)
	dev.await(&dev.stderr, `(?s)`+port+`.*in use.*--port`)
}

func TestNodesDieWithDev(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has a parent-death signal")
	}
	dev, nodes := startDev(t, "--nodes", "1")
	dev.signal(syscall.SIGKILL)
	eventually(t, "the node to die", func() bool { return !alive(nodes[0].pid) })
}
