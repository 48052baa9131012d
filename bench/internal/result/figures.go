package result

import (
	"math"
	"slices"
)

// Metric names one figure of a run, and is its key in JSON.
type Metric string

// Bytes produced are the batches' bytes on the wire, after compression. MB is 10^6 bytes.
const (
	Seconds          Metric = "seconds"
	Bytes            Metric = "bytes"
	Throughput       Metric = "mb_per_s"
	RawThroughput    Metric = "uncompressed_mb_per_s"
	RecordRate       Metric = "records_per_s"
	RequestRate      Metric = "requests_per_s"
	BrokerCPU        Metric = "broker_cpu_s_per_gib"
	ClientCPU        Metric = "client_cpu_s_per_gib"
	Memory           Metric = "node_memory_mib"
	Network          Metric = "network_bytes_per_byte"
	Replicated       Metric = "replicated_bytes_per_byte"
	Disk             Metric = "disk_bytes_per_byte"
	OtherCPU         Metric = "other_processes_cpu_share"
	ReadThroughput   Metric = "read_mb_per_s"
	ReadCPU          Metric = "read_broker_cpu_s_per_gib"
	BehindThroughput Metric = "catch_up_consumer_mb_per_s"
	CatchUpSeconds   Metric = "follower_catch_up_s"
	CatchUpBytes     Metric = "follower_backlog_bytes"

	AckP50       Metric = "ack_p50_ms"
	AckP99       Metric = "ack_p99_ms"
	AckP999      Metric = "ack_p999_ms"
	ConsumerP50  Metric = "consumer_p50_ms"
	ConsumerP99  Metric = "consumer_p99_ms"
	ConsumerP999 Metric = "consumer_p999_ms"
	// LateP99 is how long after its scheduled time a request was handed to the socket.
	LateP99 Metric = "send_delay_p99_ms"

	SplitValidate  Metric = "validate_us"
	SplitAppend    Metric = "append_us"
	SplitReplicate Metric = "replicate_us"
	SplitReply     Metric = "reply_us"
)

// Figures holds what one run measured. What it could not measure has no key.
type Figures map[Metric]float64

// SetRatio records a quotient, unless there is nothing to divide by.
func (f Figures) SetRatio(m Metric, amount, per float64) {
	if q := amount / per; per > 0 && !math.IsNaN(q) && !math.IsInf(q, 0) {
		f[m] = q
	}
}

// Spread is one figure over the repeats of a row.
type Spread struct {
	Median float64 `json:"median"`
	Min    float64 `json:"min"`
	Max    float64 `json:"max"`
}

// SpreadOf summarises one value or more.
func SpreadOf(values []float64) Spread {
	sorted := slices.Sorted(slices.Values(values))
	n := len(sorted)
	return Spread{Median: (sorted[(n-1)/2] + sorted[n/2]) / 2, Min: sorted[0], Max: sorted[n-1]}
}

// Summary holds the spread of each figure that a valid run measured.
type Summary map[Metric]Spread

// Summarise leaves void runs out.
func Summarise(runs []Run) Summary {
	values := make(map[Metric][]float64)
	for _, run := range runs {
		if run.Void == "" {
			for metric, value := range run.Figures {
				values[metric] = append(values[metric], value)
			}
		}
	}
	summary := make(Summary, len(values))
	for metric, all := range values {
		summary[metric] = SpreadOf(all)
	}
	return summary
}
