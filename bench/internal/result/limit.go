package result

// Limit is what most likely held a run back. It is empty when nothing points to one.
type Limit string

// The limits.
const (
	LimitRate    Limit = "set rate"
	LimitClient  Limit = "client"
	LimitCPU     Limit = "CPU"
	LimitDisk    Limit = "disk"
	LimitNetwork Limit = "network"
	// LimitRoundTrips means that nothing was busy: more in flight would go faster.
	LimitRoundTrips Limit = "round trips"
)

// saturated is the share of a machine's cores from which they count as the limit.
const saturated = 0.85

// Evidence is what a run shows of its limit. Shares are of all of a machine's cores.
type Evidence struct {
	// KeptRate means that the run was paced, and kept to its schedule.
	KeptRate bool
	// WaitedForDisk means that it synced each write, or outgrew the page cache.
	WaitedForDisk bool
	// SameMachine means that the client and the brokers share their cores.
	SameMachine bool
	Client      float64
	// Brokers is their sum on the same machine, and otherwise the busiest one's share.
	Brokers *float64
	// Machine is the share of the client's machine that anything at all used.
	Machine *float64
}

// Limit judges the evidence.
func (e Evidence) Limit() Limit {
	busy := e.Client
	switch {
	case e.SameMachine && e.Machine != nil:
		busy = *e.Machine
	case e.SameMachine && e.Brokers != nil:
		busy += *e.Brokers
	}
	switch {
	case e.KeptRate:
		return LimitRate
	case busy >= saturated && e.Client > busy/2:
		return LimitClient
	case busy >= saturated, e.Brokers != nil && *e.Brokers >= saturated:
		return LimitCPU
	case e.WaitedForDisk:
		return LimitDisk
	case e.SameMachine && (e.Machine != nil || e.Brokers != nil):
		return LimitRoundTrips
	case e.Brokers != nil:
		return LimitNetwork
	default:
		return ""
	}
}
