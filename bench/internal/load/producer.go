package load

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/weirlog/weir/bench/internal/payload"
	"github.com/weirlog/weir/bench/internal/wire"
)

// ProducerOptions shape the traffic.
type ProducerOptions struct {
	// Acks is 0, 1 or -1, as on the wire.
	Acks int16
	// Connections is the number to each leader.
	Connections int
	// InFlight bounds each connection's unanswered requests.
	InFlight int
	// Register, if set, makes each connection an idempotent producer. Every batch
	// then costs a copy and a CRC.
	Register func(context.Context) (id int64, epoch int16, err error)
	// Sending, if set, is told of bytes before they are sent, from several goroutines.
	Sending func(bytes int64)
}

// Bounds end a burst of traffic at whichever comes first.
type Bounds struct {
	Duration time.Duration
	Bytes    int64
	// Rate is in requests a second over all connections. At zero they send as fast
	// as they can, and each sends at least one request.
	Rate int
}

// Sent counts traffic. Bytes are those of the batches, and RawBytes the same before compression.
type Sent struct {
	Requests, Records, Bytes, RawBytes int64
}

func (s *Sent) add(other Sent) {
	s.Requests += other.Requests
	s.Records += other.Records
	s.Bytes += other.Bytes
	s.RawBytes += other.RawBytes
}

// Outcome is what one burst did.
type Outcome struct {
	Sent
	// Acks runs to the acknowledgement from the scheduled send, or else from the send.
	Acks *Latencies
	// Delays runs from the scheduled send to the real one.
	Delays *Latencies
	// KeptRate means that a paced burst ended within 5% of its schedule.
	KeptRate bool
}

// burst is the state that the connections share during one Run.
type burst struct {
	start  time.Time
	bounds Bounds
	spent  atomic.Int64
	acks   *Latencies
	tails  []*Tail
}

// afford takes a request out of the byte budget, which the last one may overdraw.
func (b *burst) afford(r *request) bool {
	return b.spent.Add(r.size.Bytes)-r.size.Bytes < b.bounds.Bytes
}

// Producer writes to every partition of one topic.
type Producer struct {
	senders    []*sender // neighbours go to different brokers
	partitions int
}

// NewProducer encodes the requests and opens the connections.
func NewProducer(ctx context.Context, topic wire.Topic, pool []payload.Batch, opts ProducerOptions) (*Producer, error) {
	taken := 0
	next := func() payload.Batch {
		taken++
		return pool[(taken-1)%len(pool)]
	}
	led := topic.ByLeader()
	requests := make(map[int32][]*request)
	leaders := slices.Sorted(maps.Keys(led))
	for _, leader := range leaders {
		var err error
		if requests[leader], err = encodeRequests(topic.Name, led[leader], opts.Acks, next); err != nil {
			return nil, err
		}
	}

	p := &Producer{partitions: len(topic.Partitions)}
	for i := range opts.Connections {
		for _, leader := range leaders {
			s, err := newSender(ctx, topic.Addrs[leader], requests[leader], opts)
			if err != nil {
				p.Close()
				return nil, fmt.Errorf("connect a producer to node %d: %w", leader, err)
			}
			s.turn = i * len(s.requests) / opts.Connections
			p.senders = append(p.senders, s)
		}
	}
	return p, nil
}

// Close drops the connections.
func (p *Producer) Close() {
	for _, s := range p.senders {
		s.conn.Close()
	}
}

// Ledger sums up all that every burst so far has sent.
func (p *Producer) Ledger() Ledger {
	ledger := make(Ledger, p.partitions)
	for _, s := range p.senders {
		for i, part := range s.requests[0].parts {
			ledger[part.partition].add(s.tallies[i])
		}
	}
	return ledger
}

// Run sends one burst and waits for its acknowledgements. It tells the tails of
// each batch. After an error the producer is of no further use.
func (p *Producer) Run(ctx context.Context, bounds Bounds, tails ...*Tail) (Outcome, error) {
	out := Outcome{Acks: NewLatencies(), Delays: NewLatencies()}
	b := &burst{start: time.Now(), bounds: bounds, acks: out.Acks, tails: tails}
	g := newGroup(ctx)
	defer g.cancel(nil)
	defer context.AfterFunc(g.ctx, p.Close)()

	for _, s := range p.senders {
		s.sent = Sent{}
		if err := s.conn.Socket.SetDeadline(b.start.Add(bounds.Duration + stallTimeout)); err != nil {
			return out, err
		}
	}
	if bounds.Rate == 0 {
		for _, s := range p.senders {
			g.run(func() error { return s.describe(s.saturate(b)) })
		}
	} else {
		g.run(func() error { return p.pace(g, b, &out) })
	}
	err := g.wait()
	for _, s := range p.senders {
		out.add(s.sent)
	}
	return out, err
}

// pace sends on a fixed schedule, each connection in turn. A request that has to
// wait, for a full window or for this goroutine, is still timed from its slot.
func (p *Producer) pace(g *group, b *burst, out *Outcome) error {
	// A place in the window is taken before a send and freed after its answer, so
	// handing the slot to the reader never blocks.
	type lane struct {
		slots  chan time.Time
		window chan struct{}
	}
	lanes := make([]lane, len(p.senders))
	for i, s := range p.senders {
		l := lane{slots: make(chan time.Time, s.inFlight), window: make(chan struct{}, s.inFlight)}
		lanes[i] = l
		defer close(l.slots)
		g.run(func() error {
			for slot := range l.slots {
				if err := s.receive(); err != nil {
					return s.describe(err)
				}
				b.acks.Record(time.Since(slot))
				<-l.window
			}
			return nil
		})
	}

	// A cluster that cannot keep the rate gets this much longer, and no more.
	giveUp := b.start.Add(b.bounds.Duration + b.bounds.Duration/2 + time.Second)
	var delay time.Duration
	for n := 0; ; n++ {
		offset := time.Duration(float64(n) / float64(b.bounds.Rate) * float64(time.Second))
		s, l := p.senders[n%len(lanes)], lanes[n%len(lanes)]
		if offset >= b.bounds.Duration || time.Now().After(giveUp) || !b.afford(s.upcoming()) {
			out.KeptRate = delay <= offset/20
			return nil
		}
		slot := b.start.Add(offset)
		if err := sleepUntil(g.ctx, slot); err != nil {
			return err
		}
		if s.acknowledged {
			select {
			case l.window <- struct{}{}:
			case <-g.ctx.Done():
				return context.Cause(g.ctx)
			}
		}
		delay = time.Since(slot)
		out.Delays.Record(delay)
		s.queue(b, slot)
		if err := s.flush(); err != nil {
			return s.describe(err)
		}
		if s.acknowledged {
			l.slots <- slot
		}
	}
}

func sleepUntil(ctx context.Context, when time.Time) error {
	const longestNap = 50 * time.Millisecond
	for ctx.Err() == nil {
		left := time.Until(when)
		if left <= 0 {
			return nil
		}
		nap(min(left, longestNap))
	}
	return context.Cause(ctx)
}
