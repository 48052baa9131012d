package fault_test

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weirlog/weir/internal/localcluster"
)

type settings = map[string]string

// A cluster is a local cluster with a network that can fail. Its methods fail the test, so they
// belong to the test's goroutine.
type cluster struct {
	*localcluster.Cluster
	t       *testing.T
	net     *network
	journal []string
	up      map[int32]bool // started, and not since killed or stopped
}

// startCluster returns a cluster that is serving.
func startCluster(t *testing.T, opts localcluster.Options) *cluster {
	t.Helper()
	c := newCluster(t, opts)
	c.start(c.ids()...)
	c.awaitReady()
	return c
}

func newCluster(t *testing.T, opts localcluster.Options) *cluster {
	t.Helper()
	c := &cluster{t: t, net: newNetwork(), up: map[int32]bool{}}
	dir, err := os.MkdirTemp("", "weir-fault-")
	c.must(err)
	opts.Dir, opts.Forwarded = dir, true
	c.Cluster, err = localcluster.New(opts)
	c.must(err)
	t.Cleanup(func() {
		for _, n := range c.Nodes() {
			if err := n.Err(); err != nil && c.up[n.ID] {
				t.Error(err)
			}
			c.net.unplug(n.ID)
			n.Kill()
		}
		c.net.close()
		if err := c.Stop(); err != nil {
			t.Error(err)
		}
		if t.Failed() {
			t.Logf("what was done:\n%s\nthe nodes' logs and data are kept in %s", strings.Join(c.journal, "\n"), dir)
		} else if err := os.RemoveAll(dir); err != nil {
			t.Error(err)
		}
	})
	return c
}

func (c *cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

// note adds to the account that a failure prints.
func (c *cluster) note(format string, args ...any) {
	c.journal = append(c.journal, time.Now().Format("15:04:05.000 ")+fmt.Sprintf(format, args...))
}

func (c *cluster) ids() (ids []int32) {
	for _, n := range c.Nodes() {
		ids = append(ids, n.ID)
	}
	return ids
}

// brokers returns the brokers that are up.
func (c *cluster) brokers() []*localcluster.Node {
	return slices.DeleteFunc(c.Nodes(), func(n *localcluster.Node) bool { return !c.up[n.ID] || n.Addr == "" })
}

func (c *cluster) start(ids ...int32) {
	c.t.Helper()
	c.note("start %v", ids)
	for _, id := range ids {
		c.must(c.net.plug(c.Node(id)))
		c.must(c.Node(id).Start())
		c.up[id] = true
	}
}

func (c *cluster) awaitReady() {
	c.t.Helper()
	c.must(c.WaitReady(c.t.Context()))
}

// kill sends SIGKILL to all of the nodes before it waits for any.
func (c *cluster) kill(ids ...int32) {
	c.t.Helper()
	c.checkAlive()
	c.signal(syscall.SIGKILL, ids...)
	for _, id := range ids {
		c.up[id] = false
		c.net.unplug(id)
	}
	for _, id := range ids {
		c.Node(id).Kill()
	}
}

// stop stops the nodes cleanly, one after another.
func (c *cluster) stop(ids ...int32) {
	c.t.Helper()
	for _, id := range ids {
		c.note("stop %d", id)
		c.up[id] = false
		c.must(c.Node(id).Stop())
		c.net.unplug(id)
	}
}

func (c *cluster) signal(sig syscall.Signal, ids ...int32) {
	c.t.Helper()
	c.note("signal %v: %v", ids, sig)
	for _, id := range ids {
		c.must(c.Node(id).Signal(sig))
	}
}

// wipe empties the directory of a node that is down.
func (c *cluster) wipe(id int32) {
	c.t.Helper()
	c.note("wipe %d", id)
	c.must(os.RemoveAll(c.Node(id).Dir))
}

func (c *cluster) checkAlive() {
	c.t.Helper()
	for _, n := range c.Nodes() {
		if c.up[n.ID] && n.Pid() == 0 {
			c.up[n.ID] = false
			c.t.Fatalf("node %d exited by itself: %v", n.ID, n.Err())
		}
	}
}

// await waits until check has no objection.
func (c *cluster) await(what string, check func() error) {
	c.t.Helper()
	pause := 5 * time.Millisecond
	for deadline := time.Now().Add(patience); ; pause = min(2*pause, 100*time.Millisecond) {
		c.checkAlive()
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			c.t.Fatalf("gave up waiting for %s: %v", what, err)
		}
		time.Sleep(pause)
	}
}

// logged counts the matches of pattern in the logs of the nodes, or of all if none is named.
func (c *cluster) logged(pattern string, ids ...int32) (count int) {
	c.t.Helper()
	if ids == nil {
		ids = c.ids()
	}
	re := regexp.MustCompile(pattern)
	for _, id := range ids {
		text, err := os.ReadFile(c.Node(id).LogFile)
		c.must(err)
		count += len(re.FindAllIndex(text, -1))
	}
	return count
}

func (c *cluster) awaitLog(pattern string, ids ...int32) {
	c.t.Helper()
	c.awaitLogBeyond(0, pattern, ids...)
}

func (c *cluster) awaitLogBeyond(count int, pattern string, ids ...int32) {
	c.t.Helper()
	c.await("the log to say "+pattern, func() error {
		if c.logged(pattern, ids...) <= count {
			return errors.New("it has not")
		}
		return nil
	})
}
