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
		if err := w.numbers(2 * half)(); err != nil {
			t.Error(err)
		}
		wantNoFailure(t, h)
	})
}
