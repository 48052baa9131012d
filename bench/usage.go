package bench

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/weirlog/weir/bench/internal/load"
	"github.com/weirlog/weir/bench/internal/result"
	"github.com/weirlog/weir/internal/nodestats"
)

const (
	mb  = 1e6
	mib = 1 << 20
	gib = 1 << 30
)

// sample is every counter at one moment. Whatever is nil could not be read.
type sample struct {
	nodes     []nodeSample
	clientCPU *float64
	// machineCPU and loopback are of this machine, and count other processes too.
	machineCPU *float64
	loopback   *int64
}

type nodeSample struct {
	process nodestats.Process
	report  *nodestats.Stats
}

// sample reads a launched node's costs from outside, so that all systems are measured alike.
func (s *system) sample(ctx context.Context, absent int32) (now sample) {
	for _, id := range s.ids() {
		if id == absent {
			continue
		}
		node := nodeSample{process: nodestats.ProcessOf(s.pid(id))}
		if stats, ok := s.query(ctx, id); ok {
			if node.report = &stats; node.process.CPUSeconds == nil {
				node.process = stats.Process
			}
		}
		now.nodes = append(now.nodes, node)
	}
	now.clientCPU = nodestats.ProcessOf(os.Getpid()).CPUSeconds
	if seconds, ok := nodestats.BusySeconds(); ok {
		now.machineCPU = &seconds
	}
	if n, ok := nodestats.LoopbackBytes(); ok && s.cluster != nil {
		now.loopback = &n
	}
	return now
}

// largestMemory is in MiB.
func (s sample) largestMemory() (most float64, known bool) {
	for _, node := range s.nodes {
		if node.process.AnonymousBytes == nil {
			return 0, false
		}
		most = max(most, float64(*node.process.AnonymousBytes)/mib)
	}
	return most, len(s.nodes) > 0
}

// usage is what was used between two samples. A sum is nil unless every node is in it.
type usage struct {
	brokerCPU, clientCPU, machineCPU *float64
	// busiestNode is the most CPU time that a node used for each of its cores.
	busiestNode               *float64
	network, replicated, disk *float64
	memory                    float64 // MiB at the end, or 0
	isrShrinks                int64
	writes                    nodestats.WriteSplit
}

// difference is unknown also if the counter went back, as it does in a restart.
func difference[N int64 | float64](before, after *N) (float64, bool) {
	if before == nil || after == nil || *after < *before {
		return 0, false
	}
	return float64(*after - *before), true
}

func known(value float64, ok bool) *float64 {
	if !ok {
		return nil
	}
	return &value
}

func sumOverNodes[N int64 | float64](before, after sample, counter func(nodeSample) *N) *float64 {
	var sum float64
	for i, node := range after.nodes {
		used, ok := difference(counter(before.nodes[i]), counter(node))
		if !ok {
			return nil
		}
		sum += used
	}
	return &sum
}

func usageBetween(before, after sample) usage {
	traffic := func(count func(nodestats.Traffic) int64) *float64 {
		return sumOverNodes(before, after, func(n nodeSample) *int64 {
			if n.report == nil {
				return nil
			}
			return new(count(n.report.Traffic))
		})
	}
	u := usage{
		brokerCPU:  sumOverNodes(before, after, func(n nodeSample) *float64 { return n.process.CPUSeconds }),
		disk:       sumOverNodes(before, after, func(n nodeSample) *int64 { return n.process.DiskWriteBytes }),
		clientCPU:  known(difference(before.clientCPU, after.clientCPU)),
		machineCPU: known(difference(before.machineCPU, after.machineCPU)),
		network:    known(difference(before.loopback, after.loopback)),
		replicated: traffic(func(t nodestats.Traffic) int64 { return t.ReplicatedBytesIn }),
	}
	if u.network == nil {
		u.network = traffic(func(t nodestats.Traffic) int64 { return t.ClientBytesIn + t.ClientBytesOut + t.ReplicatedBytesIn })
	}
	u.memory, _ = after.largestMemory()
	var busiest float64
	for i, node := range after.nodes {
		was, now := before.nodes[i].report, node.report
		if was == nil || now == nil {
			continue
		}
		if cpu, ok := difference(was.Process.CPUSeconds, now.Process.CPUSeconds); ok && now.Hardware.Cores > 0 {
			busiest = max(busiest, cpu/float64(now.Hardware.Cores))
			u.busiestNode = &busiest
		}
		u.isrShrinks += now.Traffic.ISRShrinks - was.Traffic.ISRShrinks
		u.writes.Requests += now.Writes.Requests - was.Writes.Requests
		u.writes.Validate += now.Writes.Validate - was.Writes.Validate
		u.writes.Append += now.Writes.Append - was.Writes.Append
		u.writes.Replicate += now.Writes.Replicate - was.Writes.Replicate
		u.writes.Reply += now.Writes.Reply - was.Writes.Reply
	}
	return u
}

