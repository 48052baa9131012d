package wire_test

import (
	"crypto/rand"
	"fmt"
	"hash/crc32"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirlog/weir/segment/batch"
)

// The versions used where the version is not what is being tested.
const (
	produceVersion      = 12
	fetchVersion        = 16
	listOffsetsVersion  = 8
	metadataVersion     = 12
	createTopicsVersion = 7
)

const (
	acksAll          = -1
	latest, earliest = -1, -2
	forever          = int32(10 * patience / 1e6) // in milliseconds: longer than any test waits
	noon             = int64(1_700_000_000_000)
)

type topic struct {
	name string
	id   [16]byte
}

var absent = topic{"absent", [16]byte{1, 2, 3}}

func newName() string { return "t-" + rand.Text() }

func topicSpec(name string, partitions int32, replicas int16, settings ...string) kmsg.CreateTopicsRequestTopic {
	spec := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: replicas}
	for _, s := range settings {
		name, value, _ := strings.Cut(s, "=")
		spec.Configs = append(spec.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: &value})
	}
	return spec
}

func createRequest(v int16, specs ...kmsg.CreateTopicsRequestTopic) *kmsg.CreateTopicsRequest {
	return &kmsg.CreateTopicsRequest{Version: v, Topics: specs, TimeoutMillis: forever}
}

func (c *conn) create(v int16, spec kmsg.CreateTopicsRequestTopic) kmsg.CreateTopicsResponseTopic {
	c.t.Helper()
	return only(c.t, ask[*kmsg.CreateTopicsResponse](c, createRequest(v, spec)).Topics)
}

// newTopic makes a topic on a single node, and waits until its partitions are served.
func (c *conn) newTopic(partitions int32, settings ...string) topic {
	c.t.Helper()
	created := c.create(createTopicsVersion, topicSpec(newName(), partitions, 1, settings...))
	wantCode(c.t, "creating a topic", created.ErrorCode, nil)
	tp := topic{created.Topic, created.TopicID}
	for p := range partitions {
		c.awaitLeading(tp, p)
	}
	return tp
}

func (c *conn) awaitLeading(tp topic, partition int32) {
	c.t.Helper()
	eventually(c.t, "a leader", func() bool { return c.listOffset(listOffsetsVersion, tp, partition, latest).ErrorCode == 0 })
}

