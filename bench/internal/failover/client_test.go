package failover

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/weirlog/weir/bench/internal/result"
	"github.com/weirlog/weir/bench/internal/wire"
)

func TestAudit(t *testing.T) {
	acks := []ack{{offset: 0}, {offset: 1}, {offset: 2}}
	for name, c := range map[string]struct {
		log  []int32
		want result.Audit
	}{
		"all there":                      {[]int32{0, 1, 2}, result.Audit{}},
		"the last was never answered":    {[]int32{0, 1, 2, 3}, result.Audit{}},
		"a lost tail":                    {[]int32{0}, result.Audit{Lost: 2}},
		"an offset given to another":     {[]int32{0, 2}, result.Audit{Lost: 2}},
		"a retry that was stored afresh": {[]int32{0, 1, 2, 2}, result.Audit{Doubled: 1}},
	} {
		if got := audit(acks, c.log); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestAGapThatSpansTheFaultCountsInFull(t *testing.T) {
	at := func(ms int64) ack { return ack{at: time.UnixMilli(ms)} }
	acks := []ack{at(0), at(5000), at(5005), at(5705), at(5710)}
	if got := longestGap(acks, time.UnixMilli(5010)); got != 700*time.Millisecond {
		t.Errorf("got %v", got)
	}
}

func TestOnlyNewerNewsMovesAWriter(t *testing.T) {
	attempt, abandon := context.WithCancelCause(t.Context())
	w := &writer{leader: 1, leaderEpoch: 4, abandon: abandon}
	w.topic.Addrs = map[int32]string{1: "a", 2: "b"}
	w.learn(2, 3)
	w.learn(2, 4)
	w.learn(wire.NoNode, 5)
	w.learn(1, 5)
	if w.leader != 1 || attempt.Err() != nil {
		t.Fatalf("stale news made %d the leader, or ended the attempt: %v", w.leader, attempt.Err())
	}
	w.learn(2, 6)
	if w.leader != 2 || !errors.Is(context.Cause(attempt), errLeaderMoved) {
		t.Errorf("leader %d, attempt: %v", w.leader, context.Cause(attempt))
	}
}
