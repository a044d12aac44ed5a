package sim

import (
	"fmt"
	"strings"

	"github.com/kvd/kvd/internal/admin/usage"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
)

// foundDamagedCounts is what a node logs when its counts of buckets turn out wrong.
const foundDamagedCounts = "found damaged counts"

// countsAddUp checks a quiet cluster's counts of its buckets against the hash trees, which
// the scrub and the exchanges hold to the rows: each node's own, and then those of the cluster.
func (w *world) countsAddUp() error {
	if !w.has(corruption) && strings.Contains(w.journal.String(), foundDamagedCounts) {
		return fmt.Errorf("a node has %s, though no disk was harmed", foundDamagedCounts)
	}
	var copies wire.Count
	for _, m := range w.running() {
		n := m.Node()
		counts, err := n.Host.Counts(w.ended, &wire.GetCounts{Partitions: n.State().Held(n.ID()), Range: usage.AllBuckets()})
		if err != nil {
			return fmt.Errorf("%s has no counts: %w", m.Name, err)
		}
		var own wire.Count
		for _, b := range counts.Buckets {
			own = own.Plus(b.Count)
		}
		if held := n.Host.Usage(); own.Keys != held.Keys || own.Bytes != held.Bytes || own.Tombstones != held.Tombstones {
			return fmt.Errorf("%s counts %+v in its buckets, and holds %+v", m.Name, own, held)
		}
		copies = copies.Plus(own)
	}
	var one wire.Count
	coverage, err := usage.NewReporter(w.running()[0].Node().Member).Buckets(w.ended, usage.AllBuckets(), func(object.Key) bool { return true },
		func(b usage.Bucket) bool {
			one = one.Plus(b.Count)
			return true
		})
	if n := int64(coverage.Replicas); err == nil && (coverage.Missing+coverage.Unsure > 0 || n*one.Keys != copies.Keys || n*one.Bytes != copies.Bytes) {
		return fmt.Errorf("the cluster counts %+v with %+v, and its nodes together %+v", one, coverage, copies)
	}
	return err
}
