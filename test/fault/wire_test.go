package fault_test

import (
	"context"
	"net"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirlog/weir/internal/localcluster"
	"github.com/weirlog/weir/internal/peer"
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
