// Package scale_test measures how Weir's costs grow: with partitions, segments, stored bytes and
// time. These are benchmarks of real processes, each of which runs once; `make bench-scale` runs them.
package scale_test

import (
	"context"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/weirlog/weir/bench/internal/load"
	"github.com/weirlog/weir/bench/internal/payload"
	"github.com/weirlog/weir/bench/internal/wire"
	"github.com/weirlog/weir/internal/cli"
	"github.com/weirlog/weir/internal/localcluster"
	"github.com/weirlog/weir/internal/nodestats"
)

const mib, gib = 1 << 20, 1 << 30

// TestMain makes this binary the nodes' too.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "serve" {
		os.Exit(cli.Main(os.Args[1:]...))
	}
	os.Exit(m.Run())
}

// A rig is a cluster and a client of it. Its methods fail the benchmark.
type rig struct {
	*localcluster.Cluster
	b     *testing.B
	ctx   context.Context
	admin *wire.Admin
	// batches are what produce sends: 16 KiB each, unless a benchmark cuts others.
	batches []payload.Batch
}

func start(b *testing.B, opts localcluster.Options) *rig {
	r := &rig{b: b, ctx: b.Context()}
	opts.Dir = b.TempDir()
	var err error
	r.Cluster, err = localcluster.Start(r.ctx, opts)
	r.must(err)
	r.admin = wire.NewAdmin(r.Addrs())
	r.cutBatches(16 << 10)
	b.ReportMetric(0, "ns/op")
	b.Cleanup(func() {
		r.admin.Close()
		for _, n := range r.Nodes() {
			n.Kill() // a clean stop would sync what is about to be removed
		}
		r.must(r.Stop())
	})
	return r
}

func (r *rig) must(err error) {
	r.b.Helper()
	if err != nil {
		r.b.Fatal(err)
	}
}

func (r *rig) cutBatches(bytes int) {
	var err error
	r.batches, err = payload.Batches(payload.Generate(1, 20000), payload.Shape{BatchBytes: bytes})
	r.must(err)
}

// create returns a topic with a replica on every node, once they are all in sync.
func (r *rig) create(partitions int, settings map[string]string) wire.Topic {
	name := wire.NewTopicName()
	r.must(r.admin.CreateTopic(r.ctx, name, partitions, len(r.Nodes()), settings))
	return r.await(name, func(t wire.Topic) error { return t.CheckInSync(wire.NoNode) })
}

// await returns a topic once it passes check, and every leader answers for its partitions.
func (r *rig) await(name string, check func(wire.Topic) error) (t wire.Topic) {
	r.must(wire.Await(r.ctx, 2*time.Millisecond, func(ctx context.Context) (err error) {
		if t, err = r.admin.Topic(ctx, name); err == nil {
			err = check(t)
		}
		if err == nil {
			_, err = r.admin.HighWatermarks(ctx, t)
		}
		return err
	}))
	return t
}

// produce sends the standard load with acks=all, and returns its MB/s.
func (r *rig) produce(t wire.Topic, bounds load.Bounds, sending func(int64)) float64 {
	p, err := load.NewProducer(r.ctx, t, r.batches, load.ProducerOptions{Acks: -1, Connections: 2, InFlight: 5, Sending: sending})
	r.must(err)
	defer p.Close()
	began := time.Now()
	out, err := p.Run(r.ctx, bounds)
	r.must(err)
	return float64(out.Bytes) / 1e6 / time.Since(began).Seconds()
}

func (r *rig) fill(t wire.Topic, bytes int64) {
	r.produce(t, load.Bounds{Duration: 10 * time.Minute, Bytes: bytes}, nil)
}

// read reads a whole topic, checks its CRCs, and returns the MB/s.
func (r *rig) read(t wire.Topic) float64 {
	ends, err := r.admin.HighWatermarks(r.ctx, t)
	r.must(err)
	began := time.Now()
	ledger, err := load.Read(r.ctx, t, ends, nil)
	r.must(err)
	return float64(ledger.Total().Bytes) / 1e6 / time.Since(began).Seconds()
}

// greatest returns the most that any node has of something.
func (r *rig) greatest(of func(*localcluster.Node) float64) (most float64) {
	for _, n := range r.Nodes() {
		most = max(most, of(n))
	}
	return most
}

func memoryMiB(n *localcluster.Node) float64 {
	return float64(*nodestats.ProcessOf(n.Pid()).AnonymousBytes) / mib
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func milliseconds(since time.Time) float64 { return float64(time.Since(since)) / 1e6 }