func metadataRequest(v int16, names ...string) *kmsg.MetadataRequest {
	req := &kmsg.MetadataRequest{Version: v}
	for _, name := range names {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	return req
}

func (c *conn) describe(name string) kmsg.MetadataResponseTopic {
	c.t.Helper()
	return only(c.t, ask[*kmsg.MetadataResponse](c, metadataRequest(metadataVersion, name)).Topics)
}

// produceRequest has a batch for each partition from 0 on.
func produceRequest(v, acks int16, tp topic, batches ...[]byte) *kmsg.ProduceRequest {
	entry := kmsg.ProduceRequestTopic{Topic: tp.name, TopicID: tp.id}
	for i, b := range batches {
		entry.Partitions = append(entry.Partitions, kmsg.ProduceRequestTopicPartition{Partition: int32(i), Records: b})
	}
	return &kmsg.ProduceRequest{Version: v, Acks: acks, TimeoutMillis: forever, Topics: []kmsg.ProduceRequestTopic{entry}}
}

func produced(t *testing.T, resp *kmsg.ProduceResponse) kmsg.ProduceResponseTopicPartition {
	t.Helper()
	return only(t, only(t, resp.Topics).Partitions)
}

func (c *conn) produce(v int16, tp topic, b []byte) kmsg.ProduceResponseTopicPartition {
	c.t.Helper()
	return produced(c.t, ask[*kmsg.ProduceResponse](c, produceRequest(v, acksAll, tp, b)))
}

// fill appends a batch to each partition from 0 on.
func (c *conn) fill(tp topic, batches ...[]byte) {
	c.t.Helper()
	for _, p := range only(c.t, ask[*kmsg.ProduceResponse](c, produceRequest(produceVersion, acksAll, tp, batches...)).Topics).Partitions {
		wantCode(c.t, "filling a topic", p.ErrorCode, nil)
	}
}

// fetchRequest has an offset for each partition from 0 on, and does not wait.
func fetchRequest(v int16, tp topic, offsets ...int64) *kmsg.FetchRequest {
	entry := kmsg.FetchRequestTopic{Topic: tp.name, TopicID: tp.id}
	for i, offset := range offsets {
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.PartitionMaxBytes = int32(i), offset, 8<<20
		entry.Partitions = append(entry.Partitions, p)
	}
	req := kmsg.NewPtrFetchRequest()
	req.Version, req.ReplicaID, req.SessionEpoch, req.Topics = v, -1, -1, []kmsg.FetchRequestTopic{entry}
	return req
}

func longPoll(v int16, tp topic, offsets ...int64) *kmsg.FetchRequest {
	req := fetchRequest(v, tp, offsets...)
	req.MinBytes, req.MaxWaitMillis = 1, forever
	return req
}

func fetched(t *testing.T, resp *kmsg.FetchResponse) kmsg.FetchResponseTopicPartition {
	t.Helper()
	return only(t, only(t, resp.Topics).Partitions)
}

func (c *conn) fetch(req *kmsg.FetchRequest) kmsg.FetchResponseTopicPartition {
	c.t.Helper()
	return fetched(c.t, ask[*kmsg.FetchResponse](c, req))
}

func listOffsetsRequest(v int16, tp topic, partition int32, timestamp int64) *kmsg.ListOffsetsRequest {
	p := kmsg.ListOffsetsRequestTopicPartition{Partition: partition, CurrentLeaderEpoch: -1, Timestamp: timestamp}
	return &kmsg.ListOffsetsRequest{Version: v, ReplicaID: -1, TimeoutMillis: forever,
		Topics: []kmsg.ListOffsetsRequestTopic{{Topic: tp.name, Partitions: []kmsg.ListOffsetsRequestTopicPartition{p}}}}
}

func (c *conn) listOffset(v int16, tp topic, partition int32, timestamp int64) kmsg.ListOffsetsResponseTopicPartition {
	c.t.Helper()
	return only(c.t, only(c.t, ask[*kmsg.ListOffsetsResponse](c, listOffsetsRequest(v, tp, partition, timestamp)).Topics).Partitions)
}

// end returns the latest offset of partition 0.
func (c *conn) end(tp topic) int64 {
	c.t.Helper()
	return c.listOffset(listOffsetsVersion, tp, 0, latest).Offset
}

func only[E any](t *testing.T, list []E) E {
	t.Helper()
	if len(list) != 1 {
		t.Fatalf("got %d entries, want one: %.500s", len(list), fmt.Sprintf("%+v", list))
	}
	return list[0]
}

func build(t *testing.T, codec batch.Codec, records ...batch.Record) batch.Batch {
	t.Helper()
	builder := batch.Builder{Codec: codec}
	for _, r := range records {
		builder.Add(r)
	}
	b, err := builder.Build()
	must(t, err)
	return b
}

// timed returns a batch with a record that compresses well for each time after noon.
func timed(t *testing.T, codec batch.Codec, times ...int64) batch.Batch {
	t.Helper()
	var records []batch.Record
	for _, at := range times {
		records = append(records, batch.Record{Timestamp: noon + at, Value: []byte(strings.Repeat("weir", 40))})
	}
	return build(t, codec, records...)
}

// pair returns a batch of two records.
func pair(t *testing.T) batch.Batch { return timed(t, batch.None, 0, 1) }

// sized returns a batch of one record with a value of that many bytes.
func sized(t *testing.T, bytes int) batch.Batch {
	return build(t, batch.None, batch.Record{Timestamp: noon, Value: make([]byte, bytes)})
}

// Where the fields of a batch's header are.
const (
	atLength       = 8
	atMagic        = 16
	atCRC          = 17
	atAttributes   = 22 // their low byte
	atLastDelta    = 23
	atMaxTimestamp = 35
	atRecordCount  = 57
)

// reseal makes the length and the CRC of a batch that was changed right again.
func reseal(b []byte) []byte {
	be.PutUint32(b[atLength:], uint32(len(b)-atLength-4))
	be.PutUint32(b[atCRC:], crc32.Checksum(b[batch.CRCStart:], crc32.MakeTable(crc32.Castagnoli)))
	return b
}
