package segment

import (
	"bytes"
	"errors"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/weirlog/weir/internal/vfs"
	"github.com/weirlog/weir/internal/vfs/simfs"
	"github.com/weirlog/weir/segment/batch"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func oneBatch(t *testing.T, size int) batch.Batch {
	var w batch.Builder
	w.Add(batch.Record{Value: bytes.Repeat([]byte{7}, size)})
	b, err := w.Build()
	must(t, err)
	return b
}

func TestRangeKeepsItsFileOpen(t *testing.T) {
	closed := false
	o := Options{FS: vfs.OS{}, Path: filepath.Join(t.TempDir(), "log"), Create: true, MapBytes: 1 << 20, OnClose: func() { closed = true }}
	f, err := Open(o)
	must(t, err)
	b := oneBatch(t, 100)
	must(t, errors.Join(f.Write(b, 0, true), f.Write(b, int64(len(b)), false)))
	r := f.Range(int64(len(b)), len(b))
	fd, pos := r.File()
	got := make([]byte, len(b))
	if _, err := syscall.Pread(fd, got, pos); err != nil || !bytes.Equal(got, b) || !bytes.Equal(r.Mapped(), b) || closed {
		t.Fatalf("the range does not hold the batch: %v", err)
	}
	r.Owner().Release()
	if !closed || f.Acquire() {
		t.Fatal("the file outlived its last reference")
	}

	o.Create = false
	f, err = Open(o)
	must(t, err)
	r = f.Range(0, len(b))
	defer r.Release()
	if got, err := r.AppendTo([]byte("x")); r.Mapped() != nil || err != nil || !bytes.Equal(got[1:], b) {
		t.Fatalf("cold bytes must be copied, and not offered from the mapping: %v", err)
	}
}

func TestZeroRangeIsEmpty(t *testing.T) {
	var r Range
	r.Release()
	data, err := r.AppendTo(nil)
	if fd, _ := r.File(); fd >= 0 || r.Len() != 0 || r.Mapped() != nil || r.Owner() != nil || data != nil || err != nil {
		t.Fatal("the zero Range holds something")
	}
}

func TestAllocationGrowsGeometrically(t *testing.T) {
	sim, allocations := simfs.New(), 0
	sim.Intercept(func(op simfs.Op) error {
		if op.Kind == "allocate" {
			allocations++
		}
		return nil
	})
	f, err := Open(Options{FS: sim, Path: "/log", Create: true, MapBytes: 1 << 30})
	must(t, err)
	defer f.Release()
	b, end := oneBatch(t, 4000), int64(0)
	for ; end < 4<<20; end += int64(len(b)) {
		f.Reserve(int64(len(b)))
		must(t, f.Write(b, end, true))
		if f.Size() > 2*end+minAllocate+2*int64(len(b)) {
			t.Fatalf("%d bytes take a file of %d", end, f.Size())
		}
	}
	must(t, f.Trim(end))
	f.Reserve(1 << 20)
	if allocations > 8 || f.Size() != end {
		t.Fatalf("%d allocations, and %d bytes after trimming to %d", allocations, f.Size(), end)
	}
}

func TestScannerNeedsOnlyItsBuffer(t *testing.T) {
	b := oneBatch(t, 5000)
	bad := slices.Clone(b)
	bad[3000] ^= 1
	data := slices.Concat([]byte("junk"), b, bad, make([]byte, 300))
	var s Scanner
	s.Reset(bytes.NewReader(data), 1<<20, make([]byte, 100))
	pos, err := s.Find(0)
	must(t, err)
	for _, want := range []bool{true, false} {
		h, err := s.Header(pos)
		if h == nil {
			t.Fatalf("no header at %d: %v", pos, err)
		}
		if intact, err := s.Intact(pos, h); intact != want || err != nil {
			t.Fatalf("at %d, intact is %v: %v", pos, intact, err)
		}
		pos += h.Size()
	}
	blank, _ := s.Blank(pos)
	early, _ := s.Blank(pos - 9)
	if next, err := s.Find(pos); !blank || early || next != -1 || err != nil {
		t.Fatalf("the zeros at the end: blank %v, blank early %v, a header at %d: %v", blank, early, next, err)
	}
}
