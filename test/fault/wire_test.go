package fault_test

import (
	"context"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirlog/weir/internal/localcluster"
	"github.com/weirlog/weir/internal/peer"
	"github.com/weirlog/weir/segment/batch"
)

// ask sends one request to this very node, and never retries. Its version must have no tagged fields.
func ask[R kmsg.Response](ctx context.Context, n *localcluster.Node, req kmsg.Request) (resp R, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", n.Addr)
	if err != nil {
		return resp, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if _, err := conn.Write(kmsg.NewRequestFormatter().AppendRequest(nil, req, 1)); err != nil {
		return resp, err
	}
	frame, err := peer.ReadFrame(conn, 1<<30)
	if err != nil {
		return resp, err
	}
	resp = req.ResponseKind().(R)
	const correlationIDBytes = 4
	return resp, resp.ReadFrom(frame[correlationIDBytes:])
}

// latestRequest has an entry for each partition, which the response repeats in order.
func latestRequest(partitions ...partition) *kmsg.ListOffsetsRequest {
	req := &kmsg.ListOffsetsRequest{Version: 5, ReplicaID: -1}
	for _, p := range partitions {
		req.Topics = append(req.Topics, kmsg.ListOffsetsRequestTopic{
			Topic:      p.topic,
			Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Partition: p.index, CurrentLeaderEpoch: -1, Timestamp: -1}},
		})
	}
	return req
}

func latest(ctx context.Context, n *localcluster.Node, p partition) (int64, error) {
	resp, err := ask[*kmsg.ListOffsetsResponse](ctx, n, latestRequest(p))
	if err != nil {
		return 0, err
	}
	answer := resp.Topics[0].Partitions[0]
	return answer.Offset, kerr.ErrorForCode(answer.ErrorCode)
}

const acksLeader, acksAll = 1, -1

// An outcome is the answer to a write.
type outcome struct {
	offset int64
	err    error
}

// produce has the broker wait for its replicas for at most timeout.
func produce(ctx context.Context, n *localcluster.Node, p partition, acks int16, timeout time.Duration, b batch.Batch) outcome {
	resp, err := ask[*kmsg.ProduceResponse](ctx, n, &kmsg.ProduceRequest{
		Version: 8, Acks: acks, TimeoutMillis: int32(timeout.Milliseconds()),
		Topics: []kmsg.ProduceRequestTopic{{Topic: p.topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: p.index, Records: b}}}},
	})
	if err != nil {
		return outcome{err: err}
	}
	answer := resp.Topics[0].Partitions[0]
	return outcome{answer.BaseOffset, kerr.ErrorForCode(answer.ErrorCode)}
}

// fetch returns the batches that are there now, unchecked.
func fetch(ctx context.Context, n *localcluster.Node, p partition, offset int64) ([]byte, error) {
	from := kmsg.NewFetchRequestTopicPartition()
	from.Partition, from.FetchOffset, from.PartitionMaxBytes = p.index, offset, 1<<20
	req := kmsg.NewPtrFetchRequest()
	req.Version, req.Topics = 11, []kmsg.FetchRequestTopic{{Topic: p.topic, Partitions: []kmsg.FetchRequestTopicPartition{from}}}
	resp, err := ask[*kmsg.FetchResponse](ctx, n, req)
	if err != nil {
		return nil, err
	}
	answer := resp.Topics[0].Partitions[0]
	return answer.RecordBatches, kerr.ErrorForCode(answer.ErrorCode)
}
