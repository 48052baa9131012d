// Package sim is a deterministic simulator of a cluster, and consists of tests.
//
// It drives the real state machines of packages quorum, metadata and replica
// over a simulated network, disks and clocks, and checks the invariants of
// replication after every step. One seed gives one history.
//
//	go test ./internal/sim -run Random -seeds 100000   # many random histories
//	go test ./internal/sim -run Random -seed 42 -v     # one, with its trace
//	go test ./internal/sim -run Mutants -mutants       # take out safety rules, and see each caught
//
// The files in testdata are scripted histories, one for each known way to lose data.
package sim
