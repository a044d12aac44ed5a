package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/pbapi"
)

// A Reading is what a node's parts have counted, and what it knows, at one time.
type Reading struct {
	// Status is the zero value while the node is not in a cluster.
	Status admin.Status
	Ready  bool

	Hedges, WriteBacks, Duplicates            int64
	MovedBytes, RepairedBytes, HintsDelivered int64
	Damaged, DiskFree                         int64
	// PB is the zero value without a Protocol Buffers listener.
	PB pbapi.Counts
	// SweepAge is zero before the first sweep.
	SweepAge time.Duration
	// CertificateExpiry is zero without HTTPS.
	CertificateExpiry time.Time
	// ClockOffsets holds how far each peer that answered is ahead, by name.
	ClockOffsets map[string]time.Duration
}

func (r Reading) collect(out chan<- prometheus.Metric) {
	emit := func(kind prometheus.ValueType) func(name, help string, value int64) {
		return func(name, help string, value int64) {
			out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, nil), kind, float64(value))
		}
	}
	counter, gauge := emit(prometheus.CounterValue), emit(prometheus.GaugeValue)
	labelled := func(name, help, label, of string, value float64) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, []string{label}, nil), prometheus.GaugeValue, value, of)
	}

	counter("kvd_hedges_total", "Extra nodes asked because another was slow.", r.Hedges)
	counter("kvd_write_backs_total", "Reads that found owners to differ, and wrote the merge back.", r.WriteBacks)
	counter("kvd_duplicates_suppressed_total", "Repeats of a write that a receipt kept from taking effect again.", r.Duplicates)
	counter("kvd_move_received_bytes_total", "Bytes fetched for partitions that move here.", r.MovedBytes)
	counter("kvd_repair_received_bytes_total", "Bytes fetched from fellow owners because they differed.", r.RepairedBytes)
	counter("kvd_hints_delivered_total", "Hints that reached all their owners.", r.HintsDelivered)

	gauge("kvd_protobuf_connections", "Open Protocol Buffers connections.", r.PB.Connections)
	responses := prometheus.NewDesc("kvd_protobuf_responses_total", "Protocol Buffers responses.", []string{"outcome"}, nil)
	for outcome, n := range map[Outcome]int64{OK: r.PB.Served, Refused: r.PB.Refused, Failed: r.PB.Failed} {
		out <- prometheus.MustNewConstMetric(responses, prometheus.CounterValue, float64(n), string(outcome))
	}

	s := r.Status
	gauge("kvd_ready", "1 if the node can serve its cluster's data.", one(r.Ready))
	gauge("kvd_epoch", "The epoch of the node's cluster state.", int64(s.Epoch))
	gauge("kvd_settled", "1 if no member is joining or leaving and no partition is moving.", one(s.Settled))
	gauge("kvd_keys", "Keys that this node holds.", s.Keys)
	gauge("kvd_value_bytes", "The size of their values and metadata.", s.Bytes)
	gauge("kvd_hints", "Copies held for unreachable owners.", s.Hints)
	gauge("kvd_tombstones", "Deleted keys that are not forgotten yet.", s.Tombstones)
	gauge("kvd_receipts", "Receipts that are not forgotten yet.", s.Receipts)
	gauge("kvd_damaged_records", "Records that wait to be mended.", r.Damaged)
	gauge("kvd_disk_free_bytes", "Free space on the data directory's disk.", r.DiskFree)
	gauge("kvd_sweep_age_seconds", "Time since the mark of the last finished sweep; 0 before the first.", int64(r.SweepAge.Seconds()))
	var left int64
	if s.Move != nil {
		left = int64(s.Move.Copies - s.Move.CopiesDone)
	}
	gauge("kvd_move_copies_left", "Copies of partitions that the current move has yet to complete.", left)
	if !r.CertificateExpiry.IsZero() {
		gauge("kvd_certificate_expiry_timestamp_seconds", "When the HTTPS certificate expires, in Unix time.", r.CertificateExpiry.Unix())
	}

	for _, m := range s.Members {
		labelled("kvd_member_up", "1 if the member seems alive to this node.", "member", m.Name, float64(one(m.Alive)))
	}
	for name, offset := range r.ClockOffsets {
		labelled("kvd_clock_offset_seconds", "How far the member's wall clock is ahead of this node's.", "member", name, offset.Seconds())
	}
	warnings := map[string]float64{}
	for _, w := range s.Warnings {
		warnings[w.Code]++
	}
	for code, n := range warnings {
		labelled("kvd_warnings", "Warnings in the node's status.", "code", code, n)
	}
}

func one(b bool) int64 {
	if b {
		return 1
	}
	return 0
}
