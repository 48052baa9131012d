package wire_test

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func deleteRequest(v int16, names ...string) *kmsg.DeleteTopicsRequest {
	req := &kmsg.DeleteTopicsRequest{Version: v, TopicNames: names, TimeoutMillis: forever}
	for _, name := range names {
		req.Topics = append(req.Topics, kmsg.DeleteTopicsRequestTopic{Topic: &name})
	}
	return req
}

func (c *conn) delete(v int16, name string) kmsg.DeleteTopicsResponseTopic {
	c.t.Helper()
	return only(c.t, ask[*kmsg.DeleteTopicsResponse](c, deleteRequest(v, name)).Topics)
}

func assigned(name string, replicas ...[]int32) kmsg.CreateTopicsRequestTopic {
	spec := topicSpec(name, -1, -1)
	for i, r := range replicas {
		spec.ReplicaAssignment = append(spec.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(i), Replicas: r})
	}
	return spec
}

func TestCreateTopics(t *testing.T) {
	eachVersion(t, kmsg.CreateTopics, 0, func(t *testing.T, c *conn, v int16) {
		name := newName()
		got := c.create(v, topicSpec(name, 3, 1, "max.message.bytes=5000"))
		wantCode(t, "a new topic", got.ErrorCode, nil)
		described := c.describe(name)
		equal(t, "its partitions, straight away", len(described.Partitions), 3)
		equal(t, "having its id", got.TopicID == described.TopicID, v >= 7)
		if v >= 5 {
			equal(t, "its shape", fmt.Sprint(got.NumPartitions, got.ReplicationFactor), "3 1")
			settings := map[string]string{}
			for _, s := range got.Configs {
				settings[s.Name] = fmt.Sprint(*s.Value, " ", kmsg.ConfigSource(s.Source))
			}
			equal(t, "its own setting", settings["max.message.bytes"], "5000 DYNAMIC_TOPIC_CONFIG")
			equal(t, "a default", settings["cleanup.policy"], "delete DEFAULT_CONFIG")
		}
		wantCode(t, "the same again", c.create(v, topicSpec(name, 3, 1)).ErrorCode, kerr.TopicAlreadyExists)

		for partitions, spec := range map[int]kmsg.CreateTopicsRequestTopic{2: topicSpec(newName(), -1, -1), 1: assigned(newName(), []int32{1})} {
			wantCode(t, "a topic with defaults or an assignment", c.create(v, spec).ErrorCode, nil)
			equal(t, "its partitions", len(c.describe(spec.Topic).Partitions), partitions)
		}
	})
}

func TestCreateTopicsRefusesEachBadTopicAlone(t *testing.T) {
	eachVersion(t, kmsg.CreateTopics, 0, func(t *testing.T, c *conn, v int16) {
		prefix := newName()
		wantCode(t, "a topic with a dot", c.create(v, topicSpec(prefix+".", 1, 1)).ErrorCode, nil)
		both, gap, null := assigned("both", []int32{1}), assigned("gap", []int32{1}), topicSpec("null", 1, 1, "segment.bytes=")
		both.NumPartitions, gap.ReplicaAssignment[0].Partition, null.Configs[0].Value = 1, 1, nil
		req, want := createRequest(v), map[string]*kerr.Error{}
		add := func(code *kerr.Error, specs ...kmsg.CreateTopicsRequestTopic) {
			for _, spec := range specs {
				req.Topics, want[spec.Topic] = append(req.Topics, spec), code
			}
		}
		add(kerr.InvalidPartitions, topicSpec("none", 0, 1), topicSpec("negative", -2, 1))
		add(kerr.InvalidReplicationFactor, topicSpec("unreplicated", 1, 0), topicSpec("overreplicated", 1, 2))
		add(kerr.InvalidReplicaAssignment, assigned("stranger", []int32{9}), assigned("doubled", []int32{1, 1}), assigned("nobody", []int32{}), gap)
		add(kerr.InvalidConfig, topicSpec("unknown", 1, 1, "no.such.setting=1"), topicSpec("wordy", 1, 1, "segment.bytes=big"), null)
		add(kerr.InvalidRequest, both, topicSpec("twice", 1, 1), topicSpec("twice", 1, 1), topicSpec("__cluster_metadata", 1, 1))
		add(kerr.InvalidTopicException, topicSpec(prefix+"_", 1, 1))
		add(nil, topicSpec(prefix+"-good", 1, 1))
		resp := ask[*kmsg.CreateTopicsResponse](c, req)
		equal(t, "the topics answered", len(resp.Topics), len(want))
		for _, got := range resp.Topics {
			wantCode(t, got.Topic, got.ErrorCode, want[got.Topic])
			if got.ErrorCode != 0 {
				equal(t, "giving a reason for "+got.Topic, got.ErrorMessage != nil, v >= 1)
				wantCode(t, "looking for "+got.Topic, c.describe(got.Topic).ErrorCode, kerr.UnknownTopicOrPartition)
			}
		}
	})
}

