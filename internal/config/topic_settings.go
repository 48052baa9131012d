package config

import (
	"errors"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// topicSetting is one of the settings that Kafka 4 has for a topic.
type topicSetting struct {
	name     string
	nodeName string // the name of its default in a node's file, if it has one
	check    check
	apply    func(t *Topic, value string) // nil while it has no effect; value has passed check
	current  func(t Topic) string         // what holds without an override; nil or "" if nothing can be said
}

func findTopicSetting(name string) (topicSetting, bool) {
	i := slices.IndexFunc(topicSettings, func(s topicSetting) bool { return s.name == name })
	if i < 0 {
		return topicSetting{}, false
	}
	return topicSettings[i], true
}

// topicSettings are applied in this order, so a later one wins where two set the same field.
var topicSettings = []topicSetting{
	{
		name: "segment.bytes", nodeName: "log.segment.bytes", check: between(1<<20, math.MaxInt32),
		apply:   func(t *Topic, v string) { t.SegmentBytes = number(v) },
		current: func(t Topic) string { return strconv.FormatInt(t.SegmentBytes, 10) },
	},
	{
		// Kafka's way for tests to get segments below the usual minimum.
		name: "internal.segment.bytes", check: between(1024, math.MaxInt32),
		apply: func(t *Topic, v string) { t.SegmentBytes = number(v) },
	},
	{
		name: "index.interval.bytes", nodeName: "log.index.interval.bytes", check: between(0, math.MaxInt32),
		// 0 and 1 both index every batch, and 0 would read as "not set" further on.
		apply:   func(t *Topic, v string) { t.IndexIntervalBytes = max(1, int(number(v))) },
		current: func(t Topic) string { return strconv.Itoa(t.IndexIntervalBytes) },
	},
	{
		name: "max.message.bytes", nodeName: "message.max.bytes", check: between(0, math.MaxInt32),
		// Likewise, 0 and 1 both refuse every batch.
		apply:   func(t *Topic, v string) { t.MaxMessageBytes = max(1, int(number(v))) },
		current: func(t Topic) string { return strconv.Itoa(t.MaxMessageBytes) },
	},
	{
		name: "flush.messages", nodeName: "log.flush.interval.messages", check: atLeast(1),
		apply: func(t *Topic, v string) {
			if t.FlushMessages = number(v); t.FlushMessages == math.MaxInt64 {
				t.FlushMessages = 0
			}
		},
		current: func(t Topic) string { return orNever(t.FlushMessages) },
	},
	{
		name: "flush.ms", nodeName: "log.flush.interval.ms", check: atLeast(0),
		apply: func(t *Topic, v string) {
			switch t.FlushInterval = millis(number(v)); t.FlushInterval {
			case 0:
				t.FlushMessages = 1 // no delay at all is a sync for every append
			case forever:
				t.FlushInterval = 0
			}
		},
		current: func(t Topic) string { return orNever(t.FlushInterval.Milliseconds()) },
	},
	{
		name: "min.insync.replicas", nodeName: "min.insync.replicas", check: between(1, math.MaxInt32),
		apply: func(t *Topic, v string) { t.MinISR = int(number(v)) },
		current: func(t Topic) string {
			if t.MinISR == 0 {
				return ""
			}
			return strconv.Itoa(t.MinISR)
		},
	},
	{
		name: "unclean.leader.election.enable", nodeName: "unclean.leader.election.enable", check: isBoolean,
		apply:   func(t *Topic, v string) { t.UncleanElection = strings.EqualFold(v, "true") },
		current: func(t Topic) string { return strconv.FormatBool(t.UncleanElection) },
	},

	// These have no effect yet, and Weir behaves as the fixed value says.
	{name: "cleanup.policy", nodeName: "log.cleanup.policy", check: isCleanupPolicy, current: fixed("delete")},
	{name: "retention.ms", nodeName: "log.retention.ms", check: atLeast(-1), current: fixed("-1")},
	{name: "retention.bytes", nodeName: "log.retention.bytes", check: atLeast(math.MinInt64), current: fixed("-1")},
	{
		name: "compression.type", nodeName: "compression.type", current: fixed("producer"),
		check: oneOf("producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"),
	},
	{
		name: "message.timestamp.type", nodeName: "log.message.timestamp.type", current: fixed("CreateTime"),
		check: oneOf("CreateTime", "LogAppendTime"),
	},

	// These have no effect yet.
	{name: "compression.gzip.level", nodeName: "compression.gzip.level", check: isGzipLevel},
	{name: "compression.lz4.level", nodeName: "compression.lz4.level", check: between(1, 17)},
	{name: "compression.zstd.level", nodeName: "compression.zstd.level", check: between(-131072, 22)},
	{name: "delete.retention.ms", nodeName: "log.cleaner.delete.retention.ms", check: atLeast(0)},
	{name: "errors.deadletterqueue.group.enable", check: isBoolean},
	{name: "file.delete.delay.ms", nodeName: "log.segment.delete.delay.ms", check: atLeast(0)},
	{name: "follower.replication.throttled.replicas", check: isReplicaList},
	{name: "leader.replication.throttled.replicas", check: isReplicaList},
	{name: "local.retention.bytes", nodeName: "log.local.retention.bytes", check: atLeast(-2)},
	{name: "local.retention.ms", nodeName: "log.local.retention.ms", check: atLeast(-2)},
	{name: "max.compaction.lag.ms", nodeName: "log.cleaner.max.compaction.lag.ms", check: atLeast(1)},
	{name: "max.decompressed.message.bytes", nodeName: "max.decompressed.message.bytes", check: between(1, math.MaxInt32-8)},
	{name: "message.timestamp.after.max.ms", nodeName: "log.message.timestamp.after.max.ms", check: atLeast(0)},
	{name: "message.timestamp.before.max.ms", nodeName: "log.message.timestamp.before.max.ms", check: atLeast(0)},
	{name: "min.cleanable.dirty.ratio", nodeName: "log.cleaner.min.cleanable.ratio", check: isRatio},
	{name: "min.compaction.lag.ms", nodeName: "log.cleaner.min.compaction.lag.ms", check: atLeast(0)},
	{name: "preallocate", nodeName: "log.preallocate", check: isBoolean},
	{name: "remote.copy.lag.bytes", nodeName: "log.remote.copy.lag.bytes", check: atLeast(-1)},
	{name: "remote.copy.lag.ms", nodeName: "log.remote.copy.lag.ms", check: atLeast(-1)},
	{name: "remote.log.copy.disable", check: isBoolean},
	{name: "remote.log.delete.on.disable", check: isBoolean},
	{name: "remote.storage.enable", check: isBoolean},
	{name: "segment.index.bytes", nodeName: "log.index.size.max.bytes", check: between(4, math.MaxInt32)},
	{name: "segment.jitter.ms", nodeName: "log.roll.jitter.ms", check: atLeast(0)},
	{name: "segment.ms", nodeName: "log.roll.ms", check: atLeast(1)},
}

func fixed(value string) func(Topic) string {
	return func(Topic) string { return value }
}

func isCleanupPolicy(value string) error {
	for _, policy := range splitList(value) {
		if policy != "delete" && policy != "compact" {
			return errors.New("must be delete, compact, or compact,delete")
		}
	}
	return nil
}

func isGzipLevel(value string) error {
	if n, err := parseInteger(value, -1, 9); err != nil || n == 0 {
		return errors.New("must be a whole number from 1 to 9, or -1")
	}
	return nil
}

var replicaPattern = regexp.MustCompile(`^[0-9]+:[0-9]+$`)

func isReplicaList(value string) error {
	for _, replica := range splitList(value) {
		if value != "*" && !replicaPattern.MatchString(replica) {
			return errors.New("must be * or a list of partition:broker, as in 0:1,1:2")
		}
	}
	return nil
}
