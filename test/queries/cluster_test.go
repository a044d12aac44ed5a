package queries

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/test/internal/stage"
	"github.com/kvd/kvd/test/internal/workload"
)

func TestQueriesMatchTheModel(t *testing.T) {
	for _, nodes := range []int{1, 2, 5} {
		run(t, stage.Config{Nodes: nodes, Partitions: 8}, func(_ *testing.T, s site) { newModel(s, uint64(nodes)).churn(4) })
	}
}

func TestQueriesMatchTheModelWithANodeDown(t *testing.T) {
	run(t, stage.Config{Nodes: 4, Partitions: 8}, func(_ *testing.T, s site) {
		m := newModel(s, 10)
		m.write(60)
		s.Crash(1)
		m.churn(2)
		// The node comes back with old rows, and is needed at once.
		s.Hold(stage.Exchanges())
		s.Start(1)
		s.Until("the node is back", s.Healthy)
		s.Crash(2)
		m.check()
		m.churn(1)
	})
}

func TestQueriesMatchTheModelWhilePartitionsMove(t *testing.T) {
	run(t, stage.Config{Nodes: 3, Partitions: 8}, func(t *testing.T, s site) {
		m := newModel(s, 20)
		m.write(60)
		for _, move := range []func(){func() { s.Start(s.NewMachine()) }, func() { m.via = []int{1, 2, 3}; s.StartLeave(1, 0) }} {
			stalled := s.Hold(stage.Exchanges())
			move()
			m.churn(2)
			if s.Status(1).Settled {
				t.Fatal("nothing was moving")
			}
			moving := s.State(1).Epoch()
			// The next query hears from nobody until the move has ended under it.
			s.Hold(stage.Such(func(scan *wire.Scan) bool { return scan.Epoch == moving }))
			stalled.Release()
			m.check()
			s.WaitSettled()
			m.churn(1)
		}
	})
}

func TestQueriesMatchTheModelWhenOwnersDisagree(t *testing.T) {
	run(t, stage.Config{Nodes: 3, Partitions: 4}, func(_ *testing.T, s site) {
		m := newModel(s, 30)
		s.Hold(stage.Exchanges())
		for round := range 6 {
			behind, silent, other := round%3, (round+1)%3, (round+2)%3
			missed := s.Hold(stage.Any[*wire.Store]().To(behind))
			m.via = []int{silent, other}
			m.write(40)
			missed.Lift()

			unheard := s.Hold(stage.Any[*wire.Scanned]().From(silent))
			m.via = []int{behind, other}
			m.check()
			unheard.Lift()
		}
	})
}

func TestATermThatTwoOwnersOweToDifferentDeadSiblingsIsGone(t *testing.T) {
	run(t, stage.Config{Nodes: 3}, func(t *testing.T, s site) {
		path := "PUT " + keyPath(siblings, "k") + "?w=1&returnbody=true&r=1"
		s.Hold(stage.Exchanges())
		// n0 and n1 each write a sibling with the term, and learn its context alone.
		apart := s.Hold(stage.Any[*wire.Store]())
		a := s.do(0, 200, path, "a", "X-Riak-Index-t_bin: x")
		b := s.do(1, 200, path, "b", "X-Riak-Index-t_bin: x")
		apart.Lift()
		// Each then replaces the other's, at a majority that leaves the other out.
		for via, seen := range []workload.Response{b, a} {
			apart = s.Hold(stage.Any[*wire.Store]().To(1 - via))
			s.do(via, 204, "PUT "+keyPath(siblings, "k"), "new", "X-Riak-Vclock: "+seen.Context, "X-Riak-Index-t_bin: y")
			apart.Lift()
		}
		if n0, n1 := s.Copy(0, "k"), s.Copy(1, "k"); len(n0.Siblings) != 2 || len(n1.Siblings) != 2 {
			t.Fatalf("the owners do not each keep their own sibling: %+v, %+v", n0, n1)
		}
		s.Crash(2)
		s.expect(withTerm(siblings, "x"))
		s.expect(withTerm(siblings, "y"), "k")
	})
}

func TestAnOwnerWithACorruptRecordDoesNotCount(t *testing.T) {
	run(t, stage.Config{Nodes: 3}, func(t *testing.T, s site) {
		noRepair := s.Hold(stage.Exchanges())
		missed := s.Hold(stage.Any[*wire.Store]().To(2))
		s.batch(0, put(siblings, "k", "x"))
		missed.Lift()
		// n1 alone now has the key. n0 finds that out in a read that cannot mend it.
		s.Corrupt(0, "k")
		s.Partition(1)
		s.do(0, 503, "GET "+keyPath(siblings, "k")+"?timeout=200", "")
		if r := s.do(0, 503, "GET "+withTerm(siblings, "x")+"timeout=200", ""); !strings.Contains(r.Body, "damaged") {
			t.Errorf("the failure does not name the damage: %v", r)
		}
		s.Net.Heal()
		s.Until("n1 answers again", func() bool { return s.TryGet(2, "other", stage.ByAll).Status == 404 })
		s.expect(withTerm(siblings, "x"), "k")

		noRepair.Lift()
		s.Until("n0 is mended", func() bool { return s.Copy(0, "k").State == s.Copy(1, "k").State && s.Healthy() })
		s.Crash(1)
		s.expect(withTerm(siblings, "x"), "k")
	})
}

func TestCorruptIndexRowsChangeNoResult(t *testing.T) {
	run(t, stage.Config{Nodes: 3, Partitions: 2}, func(t *testing.T, s site) {
		m := newModel(s, 40)
		m.write(60)
		synctest.Wait() // for the third copies
		s.Crash(2)
		for _, i := range s.Running() {
			if s.Machine(i).Disk.Corrupt(isIndexRow) == 0 {
				t.Fatal("no index row was found")
			}
		}
		m.check()
	})
}

func TestAQueryThatCannotCoverAPartitionFails(t *testing.T) {
	run(t, stage.Config{Nodes: 5, Partitions: 8}, func(t *testing.T, s site) {
		var ops []api.Op
		for i := range 40 {
			ops = append(ops, put(siblings, fmt.Sprint("k", i), "x"))
		}
		s.batch(0, ops...)
		owners := s.Owners("k0")
		s.Crash(owners[0])
		s.Crash(owners[1])
		for _, path := range []string{allBuckets, allKeys(siblings), withTerm(siblings, "x") + "max_results=1"} {
			if r := s.do(owners[2], 503, "GET "+path, ""); !strings.Contains(r.Body, "incomplete") {
				t.Errorf("%s: %v", path, r)
			}
		}
		if r := s.do(owners[2], 200, "GET "+withTerm(siblings, "x")+"stream=true", ""); !strings.Contains(r.Body, `{"error":`) || !strings.Contains(r.Body, "incomplete") {
			t.Errorf("a stream: %v", r)
		}
	})
}
