package wire_test

import (
	"fmt"
	"net"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestMetadataDescribesTheBrokerAndATopic(t *testing.T) {
	tp := dial(t, broker).newTopic(2)
	eachVersion(t, kmsg.Metadata, 0, func(t *testing.T, c *conn, v int16) {
		resp := ask[*kmsg.MetadataResponse](c, metadataRequest(v, tp.name, tp.name))
		b, got := only(t, resp.Brokers), only(t, resp.Topics)
		equal(t, "the broker", net.JoinHostPort(b.Host, fmt.Sprint(b.Port)), broker)
		equal(t, "naming it as the controller", resp.ControllerID == b.NodeID, v >= 1)
		equal(t, "having a cluster id", resp.ClusterID != nil && *resp.ClusterID != "", v >= 2)
		wantCode(t, "the topic", got.ErrorCode, nil)
		equal(t, "its name", *got.Topic, tp.name)
		equal(t, "having its id", got.TopicID == tp.id, v >= 10)
		equal(t, "its partitions", len(got.Partitions), 2)
		for _, p := range got.Partitions {
			wantCode(t, "a partition", p.ErrorCode, nil)
			equal(t, "its leader, replicas, ISR and offline replicas", fmt.Sprint(p.Leader, p.Replicas, p.ISR, p.OfflineReplicas), "1 [1] [1] []")
			equal(t, "having epoch 0", p.LeaderEpoch == 0, v >= 7)
		}
	})
}

func TestMetadataTellsAllTopicsFromNone(t *testing.T) {
	tp := dial(t, broker).newTopic(1)
	eachVersion(t, kmsg.Metadata, 0, func(t *testing.T, c *conn, v int16) {
		lists := func(topics []kmsg.MetadataRequestTopic) bool {
			resp := ask[*kmsg.MetadataResponse](c, &kmsg.MetadataRequest{Version: v, Topics: topics})
			return slices.ContainsFunc(resp.Topics, func(got kmsg.MetadataResponseTopic) bool { return *got.Topic == tp.name })
		}
		equal(t, "all topics for an empty list", lists([]kmsg.MetadataRequestTopic{}), v == 0)
		equal(t, "all topics for null", lists(nil), true)
	})
}

func TestMetadataFindsTopicsByID(t *testing.T) {
	tp := dial(t, broker).newTopic(1)
	eachVersion(t, kmsg.Metadata, 12, func(t *testing.T, c *conn, v int16) {
		byID := func(id [16]byte) kmsg.MetadataResponseTopic {
			req := &kmsg.MetadataRequest{Version: v, AllowAutoTopicCreation: true, Topics: []kmsg.MetadataRequestTopic{{TopicID: id, Topic: new("ignored")}}}
			return only(t, ask[*kmsg.MetadataResponse](c, req).Topics)
		}
		equal(t, "the name", *byID(tp.id).Topic, tp.name)
		missing := byID(absent.id)
		wantCode(t, "an absent id", missing.ErrorCode, kerr.UnknownTopicID)
		equal(t, "the id beside the error", missing.TopicID, absent.id)
		wantCode(t, "the name that came with the ids", c.describe("ignored").ErrorCode, kerr.UnknownTopicOrPartition)
	})
}

func TestMetadataGivesAuthorizedOperationsOnlyWhenAsked(t *testing.T) {
	tp := dial(t, broker).newTopic(1)
	eachVersion(t, kmsg.Metadata, 8, func(t *testing.T, c *conn, v int16) {
		req := metadataRequest(v, tp.name)
		equal(t, "unasked", only(t, ask[*kmsg.MetadataResponse](c, req).Topics).AuthorizedOperations, -1<<31)
		req.IncludeTopicAuthorizedOperations, req.IncludeClusterAuthorizedOperations = true, true
		resp := ask[*kmsg.MetadataResponse](c, req)
		equal(t, "on the topic", only(t, resp.Topics).AuthorizedOperations, 3576)
		if v <= 10 {
			equal(t, "on the cluster", resp.AuthorizedOperations, 8096)
		}
	})
}

func TestMetadataCreatesTopicsOnlyWhereAllowed(t *testing.T) {
	eachVersion(t, kmsg.Metadata, 0, func(t *testing.T, c *conn, v int16) {
		name := newName()
		req := metadataRequest(v, name, name)
		if v >= 4 {
			wantCode(t, "without leave", only(t, ask[*kmsg.MetadataResponse](c, req).Topics).ErrorCode, kerr.UnknownTopicOrPartition)
		}
		req.AllowAutoTopicCreation = true
		if err := kerr.ErrorForCode(only(t, ask[*kmsg.MetadataResponse](c, req).Topics).ErrorCode); err != nil && !kerr.IsRetriable(err) {
			t.Fatal(err)
		}
		eventually(t, "the topic, with num.partitions", func() bool { return len(c.describe(name).Partitions) == 2 })
	})
}

func TestAutoCreationAndDeletionCanBeTurnedOff(t *testing.T) {
	addr := startCluster(t, 1, map[string]string{"auto.create.topics.enable": "false", "delete.topic.enable": "false"}).Node(1).Addr
	eachVersion(t, kmsg.Metadata, 0, func(t *testing.T, _ *conn, v int16) {
		req := metadataRequest(v, "wanted")
		req.AllowAutoTopicCreation = true
		wantCode(t, "the topic", only(t, ask[*kmsg.MetadataResponse](dial(t, addr), req).Topics).ErrorCode, kerr.UnknownTopicOrPartition)
	})
	tp := dial(t, addr).newTopic(1)
	eachVersion(t, kmsg.DeleteTopics, 0, func(t *testing.T, _ *conn, v int16) {
		want := kerr.TopicDeletionDisabled
		if v < 3 {
			want = kerr.InvalidRequest
		}
		wantCode(t, "deleting", dial(t, addr).delete(v, tp.name).ErrorCode, want)
	})
	wantCode(t, "the topic", dial(t, addr).describe(tp.name).ErrorCode, nil)
}