// checkStable catches a shrink that was over before anyone looked at the ISR.
func (u usage) checkStable() error {
	if u.isrShrinks > 0 {
		return fmt.Errorf("the ISR shrank: the nodes counted %d shrinks", u.isrShrinks)
	}
	return nil
}

func (t *trial) evidence(u usage, took time.Duration) result.Evidence {
	share := func(seconds *float64, cores int) *float64 {
		if seconds == nil {
			return nil
		}
		return new(*seconds / took.Seconds() / float64(cores))
	}
	e := result.Evidence{SameMachine: t.sameMachine, Machine: share(u.machineCPU, t.machine.Cores), Brokers: share(u.busiestNode, 1)}
	if client := share(u.clientCPU, t.machine.Cores); client != nil {
		e.Client = *client
	}
	if t.sameMachine {
		if e.Brokers = share(u.brokerCPU, t.machine.Cores); e.Brokers != nil && e.Machine != nil {
			t.figures[result.OtherCPU] = max(0, *e.Machine-*e.Brokers-e.Client)
		}
	}
	return e
}

func recordTraffic(f result.Figures, sent load.Sent, took time.Duration, u usage) {
	size, seconds := float64(sent.Bytes), took.Seconds()
	f[result.Seconds], f[result.Bytes] = seconds, size
	f.SetRatio(result.Throughput, size/mb, seconds)
	f.SetRatio(result.RawThroughput, float64(sent.RawBytes)/mb, seconds)
	f.SetRatio(result.RecordRate, float64(sent.Records), seconds)
	f.SetRatio(result.RequestRate, float64(sent.Requests), seconds)

	cost := func(m result.Metric, amount *float64, per float64) {
		if amount != nil {
			f.SetRatio(m, *amount, per)
		}
	}
	cost(result.BrokerCPU, u.brokerCPU, size/gib)
	cost(result.ClientCPU, u.clientCPU, size/gib)
	cost(result.Network, u.network, size)
	cost(result.Replicated, u.replicated, size)
	// A file system in memory counts no writes at all, which is not a measurement of zero.
	if u.disk != nil && *u.disk > 0 {
		cost(result.Disk, u.disk, size)
	}
	for m, phase := range map[result.Metric]time.Duration{
		result.SplitValidate: u.writes.Validate, result.SplitAppend: u.writes.Append,
		result.SplitReplicate: u.writes.Replicate, result.SplitReply: u.writes.Reply,
	} {
		f.SetRatio(m, float64(phase)/float64(time.Microsecond), float64(u.writes.Requests))
	}
}

func recordLatencies(f result.Figures, out load.Outcome, delivery *load.Latencies) {
	record := func(m result.Metric, l *load.Latencies, percent float64) {
		if d, ok := l.Percentile(percent); ok {
			f[m] = milliseconds(d)
		}
	}
	record(result.AckP50, out.Acks, 50)
	record(result.AckP99, out.Acks, 99)
	record(result.AckP999, out.Acks, 99.9)
	record(result.ConsumerP50, delivery, 50)
	record(result.ConsumerP99, delivery, 99)
	record(result.ConsumerP999, delivery, 99.9)
	record(result.LateP99, out.Delays, 99)
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