func TestAReasonThatQuotesTheRequestStillFitsInTheResponse(t *testing.T) {
	long := strings.Repeat("\x01", 1<<15-1)
	eachVersion(t, kmsg.CreateTopics, 0, func(t *testing.T, c *conn, v int16) {
		null := topicSpec("long", 1, 1, long+"=")
		null.Configs[0].Value = nil
		for _, spec := range []kmsg.CreateTopicsRequestTopic{null, topicSpec("long", 1, 1, long+"=1"), topicSpec("long", 1, 1, "segment.bytes="+long)} {
			got := c.create(v, spec)
			wantCode(t, "the topic", got.ErrorCode, kerr.InvalidConfig)
			if got.ErrorMessage != nil && len(*got.ErrorMessage) >= 1<<15 {
				t.Errorf("the reason has %d bytes, more than Java reads", len(*got.ErrorMessage))
			}
		}
	})
}

func TestValidateOnlyCreatesNothing(t *testing.T) {
	existing := dial(t, broker).newTopic(1)
	eachVersion(t, kmsg.CreateTopics, 1, func(t *testing.T, c *conn, v int16) {
		name := newName()
		for spec, want := range map[*kmsg.CreateTopicsRequestTopic]*kerr.Error{
			new(topicSpec(name, 1, 1)):          nil,
			new(topicSpec(name, 1, 2)):          kerr.InvalidReplicationFactor,
			new(topicSpec(existing.name, 1, 1)): kerr.TopicAlreadyExists,
		} {
			req := createRequest(v, *spec)
			req.ValidateOnly = true
			wantCode(t, "validating", only(t, ask[*kmsg.CreateTopicsResponse](c, req).Topics).ErrorCode, want)
		}
		wantCode(t, "looking for the topic", c.describe(name).ErrorCode, kerr.UnknownTopicOrPartition)
	})
}

