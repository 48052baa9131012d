package wire_test

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirlog/weir/segment/batch"
)

type found struct{ offset, timestamp int64 }

func (c *conn) wantOffset(v int16, tp topic, partition int32, timestamp int64, want found) {
	c.t.Helper()
	got, what := c.listOffset(v, tp, partition, timestamp), fmt.Sprintf("partition %d at %d", partition, timestamp)
	wantCode(c.t, what, got.ErrorCode, nil)
	equal(c.t, what, found{got.Offset, got.Timestamp}, want)
	epoch := int32(0)
	if v < 4 || want.offset < 0 {
		epoch = -1
	}
	equal(c.t, "the epoch of "+what, got.LeaderEpoch, epoch)
}

func TestListOffsetsFindsTheExactRecordUnderEveryCodec(t *testing.T) {
	setup := dial(t, broker)
	tp := setup.newTopic(5)
	for _, times := range [][]int64{{10, 20, 30}, {50, 90, 40}, {60, 90, 70}} {
		var batches [][]byte
		for codec := batch.None; codec <= batch.Zstd; codec++ {
			batches = append(batches, timed(t, codec, times...))
		}
		setup.fill(tp, batches...)
	}
	eachVersion(t, kmsg.ListOffsets, 0, func(_ *testing.T, c *conn, v int16) {
		for p := range int32(5) {
			c.wantOffset(v, tp, p, earliest, found{0, -1})
			c.wantOffset(v, tp, p, latest, found{9, -1})
			c.wantOffset(v, tp, p, 0, found{0, noon + 10})
			c.wantOffset(v, tp, p, noon+20, found{1, noon + 20})
			c.wantOffset(v, tp, p, noon+21, found{2, noon + 30})
			c.wantOffset(v, tp, p, noon+40, found{3, noon + 50})
			c.wantOffset(v, tp, p, noon+60, found{4, noon + 90})
			c.wantOffset(v, tp, p, noon+91, found{-1, -1})
			if v >= 7 {
				c.wantOffset(v, tp, p, -3, found{4, noon + 90})
			}
		}
	})
}

func TestListOffsetsOfAnEmptyPartition(t *testing.T) {
	tp := dial(t, broker).newTopic(1)
	eachVersion(t, kmsg.ListOffsets, 0, func(t *testing.T, c *conn, v int16) {
		c.wantOffset(v, tp, 0, earliest, found{0, -1})
		c.wantOffset(v, tp, 0, latest, found{0, -1})
		c.wantOffset(v, tp, 0, 0, found{-1, -1})
		for timestamp, special := range map[int64]struct {
			since int16
			want  found
		}{-3: {7, found{-1, -1}}, -4: {8, found{0, -1}}, -5: {9, found{-1, -1}}, -6: {11, found{-1, -1}}, -99: {since: 99}} {
			if v >= special.since {
				c.wantOffset(v, tp, 0, timestamp, special.want)
			} else {
				wantCode(t, fmt.Sprint("the timestamp ", timestamp), c.listOffset(v, tp, 0, timestamp).ErrorCode, kerr.UnsupportedVersion)
			}
		}
	})
}

func TestListOffsetsErrors(t *testing.T) {
	tp := dial(t, broker).newTopic(1)
	eachVersion(t, kmsg.ListOffsets, 0, func(t *testing.T, c *conn, v int16) {
		check := func(what string, req *kmsg.ListOffsetsRequest, want *kerr.Error) {
			got := only(t, ask[*kmsg.ListOffsetsResponse](c, req).Topics).Partitions[0]
			wantCode(t, what, got.ErrorCode, want)
			equal(t, what, found{got.Offset, got.Timestamp}, found{-1, -1})
		}
		check("an absent topic", listOffsetsRequest(v, absent, 0, latest), kerr.UnknownTopicOrPartition)
		check("an absent partition", listOffsetsRequest(v, tp, 1, latest), kerr.UnknownTopicOrPartition)
		req := listOffsetsRequest(v, tp, 0, latest)
		if req.Topics[0].Partitions[0].CurrentLeaderEpoch = 1; v >= 4 {
			check("an epoch to come", req, kerr.UnknownLeaderEpoch)
		}
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, req.Topics[0].Partitions...)
		check("a partition named twice", req, kerr.InvalidRequest)
	})
}

type epochEnd struct {
	epoch int32
	end   int64
}

func (c *conn) wantEpochEnd(v int16, tp topic, current, epoch int32, want epochEnd, code *kerr.Error) {
	c.t.Helper()
	req := &kmsg.OffsetForLeaderEpochRequest{Version: v, ReplicaID: -1, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{
		Topic: tp.name, Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{CurrentLeaderEpoch: current, LeaderEpoch: epoch}},
	}}}
	got := only(c.t, only(c.t, ask[*kmsg.OffsetForLeaderEpochResponse](c, req).Topics).Partitions)
	what := fmt.Sprintf("v%d: the end of epoch %d, asked in epoch %d", v, epoch, current)
	wantCode(c.t, what, got.ErrorCode, code)
	equal(c.t, what, epochEnd{got.LeaderEpoch, got.EndOffset}, want)
}

func TestOffsetForLeaderEpoch(t *testing.T) {
	eachVersion(t, kmsg.OffsetForLeaderEpoch, 0, func(t *testing.T, c *conn, v int16) {
		tp, none := c.newTopic(1), epochEnd{-1, -1}
		c.wantEpochEnd(v, tp, 0, 0, epochEnd{0, 0}, nil)
		c.fill(tp, pair(t))
		c.wantEpochEnd(v, tp, -1, 0, epochEnd{0, 2}, nil)
		c.wantEpochEnd(v, tp, 0, 1, none, nil)
		c.wantEpochEnd(v, tp, 0, -1, none, nil)
		c.wantEpochEnd(v, tp, 1, 0, none, kerr.UnknownLeaderEpoch)
		c.wantEpochEnd(v, absent, 0, 0, none, kerr.UnknownTopicOrPartition)
	})
}
