package controller

import (
	"bytes"
	"testing"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/weirlog/weir/internal/metadata"
	"github.com/weirlog/weir/internal/peer"
	"github.com/weirlog/weir/internal/quorum"
)

func parseMessage(data []byte) (quorum.Message, error) {
	r := bytes.NewReader(data)
	return readMessage(func() ([]byte, error) { return peer.ReadFrame(r, maxMessageBytes) })
}

func FuzzMessage(f *testing.F) {
	image := metadata.Founding("c", []metadata.Member{{Node: 1, Raft: 7, Voter: true}}, []*metadata.Broker{{ID: 1}})
	topic := &metadata.Topic{Name: "t", Partitions: []*metadata.Partition{{Replicas: []int32{1}, ISR: []int32{1}, Leader: 1}}}
	for _, m := range []quorum.Message{
		{Raft: &raftpb.Message{Term: new(uint64(3))}, Quiet: &quorum.Quiet{Node: 1, For: 5}},
		{Epoch: 4, Renewal: &quorum.Renewal{Sent: 9}},
		{Term: 2, Update: &quorum.Update{Image: image, Deltas: []*metadata.Delta{{Base: 1, Created: []*metadata.Topic{topic}}}}},
		{Request: &quorum.Request{ID: 1, Create: []metadata.TopicSpec{{Name: "t", Partitions: 1}}}},
	} {
		data := appendMessage(nil, m)
		if got, err := parseMessage(data); err != nil || !bytes.Equal(appendMessage(nil, got), data) {
			f.Fatalf("%+v came back as %+v (%v)", m, got, err)
		}
		f.Add(data)
	}
	for _, rest := range []string{`{"update":{"deltas":[null]}}`, `{"update":{"image":{"brokers":[null]}}}`, `{"update":{"deltas":[{"base":1,"created":[null]}]}}`} {
		f.Add(peer.AppendFrame(peer.AppendFrame(nil, nil), []byte(rest)))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := parseMessage(data)
		if err != nil {
			return
		}
		if _, err := parseMessage(appendMessage(nil, m)); err != nil {
			t.Fatalf("%+v cannot be passed on: %v", m, err)
		}
		if m.Update == nil {
			return
		}
		for _, d := range m.Update.Deltas {
			if next, ok := image.Apply(d); ok && next.Version != image.Version+1 {
				t.Fatalf("%+v led to version %d", d, next.Version)
			}
		}
	})
}
