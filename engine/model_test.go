package engine

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/weirlog/weir/segment/batch"
)

// model is the plainest possible log.
type model struct {
	start   int64
	batches []batch.Batch
}

func (m model) end() int64 {
	if len(m.batches) == 0 {
		return m.start
	}
	return m.batches[len(m.batches)-1].NextOffset()
}

// upTo keeps the batches that lie wholly below offset.
func (m model) upTo(offset int64) model {
	n := 0
	for n < len(m.batches) && m.batches[n].NextOffset() <= offset {
		n++
	}
	return model{m.start, slices.Clip(m.batches[:n])}
}

func (m model) bytes() []byte { return slices.Concat(m.batches...) }

func (m model) read(r ReadRequest) (data []byte, next int64) {
	next = r.Offset
	for _, b := range m.batches[len(m.upTo(r.Offset).batches):] {
		if r.Offset >= r.Limit || b.NextOffset() > r.Limit || len(data)+len(b) > r.MaxBytes && (data != nil || !r.AtLeastOne) {
			break
		}
		data, next = append(data, b...), b.NextOffset()
	}
	return data, next
}

func (m model) records() (all []TimeOffset) {
	for _, b := range m.batches {
		for r, err := range b.Records() {
			if err != nil {
				panic(err)
			}
			all = append(all, TimeOffset{r.Offset, r.Timestamp, b.LeaderEpoch()})
		}
	}
	return all
}

// lastFive returns a producer's latest batches of its latest epoch.
func (m model) lastFive(id int64) (five []batch.Batch) {
	for _, b := range slices.Backward(m.batches) {
		if b.ProducerID() == id && len(five) < 5 && (five == nil || b.ProducerEpoch() == five[0].ProducerEpoch()) {
			five = append(five, b)
		}
	}
	return five
}

const modelProducers = 3

// history drives a log and a model side by side.
type history struct {
	*rig
	random *rand.Rand
	epoch  int32
	model  model
	// attempt is what the model becomes if the step in progress succeeds.
	attempt model
	durable int64 // the log reaches this offset after any crash
	peakHWM int64 // no hint may come back higher
}

func newHistory(r *rig, seed uint64) *history {
	return &history{rig: r, random: rand.New(rand.NewPCG(seed, 1))}
}

func (h *history) between(low, high int64) int64 { return low + h.random.Int64N(high-low+1) }

// step does one random thing. After an error, the log may be as before or as attempted.
func (h *history) step() error {
	h.attempt = h.model
	var err error
	switch n := h.random.IntN(100); {
	case n < 45:
		_, err = h.log.Append(slices.Clone(h.nextBatch()), h.epoch)
	case n < 60:
		var data []byte
		for range h.between(1, 4) {
			data = append(data, h.nextBatch()...)
		}
		err = h.log.AppendCopy(data, Copy{Epoch: h.epoch})
	case n < 66:
		h.epoch += int32(h.between(1, 3))
	case n < 72:
		if err = h.log.Sync(); err == nil {
			equal(h, "the synced offset", h.log.SyncedOffset(), h.model.end())
		}
	case n < 77:
		err = h.log.save()
	case n < 81:
		h.runChores(time.Duration(h.between(1, 70)) * time.Second)
		err = h.store.failed()
	case n < 86:
		hwm := h.between(h.model.start, h.model.end())
		h.log.SetHighWatermark(hwm)
		h.peakHWM = max(h.peakHWM, hwm)
	case n < 96:
		offset := h.between(max(h.model.start, h.model.end()-int64(2<<h.random.IntN(5))), h.model.end())
		h.attempt = h.model.upTo(offset)
		h.durable = min(h.durable, h.attempt.end())
		h.epoch++
		if err = h.log.Truncate(offset); err == nil {
			h.peakHWM = min(h.peakHWM, h.attempt.end())
		}
	case n < 97:
		h.attempt = model{start: h.between(0, h.model.end()+5)}
		h.durable = 0
		err = h.log.Reset(h.attempt.start)
	default:
		if err = h.store.CloseClean(7); err == nil {
			h.durable = h.model.end()
			err = h.tryOpen()
		}
	}
	if err == nil {
		h.model, h.durable = h.attempt, max(h.durable, h.log.SyncedOffset())
	}
	return err
}

// nextBatch adds a batch to the attempt.
func (h *history) nextBatch() batch.Batch {
	timestamps := make([]int64, h.between(1, 3))
	for i := range timestamps {
		timestamps[i] = h.attempt.end() + h.between(0, 30)
	}
	codec := []batch.Codec{batch.None, batch.None, batch.LZ4, batch.Snappy}[h.random.IntN(4)]
	b := makeBatch(codec, h.random.IntN(120), timestamps...)
	if id := h.between(-1, modelProducers-1); id >= 0 {
		b.SetProducer(id, 0, 0)
		if five := h.attempt.lastFive(id); five != nil && h.random.IntN(15) == 0 {
			b.SetProducer(id, five[0].ProducerEpoch()+1, 0)
		} else if five != nil {
			b.SetProducer(id, five[0].ProducerEpoch(), five[0].LastSequence()+1)
		}
	}
	b.Stamp(h.attempt.end(), h.epoch)
	h.attempt.batches = append(slices.Clip(h.attempt.batches), b)
	return b
}

