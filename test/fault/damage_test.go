package fault_test

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/weirlog/weir/internal/localcluster"
	"github.com/weirlog/weir/internal/peer"
	"github.com/weirlog/weir/segment/batch"
)

const (
	scrubOff, scrubFast = "-1", "1073741824"
	inRecords           = 8 * (batch.HeaderSize + 5) // a bit that only the CRC guards
	inMagic             = 8 * 16                     // a bit of the header

	repaired = `damaged records were replaced with a peer's copy`
	noCopy   = `no replica has a good copy`
)

// savedCluster has 40 records in several segments, all below every replica's recovery point. The
// nodes are down. When they start, node 3 leads, as it was the last to stop.
func savedCluster(t *testing.T, scrub string) (*cluster, *writer) {
	t.Helper()
	c := startCluster(t, localcluster.Options{Settings: steady(settings{"log.scrub.bytes.per.second": scrub})})
	w := c.writer(c.createOne(settings{"internal.segment.bytes": "2048"}))
	w.write(40)
	c.stop(1, 2, 3)
	return c, w
}

func (c *cluster) startAll(p partition) {
	c.t.Helper()
	c.start(c.ids()...)
	c.awaitWhole(p)
}

// wantMended checks that a node has repaired itself, that no other had to, and that writes go on.
func (c *cluster) wantMended(id int32, w *writer) {
	c.t.Helper()
	c.awaitLog(repaired, id)
	c.awaitWhole(w.p)
	w.write(1)
	c.awaitIdentical(w.p)
	c.wantLog(w.p, numbered(w.next))
	const found = `a segment is damaged`
	if c.logged(found) > c.logged(found, id) || c.logged(noCopy) > 0 {
		c.t.Error("the damage spread, or was taken for a loss")
	}
}

func TestScenario17_DamageFoundAtStart(t *testing.T) {
	t.Parallel()
	for name, harm := range map[string]func(*cluster, []stored){
		"flipped last batch": func(c *cluster, batches []stored) { c.flip(batches[39], inRecords) },
		"zeroed tail":        func(c *cluster, batches []stored) { c.zero(batches[38:], 20) },
		"short segment":      func(c *cluster, batches []stored) { c.must(os.Truncate(batches[15].file, batches[15].pos+9)) },
		"missing segment":    func(c *cluster, batches []stored) { c.must(os.Remove(batches[0].file)) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, w := savedCluster(t, scrubOff)
			harm(c, c.replica(3, w.p))
			c.start(c.ids()...)
			c.wantMended(3, w)
		})
	}
}

func TestScenario17_DamageFoundByTheScrub(t *testing.T) {
	t.Parallel()
	c, w := savedCluster(t, scrubFast)
	c.startAll(w.p)
	leader := c.leader(w.p).ID
	c.flip(c.replica(leader, w.p)[15], inRecords)
	c.wantMended(leader, w)
	if kept, err := filepath.Glob(filepath.Join(c.folder(leader, w.p), "*.damaged")); err != nil || len(kept) != 1 {
		t.Errorf("the files set aside are %v (%v), want one", kept, err)
	}
}

func TestScenario17_DamageFoundByAConsumersRead(t *testing.T) {
	t.Parallel()
	c, w := savedCluster(t, scrubOff)
	c.startAll(w.p)
	leader := c.leader(w.p)
	c.flip(c.replica(leader.ID, w.p)[15], inMagic)
	if data, err := fetch(t.Context(), leader, w.p, 15); err == nil {
		t.Fatalf("a read of a broken header got %d bytes, and no error", len(data))
	}
	c.wantMended(leader.ID, w)
}

func TestScenario17_DamageFoundByAFollowersRead(t *testing.T) {
	t.Parallel()
	c, w := savedCluster(t, scrubOff)
	c.startAll(w.p)
	leader := c.leader(w.p).ID
	follower := leader%3 + 1
	c.flip(c.replica(leader, w.p)[15], inRecords)
	c.stop(follower)
	c.wipe(follower)
	c.start(follower)
	c.wantMended(leader, w)
}

func TestScenario17_EveryReplicaDamagedElsewhere(t *testing.T) {
	t.Parallel()
	c, w := savedCluster(t, scrubFast)
	for _, id := range c.ids() {
		c.flip(c.replica(id, w.p)[14+id], inRecords)
	}
	c.start(c.ids()...)
	c.awaitIdentical(w.p)
	w.write(1)
	c.awaitWhole(w.p)
	c.wantLog(w.p, numbered(41))
}

