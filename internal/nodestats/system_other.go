//go:build !linux && !darwin

package nodestats

func describeMachine(*Hardware, string) {}

// ProcessOf knows nothing on this platform.
func ProcessOf(int) Process { return Process{} }

// LoopbackBytes is unknown on this platform.
func LoopbackBytes() (n int64, known bool) { return 0, false }

// BusySeconds is unknown on this platform.
func BusySeconds() (seconds float64, known bool) { return 0, false }
