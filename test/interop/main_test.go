//go:build interop

// Package interop_test runs other people's clients and tools against real Weir processes.
// It needs kcat, strace, a JDK, and Kafka's jars in WEIR_KAFKA_LIBS: run it with `make interop`.
package interop_test

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirlog/weir/internal/cli"
	"github.com/weirlog/weir/internal/localcluster"
)

// patience bounds every wait. A stock client may take over a minute to give up on a frozen broker.
const patience = 3 * time.Minute

// steady keeps a busy machine from causing an election, after which acks=0 and acks=1 promise nothing.
var steady = map[string]string{"broker.session.timeout.ms": "30000", "replica.lag.time.max.ms": "60000"}

// TestMain lets this binary be the nodes too.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "serve" {
		os.Exit(cli.Main(os.Args[1:]...))
	}
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	tick := time.NewTicker(10 * time.Millisecond)
	defer tick.Stop()
	for deadline := time.Now().Add(patience); !done(); <-tick.C {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

type cluster struct {
	*localcluster.Cluster
	servers string
}

func startCluster(t *testing.T, opts localcluster.Options) cluster {
	t.Helper()
	opts.Dir = t.TempDir()
	c, err := localcluster.Start(t.Context(), opts)
	must(t, err)
	t.Cleanup(func() {
		if err := c.Stop(); err != nil {
			t.Error(err)
		}
	})
	return cluster{c, strings.Join(c.Addrs(), ",")}
}

func (c cluster) client(t *testing.T, opts ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(c.Addrs()...))...)
	must(t, err)
	t.Cleanup(client.Close)
	return client
}

// createTopics makes topics with a replica on every node, and waits until every node knows them.
func (c cluster) createTopics(t *testing.T, partitions int32, names ...string) {
	t.Helper()
	created, err := kadm.NewClient(c.client(t)).CreateTopics(patient(t), partitions, int16(len(c.Nodes())), nil, names...)
	must(t, err)
	must(t, created.Error())
	c.awaitInSync(t, names...)
}

func (c cluster) awaitInSync(t *testing.T, topics ...string) {
	t.Helper()
	for _, n := range c.Nodes() {
		awaitPartitions(t, n, "every replica to be in sync", topics, func(p kmsg.MetadataResponseTopicPartition) bool {
			return p.ErrorCode == 0 && len(p.ISR) == len(c.Nodes())
		})
	}
}

// awaitPartitions waits until, as n sees it, every partition of the topics is good.
func awaitPartitions(t *testing.T, n *localcluster.Node, what string, topics []string, good func(kmsg.MetadataResponseTopicPartition) bool) {
	t.Helper()
	bad := func(p kmsg.MetadataResponseTopicPartition) bool { return !good(p) }
	eventually(t, what, func() bool {
		resp, err := n.Metadata(t.Context())
		if err != nil {
			return false
		}
		found := 0
		for _, topic := range resp.Topics {
			if slices.Contains(topics, *topic.Topic) && !slices.ContainsFunc(topic.Partitions, bad) {
				found++
			}
		}
		return found == len(topics)
	})
}

// java returns the command line that runs a class or a source file with Kafka's jars.
func java(t *testing.T, args ...string) []string {
	t.Helper()
	libs := os.Getenv("WEIR_KAFKA_LIBS")
	if libs == "" {
		t.Fatal("WEIR_KAFKA_LIBS must name the folder of Kafka's jars; `make interop` fetches them and sets it")
	}
	return append([]string{"java", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", filepath.Join(libs, "*")}, args...)
}

// run runs a command to a successful end, and returns its standard output.
func run(t *testing.T, argv ...string) []byte {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(patient(t), argv[0], argv[1:]...)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s\n%s", argv, err, stdout[max(0, len(stdout)-2000):], &stderr)
	}
	return stdout
}
