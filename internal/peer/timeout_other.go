//go:build !linux

package peer

import "time"

// LimitUnacknowledged needs Linux. Elsewhere TCP's own timeouts apply.
func (c *Conn) LimitUnacknowledged(time.Duration) {}
