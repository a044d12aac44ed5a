package node

import (
	"time"

	"github.com/kvd/kvd/internal/node/metrics"
	"github.com/kvd/kvd/internal/service"
	"github.com/kvd/kvd/vclock"
)

// record counts a client's request that has ended.
func (n *Node) record(o service.Observation) {
	outcome := metrics.OK
	switch {
	case o.Err == nil && o.Sloppy:
		outcome = metrics.Sloppy
	case o.Err == nil:
	case o.Err.MayHaveApplied:
		outcome = metrics.Unknown
	case o.Err.Kind == service.Unavailable, o.Err.Kind == service.Overloaded, o.Err.Kind == service.DiskFull:
		outcome = metrics.Failed
	default:
		outcome = metrics.Refused
	}
	failed := outcome == metrics.Unknown || outcome == metrics.Failed
	n.Traffic.Count(o.Verb, failed, o.Took)
	n.recent.Record(&o, failed)
	n.metrics.Request(string(o.Verb), outcome, o.Took)
	switch o.Verb {
	case service.Get:
		if o.Err == nil {
			n.metrics.Siblings(o.Siblings)
		}
	case service.Put, service.Delete:
		if o.Err == nil {
			n.metrics.Hops(o.Hops)
		}
	}
}

func (n *Node) readMetrics() metrics.Reading {
	asked, moved, usage := n.coordinator.Counts(), n.Jobs.Counts(), n.Host.Usage()
	r := metrics.Reading{
		Ready: n.Serving(n.Running) == nil, Hedges: asked.Hedges, WriteBacks: asked.WriteBacks, Duplicates: asked.Duplicates + n.Host.Duplicates(),
		MovedBytes: moved.MovedBytes, RepairedBytes: moved.RepairedBytes, HintsDelivered: moved.HintsDelivered,
		Damaged: usage.Damaged, DiskFree: n.DB.Free(),
	}
	if n.pb != nil {
		r.PB = n.pb.Counts()
	}
	if https := n.credentials.HTTPS(); https != nil {
		if cert, err := https.GetCertificate(nil); err == nil && cert.Leaf != nil {
			r.CertificateExpiry = cert.Leaf.NotAfter
		}
	}
	if n.Gate.Err() != nil {
		return r
	}
	state := n.Consensus.State()
	r.Status, r.ClockOffsets = n.Survey(n.Running)
	if swept := vclock.Time(state.Swept()); swept != 0 {
		r.SweepAge = time.Duration(n.Clock.Now() - swept)
	}
	return r
}
