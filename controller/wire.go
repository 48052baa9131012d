package controller

import (
	"encoding/json"
	"fmt"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/weirlog/weir/internal/peer"
	"github.com/weirlog/weir/internal/quorum"
)

// maxMessageBytes is several times the image of a cluster with the most partitions.
const maxMessageBytes = 256 << 20

// appendMessage encodes a message as two frames: its Raft message as protobuf,
// and the rest as JSON. Either may be empty.
func appendMessage(dst []byte, m quorum.Message) []byte {
	var rest []byte
	raft, err := proto.Marshal(m.Raft)
	if err == nil && m != (quorum.Message{Raft: m.Raft}) {
		rest, err = json.Marshal(m)
	}
	if err != nil {
		panic(err) // numbers, strings and lists always encode
	}
	return peer.AppendFrame(peer.AppendFrame(dst, raft), rest)
}

// readMessage takes its frames from next, each of which lasts until the next call.
func readMessage(next func() ([]byte, error)) (m quorum.Message, err error) {
	raft, err := next()
	if err != nil {
		return m, err
	}
	if len(raft) > 0 {
		m.Raft = new(raftpb.Message)
		if err := proto.Unmarshal(raft, m.Raft); err != nil {
			return m, fmt.Errorf("malformed Raft message: %w", err)
		}
	}
	rest, err := next()
	if err != nil {
		return m, err
	}
	if len(rest) > 0 {
		if err := json.Unmarshal(rest, &m); err != nil {
			return m, fmt.Errorf("malformed message: %w", err)
		}
	}
	if m.Update != nil {
		for _, d := range m.Update.Deltas {
			if err := d.Check(); err != nil {
				return m, err
			}
		}
	}
	return m, nil
}
