package load

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirlog/weir/bench/internal/payload"
	"github.com/weirlog/weir/bench/internal/wire"
	"github.com/weirlog/weir/segment/batch"
)

const (
	// prefixBytes covers a frame's size, API key, version and correlation id.
	prefixBytes   = 12
	correlationAt = 8
	// maxRequestBytes is Kafka's default socket.request.max.bytes.
	maxRequestBytes = 100 << 20
)

// request is a whole Produce frame with one batch for each of a broker's partitions.
// Connections share it and send a prefix of their own, so it never changes.
type request struct {
	frame []byte
	parts []part
	size  Sent
}

// part is where one partition's batch lies in the frame.
type part struct {
	partition  int32
	start, end int
}

func (r *request) batch(p part) batch.Batch { return r.frame[p.start:p.end] }

// copyFrom makes r a private copy of another request, which may then be stamped.
func (r *request) copyFrom(other *request) {
	r.frame = append(r.frame[:0], other.frame...)
	r.parts, r.size = other.parts, other.size
}

// encodeRequests makes a few different requests for one broker, as many as fit
// in a CPU's cache, taking batches from next.
func encodeRequests(topic string, partitions []int32, acks int16, next func() payload.Batch) ([]*request, error) {
	const budget, fewest, most = 512 << 10, 2, 64
	var requests []*request
	for total := 0; len(requests) < fewest || (total < budget && len(requests) < most); {
		r := encodeRequest(topic, partitions, acks, next)
		if len(r.frame) > maxRequestBytes {
			return nil, fmt.Errorf("one batch for each of a broker's %d partitions makes a request of %d MiB, and the limit is %d: use smaller batches or fewer partitions",
				len(partitions), len(r.frame)>>20, maxRequestBytes>>20)
		}
		requests = append(requests, r)
		total += len(r.frame)
	}
	return requests, nil
}

func encodeRequest(name string, partitions []int32, acks int16, next func() payload.Batch) *request {
	r := &request{size: Sent{Requests: 1}}
	topic := kmsg.ProduceRequestTopic{Topic: name}
	for _, partition := range partitions {
		b := next()
		topic.Partitions = append(topic.Partitions, kmsg.ProduceRequestTopicPartition{Partition: partition, Records: b.Batch})
		r.size.add(Sent{Records: int64(b.RecordCount()), Bytes: int64(len(b.Batch)), RawBytes: int64(b.RawBytes)})
	}
	r.frame = wire.AppendRequest(nil, &kmsg.ProduceRequest{
		Version: wire.ProduceVersion, Acks: acks, TimeoutMillis: int32(stallTimeout.Milliseconds() / 2),
		Topics: []kmsg.ProduceRequestTopic{topic},
	}, 0)

	// The frame ends with the partitions: each is a number, a length and the batch.
	end := len(r.frame)
	for _, p := range slices.Backward(topic.Partitions) {
		r.parts = append(r.parts, part{partition: p.Partition, start: end - len(p.Records), end: end})
		end -= len(p.Records) + 8
	}
	return r
}

// appendPrefix appends the start of the frame, with the given correlation id.
func (r *request) appendPrefix(dst []byte, correlation int32) []byte {
	return binary.BigEndian.AppendUint32(append(dst, r.frame[:correlationAt]...), uint32(correlation))
}

// checkProduceResponse reads one response, which must accept that many partitions.
func checkProduceResponse(in *wire.Stream, correlation int32, partitions int) error {
	const offsetsAndTime = 24
	in.Begin(correlation)
	accepted := 0
	for range in.Count() {
		in.SkipString()
		for range in.Count() {
			partition, code := in.Int32(), in.Int16()
			if code != 0 {
				return fmt.Errorf("partition %d: %w", partition, kerr.ErrorForCode(code))
			}
			in.Skip(offsetsAndTime)
			accepted++
		}
	}
	if in.Err() == nil && accepted != partitions {
		return fmt.Errorf("%w: an answer for %d partitions of %d", wire.ErrMalformed, accepted, partitions)
	}
	return in.Err()
}
