package vfs

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestFaultInAMappingIsAnError(t *testing.T) {
	f, err := OS{}.Create(filepath.Join(t.TempDir(), "file"))
	must(t, err)
	m, err := f.Map(1 << 20)
	must(t, errors.Join(err, f.Close()))
	defer func() { must(t, m.Close()) }()
	p := make([]byte, 100)
	if load, store := m.Load(p, 1<<19), m.Store(p, 1<<19); !errors.Is(load, ErrFault) || !errors.Is(store, ErrFault) {
		t.Fatalf("past the end of the file, Load gave %v and Store %v", load, store)
	}
}

func TestUncachedReadsNeedNoAlignment(t *testing.T) {
	data, path := make([]byte, 600_001), filepath.Join(t.TempDir(), "file")
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	must(t, os.WriteFile(path, data, 0o644))
	f, err := OS{}.OpenUncached(path)
	must(t, err)
	defer func() { must(t, f.Close()) }()
	for _, c := range [][2]int{{0, 1}, {4095, 2}, {13, 590_000}, {599_990, 100}, {600_001, 5}} {
		p, want := make([]byte, c[1]), data[c[0]:min(c[0]+c[1], len(data))]
		n, err := f.ReadAt(p, int64(c[0]))
		if !bytes.Equal(p[:n], want) || errors.Is(err, io.EOF) != (n < len(p)) {
			t.Errorf("%d bytes at %d: got %d, %v", c[1], c[0], n, err)
		}
	}
}
