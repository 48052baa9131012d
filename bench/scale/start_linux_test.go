package scale_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/weirlog/weir/bench/internal/wire"
	"github.com/weirlog/weir/internal/localcluster"
)

// BenchmarkFirstStart times empty nodes, until each lists all of them in Metadata.
func BenchmarkFirstStart(b *testing.B) {
	for _, nodes := range []int{1, 3} {
		b.Run(fmt.Sprint("nodes=", nodes), func(b *testing.B) {
			var took []float64
			for range 9 {
				dir, began := b.TempDir(), time.Now()
				c, err := localcluster.Start(b.Context(), localcluster.Options{Dir: dir, Nodes: nodes})
				if took = append(took, milliseconds(began)); err == nil {
					err = c.Stop()
				}
				if err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(took), "median-ms")
			b.ReportMetric(slices.Max(took), "slowest-ms")
		})
	}
}

// BenchmarkRestart times a node with 10 GiB, until it leads every partition again. It is killed
// straight after the last write, when it has the most to scan.
func BenchmarkRestart(b *testing.B) {
	r := start(b, localcluster.Options{Nodes: 1})
	t, n := r.create(12, nil), r.Node(1)
	r.fill(t, 10*gib)
	restart := func() float64 {
		began := time.Now()
		r.must(n.Start())
		r.await(t.Name, func(t wire.Topic) error { return t.CheckInSync(wire.NoNode) })
		return milliseconds(began)
	}
	n.Kill()
	b.ReportMetric(restart(), "after-kill-ms")
	r.must(n.Stop())
	b.ReportMetric(restart(), "after-stop-ms")
}