// recovered checks a log that has just been opened after a crash, and goes on
// from there. mayLose allows the loss of what was not synced.
func (h *history) recovered(mayLose bool) {
	start, end := h.log.StartOffset(), h.log.EndOffset()
	got, err := readRange(h.log, start, end)
	must(h, err)
	floor := h.durable
	if !mayLose && h.attempt.start == h.model.start {
		floor = min(h.model.end(), h.attempt.end())
	}
	i := slices.IndexFunc([]model{h.model, h.attempt}, func(m model) bool {
		return m.start == start && m.upTo(end).end() == end && bytes.Equal(m.upTo(end).bytes(), got)
	})
	if i < 0 || end < floor {
		h.Fatalf("recovered offsets %d to %d; the log held %d to %d, was to hold %d to %d, and must reach %d",
			start, end, h.model.start, h.model.end(), h.attempt.start, h.attempt.end(), floor)
	}
	if hwm := h.log.HighWatermark(); hwm > max(min(h.peakHWM, end), start) && hwm > h.model.start {
		h.Fatalf("the high watermark came back as %d, and was never above %d", hwm, h.peakHWM)
	}
	h.model = []model{h.model, h.attempt}[i].upTo(end)
	h.attempt, h.durable = h.model, max(h.durable, h.log.SyncedOffset())
	h.epoch++
	h.compare()
}

// compare checks every question that a log answers.
func (h *history) compare() {
	m, l := h.model, h.log
	equal(h, "the start", l.StartOffset(), m.start)
	equal(h, "the end", l.EndOffset(), m.end())
	h.wantLog(m.bytes())
	for range 4 {
		h.compareRead(ReadRequest{h.between(m.start, m.end()), h.between(m.start, m.end()+9), h.random.IntN(900), h.random.IntN(2) == 0})
	}
	h.compareEpochs()
	h.compareTimes()
	for id := range int64(modelProducers) {
		five := m.lastFive(id)
		for _, b := range five {
			got, err := l.Append(slices.Clone(b), h.epoch)
			must(h, err)
			equal(h, "a retry", got, Appended{b.BaseOffset(), b.NextOffset(), true})
		}
		equal(h, fmt.Sprint("whether the log knows producer ", id), l.producers.byID[id] != nil, five != nil)
	}
	for _, offset := range []int64{m.start - 1, m.end() + 1} {
		if _, err := l.Read(ReadRequest{Offset: offset, Limit: offset + 1}); !errors.Is(err, ErrOutOfRange) {
			h.Fatalf("reading offset %d: %v", offset, err)
		}
	}
}

func (h *history) compareRead(r ReadRequest) {
	s, err := h.log.Read(r)
	must(h, err)
	defer s.Release()
	got, err := s.AppendTo(nil)
	must(h, err)
	if g := h.log.segs[h.log.segAt(r.Offset)]; r.Offset < g.end.offset {
		r.Limit = min(r.Limit, g.end.offset)
	}
	if want, next := h.model.read(r); !bytes.Equal(got, want) || s.NextOffset != next {
		h.Fatalf("%+v gave %d bytes up to offset %d, want %d up to %d", r, len(got), s.NextOffset, len(want), next)
	}
}

func (h *history) compareEpochs() {
	endOf := func(e int32) epochStart {
		want := epochStart{-1, h.model.start}
		for _, b := range h.model.batches {
			if b.LeaderEpoch() <= e {
				want = epochStart{b.LeaderEpoch(), b.NextOffset()}
			}
		}
		return want
	}
	equal(h, "the last epoch", h.log.LastEpoch(), endOf(h.epoch).epoch)
	asked := h.random.Int32N(h.epoch + 2)
	epoch, end := h.log.EndOfEpoch(asked)
	equal(h, "the end of an epoch", epochStart{epoch, end}, endOf(asked))
	for _, b := range h.model.batches {
		epoch, end = h.log.EpochAt(b.LastOffset())
		equal(h, "the epoch at an offset", epochStart{epoch, end}, endOf(b.LeaderEpoch()))
	}
	epoch, _ = h.log.EpochAt(h.model.end())
	equal(h, "the epoch at the end", epoch, -1)
}

func (h *history) compareTimes() {
	ts, limit := h.between(0, h.model.end()+35), h.between(h.model.start, h.model.end())
	var want TimeOffset
	all := h.model.records()
	i := slices.IndexFunc(all, func(r TimeOffset) bool { return r.Timestamp >= ts && r.Offset < limit })
	if i >= 0 {
		want = all[i]
	}
	got, ok, err := h.log.OffsetForTime(ts, limit)
	must(h, err)
	equal(h, "whether a time is found", ok, i >= 0)
	equal(h, "the record at a time", got, want)

	want, all = TimeOffset{}, h.model.upTo(limit).records()
	for i, r := range all {
		if i == 0 || r.Timestamp > want.Timestamp {
			want = r
		}
	}
	got, ok, err = h.log.MaxTimestamp(limit)
	must(h, err)
	equal(h, "whether there is a newest record", ok, len(all) > 0)
	equal(h, "the newest record", got, want)
}
