//go:build interop

package interop_test

import (
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirlog/weir/internal/localcluster"
)

var signals = flag.String("signals", "KILL", "what TestFailover sends to each node in turn: any of KILL,TERM,STOP")

// A fault takes a node away, and brings it back.
type fault struct {
	begin, end func(*localcluster.Node) error
}

var faults = map[string]fault{
	"KILL": {func(n *localcluster.Node) error { n.Kill(); return nil }, (*localcluster.Node).Start},
	"TERM": {(*localcluster.Node).Stop, (*localcluster.Node).Start},
	"STOP": {
		func(n *localcluster.Node) error { return n.Signal(syscall.SIGSTOP) },
		func(n *localcluster.Node) error { return n.Signal(syscall.SIGCONT) },
	},
}

// TestFailover has stock producers write with acks=all while each node in turn goes away, and
// stays away until they have got over it. It asserts that nothing is lost, and logs the longest
// gap between acknowledgements of any one partition.
func TestFailover(t *testing.T) {
	for name := range strings.SplitSeq(*signals, ",") {
		f, ok := faults[name]
		if !ok {
			t.Fatalf("-signals takes KILL, TERM and STOP, not %q", name)
		}
		t.Run("SIG"+name, f.strikeEachNode)
	}
}

func (f fault) strikeEachNode(t *testing.T) {
	c, names := startCluster(t, localcluster.Options{}), []string{"java", "librdkafka"}
	c.createTopics(t, streamPartitions, names...)
	streams := []*stream{javaStream(t, c), kcatStream(t, c)}
	measure := func() (gaps string) {
		for _, s := range streams {
			s.catchUp(t, 100)
		}
		for _, s := range streams {
			gaps += fmt.Sprintf("  %s %v", s.topic, s.takeLongest().Round(time.Millisecond))
		}
		return gaps
	}
	measure() // the producers' start
	t.Logf("longest gap with no fault:     %s", measure())

	for i, victim := range c.Nodes() {
		witness := c.Nodes()[(i+1)%len(c.Nodes())]
		before, err := witness.Metadata(t.Context())
		must(t, err)
		must(t, f.begin(victim))
		awaitPartitions(t, witness, "the others to take over", names, func(p kmsg.MetadataResponseTopicPartition) bool {
			return p.ErrorCode == 0 && !slices.Contains(p.ISR, victim.ID)
		})
		t.Logf("longest gap as node %d goes:    %s  (controller: %t)", victim.ID, measure(), before.ControllerID == victim.ID)
		must(t, f.end(victim))
		c.awaitInSync(t, names...)
		t.Logf("longest gap as node %d returns: %s", victim.ID, measure())
	}

	for _, s := range streams {
		lines := s.finish(t)
		for p := range streamPartitions {
			checkNothingLost(t, c, s.topic, p, lines)
		}
	}
}

// checkNothingLost allows repeats, since librdkafka is not idempotent by default.
func checkNothingLost(t *testing.T, c cluster, topic string, partition, lines int) {
	t.Helper()
	found := make([]bool, lines)
	text := run(t, "kcat", "-b", c.servers, "-C", "-t", topic, "-p", strconv.Itoa(partition), "-o", "beginning", "-e", "-q", "-X", "fetch.wait.max.ms=10")
	for line := range strings.FieldsSeq(string(text)) {
		n, err := strconv.Atoi(line)
		if err != nil || n >= lines {
			t.Fatalf("%s-%d holds %q, which was not sent", topic, partition, line)
		}
		found[n] = true
	}
	if n := slices.Index(found, false); n >= 0 {
		t.Errorf("%s-%d has lost line %d of %d", topic, partition, n, lines)
	}
}
