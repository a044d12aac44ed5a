package metrics

import (
	"math"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/test/internal/stage"
	"github.com/kvd/kvd/test/internal/workload"
)

func look(t *testing.T, s *stage.Stage, i int) scrape {
	t.Helper()
	return scrapeOf(t, s.Client(i), workload.Options{})
}

// total sums a series over the running nodes.
func total(t *testing.T, s *stage.Stage, series string) (sum float64) {
	t.Helper()
	for _, i := range s.Running() {
		sum += look(t, s, i).of(series)
	}
	return sum
}

func TestHopsHedgesWriteBacksAndDuplicates(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 4}, func(t *testing.T, s *stage.Stage) {
		owners, outsider := s.Owners("k"), s.Others("k")[0]
		s.Put(owners[0], "k", "one", stage.Keyed("first"), stage.ByAll)
		s.Put(outsider, "k", "one", stage.Keyed("first"), stage.ByAll)
		look(t, s, owners[0]).expect(values{"kvd_write_hops_count": 1, "kvd_write_hops_sum": 0})
		look(t, s, outsider).expect(values{"kvd_write_hops_count": 1, "kvd_write_hops_sum": 1, "kvd_hedges_total": 0, "kvd_write_backs_total": 0})
		if n := total(t, s, "kvd_duplicates_suppressed_total"); n != 1 {
			t.Errorf("%v duplicates were counted, want 1", n)
		}

		s.Hold(stage.Exchanges())
		lagging := s.Hold(stage.Any[*wire.Store]().To(owners[2]))
		s.Put(owners[0], "k", "two", stage.Over(s.Get(owners[0], "k")))
		lagging.Lift()
		s.Get(outsider, "k", stage.ByAll)
		look(t, s, outsider).expect(values{"kvd_write_backs_total": 1})
		look(t, s, owners[0]).expect(values{"kvd_receipts": 1})

		s.Hold(stage.Any[*wire.Found]().To(outsider))
		s.TryGet(outsider, "k")
		look(t, s, outsider).expectPositive("kvd_hedges_total", requests("get", "failed"))

		s.Hold(stage.Any[*wire.Store]())
		s.TryPut(owners[0], "k", "three")
		look(t, s, owners[0]).expect(values{requests("put", "unknown"): 1})
		if failures := s.Status(owners[0]).Requests.Failures; failures != 1 {
			t.Errorf("the status counts %d failures, want 1", failures)
		}
	})
}

func TestHintsForMembersThatAreDown(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 5}, func(t *testing.T, s *stage.Stage) {
		owners := s.Owners("k")
		up := `kvd_member_up{member="` + stage.Name(owners[1]) + `"}`
		look(t, s, owners[0]).expect(values{up: 1})
		s.Crash(owners[1])
		s.Crash(owners[2])
		s.Until("both are seen to be down", func() bool { return look(t, s, owners[0]).series[`kvd_warnings{code="member-down"}`] == 2 })
		s.Put(owners[0], "k", "one", stage.Sloppy)
		look(t, s, owners[0]).expect(values{up: 0, requests("put", "sloppy"): 1, requests("put", "ok"): 0})
		s.Until("two hints are counted", func() bool { return total(t, s, "kvd_hints") == 2 })

		s.Start(owners[1])
		s.Start(owners[2])
		s.Until("they are delivered", func() bool { return total(t, s, "kvd_hints") == 0 && total(t, s, "kvd_hints_delivered_total") == 2 })
	})
}

func TestRepairAndDamage(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 3}, func(t *testing.T, s *stage.Stage) {
		s.Crash(2)
		s.Put(0, "k", "one")
		s.Start(2)
		s.Until("repair is counted", func() bool { return look(t, s, 2).of("kvd_repair_received_bytes_total") > 0 })
		look(t, s, 2).expect(values{"kvd_move_received_bytes_total": 0, "kvd_damaged_records": 0})

		s.Crash(1) // which holds up the mending
		s.Corrupt(2, "k")
		s.TryGet(2, "k")
		s.Until("the damage is counted", func() bool { return look(t, s, 2).of("kvd_damaged_records") == 1 })
	})
}

func TestAMove(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 2, Partitions: 4}, func(t *testing.T, s *stage.Stage) {
		s.Fill(8, "")
		held := s.Hold(stage.Exchanges())
		s.Start(s.NewMachine())
		s.Until("n0 knows of the move", func() bool { return look(t, s, 0).of("kvd_settled") == 0 })
		look(t, s, 0).expect(values{"kvd_move_copies_left": 4})

		held.Release()
		s.WaitSettled()
		after := look(t, s, 2)
		after.expect(values{"kvd_settled": 1, "kvd_move_copies_left": 0, "kvd_keys": 8, "kvd_epoch": float64(s.State(2).Epoch())})
		after.expectPositive("kvd_move_received_bytes_total")
	})
}

func TestClocksAndSweeps(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 3, SweepInterval: 20 * time.Second}, func(t *testing.T, s *stage.Stage) {
		look(t, s, 0).expect(values{"kvd_sweep_age_seconds": 0})
		s.Until("a sweep has finished", func() bool { return s.State(0).Swept() != 0 })
		s.Pass(10 * time.Second)
		if age := look(t, s, 0).of("kvd_sweep_age_seconds"); age < 10 || age >= 20 {
			t.Errorf("the sweep's age is %v", age)
		}

		s.Machine(1).Skew.Store(int64(-7 * time.Second))
		if offset := look(t, s, 0).of(`kvd_clock_offset_seconds{member="n1"}`); math.Abs(offset+7) > 0.1 {
			t.Errorf("a clock that is 7 s behind has the offset %v", offset)
		}
		s.Machine(1).Skew.Store(int64(time.Hour))
		s.Until("the node with a wrong clock is not ready", func() bool { return look(t, s, 1).of("kvd_ready") == 0 })
	})
}
