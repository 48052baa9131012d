package engine

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/weirlog/weir/internal/vfs"
	"github.com/weirlog/weir/internal/vfs/simfs"
	"github.com/weirlog/weir/segment/batch"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func underRaceDetector() bool {
	info, _ := debug.ReadBuildInfo()
	return slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

var testID = LogID{Topic: "events", Partition: 3, TopicID: [16]byte{1}}

// failer is what testing.T and rapid.T share.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func must(t failer, err error) {
	if err != nil {
		t.Helper()
		t.Fatalf("%v", err)
	}
}

func wantError(t failer, err, want error) {
	if !errors.Is(err, want) {
		t.Helper()
		t.Fatalf("got error %v, want %v", err, want)
	}
}

func equal[T comparable](t failer, what string, got, want T) {
	if got != want {
		t.Helper()
		t.Fatalf("%s is %v, want %v", what, got, want)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	poll, deadline := time.NewTicker(time.Millisecond), time.Now().Add(20*time.Second)
	defer poll.Stop()
	for !done() {
		if now := <-poll.C; now.After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

// makeBatch has a record for each timestamp, with a value of size bytes.
func makeBatch(codec batch.Codec, size int, timestamps ...int64) batch.Batch {
	w := batch.Builder{Codec: codec}
	for _, ts := range timestamps {
		w.Add(batch.Record{Timestamp: ts, Value: bytes.Repeat([]byte{byte(ts) | 1}, size)})
	}
	b, err := w.Build()
	if err != nil {
		panic(err)
	}
	return b
}

// pair is a batch of two records and pairBytes bytes.
func pair(ts int64) batch.Batch { return makeBatch(batch.None, 40, ts, ts) }

const pairBytes = 155

func pairFrom(producer int64, epoch int16, sequence int32) batch.Batch {
	b := pair(1)
	b.SetProducer(producer, epoch, sequence)
	return b
}

func stamped(offset int64, epoch int32) batch.Batch {
	b := pair(offset)
	b.Stamp(offset, epoch)
	return b
}

// rig is a store with one log, and no background unless a test asks for it.
type rig struct {
	failer
	sim    *simfs.FS // nil on the real file system
	opts   Options
	config LogConfig
	store  *Store
	log    *Log
}

// smallSegments holds ten pairs in each segment, and indexes every other one.
var smallSegments = LogConfig{SegmentBytes: 10 * pairBytes, IndexIntervalBytes: 2 * pairBytes}

func newRig(t failer, sim *simfs.FS, dir string) *rig {
	return &rig{failer: t, sim: sim, config: smallSegments, opts: Options{Dir: dir, MaxOpenSegments: 4, manual: true, ballastBytes: 4 << 10}}
}

func started(t *testing.T, r *rig, tweaks []func(*rig)) *rig {
	for _, tweak := range tweaks {
		tweak(r)
	}
	t.Cleanup(r.abandon)
	r.open()
	return r
}

func onSim(t *testing.T, tweaks ...func(*rig)) *rig {
	return started(t, newRig(t, simfs.New(), "/data"), tweaks)
}

func onDisk(t *testing.T, tweaks ...func(*rig)) *rig {
	return started(t, newRig(t, nil, t.TempDir()), tweaks)
}

// bothWritePaths runs a test with writes through the mapping, and with pwrite.
func bothWritePaths(t *testing.T, test func(t *testing.T, path func(*rig))) {
	t.Run("mapped", func(t *testing.T) { test(t, func(*rig) {}) })
	t.Run("pwrite", func(t *testing.T) { test(t, func(r *rig) { r.opts.pwrite = true }) })
}

func isDir(e vfs.Entry) bool { return e.IsDir }

func withBackground(r *rig) { r.opts.manual = false }

func (r *rig) tryOpen() (err error) {
	if r.sim != nil {
		r.opts.fs = r.sim
	}
	if r.store, err = Open(r.opts); err != nil {
		return err
	}
	r.log, err = r.store.Log(testID, r.config)
	return err
}

func (r *rig) open() {
	r.Helper()
	must(r, r.tryOpen())
}

// abandon ends the store's goroutines. If its process is dead, it writes nothing.
func (r *rig) abandon() {
	if r.store != nil {
		_ = r.store.Close()
		r.store = nil
	}
}

func (r *rig) stop() {
	r.Helper()
	must(r, r.store.CloseClean(7))
}

func (r *rig) restart() {
	r.Helper()
	r.stop()
	r.open()
}

func (r *rig) kill() {
	r.sim = r.sim.Kill()
	r.abandon()
}

func (r *rig) cutPower(seed uint64) {
	r.sim = r.sim.CutPower(seed)
	r.abandon()
}

// runChores does what the background would have done by a time.
func (r *rig) runChores(after time.Duration) {
	r.store.tick(time.UnixMilli(r.store.clock.Load()).Add(after))
	r.store.group.Wait()
	r.store.work()
}

// fill appends n pairs and returns their bytes as stored.
func (r *rig) fill(n int, epoch int32) (stored []byte) {
	r.Helper()
	for range n {
		b := pair(r.log.EndOffset())
		_, err := r.log.Append(b, epoch)
		must(r, err)
		stored = append(stored, b...)
	}
	return stored
}

// readRange copies the batches of a range of offsets.
func readRange(l *Log, from, to int64) (data []byte, err error) {
	for from < to {
		s, err := l.Read(ReadRequest{Offset: from, Limit: to, MaxBytes: math.MaxInt32})
		if err == nil && s.Len() == 0 {
			err = fmt.Errorf("nothing to read at offset %d", from)
		}
		if err == nil {
			data, err = s.AppendTo(data)
		}
		s.Release()
		if err != nil {
			return nil, err
		}
		from = s.NextOffset
	}
	return data, nil
}

func (r *rig) wantRange(from, to int64, want []byte) {
	r.Helper()
	got, err := readRange(r.log, from, to)
	must(r, err)
	if !bytes.Equal(got, want) {
		r.Fatalf("offsets %d to %d hold the wrong bytes: %d of them, want %d", from, to, len(got), len(want))
	}
}

func (r *rig) wantLog(want []byte) {
	r.Helper()
	r.wantRange(r.log.StartOffset(), r.log.EndOffset(), want)
	r.wantDamage()
}

func (r *rig) wantDamage(want ...Damage) {
	r.Helper()
	if got := r.log.Damage(); !slices.Equal(got, want) || r.log.Damaged() != (len(want) > 0) {
		r.Fatalf("the damage is %v, want %v", got, want)
	}
}

func (r *rig) fs() vfs.FS {
	if r.sim != nil {
		return r.sim
	}
	return vfs.OS{}
}

func (r *rig) segment(base int64) string { return r.log.segmentPath(base, segmentExt) }

// edit changes a file behind the store's back.
func (r *rig) edit(path string, change func([]byte) []byte) {
	r.Helper()
	data := change(r.contents(path))
	f, err := r.fs().Open(path)
	must(r, err)
	_, err = f.WriteAt(data, 0)
	must(r, errors.Join(err, f.Truncate(int64(len(data))), f.Sync(), f.Close()))
}

func (r *rig) contents(path string) []byte {
	r.Helper()
	data, err := readFile(r.fs(), path, func(b []byte) ([]byte, error) { return b, nil })
	must(r, err)
	return data
}

func (r *rig) flip(path string, pos int) {
	r.Helper()
	r.edit(path, func(b []byte) []byte {
		b[pos] ^= 0x10
		return b
	})
}

// record lists the operations of the given kinds from now on.
func (r *rig) record(kinds ...string) *[]simfs.Op {
	ops := new([]simfs.Op)
	r.sim.Intercept(func(op simfs.Op) error {
		if len(kinds) == 0 || slices.Contains(kinds, op.Kind) {
			*ops = append(*ops, op)
		}
		return nil
	})
	return ops
}
