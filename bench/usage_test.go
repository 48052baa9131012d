package bench

import (
	"strings"
	"testing"
	"time"

	"github.com/weirlog/weir/bench/internal/load"
	"github.com/weirlog/weir/bench/internal/result"
	"github.com/weirlog/weir/bench/internal/wire"
	"github.com/weirlog/weir/internal/nodestats"
)

func TestWhatVoidsARun(t *testing.T) {
	view := func(leader int32, isr ...int32) wire.Topic {
		return wire.Topic{
			Brokers:    wire.Brokers{Addrs: map[int32]string{1: "a", 2: "b", 3: "c"}},
			Partitions: []wire.Partition{{Leader: leader, Replicas: []int32{1, 2, 3}, ISR: isr}},
		}
	}
	for name, c := range map[string]struct {
		now     wire.Topic
		excused int32
		void    string
	}{
		"nothing changed":         {view(1, 3, 1, 2), wire.NoNode, ""},
		"a follower dropped out":  {view(1, 1, 2), wire.NoNode, "the ISR shrank"},
		"the one that is down":    {view(1, 1, 2), 3, ""},
		"another besides it":      {view(1, 1), 3, "node 2 is out of the ISR"},
		"the leader moved":        {view(2, 1, 2, 3), wire.NoNode, "changed from node 1 to 2"},
		"the leader is not known": {view(wire.NoNode, 1, 2, 3), wire.NoNode, "leader"},
	} {
		err := checkUnchanged(view(1, 1, 2, 3), c.now, c.excused)
		if (err == nil) != (c.void == "") || (err != nil && !strings.Contains(err.Error(), c.void)) {
			t.Errorf("%s: got %v, want %q", name, err, c.void)
		}
	}

	shrinks := func(n int64) sample {
		return sample{nodes: []nodeSample{{report: &nodestats.Stats{Traffic: nodestats.Traffic{ISRShrinks: n}}}}}
	}
	if usageBetween(shrinks(2), shrinks(2)).checkStable() != nil || usageBetween(shrinks(2), shrinks(3)).checkStable() == nil {
		t.Error("a shrink between two looks must void the run, and an earlier one must not")
	}
}

func TestACostNeedsEveryNode(t *testing.T) {
	node := func(cpu float64, disk *int64) nodeSample {
		return nodeSample{process: nodestats.Process{CPUSeconds: &cpu, DiskWriteBytes: disk}}
	}
	before := sample{nodes: []nodeSample{node(1, new(int64(0))), node(10, nil)}}
	after := sample{nodes: []nodeSample{node(3, new(int64(gib))), node(14, nil)}}
	f := result.Figures{}
	recordTraffic(f, load.Sent{Bytes: 2 * gib, Records: 100}, 4*time.Second, usageBetween(before, after))
	if f[result.BrokerCPU] != 3 || f[result.RecordRate] != 25 || f[result.Throughput] != gib/mb/2 {
		t.Errorf("got %v", f)
	}
	for _, unknown := range []result.Metric{result.Disk, result.Network, result.Replicated, result.ClientCPU, result.SplitAppend} {
		if value, ok := f[unknown]; ok {
			t.Errorf("%s was not measured, and is %v", unknown, value)
		}
	}
	if restarted := usageBetween(after, before); restarted.brokerCPU != nil {
		t.Errorf("counters that went back gave %v", *restarted.brokerCPU)
	}
}
