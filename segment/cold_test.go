package segment

import (
	"slices"
	"testing"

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
