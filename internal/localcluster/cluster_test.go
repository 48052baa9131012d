package localcluster_test

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weirlog/weir/internal/cli"
	"github.com/weirlog/weir/internal/config"
	"github.com/weirlog/weir/internal/localcluster"
)

// TestMain lets this binary stand in for weir, which is what Options.Binary defaults to.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "serve" {
		os.Exit(cli.Main(os.Args[1:]...))
	}
	os.Exit(m.Run())
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newCluster(t *testing.T, opts localcluster.Options) *localcluster.Cluster {
	t.Helper()
	opts.Dir = t.TempDir()
	c, err := localcluster.New(opts)
	check(t, err)
	t.Cleanup(func() { check(t, c.Stop()) })
	return c
}

func TestVotersAndPorts(t *testing.T) {
	taken := map[string]bool{}
	for nodes, voters := range map[int]int{1: 1, 2: 2, 3: 3, 4: 3, 5: 5, 7: 5} {
		for _, n := range newCluster(t, localcluster.Options{Nodes: nodes}).Nodes() {
			cfg, notices, err := config.Load(n.ConfigFile, nil)
			if err != nil || len(notices) > 0 || len(cfg.Voters) != voters || cfg.Controller != (int(n.ID) <= voters) {
				t.Errorf("node %d of %d: %+v, %v, %v", n.ID, nodes, cfg, notices, err)
			}
			if taken[n.Addr] || taken[n.PeerAddr] || n.Addr == n.PeerAddr {
				t.Errorf("%s or %s was given out twice", n.Addr, n.PeerAddr)
			}
			taken[n.Addr], taken[n.PeerAddr] = true, true
		}
	}
}

func TestLifeOfANode(t *testing.T) {
	c, err := localcluster.Start(t.Context(), localcluster.Options{
		Dir: t.TempDir(), Nodes: 4,
		Configure: func(id int32, settings map[string]string) {
			if id == 1 {
				_, peer, _ := strings.Cut(settings["listeners"], ",")
				settings["process.roles"], settings["listeners"] = "controller", peer
			}
		},
		Wrap: func(_ int32, argv []string) []string { return append([]string{"env"}, argv...) },
	})
	check(t, err)
	t.Cleanup(func() { check(t, c.Stop()) })
	n := c.Node(4)
	if addrs := c.Addrs(); len(addrs) != 3 || !slices.Contains(addrs, n.Addr) || c.Node(5) != nil {
		t.Errorf("want the three brokers, got %v", addrs)
	}
	if group, err := syscall.Getpgid(n.Pid()); err != nil || group != n.Pid() {
		t.Errorf("process %d is in group %d: %v", n.Pid(), group, err)
	}
	if n.Start() == nil {
		t.Error("a running node started again")
	}

	n.Kill()
	if err := n.Signal(syscall.SIGCONT); n.Pid() != 0 || !errors.Is(err, os.ErrProcessDone) {
		t.Errorf("after Kill, the pid is %d and a signal gives %v", n.Pid(), err)
	}
	check(t, c.WaitReady(t.Context())) // it is meant to be down
	check(t, n.Start())
	check(t, c.WaitReady(t.Context()))

	// Stop wakes a frozen node, and WaitReady names it meanwhile.
	check(t, n.Signal(syscall.SIGSTOP))
	brief, cancel := context.WithTimeout(t.Context(), 2*time.Second)
	defer cancel()
	for err = nil; err == nil; { // the signal takes a moment to act
		err = c.WaitReady(brief)
	}
	if !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), "node 4 is not ready") {
		t.Errorf("WaitReady on a frozen node: %v", err)
	}
	check(t, n.Stop())
	if !n.ExitState().Success() {
		t.Errorf("the node ended with %v", n.ExitState())
	}
}

func breakNode2(id int32, argv []string) []string {
	if id == 2 {
		return append(argv, "--set", "num.partitions=none")
	}
	return argv
}

func TestStartFailsWithTheNodesLog(t *testing.T) {
	_, err := localcluster.Start(t.Context(), localcluster.Options{Dir: t.TempDir(), Wrap: breakNode2})
	if err == nil || !strings.Contains(err.Error(), "node 2 ended with exit status 1") || !strings.Contains(err.Error(), "num.partitions=none") {
		t.Error(err)
	}
}

func TestStopReportsAnEarlierCrash(t *testing.T) {
	n := newCluster(t, localcluster.Options{Wrap: breakNode2}).Node(2)
	check(t, n.Start())
	<-n.Exited()
	if err := n.Stop(); err == nil || !strings.Contains(err.Error(), "num.partitions=none") {
		t.Error(err)
	}
}
