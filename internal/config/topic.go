package config

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Topic holds the settings of a topic that have an effect.
type Topic struct {
	SegmentBytes       int64
	IndexIntervalBytes int
	MaxMessageBytes    int
	FlushMessages      int64         // 0 is off
	FlushInterval      time.Duration // 0 is off
	MinISR             int           // 0 is not set
	UncleanElection    bool
}

// Setting is one topic setting, as Kafka's protocol reports it.
type Setting struct {
	Name, Value string
	Overridden  bool
}

// With returns t changed by overrides, which have Kafka's names for topic settings. Those that have
// no effect yet are checked all the same.
func (t Topic) With(overrides map[string]string) (Topic, error) {
	for _, name := range slices.Sorted(maps.Keys(overrides)) {
		s, ok := findTopicSetting(name)
		if !ok {
			return Topic{}, unknownTopicSetting(name)
		}
		if err := s.check(strings.TrimSpace(overrides[name])); err != nil {
			return Topic{}, fmt.Errorf("%s=%s: %w", name, show(overrides[name]), err)
		}
	}
	for _, s := range topicSettings {
		if value, ok := overrides[s.name]; ok && s.apply != nil {
			s.apply(&t, strings.TrimSpace(value))
		}
	}
	return t, nil
}

// Describe lists a topic's settings by name: each override as it was given, and for the rest what
// holds under t. It leaves out min.insync.replicas if neither sets it, since that then depends on
// the replication factor.
func (t Topic) Describe(overrides map[string]string) []Setting {
	var list []Setting
	for _, s := range topicSettings {
		if value, ok := overrides[s.name]; ok {
			list = append(list, Setting{s.name, strings.TrimSpace(value), true})
		} else if s.current != nil && s.current(t) != "" {
			list = append(list, Setting{s.name, s.current(t), false})
		}
	}
	slices.SortFunc(list, func(a, b Setting) int { return strings.Compare(a.Name, b.Name) })
	return list
}

func unknownTopicSetting(name string) error {
	var names []string
	for _, s := range topicSettings {
		if s.nodeName == name && name != "" {
			return fmt.Errorf("%s is a node's setting; for a topic it is called %s", name, s.name)
		}
		names = append(names, s.name)
	}
	if near := nearest(name, names); near != "" {
		return fmt.Errorf("unknown topic setting %s; did you mean %s?", show(name), near)
	}
	return fmt.Errorf("unknown topic setting %s", show(name))
}

// topicDefaults reads the node's defaults for topics.
func (r *reader) topicDefaults() Topic {
	t := Topic{SegmentBytes: 1 << 30, IndexIntervalBytes: 4096, MaxMessageBytes: 1<<20 + 12}
	for _, s := range topicSettings {
		if s.apply == nil || s.nodeName == "" {
			continue
		}
		if value, ok := r.checked(s.nodeName, s.check); ok {
			s.apply(&t, value)
		}
	}
	return t
}

// maxTopicName leaves room in a file name for the partition's number.
const maxTopicName = 249

// CheckTopicName applies Kafka's rules. A name that passes is safe as part of a folder's name.
func CheckTopicName(name string) error {
	switch {
	case name == "":
		return errors.New("a topic's name cannot be empty")
	case name == "." || name == "..":
		return fmt.Errorf("a topic cannot be named %q", name)
	case len(name) > maxTopicName:
		return fmt.Errorf("a topic's name has at most %d characters, and this one has %d bytes", maxTopicName, len(name))
	}
	for _, c := range name {
		legal := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '.' || c == '_' || c == '-'
		if !legal {
			return fmt.Errorf("topic name %q contains %q: use only ASCII letters, digits, '.', '_' and '-'", name, c)
		}
	}
	return nil
}

// number returns the value of an integer that has passed its check.
func number(value string) int64 {
	n, _ := strconv.ParseInt(value, 10, 64)
	return n
}

// orNever formats n, where 0 means never, as Kafka does.
func orNever(n int64) string {
	if n == 0 {
		n = math.MaxInt64
	}
	return strconv.FormatInt(n, 10)
}
