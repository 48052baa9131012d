// Package load generates traffic and reads it back, at as little cost as it can,
// because it may share its cores with the brokers. Requests are encoded before the
// clock starts, and responses are checked in the read buffer.
//
// It assumes that leaders stay put. Nothing is retried: any error ends the run.
package load

import (
	"context"
	"encoding/binary"
	"fmt"
	"sync"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// stallTimeout is how long a broker may keep the load waiting.
const stallTimeout = time.Minute

// Where a batch keeps its CRC-32C, and where the bytes that it covers start.
const crcAt, crcFrom = 17, 21

func crcOf(header []byte) uint32 { return binary.BigEndian.Uint32(header[crcAt:]) }

// Tally sums up the batches of one partition, whatever their order.
type Tally struct {
	Records int64
	Bytes   int64
	// Digest is the sum of the batches' CRCs.
	Digest uint64
}

func (t *Tally) add(other Tally) {
	t.Records += other.Records
	t.Bytes += other.Bytes
	t.Digest += other.Digest
}

// Ledger holds a Tally for each partition of a topic that began empty.
type Ledger []Tally

// Offsets gives each partition's end.
func (l Ledger) Offsets() []int64 {
	ends := make([]int64, len(l))
	for p, tally := range l {
		ends[p] = tally.Records
	}
	return ends
}

// Total sums over the partitions.
func (l Ledger) Total() (total Tally) {
	for _, tally := range l {
		total.add(tally)
	}
	return total
}

// Check returns an error unless what was read is what was sent.
func (l Ledger) Check(read Ledger) error {
	for p, sent := range l {
		switch {
		case read[p].Records != sent.Records:
			return fmt.Errorf("partition %d gave back %d records of the %d sent", p, read[p].Records, sent.Records)
		case read[p] != sent:
			return fmt.Errorf("partition %d gave back other bytes than were sent", p)
		}
	}
	return nil
}

// Latencies is a histogram, good to three digits, that goroutines may share.
type Latencies struct {
	mu        sync.Mutex
	histogram *hdrhistogram.Histogram
}

const longestLatency = time.Hour

// NewLatencies returns an empty histogram.
func NewLatencies() *Latencies {
	return &Latencies{histogram: hdrhistogram.New(1, longestLatency.Microseconds(), 3)}
}

// Record adds one sample.
func (l *Latencies) Record(d time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	_ = l.histogram.RecordValue(min(max(d, 0), longestLatency).Microseconds()) // in range
}

// Percentile is unknown unless there are enough samples for one to lie above it.
func (l *Latencies) Percentile(percent float64) (d time.Duration, known bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	const rounding = 1e-6
	if float64(l.histogram.TotalCount())*(100-percent)/100 < 1-rounding {
		return 0, false
	}
	return time.Duration(l.histogram.ValueAtPercentile(percent)) * time.Microsecond, true
}

// group runs goroutines until the first of them fails, and keeps that error.
type group struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	tasks  sync.WaitGroup
}

func newGroup(ctx context.Context) *group {
	g := &group{}
	g.ctx, g.cancel = context.WithCancelCause(ctx)
	return g
}

func (g *group) run(task func() error) {
	g.tasks.Go(func() {
		if err := task(); err != nil {
			g.cancel(err)
		}
	})
}

// wait leaves the context alive if all went well, so that connections survive.
func (g *group) wait() error {
	g.tasks.Wait()
	return context.Cause(g.ctx)
}