// awaitReadable waits until the leader has each of the records, and then checks with a real
// consumer that it serves just those.
func (c *cluster) awaitReadable(p partition, want []record) {
	c.t.Helper()
	for _, r := range want {
		c.await(fmt.Sprint("the leader to serve offset ", r.offset), func() error {
			data, err := fetch(c.t.Context(), c.leader(p), p, r.offset)
			b, _, splitErr := batch.Split(data)
			if err = cmp.Or(err, splitErr); err != nil {
				return err
			}
			if b.BaseOffset() != r.offset {
				return fmt.Errorf("it skips to %d", b.BaseOffset())
			}
			return b.CheckCRC()
		})
	}
	c.wantLog(p, want)
}

// rebuild wipes a node, and waits until it has its vote and its records back.
func (c *cluster) rebuild(id int32, p partition) {
	c.t.Helper()
	promotions := c.logged(votesAgain)
	c.stop(id)
	c.wipe(id)
	c.start(id)
	c.awaitLogBeyond(promotions, votesAgain)
	c.awaitWhole(p)
}

// The lost offsets are copied as a gap, first from a replica that has the bad bytes, and then from
// one that has only the gap.
func TestScenario17_NoGoodCopy(t *testing.T) {
	t.Parallel()
	for name, lost := range map[string]int64{"first": 0, "middle": 15, "last": 39} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, w := savedCluster(t, scrubFast)
			bad := c.replica(1, w.p)[lost]
			for _, id := range c.ids() {
				c.flip(c.replica(id, w.p)[lost], inRecords)
			}
			before, err := os.ReadFile(bad.file)
			c.must(err)
			c.start(c.ids()...)
			for _, id := range c.ids() {
				c.awaitLog(noCopy, id)
			}
			c.awaitWhole(w.p)
			if after, err := os.ReadFile(bad.file); err != nil || !slices.Equal(before, after) {
				t.Errorf("the damaged bytes were not kept (%v)", err)
			}

			want := numbered(40, lost)
			for _, id := range c.ids() {
				c.rebuild(id, w.p)
				// A producer whose last batch is lost is out of sequence, so these are new ones.
				w := c.writer(w.p)
				want = append(want, record{w.commit(w.batch()), 0})
				c.awaitReadable(w.p, want)
			}

			// A log with a gap is repaired like any other.
			c.stop(2)
			c.must(os.Remove(c.replica(2, w.p)[lost].file))
			c.start(2)
			c.awaitLog(repaired, 2)
			if leader := c.handOver(w.p); leader.ID != 2 {
				t.Fatalf("node %d leads, and not the one that was repaired", leader.ID)
			}
			c.awaitReadable(w.p, want)
		})
	}
}

// One replica has lost a whole segment, and the others one batch of it. Only that batch is lost.
func TestScenario17_PartOfAHoleHasNoGoodCopy(t *testing.T) {
	t.Parallel()
	c, w := savedCluster(t, scrubFast)
	c.must(os.Remove(c.replica(1, w.p)[3].file))
	for _, id := range []int32{2, 3} {
		c.flip(c.replica(id, w.p)[3], inRecords)
	}
	c.start(c.ids()...)
	for _, id := range c.ids() {
		c.awaitLog(noCopy, id)
	}
	c.awaitWhole(w.p)
	if c.leader(w.p).ID != 1 {
		c.handOver(w.p)
	}
	w.write(1)
	c.awaitReadable(w.p, numbered(41, 3))
}

// The only replica that has the last record has it damaged, and leads. Its followers must get past
// that offset with no write to carry them, since none is taken until they have.
func TestScenario17_LeaderEndsInLostRecords(t *testing.T) {
	t.Parallel()
	c := startCluster(t, localcluster.Options{Nodes: 5, Settings: steady(nil)})
	p := c.createOne(nil)
	w := c.writer(p)
	w.write(5)
	c.net.cut(cut{from: 1, lane: peer.Stream})
	c.must(w.send(c.Node(1), acksLeader, w.batch()).err)
	c.kill(2, 3)
	c.net.reset()
	c.awaitISR(p, 1)
	c.stop(1)
	c.flip(c.replica(1, p)[5], inRecords)
	c.start(1)
	c.awaitReady()
	c.start(2, 3)
	c.awaitWhole(p)
	c.awaitLog(noCopy, 1)
	w = c.writer(p)
	c.awaitReadable(p, append(numbered(5), record{w.commit(w.batch()), 0}))
}
