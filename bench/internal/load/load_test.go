package load

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirlog/weir/bench/internal/payload"
	"github.com/weirlog/weir/bench/internal/wire"
	"github.com/weirlog/weir/segment/batch"
)

func testPool(t *testing.T) []payload.Batch {
	t.Helper()
	pool, err := payload.Batches(payload.Generate(1, 100), payload.Shape{BatchBytes: 1 << 10})
	if err != nil {
		t.Fatal(err)
	}
	return pool
}

func frameOf(correlation int32, resp kmsg.Response) []byte {
	frame := resp.AppendTo(binary.BigEndian.AppendUint32(make([]byte, 4), uint32(correlation)))
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	return frame
}

func produceResponse(codes ...int16) *kmsg.ProduceResponse {
	topic := kmsg.ProduceResponseTopic{Topic: "t"}
	for p, code := range codes {
		topic.Partitions = append(topic.Partitions, kmsg.ProduceResponseTopicPartition{Partition: int32(p), ErrorCode: code, BaseOffset: -1})
	}
	return &kmsg.ProduceResponse{Version: wire.ProduceVersion, Topics: []kmsg.ProduceResponseTopic{topic}}
}

func TestProduceResponses(t *testing.T) {
	good := frameOf(1, produceResponse(0, 0))
	for name, c := range map[string]struct {
		frame []byte
		want  error
	}{
		"accepted":          {good, nil},
		"refused":           {frameOf(1, produceResponse(0, kerr.NotEnoughReplicas.Code)), kerr.NotEnoughReplicas},
		"a partition short": {frameOf(1, produceResponse(0)), wire.ErrMalformed},
		"out of order":      {frameOf(2, produceResponse(0, 0)), wire.ErrMalformed},
		"cut off":           {good[:30], io.EOF},
		"an endless array":  {append(slices.Clone(good[:8]), 0x7f, 0xff, 0xff, 0xff), wire.ErrMalformed},
	} {
		in := wire.NewStream(iotest.OneByteReader(bytes.NewReader(c.frame)), 0)
		if err := checkProduceResponse(in, 1, 2); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

// stored lays batches out as a log does.
func stored(pool []payload.Batch) (log []byte, end int64) {
	for _, b := range pool {
		at := len(log)
		log = append(log, b.Batch...)
		batch.Batch(log[at:]).Stamp(end, 0)
		end += int64(b.RecordCount())
	}
	return log, end
}

func fetchFrame(partition int32, code int16, records []byte) []byte {
	return frameOf(1, &kmsg.FetchResponse{Version: wire.FetchVersion, Topics: []kmsg.FetchResponseTopic{{
		Topic: "t", Partitions: []kmsg.FetchResponseTopicPartition{{
			Partition: partition, ErrorCode: code, RecordBatches: records,
			AbortedTransactions: make([]kmsg.FetchResponseTopicPartitionAbortedTransaction, 2),
		}},
	}}})
}

func TestFetchResponses(t *testing.T) {
	pool := testPool(t)[:3]
	log, end := stored(pool)
	_, endOfTwo := stored(pool[:2])
	flipped := slices.Clone(log)
	flipped[100] ^= 1
	for name, c := range map[string]struct {
		frame    []byte
		position int64
		err      string
	}{
		"whole batches":         {frame: fetchFrame(0, 0, log), position: end},
		"a body cut short":      {frame: fetchFrame(0, 0, log[:len(log)-1]), position: endOfTwo},
		"a header cut short":    {frame: fetchFrame(0, 0, log[:20])},
		"no records":            {frame: fetchFrame(0, 0, nil)},
		"a flipped bit":         {frame: fetchFrame(0, 0, flipped), err: "corrupt"},
		"a missing batch":       {frame: fetchFrame(0, 0, log[len(pool[0].Batch):]), err: "next batch starts"},
		"zeros":                 {frame: fetchFrame(0, 0, make([]byte, 200)), err: "malformed"},
		"an error":              {frame: fetchFrame(0, kerr.OffsetOutOfRange.Code, nil), err: "OFFSET_OUT_OF_RANGE"},
		"a partition not asked": {frame: fetchFrame(9, 0, log), err: "not asked"},
	} {
		f := &fetcher{positions: []int64{0}, visit: func(int32, batch.Batch) {}}
		in := wire.NewStream(iotest.HalfReader(bytes.NewReader(c.frame)), 100)
		in.Begin(1)
		err := f.readResponse(in, []int32{0})
		if f.positions[0] != c.position || (err == nil) != (c.err == "") || (err != nil && !strings.Contains(err.Error(), c.err)) {
			t.Errorf("%s: at %d with %v; want %d and %q", name, f.positions[0], err, c.position, c.err)
		}
	}
}

func TestParsersAllocateNothing(t *testing.T) {
	const runs = 20
	log, _ := stored(testPool(t)[:50])
	in := wire.NewStream(bytes.NewReader(bytes.Repeat(append(frameOf(1, produceResponse(0, 0)), fetchFrame(0, 0, log)...), runs+1)), 4096)
	f, asked := &fetcher{positions: []int64{0}, visit: func(int32, batch.Batch) {}}, []int32{0}
	if allocations := testing.AllocsPerRun(runs, func() {
		f.positions[0] = 0
		produceErr := checkProduceResponse(in, 1, 2)
		in.Begin(1)
		if err := f.readResponse(in, asked); err != nil || produceErr != nil {
			t.Fatal(produceErr, err)
		}
	}); allocations > 0 {
		t.Errorf("%v allocations for two responses", allocations)
	}
}

// sink is a broker for two partitions that decodes with kmsg and tallies what it gets.
type sink struct {
	t     *testing.T
	topic wire.Topic
	// answer is called before each response, and gives its error code.
	answer func() int16

	mu        sync.Mutex
	got       Ledger
	sequences map[[2]int64]int32 // the next, by producer and partition
}

func newSink(t *testing.T, answer func() int16) *sink {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	s := &sink{t: t, answer: answer, got: make(Ledger, 2), sequences: make(map[[2]int64]int32), topic: wire.Topic{
		Name: "t", Brokers: wire.Brokers{Addrs: map[int32]string{1: listener.Addr().String()}},
		Partitions: []wire.Partition{{Leader: 1}, {Leader: 1}},
	}}
	var tasks sync.WaitGroup
	t.Cleanup(func() {
		listener.Close()
		tasks.Wait()
	})
	tasks.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			tasks.Go(func() { s.serve(conn) })
		}
	})
	return s
}

