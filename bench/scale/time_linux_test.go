package scale_test

import (
	"bytes"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/weirlog/weir/bench/internal/load"
	"github.com/weirlog/weir/bench/internal/wire"
	"github.com/weirlog/weir/internal/localcluster"
)

// BenchmarkSustained writes as fast as it can for five minutes. Topics of 2 GiB take turns, and the
// last five are kept: with three copies that is 30 GiB, so all is on disk before it is deleted.
func BenchmarkSustained(b *testing.B) {
	r := start(b, localcluster.Options{})
	var kept []wire.Topic
	var rates []float64
	var memory float64
	for end := time.Now().Add(5 * time.Minute); time.Now().Before(end); {
		if len(kept) == 5 {
			r.must(r.admin.DeleteTopic(r.ctx, kept[0].Name))
			kept = kept[1:]
		}
		t := r.create(12, nil)
		kept, rates = append(kept, t), append(rates, r.produce(t, load.Bounds{Duration: time.Minute, Bytes: 2 * gib}, nil))
		memory = max(memory, r.greatest(memoryMiB))
	}
	b.Logf("MB/s of each topic: %.0f", rates)
	b.ReportMetric(median(rates), "median-MB/s")
	b.ReportMetric(slices.Min(rates), "least-MB/s")
	b.ReportMetric(memory, "MiB")
	r.reportChanges()
}

// BenchmarkSaturated writes 500 requests a second for ten minutes, beside two busy loops on each core.
func BenchmarkSaturated(b *testing.B) {
	r := start(b, localcluster.Options{})
	for range 2 * runtime.NumCPU() {
		loop := exec.CommandContext(r.ctx, "sh", "-c", "while :; do :; done")
		r.must(loop.Start())
		b.Cleanup(func() { _ = loop.Wait() }) // the context's end kills it
	}
	r.cutBatches(1 << 10)
	r.produce(r.create(12, nil), load.Bounds{Duration: 10 * time.Minute, Bytes: 2 * gib, Rate: 500}, nil)
	r.reportChanges()
}

// reportChanges counts what the controllers have logged, but for the first election.
func (r *rig) reportChanges() {
	elections, changes := -1, 0
	for _, n := range r.Nodes() {
		log, err := os.ReadFile(n.LogFile)
		r.must(err)
		elections += bytes.Count(log, []byte("this node is the controller"))
		changes += bytes.Count(log, []byte("partition changed")) + bytes.Count(log, []byte("broker is fenced"))
	}
	r.b.ReportMetric(float64(elections), "elections")
	r.b.ReportMetric(float64(changes), "leader-or-ISR-changes")
}
