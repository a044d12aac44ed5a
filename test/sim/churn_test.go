package sim

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/test/internal/history"
	"github.com/kvd/kvd/test/internal/workload"
)

// The workload of riak_kv#1754, in a hurry: 40 clients on 10 registers, and 40 more that add to 10 sets.
func TestRegistersAndSetsHoldWhileTwoNodesJoinAndLeave(t *testing.T) {
	const nodes, keys, rounds = 5, 10, 3
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, scenario{
			seed: *firstSeed, nodes: nodes, partitions: 16, clients: 40,
			length: 5 * time.Second, timeout: 5 * time.Second, faults: []fault{reordering},
		})
		defer w.close()
		s := script{w.cluster, t}
		s.check(w.prepare())
		stayers := w.cluster.URLs()
		registers := workload.Config{
			Seed: w.seed, HTTP: w.cluster.HTTP, Clients: w.clients, Pause: 200 * time.Millisecond, Quorums: []workload.Quorum{workload.Strict},
			Mix: workload.ReadsAndWrites, Targets: workload.Targets("registers", history.Register, keys),
			URLs: func() []string { return stayers },
		}
		sets := registers
		sets.Mix, sets.Targets = []workload.Action{workload.AddToSet}, workload.Targets(siblingBucket, history.Siblings, keys)

		w.cluster.Net.Intercept(w.net.carry)
		writers, adders := workload.Start(registers), workload.Start(sets)
		defer writers.Stop()
		defer adders.Stop()
		for range rounds {
			extras := []*machine{w.addMachine(), w.addMachine()}
			s.check(await(w.settled))
			for _, m := range extras {
				_, err := w.client(m).Change(t.Context(), admin.Change{Action: admin.Leave})
				s.check(err)
			}
			s.check(await(w.settled, w.numbers(nodes)))
		}

		report, err := adders.CheckSets(t.Context())
		if s.check(err); report.Acknowledged == 0 || len(report.Lost)+len(report.Unexpected) > 0 {
			t.Errorf("the sets are wrong: %+v", report)
		}
		for _, run := range []*workload.Run{writers, adders} {
			h, err := run.Finish(t.Context(), false)
			s.check(err)
			s.check(h.Err())
			wantNoFailure(t, h)
		}
	})
}

func wantNoFailure(t *testing.T, h history.History) {
	t.Helper()
	// A delete without a context may find nothing to delete.
	failed := slices.DeleteFunc(slices.Clone(h.Ops), func(op history.Op) bool { return op.Outcome == history.OK || op.Note == "404 not-applied not found" })
	if t.Logf("%d requests", len(h.Ops)); len(failed) > 0 {
		t.Errorf("%d requests failed with no node down, the first %v", len(failed), failed[0])
	}
}
