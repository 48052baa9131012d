package simfs

import (
	"bytes"
	"errors"
	"fmt"
	"syscall"
	"testing"

	"github.com/weirlog/weir/internal/vfs"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func writeSector(t *testing.T, f vfs.File, i int64) {
	_, err := f.WriteAt(bytes.Repeat([]byte{1}, sectorBytes), i*sectorBytes)
	must(t, err)
}

// sectors returns the first byte of each sector.
func sectors(t *testing.T, s *FS, path string) (first []int) {
	f, err := s.Open(path)
	must(t, err)
	for b, pos := []byte{0}, int64(0); ; pos += sectorBytes {
		if n, _ := f.ReadAt(b, pos); n == 0 {
			return first
		}
		first = append(first, int(b[0]))
	}
}

func TestPowerCutKeepsWhatWasSyncedAndAnyOfTheRest(t *testing.T) {
	s := New()
	f, err := s.Create("/a")
	must(t, err)
	writeSector(t, f, 0)
	must(t, errors.Join(f.Sync(), s.SyncDir("/")))
	writeSector(t, f, 1)
	writeSector(t, f, 2)
	must(t, errors.Join(s.MkdirAll("/b"), s.MkdirAll("/c")))

	contents, listings := map[string]bool{}, map[string]bool{}
	for seed := range uint64(200) {
		after := s.CutPower(seed)
		entries, err := after.List("/")
		must(t, err)
		contents[fmt.Sprint(sectors(t, after, "/a"))], listings[fmt.Sprint(entries)] = true, true
	}
	const want = "map[[1 0 0]:true [1 0 1]:true [1 1 0]:true [1 1 1]:true [1]:true]"
	if fmt.Sprint(contents) != want || len(listings) != 4 {
		t.Fatalf("contents %v, listings %v", contents, listings)
	}
	if err := f.Sync(); !errors.Is(err, ErrDead) {
		t.Fatalf("the old process lives on: %v", err)
	}
}

func TestSecondSyncSucceedsOverDroppedPages(t *testing.T) {
	s := New()
	f, err := s.Create("/a")
	must(t, errors.Join(err, s.SyncDir("/")))
	writeSector(t, f, 0)
	s.Intercept(func(Op) error { return syscall.EIO })
	if f.Sync() == nil {
		t.Fatal("the sync succeeded")
	}
	s.Intercept(nil)
	writeSector(t, f, 1)
	must(t, f.Sync())
	if cached, stored := fmt.Sprint(sectors(t, s, "/a")), fmt.Sprint(sectors(t, s.CutPower(1), "/a")); cached != "[1 1]" || stored != "[0 1]" {
		t.Fatalf("the cache has %s, and the disk %s", cached, stored)
	}
}
