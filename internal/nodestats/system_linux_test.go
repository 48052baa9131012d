package nodestats

import (
	"os"
	"testing"
)

func TestProcNumberMatchesWholeKeys(t *testing.T) {
	const text = "nr_dirty_threshold 9\nnr_dirty 4\nRssAnon:\t  120 kB\n    lo: 77 3 0\ncancelled_write_bytes: 5\n"
	for key, want := range map[string]int64{"nr_dirty": 4, "nr_dirty_threshold": 9, "RssAnon": 120, "lo": 77} {
		if got, ok := procNumber(text, key); !ok || got != want {
			t.Errorf("%s = %d, %v; want %d", key, got, ok, want)
		}
	}
	if got, ok := procNumber(text, "write_bytes"); ok {
		t.Errorf("a missing key gave %d", got)
	}
}

func TestCollectAndAnotherProcess(t *testing.T) {
	own := Collect(t.TempDir())
	if h := own.Hardware; h.Cores < 1 || h.MemoryBytes <= 0 || h.Kernel == "" || h.DiskFreeBytes <= 0 {
		t.Errorf("hardware: %+v", h)
	}
	for name, p := range map[string]Process{"own": own.Process, "parent": ProcessOf(os.Getppid())} {
		if p.CPUSeconds == nil || *p.CPUSeconds <= 0 || p.AnonymousBytes == nil || *p.AnonymousBytes <= 0 {
			t.Errorf("%s process: %+v", name, p)
		}
	}
}
