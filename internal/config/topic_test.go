package config

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func overrides(settings string) map[string]string {
	m := map[string]string{}
	for _, item := range strings.Fields(settings) {
		key, value, _ := strings.Cut(item, "=")
		m[key] = value
	}
	return m
}

var base = Topic{SegmentBytes: 1 << 30, IndexIntervalBytes: 4096, MaxMessageBytes: 1000, FlushMessages: 5, FlushInterval: time.Second}

func TestTopicWith(t *testing.T) {
	for settings, change := range map[string]func(*Topic){
		"": func(*Topic) {},
		"retention.ms=-1 cleanup.policy=compact,delete leader.replication.throttled.replicas=*": func(*Topic) {},
		"follower.replication.throttled.replicas=0:1,1:2 min.cleanable.dirty.ratio=0.1":         func(*Topic) {},

		"segment.bytes=1048576":                             func(t *Topic) { t.SegmentBytes = 1 << 20 },
		"segment.bytes=1048576 internal.segment.bytes=4096": func(t *Topic) { t.SegmentBytes = 4096 },
		"index.interval.bytes=0":                            func(t *Topic) { t.IndexIntervalBytes = 1 },
		"max.message.bytes=77":                              func(t *Topic) { t.MaxMessageBytes = 77 },
		"flush.messages=1":                                  func(t *Topic) { t.FlushMessages = 1 },
		"flush.messages=9223372036854775807":                func(t *Topic) { t.FlushMessages = 0 },
		"flush.ms=250":                                      func(t *Topic) { t.FlushInterval = 250 * time.Millisecond },
		"flush.ms=9223372036854775807":                      func(t *Topic) { t.FlushInterval = 0 },
		"flush.ms=0 flush.messages=9":                       func(t *Topic) { t.FlushInterval, t.FlushMessages = 0, 1 },
		"min.insync.replicas=3":                             func(t *Topic) { t.MinISR = 3 },
		"unclean.leader.election.enable=TRUE":               func(t *Topic) { t.UncleanElection = true },
	} {
		want := base
		change(&want)
		if got, err := base.With(overrides(settings)); err != nil || got != want {
			t.Errorf("%s: got %+v, %v; want %+v", settings, got, err, want)
		}
	}
}

func TestTopicWithRefuses(t *testing.T) {
	for settings, want := range map[string]string{
		"segment.bytes=100":                       "segment.bytes=100: must be a whole number from 1048576 to 2147483647",
		"flush.messages=0":                        "flush.messages=0: must be a whole number, 1 or more",
		"retention.ms=7d":                         "retention.ms=7d: must be a whole number, -1 or more",
		"cleanup.policy=compact,shred":            "cleanup.policy=compact,shred: must be delete, compact, or compact,delete",
		"compression.type=none":                   "compression.type=none: must be one of producer, uncompressed, gzip, snappy, lz4, zstd",
		"compression.gzip.level=0":                "compression.gzip.level=0: must be a whole number from 1 to 9, or -1",
		"min.cleanable.dirty.ratio=NaN":           "min.cleanable.dirty.ratio=NaN: must be a number from 0 to 1",
		"leader.replication.throttled.replicas=1": "leader.replication.throttled.replicas=1: must be * or a list of partition:broker, as in 0:1,1:2",
		"preallocate=":                            `preallocate="": must be true or false`,
		"retension.ms=1":                          "unknown topic setting retension.ms; did you mean retention.ms?",
		"log.retention.ms=1":                      "log.retention.ms is a node's setting; for a topic it is called retention.ms",
		"\x1b[2J=1":                               `unknown topic setting "\x1b[2J"`,
		"=1":                                      `unknown topic setting ""`,
	} {
		if _, err := base.With(overrides(settings)); err == nil || err.Error() != want {
			t.Errorf("%q:\ngot  %v\nwant %s", settings, err, want)
		}
	}
}

func TestTopicDescribe(t *testing.T) {
	got := fmt.Sprint(base.Describe(overrides("segment.ms=5 max.message.bytes=77")))
	want := "[{cleanup.policy delete false} {compression.type producer false} {flush.messages 5 false} {flush.ms 1000 false} " +
		"{index.interval.bytes 4096 false} {max.message.bytes 77 true} {message.timestamp.type CreateTime false} " +
		"{retention.bytes -1 false} {retention.ms -1 false} {segment.bytes 1073741824 false} {segment.ms 5 true} " +
		"{unclean.leader.election.enable false false}]"
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

// Tools copy a topic by passing what was described to CreateTopics.
func TestDescribedSettingsRecreateTheTopic(t *testing.T) {
	original := Topic{SegmentBytes: 1 << 21, IndexIntervalBytes: 1, MaxMessageBytes: 2, MinISR: 3, UncleanElection: true}
	described := map[string]string{}
	for _, s := range original.Describe(nil) {
		described[s.Name] = s.Value
	}
	if got, err := base.With(described); err != nil || got != original {
		t.Errorf("got %+v, %v; want %+v", got, err, original)
	}
}

func TestCheckTopicName(t *testing.T) {
	for _, name := range []string{"a", "Logs_2.x-y", "...", "__consumer_offsets", strings.Repeat("x", 249)} {
		if err := CheckTopicName(name); err != nil {
			t.Errorf("%q: %v", name, err)
		}
	}
	for _, name := range []string{"", ".", "..", "a/b", "../a", `a\b`, "a b", "é", "a\x00", "a\n", "\xff", strings.Repeat("x", 250)} {
		if err := CheckTopicName(name); err == nil || strings.ContainsAny(err.Error(), "\x00\n") {
			t.Errorf("%q: %v", name, err)
		}
	}
}
