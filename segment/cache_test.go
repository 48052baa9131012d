package segment

import (
	"errors"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirlog/weir/internal/vfs"
)

type drop struct{ probe, pos, n int64 }

// dropRecorder stands in for the page cache, whose contents a test cannot count on.
type dropRecorder struct {
	vfs.File
	drops []drop
}

func (d *dropRecorder) DropIfCold(probe, pos, n int64) {
	d.drops = append(d.drops, drop{probe >> 20, pos >> 20, n >> 20})
}

func TestPassedOffersEachStepOnceAndStaysBehindTheReader(t *testing.T) {
	const read, end = 700 << 10, 46 << 20
	file := new(dropRecorder)
	f := &File{file: file}
	for pos := int64(0); pos < 21<<20; pos += read {
		f.Passed(pos, pos+read, end)
	}
	if want := []drop{{44, 0, 4}, {45, 4, 4}, {45, 8, 4}}; !slices.Equal(file.drops, want) {
		t.Errorf("got %v, want %v (in MiB)", file.drops, want)
	}
}

func TestWhatWasWrittenTwoSyncsAgoIsNotHot(t *testing.T) {
	f, err := Open(Options{FS: vfs.OS{}, Path: filepath.Join(t.TempDir(), "0.log"), Create: true, MapBytes: 1 << 20})
	if err != nil {
		t.Fatal(err)
	}
	defer f.Release()
	for pos := int64(0); pos < 200; pos += 100 {
		if err := errors.Join(f.Write(make([]byte, 100), pos, true), f.Sync()); err != nil {
			t.Fatal(err)
		}
	}
	if f.Hot(0, 100) || !f.Hot(100, 100) {
		t.Errorf("the older write is hot: %t; the newer: %t", f.Hot(0, 100), f.Hot(100, 100))
	}
}

func TestOnlyAFastFileGetsHugePages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, err := Open(Options{FS: vfs.OS{}, Path: filepath.Join(t.TempDir(), "0.log"), Create: true, MapBytes: 64 << 20})
		if err != nil {
			t.Fatal(err)
		}
		defer f.Release()
		data, pos := make([]byte, 256<<10), int64(0)
		for _, pause := range []time.Duration{time.Second, time.Millisecond, time.Second} {
			for range 6 * hugeBytes / len(data) {
				time.Sleep(pause)
				if err := f.Write(data, pos, true); err != nil {
					t.Fatal(err)
				}
				pos += int64(len(data))
			}
			if want := pause < time.Second; f.huge != want || f.Size() > pos+maxAllocate {
				t.Errorf("with pauses of %v, huge is %t and %d bytes take %d", pause, f.huge, pos, f.Size())
			}
		}
	})
}
