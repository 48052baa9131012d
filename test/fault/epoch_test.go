package fault_test

import (
	"encoding/binary"
	"fmt"
	"testing"

	"github.com/weirlog/weir/internal/localcluster"
)

// No checksum covers a batch's leader epoch. Past the recovery point nothing else vouches for it
// either, so a node that has crashed can take a damaged one for the start of a new epoch.

func (c *cluster) setEpoch(b stored, epoch int32) {
	c.t.Helper()
	const epochAt = 12
	c.overwrite(b.file, b.pos+epochAt, binary.BigEndian.AppendUint32(nil, uint32(epoch)))
}

// eachFalseEpoch damages the middle or the end of ten records of epoch 0, to give the epoch that
// comes next or one that is far off.
func eachFalseEpoch(t *testing.T, crash func(c *cluster, w *writer, damage func())) {
	for _, offset := range []int{4, 9} {
		for _, epoch := range []int32{1, 1 << 20} {
			t.Run(fmt.Sprintf("epoch %d at offset %d", epoch, offset), func(t *testing.T) {
				t.Parallel()
				c := startCluster(t, localcluster.Options{Settings: steady(nil)})
				w := c.writer(c.createOne(nil))
				w.write(10)
				crash(c, w, func() { c.setEpoch(c.replica(1, w.p)[offset], epoch) })
				c.awaitWhole(w.p)
				c.wantLog(w.p, numbered(w.next))
				w.write(1)
				c.awaitIdentical(w.p)
			})
		}
	}
}

func TestScenario16_FalseEpochOnAFollower(t *testing.T) {
	t.Parallel()
	eachFalseEpoch(t, func(c *cluster, w *writer, damage func()) {
		c.kill(1)
		damage()
		w.write(5)
		c.start(1)
	})
}

func TestScenario16_FalseEpochWinsNoElection(t *testing.T) {
	t.Parallel()
	eachFalseEpoch(t, func(c *cluster, _ *writer, damage func()) {
		c.kill(c.ids()...)
		damage()
		c.start(c.ids()...)
	})
}