func TestTopicNamesCannotLeaveTheLogDirectory(t *testing.T) {
	node := startCluster(t, 1, nil).Node(1)
	bad := []string{"", ".", "..", "../escaped", "a/escaped", `..\escaped`, "escaped\x00", "escaped ", "escapéd", "escaped\xff", strings.Repeat("escaped", 36)[:250]}
	eachVersion(t, kmsg.CreateTopics, 0, func(t *testing.T, _ *conn, v int16) {
		c := dial(t, node.Addr)
		for _, name := range bad {
			wantCode(t, fmt.Sprintf("creating %q", name), c.create(v, topicSpec(name, 1, 1)).ErrorCode, kerr.InvalidTopicException)
		}
	})
	eachVersion(t, kmsg.Metadata, 0, func(t *testing.T, _ *conn, v int16) {
		req := metadataRequest(v, bad...)
		req.AllowAutoTopicCreation = true
		resp := ask[*kmsg.MetadataResponse](dial(t, node.Addr), req)
		equal(t, "the topics answered", len(resp.Topics), len(bad))
		for _, got := range resp.Topics {
			wantCode(t, fmt.Sprintf("asking for %q", *got.Topic), got.ErrorCode, kerr.InvalidTopicException)
		}
	})
	c := dial(t, node.Addr)
	for _, name := range bad {
		wantCode(t, fmt.Sprintf("writing to %q", name), c.produce(produceVersion, topic{name: name}, pair(t)).ErrorCode, kerr.UnknownTopicOrPartition)
	}
	for _, name := range []string{"...", "-", "store.id", "controller", strings.Repeat("x", 249)} {
		wantCode(t, "creating "+name, c.create(createTopicsVersion, topicSpec(name, 1, 1)).ErrorCode, nil)
		c.fill(topic{name: name}, pair(t))
	}
	must(t, node.Stop())
	must(t, filepath.WalkDir(filepath.Dir(filepath.Dir(node.Dir)), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && strings.Contains(entry.Name(), "escap") {
			t.Errorf("%s exists", path)
		}
		return err
	}))
}

func TestDeleteTopics(t *testing.T) {
	eachVersion(t, kmsg.DeleteTopics, 0, func(t *testing.T, c *conn, v int16) {
		old := c.newTopic(1)
		c.fill(old, pair(t))
		twice := ask[*kmsg.DeleteTopicsResponse](c, deleteRequest(v, old.name, old.name))
		wantCode(t, "naming it twice", only(t, twice.Topics).ErrorCode, kerr.InvalidRequest)
		got := c.delete(v, old.name)
		wantCode(t, "deleting", got.ErrorCode, nil)
		equal(t, "the name", *got.Topic, old.name)
		wantCode(t, "deleting again", c.delete(v, old.name).ErrorCode, kerr.UnknownTopicOrPartition)
		wantCode(t, "looking for it", c.describe(old.name).ErrorCode, kerr.UnknownTopicOrPartition)

		created := c.create(createTopicsVersion, topicSpec(old.name, 1, 1))
		equal(t, "a new topic of that name having the old id", created.TopicID == old.id, false)
		c.awaitLeading(old, 0)
		equal(t, "the new topic's end", c.end(old), 0)
		wantCode(t, "writing to the old id", c.produce(13, old, pair(t)).ErrorCode, kerr.UnknownTopicID)
	})
}

func TestDeleteTopicsByID(t *testing.T) {
	eachVersion(t, kmsg.DeleteTopics, 6, func(t *testing.T, c *conn, v int16) {
		tp := c.newTopic(1)
		remove := func(topics ...kmsg.DeleteTopicsRequestTopic) kmsg.DeleteTopicsResponseTopic {
			return only(t, ask[*kmsg.DeleteTopicsResponse](c, &kmsg.DeleteTopicsRequest{Version: v, Topics: topics, TimeoutMillis: forever}).Topics)
		}
		byID := kmsg.DeleteTopicsRequestTopic{TopicID: tp.id}
		wantCode(t, "neither name nor id", remove(kmsg.DeleteTopicsRequestTopic{}).ErrorCode, kerr.InvalidRequest)
		wantCode(t, "both", remove(kmsg.DeleteTopicsRequestTopic{Topic: &tp.name, TopicID: tp.id}).ErrorCode, kerr.InvalidRequest)
		wantCode(t, "the id twice", remove(slices.Repeat([]kmsg.DeleteTopicsRequestTopic{byID}, 2)...).ErrorCode, kerr.InvalidRequest)
		got := remove(byID)
		wantCode(t, "the id", got.ErrorCode, nil)
		equal(t, "the name", *got.Topic, tp.name)
		wantCode(t, "the id again", remove(byID).ErrorCode, kerr.UnknownTopicID)
	})
}
