package floor

import (
	"context"
	"errors"
	"os"
	"sync/atomic"
	"testing"
	"time"
)

func TestARunIsBoundedAndLeavesNothing(t *testing.T) {
	var announced atomic.Int64
	opts := Options{
		Dir: t.TempDir(), Text: []byte("a line\n"), Duration: time.Hour, Bytes: 6 << 20,
		Mark: func() {}, Sending: func(n int64) { announced.Add(n) },
	}
	if sent, took, err := Run(t.Context(), opts); err != nil || sent != opts.Bytes || announced.Load() != sent || took <= 0 {
		t.Errorf("sent %d and announced %d in %v: %v", sent, announced.Load(), took, err)
	}

	ctx, cancel := context.WithCancel(t.Context())
	opts.Sending = func(int64) { cancel() }
	if _, _, err := Run(ctx, opts); !errors.Is(err, context.Canceled) {
		t.Errorf("an interrupted run: %v", err)
	}
	if left, err := os.ReadDir(opts.Dir); err != nil || len(left) > 0 {
		t.Errorf("left %v: %v", left, err)
	}
}
