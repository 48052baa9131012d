// Package fault_test puts clusters of real weir processes through crashes, stalls, cut links and
// bad disks, and checks what their clients saw.
//
// No test asserts a speed. One that fails keeps its nodes' logs and data, and says where.
package fault_test

import (
	"os"
	"testing"
	"time"

	"github.com/weirlog/weir/internal/cli"
)

// patience bounds every wait. It is long because the machine may be busy; nothing should come near it.
const patience = time.Minute

// TestMain makes this binary the nodes' too, so that -race covers them.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "serve" {
		os.Exit(cli.Main(os.Args[1:]...))
	}
	// A race ends its node at once, since a node that is later killed would never report it.
	if err := os.Setenv("GORACE", "atexit_sleep_ms=0 halt_on_error=1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}