func (s *sink) serve(conn net.Conn) {
	defer conn.Close()
	var size uint32
	for binary.Read(conn, binary.BigEndian, &size) == nil {
		frame := make([]byte, size)
		if _, err := io.ReadFull(conn, frame); err != nil {
			return
		}
		req := kmsg.ProduceRequest{Version: int16(binary.BigEndian.Uint16(frame[2:]))}
		if err := req.ReadFrom(frame[10+binary.BigEndian.Uint16(frame[8:]):]); err != nil {
			s.t.Error(err)
			return
		}
		for _, p := range req.Topics[0].Partitions {
			s.take(p.Partition, p.Records)
		}
		if req.Acks != 0 {
			_, _ = conn.Write(frameOf(int32(binary.BigEndian.Uint32(frame[4:])), produceResponse(0, s.answer())))
		}
	}
}

func (s *sink) take(partition int32, records []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	b, err := batch.Validate(records, batch.Limits{})
	if err != nil {
		s.t.Error(err)
		return
	}
	if key := [2]int64{b.ProducerID(), int64(partition)}; b.ProducerID() >= 0 {
		if b.BaseSequence() != s.sequences[key] {
			s.t.Errorf("sequence %d where %d was due", b.BaseSequence(), s.sequences[key])
		}
		s.sequences[key] = b.LastSequence() + 1
	}
	s.got[partition].add(Tally{Records: int64(b.RecordCount()), Bytes: b.Size(), Digest: uint64(crcOf(b))})
}

func (s *sink) producer(opts ProducerOptions) *Producer {
	p, err := NewProducer(s.t.Context(), s.topic, testPool(s.t), opts)
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(p.Close)
	return p
}

