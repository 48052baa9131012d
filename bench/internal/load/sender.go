package load

import (
	"context"
	"fmt"
	"math"
	"net"
	"time"

	"github.com/weirlog/weir/bench/internal/wire"
)

// sender is one producing connection. Only receive may run beside its other methods.
type sender struct {
	conn         *wire.Conn
	requests     []*request
	inFlight     int
	acknowledged bool
	identity     *identity // nil unless idempotent
	sending      func(bytes int64)

	turn             int // index of the next request
	queued, answered int32
	prefixes         []byte
	vector, writing  net.Buffers
	tallies          []Tally // in the order of a request's parts
	sent             Sent
}

// identity is an idempotent producer, with a frame to stamp for each queued request.
type identity struct {
	id      int64
	epoch   int16
	scratch []request
}

func newSender(ctx context.Context, addr string, requests []*request, opts ProducerOptions) (s *sender, err error) {
	s = &sender{
		requests: requests, inFlight: opts.InFlight, acknowledged: opts.Acks != 0, sending: opts.Sending,
		prefixes: make([]byte, 0, opts.InFlight*prefixBytes),
		tallies:  make([]Tally, len(requests[0].parts)),
	}
	if opts.Register != nil {
		s.identity = &identity{scratch: make([]request, opts.InFlight)}
		if s.identity.id, s.identity.epoch, err = opts.Register(ctx); err != nil {
			return nil, err
		}
	}
	s.conn, err = wire.Dial(ctx, addr, 4<<10)
	return s, err
}

func (s *sender) describe(err error) error {
	if err != nil {
		return fmt.Errorf("produce to %s: %w", s.conn.Socket.RemoteAddr(), err)
	}
	return nil
}

func (s *sender) upcoming() *request { return s.requests[s.turn] }

// queue adds the next request to the coming write. At most inFlight may be queued.
func (s *sender) queue(b *burst, at time.Time) {
	r := s.upcoming()
	s.turn = (s.turn + 1) % len(s.requests)
	if s.identity != nil {
		own := &s.identity.scratch[len(s.prefixes)/prefixBytes]
		own.copyFrom(r)
		r = own
	}
	for i, part := range r.parts {
		batch := r.batch(part)
		if s.identity != nil {
			batch.SetProducer(s.identity.id, s.identity.epoch, int32(s.tallies[i].Records&math.MaxInt32))
		}
		crc := crcOf(batch)
		s.tallies[i].add(Tally{Records: int64(batch.RecordCount()), Bytes: int64(len(batch)), Digest: uint64(crc)})
		for _, tail := range b.tails {
			tail.expect(part.partition, crc, at)
		}
	}
	if s.sending != nil {
		s.sending(r.size.Bytes)
	}
	s.sent.add(r.size)
	s.queued++
	s.prefixes = r.appendPrefix(s.prefixes, s.queued)
	s.vector = append(s.vector, s.prefixes[len(s.prefixes)-prefixBytes:], r.frame[prefixBytes:])
}

// flush sends the queued requests in one vectored write.
func (s *sender) flush() error {
	if len(s.vector) == 0 {
		return nil
	}
	s.writing = s.vector // WriteTo consumes the slice that it is called on
	_, err := s.writing.WriteTo(s.conn.Socket)
	s.vector, s.prefixes = s.vector[:0], s.prefixes[:0]
	return err
}

func (s *sender) receive() error {
	s.answered++
	return checkProduceResponse(s.conn.In, s.answered, len(s.tallies))
}

// saturate keeps the window full until the bounds are reached. One goroutine both
// writes and reads, since waking a second would cost more than the rest together.
func (s *sender) saturate(b *burst) error {
	end := b.start.Add(b.bounds.Duration)
	sentAt := make([]time.Time, s.inFlight) // a ring, oldest at done%inFlight
	for sent, done, open := 0, 0, true; open || done < sent; {
		now := time.Now()
		for open && sent-done < s.inFlight {
			if open = (b.afford(s.upcoming()) && now.Before(end)) || sent == 0; open {
				s.queue(b, now)
				sentAt[sent%s.inFlight] = now
				sent++
			}
		}
		if err := s.flush(); err != nil {
			return err
		}
		if !s.acknowledged {
			done = sent
		}
		for more := true; more && done < sent; more = s.conn.In.More() {
			if err := s.receive(); err != nil {
				return err
			}
			b.acks.Record(time.Since(sentAt[done%s.inFlight]))
			done++
		}
	}
	return nil
}
