package scale_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/weirlog/weir/bench/internal/load"
	"github.com/weirlog/weir/bench/internal/reserve"
	"github.com/weirlog/weir/bench/internal/wire"
	"github.com/weirlog/weir/internal/localcluster"
	"github.com/weirlog/weir/internal/nodestats"
)

func fewDescriptors(_ int32, argv []string) []string {
	return append([]string{"sh", "-c", `ulimit -n 4096 && exec "$@"`, "sh"}, argv...)
}

// BenchmarkPartitions has 10,000 partitions on each of three nodes, with records in every one.
func BenchmarkPartitions(b *testing.B) {
	r := start(b, localcluster.Options{Wrap: fewDescriptors})
	alone := r.busyRate()

	began := time.Now()
	many := r.create(10_000, nil)
	b.ReportMetric(milliseconds(began), "create-ms")
	b.ReportMetric(r.idlePercent(), "empty-idle-%")
	r.cutBatches(256)
	r.produce(many, load.Bounds{}, nil)
	time.Sleep(100 * time.Second) // the logs are synced after half a minute, and closed after one
	b.ReportMetric(r.idlePercent(), "idle-%")
	b.ReportMetric(r.greatest(memoryMiB), "MiB")

	r.cutBatches(16 << 10)
	b.ReportMetric(100*r.busyRate()/alone, "busy-%-kept")

	began = time.Now()
	r.Node(1).Kill()
	r.await(many.Name, func(t wire.Topic) error { return t.CheckWithout(1) })
	b.ReportMetric(milliseconds(began), "failover-ms")
	began = time.Now()
	r.must(r.Node(1).Start())
	r.await(many.Name, func(t wire.Topic) error { return t.CheckInSync(wire.NoNode) })
	b.ReportMetric(milliseconds(began), "rejoin-ms")
}

// busyRate is the median MB/s of short runs of the standard load, on warm memory.
func (r *rig) busyRate() float64 {
	const bytes, replicas = 512 * mib, 3
	warm, err := reserve.New(replicas * bytes)
	r.must(err)
	defer func() { r.must(warm.Close()) }()
	var rates []float64
	for range 7 {
		t := r.create(12, nil)
		warm.Fill()
		rates = append(rates, r.produce(t, load.Bounds{Duration: time.Minute, Bytes: bytes}, func(n int64) { warm.Spend(replicas * n) }))
		r.must(r.admin.DeleteTopic(r.ctx, t.Name))
		time.Sleep(time.Second)
	}
	return median(rates)
}

// idlePercent is the share of a core that the busiest node takes over ten seconds.
func (r *rig) idlePercent() float64 {
	const window = 10 * time.Second
	cpu := func(n *localcluster.Node) float64 { return *nodestats.ProcessOf(n.Pid()).CPUSeconds }
	time.Sleep(2 * time.Second)
	before := map[int32]float64{}
	for _, n := range r.Nodes() {
		before[n.ID] = cpu(n)
	}
	time.Sleep(window)
	return r.greatest(func(n *localcluster.Node) float64 { return 100 * (cpu(n) - before[n.ID]) / window.Seconds() })
}

// BenchmarkSegments reads through more than 10,000 sealed segments.
func BenchmarkSegments(b *testing.B) {
	r := start(b, localcluster.Options{Nodes: 1, Wrap: fewDescriptors})
	t, n := r.create(1, map[string]string{"internal.segment.bytes": "70000"}), r.Node(1)
	r.fill(t, 640*mib)
	r.read(t)
	descriptors, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", n.Pid()))
	r.must(err)
	mappings, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", n.Pid()))
	r.must(err)
	b.ReportMetric(float64(len(r.segments(t))), "segments")
	b.ReportMetric(float64(len(descriptors)), "descriptors")
	b.ReportMetric(float64(bytes.Count(mappings, []byte("\n"))), "mappings")
	b.ReportMetric(memoryMiB(n), "MiB")
}

func (r *rig) segments(t wire.Topic) []string {
	files, err := filepath.Glob(filepath.Join(r.Node(1).Dir, t.Name+"-*", "*.log"))
	r.must(err)
	return files
}

// BenchmarkColdRead says how much page cache a consumer of 4 GiB of cold data takes from the rest.
func BenchmarkColdRead(b *testing.B) {
	r := start(b, localcluster.Options{Nodes: 1})
	cold, hot := r.create(1, nil), r.create(1, nil)
	r.fill(cold, 4*gib)
	r.must(r.Node(1).Stop())
	r.eachSegment(cold, func(fd, _ int) { r.must(unix.Fadvise(fd, 0, 0, unix.FADV_DONTNEED)) })
	r.must(r.Node(1).Start())
	r.await(hot.Name, func(t wire.Topic) error { return t.CheckInSync(wire.NoNode) })
	r.fill(hot, 256*mib)
	b.ReportMetric(r.read(cold), "cold-MB/s")
	b.ReportMetric(r.cachedMiB(cold), "cold-MiB-cached")
	r.read(hot)
	b.ReportMetric(r.cachedMiB(hot), "hot-MiB-cached")
}

func (r *rig) eachSegment(t wire.Topic, visit func(fd, size int)) {
	for _, path := range r.segments(t) {
		f, err := os.Open(path)
		r.must(err)
		info, err := f.Stat()
		r.must(err)
		visit(int(f.Fd()), int(info.Size()))
		r.must(f.Close())
	}
}

func (r *rig) cachedMiB(t wire.Topic) float64 {
	pages := 0
	r.eachSegment(t, func(fd, size int) {
		m, err := unix.Mmap(fd, 0, size, unix.PROT_READ, unix.MAP_SHARED)
		r.must(err)
		resident := make([]byte, size/os.Getpagesize()+1)
		if _, _, errno := unix.Syscall(unix.SYS_MINCORE, uintptr(unsafe.Pointer(&m[0])), uintptr(size), uintptr(unsafe.Pointer(&resident[0]))); errno != 0 {
			r.must(errno)
		}
		pages += bytes.Count(resident, []byte{1})
		r.must(unix.Munmap(m))
	})
	return float64(pages*os.Getpagesize()) / mib
}