func TestTheLedgerIsWhatTheBrokerGot(t *testing.T) {
	const budget, request = 100 << 10, 2 << 10
	var ids int64
	register := func(context.Context) (int64, int16, error) { ids++; return ids, 0, nil }
	for name, c := range map[string]struct {
		ProducerOptions
		rate int
	}{
		"acks=all":         {ProducerOptions{Acks: -1}, 0},
		"acks=0":           {ProducerOptions{Acks: 0}, 0},
		"idempotent":       {ProducerOptions{Acks: -1, Register: register}, 0},
		"paced":            {ProducerOptions{Acks: 1}, 5000},
		"paced and acks=0": {ProducerOptions{Acks: 0, Register: register}, 5000},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSink(t, func() int16 { return 0 })
			c.Connections, c.InFlight = 2, 3
			p := s.producer(c.ProducerOptions)
			for range 2 {
				out, err := p.Run(t.Context(), Bounds{Duration: time.Minute, Bytes: budget, Rate: c.rate})
				if err != nil || out.Bytes < budget || out.Bytes > budget+2*request {
					t.Fatalf("sent %d bytes on a budget of %d: %v", out.Bytes, budget, err)
				}
				if _, timed := out.Acks.Percentile(50); timed != (c.Acks != 0) {
					t.Errorf("acknowledgements were timed: %v", timed)
				}
			}
			if err := wire.Await(t.Context(), time.Millisecond, func(context.Context) error {
				s.mu.Lock()
				defer s.mu.Unlock()
				return p.Ledger().Check(s.got)
			}); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestARefusalEndsTheRun(t *testing.T) {
	for _, rate := range []int{0, 1000} {
		p := newSink(t, func() int16 { return kerr.NotLeaderForPartition.Code }).producer(ProducerOptions{Acks: -1, Connections: 2, InFlight: 5})
		if _, err := p.Run(t.Context(), Bounds{Duration: time.Hour, Bytes: 1 << 30, Rate: rate}); !errors.Is(err, kerr.NotLeaderForPartition) {
			t.Errorf("at rate %d: %v", rate, err)
		}
	}
}

// Timed from their real sends, all requests but the first would look fast.
func TestAStallIsChargedToTheRequestsBehindIt(t *testing.T) {
	const stall, schedule = 200 * time.Millisecond, 100 * time.Millisecond
	var once sync.Once
	p := newSink(t, func() int16 {
		once.Do(func() { time.Sleep(stall) })
		return 0
	}).producer(ProducerOptions{Acks: -1, Connections: 1, InFlight: 1})
	out, err := p.Run(t.Context(), Bounds{Duration: schedule, Bytes: 1 << 30, Rate: 200})
	if median, _ := out.Acks.Percentile(50); err != nil || median < stall-schedule || out.KeptRate {
		t.Errorf("median %v, kept the rate: %v, error: %v", median, out.KeptRate, err)
	}
}

func TestAPercentileNeedsEnoughSamples(t *testing.T) {
	l := NewLatencies()
	for i := range 999 {
		l.Record(time.Duration(i+1) * time.Microsecond)
	}
	if d, known := l.Percentile(99.9); known {
		t.Errorf("999 samples gave a p99.9 of %v", d)
	}
	l.Record(time.Millisecond)
	for percent, want := range map[float64]int{50: 500, 99: 990, 99.9: 999} {
		if d, known := l.Percentile(percent); !known || d != time.Duration(want)*time.Microsecond {
			t.Errorf("p%v = %v, %v", percent, d, known)
		}
	}
}

func TestLedgerCheck(t *testing.T) {
	sent := Ledger{{Records: 5, Bytes: 50, Digest: 7}}
	for want, read := range map[string]Tally{"4 records of the 5": {4, 40, 6}, "6 records of the 5": {6, 60, 8}, "other bytes": {5, 50, 8}} {
		if err := sent.Check(Ledger{read}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", read, err, want)
		}
	}
}

func TestATailMatchesBatchesThatOvertookEachOther(t *testing.T) {
	pool := testPool(t)
	tail := &Tail{latencies: NewLatencies(), group: newGroup(t.Context()), awaited: make([][]announcement, 1)}
	tail.expect(0, crcOf(pool[0].Batch), time.Now().Add(-time.Minute))
	tail.expect(0, crcOf(pool[1].Batch), time.Now())
	tail.arrived(0, pool[1].Batch)
	if longest := tail.latencies.histogram.Max(); longest >= time.Minute.Microseconds() {
		t.Errorf("the later batch was timed from the earlier one's send: %d µs", longest)
	}
	tail.arrived(0, pool[0].Batch)
	if err := tail.Drain(); err != nil {
		t.Error(err)
	}
	tail.arrived(0, pool[2].Batch)
	if err := tail.Drain(); err == nil {
		t.Error("a batch that nobody sent went unnoticed")
	}
}
