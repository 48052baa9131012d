package failover

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirlog/weir/bench/internal/wire"
	"github.com/weirlog/weir/segment/batch"
)

// produceVersion is the first whose refusals name the new leader (KIP-951).
const produceVersion = 10

var (
	errLeaderMoved = errors.New("the leader moved")
	errNoAnswer    = errors.New("its leader does not answer")
)

type ack struct {
	at     time.Time
	offset int64
}

// history is what has become of one partition's sends.
type history struct {
	acks      []ack // by sequence number; only ever appended to
	retries   int
	lastError error
	// failure is an error that no retry can cure. It ends the writer, whose next
	// sequence number is then unknown.
	failure error
}

// writer produces to one partition.
type writer struct {
	topic         wire.Topic
	partition     int32
	producerID    int64
	producerEpoch int16

	// Only run uses these.
	conn     *wire.Conn
	connNode int32

	mu          sync.Mutex
	leader      int32
	leaderEpoch int32
	abandon     context.CancelCauseFunc // ends the attempt in progress
	sends       history
}

func (w *writer) history() history {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.sends
}

// learn takes news of a leader from any source. Epochs put the news in order.
func (w *writer) learn(leader, epoch int32) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if _, known := w.topic.Addrs[leader]; !known || (epoch <= w.leaderEpoch && w.leader != wire.NoNode) {
		return
	}
	if leader != w.leader && w.abandon != nil {
		w.abandon(errLeaderMoved)
	}
	w.leader, w.leaderEpoch = leader, epoch
}

func (w *writer) run(ctx context.Context) {
	defer w.hangUp()
	for sequence := int32(0); ; sequence++ {
		req, err := w.request(sequence)
		if err == nil {
			err = w.deliver(ctx, req)
		}
		if err != nil && ctx.Err() == nil {
			w.mu.Lock()
			w.sends.failure = err
			w.mu.Unlock()
		}
		if err != nil || wire.Sleep(ctx, pause) != nil {
			return
		}
	}
}

func (w *writer) request(sequence int32) (*kmsg.ProduceRequest, error) {
	var builder batch.Builder
	builder.Add(batch.Record{Timestamp: time.Now().UnixMilli(), Value: fmt.Appendf(nil, "record %d of partition %d", sequence, w.partition)})
	records, err := builder.Build()
	if err != nil {
		return nil, err
	}
	records.SetProducer(w.producerID, w.producerEpoch, sequence)
	return &kmsg.ProduceRequest{
		Version: produceVersion, Acks: -1, TimeoutMillis: 30_000,
		Topics: []kmsg.ProduceRequestTopic{{
			Topic:      w.topic.Name,
			Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: w.partition, Records: records}},
		}},
	}, nil
}

// deliver sends one request until it is acknowledged or refused for good.
func (w *writer) deliver(ctx context.Context, req *kmsg.ProduceRequest) error {
	for {
		attempt, abandon := context.WithCancelCause(ctx)
		w.mu.Lock()
		leader := w.leader
		w.abandon = abandon
		w.mu.Unlock()

		offset, err := w.send(attempt, leader, req)
		done := err == nil || wire.Permanent(err) || ctx.Err() != nil

		w.mu.Lock()
		if err == nil {
			w.sends.acks = append(w.sends.acks, ack{at: time.Now(), offset: offset})
		} else if !done {
			w.sends.retries++
			w.sends.lastError = err
		}
		w.mu.Unlock()
		if !done {
			_ = wire.Sleep(attempt, pause) // news of another leader cuts the pause short
		}
		abandon(nil)
		if done {
			return err
		}
	}
}

func (w *writer) send(ctx context.Context, leader int32, req *kmsg.ProduceRequest) (offset int64, err error) {
	if w.conn == nil || w.connNode != leader {
		w.hangUp()
		if w.conn, err = wire.Dial(ctx, w.topic.Addrs[leader], 4<<10); err != nil {
			return 0, err
		}
		w.connNode = leader
	}
	resp, err := wire.Call[*kmsg.ProduceResponse](ctx, w.conn, req)
	if err == nil && (len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1) {
		err = wire.ErrMalformed
	}
	if err != nil {
		w.hangUp()
		return 0, err
	}
	answer := resp.Topics[0].Partitions[0]
	if answer.ErrorCode != 0 {
		w.learn(answer.CurrentLeader.LeaderID, answer.CurrentLeader.LeaderEpoch)
	}
	return answer.BaseOffset, kerr.ErrorForCode(answer.ErrorCode)
}

func (w *writer) hangUp() {
	if w.conn != nil {
		w.conn.Close()
		w.conn = nil
	}
}
