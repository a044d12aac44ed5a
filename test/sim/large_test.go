package sim

import (
	"flag"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kvd/kvd/internal/node"
	"github.com/kvd/kvd/test/internal/history"
	"github.com/kvd/kvd/test/internal/workload"
)

var large = flag.Bool("large", false, "run the clusters of 100 nodes")

func TestLargeClusterDoublesUnderLoad(t *testing.T) {
	if !*large {
		t.Skip("it takes a while; pass -large")
	}
	synctest.Test(t, func(t *testing.T) {
		const half, keys, warmUp = 50, 200, 2 * time.Second
		s := scenario{
			seed: *firstSeed, nodes: half, partitions: node.DefaultPartitions, clients: 20,
			length: 5 * time.Second, timeout: 5 * time.Second, faults: []fault{reordering},
		}
		w := newWorld(t, s)
		defer w.close()
		cfg := s.workload()
		// A query asks all the nodes, so there are only those at the end.
		cfg.Mix, cfg.Pause = workload.Everything, 50*time.Millisecond
		cfg.Targets = slices.Concat(workload.Targets("registers", history.Register, keys), workload.Targets(siblingBucket, history.Siblings, keys))

		h := w.play(cfg, func() {
			time.Sleep(warmUp)
			began := time.Now()
			for range half {
				w.addMachine()
			}
			if err := await(w.settled); err != nil {
				t.Error(err)
			}
			t.Logf("it doubled in %s of simulated time", time.Since(began))
		})
		if members := len(w.newest().Members()); members != 2*half {
			t.Errorf("%d members remain", members)
		}
		// A delete without a context may find nothing to delete.
		failed := slices.DeleteFunc(slices.Clone(h.Ops), func(op history.Op) bool { return op.Outcome == history.OK || op.Note == "404 not-applied not found" })
		if t.Logf("%d requests", len(h.Ops)); len(failed) > 0 {
			t.Errorf("%d requests failed with no node down, the first %v", len(failed), failed[0])
		}
	})
}
