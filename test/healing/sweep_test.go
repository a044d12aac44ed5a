package healing

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/wire"
	"github.com/kvd/kvd/test/internal/rig"
	"github.com/kvd/kvd/test/internal/stage"
)

// sweeping is a cluster that forgets as soon as it may. Node 0 drives its sweeps.
func sweeping(nodes int) stage.Config {
	return stage.Config{Nodes: nodes, SweepInterval: time.Second, RetryWindow: time.Second}
}

// awaitSweep waits until every running node knows of one more finished sweep, and has acted on it.
func awaitSweep(s *stage.Stage) {
	before := s.State(0).Swept()
	s.Until("a sweep has finished", func() bool {
		return !slices.ContainsFunc(s.Running(), func(i int) bool { return s.State(i).Swept() == before })
	})
}

func expectGone(t *testing.T, s *stage.Stage) {
	t.Helper()
	s.Expect(s.Get(0, key, stage.ByAll))
	s.Until("all is forgotten", s.Forgotten)
	if storers := s.Storers(key); len(storers) > 0 {
		t.Fatalf("%v still store the deleted key", storers)
	}
}

// Cassandra's gc_grace_seconds.
func TestTombstonesStayWhileANodeIsAwayAndGoWhenItReturns(t *testing.T) {
	stage.Run(t, sweeping(3), func(t *testing.T, s *stage.Stage) {
		s.Put(0, key, "v", stage.ByAll)
		awaitSweep(s)
		s.Crash(2)
		s.Delete(0, key)
		s.Pass(time.Minute)
		if s.Status(0).Tombstones != 1 || s.Status(1).Tombstones != 1 {
			t.Fatal("a tombstone was forgotten while an owner that lacks it was away")
		}
		for _, code := range []string{"member-down", "sweep-abandoned"} {
			if text := s.Warning(0, code); !strings.Contains(text, "n2") {
				t.Errorf("the warning %s is %q, and does not name n2", code, text)
			}
		}
		s.Start(2)
		s.Within(30*time.Second, "all is forgotten", s.Forgotten)
		expectGone(t, s)
	})
}

func TestTombstonesAndReceiptsDrainButNotWithinTheRetryWindow(t *testing.T) {
	const window = 10 * time.Second
	stage.Run(t, stage.Config{Nodes: 4, Partitions: 8, SweepInterval: time.Second, RetryWindow: window}, func(t *testing.T, s *stage.Stage) {
		keys := s.Fill(30, "")
		kept, deleted := keys[:10], keys[10:]
		start := time.Now()
		for _, k := range deleted {
			s.Put(0, k, "again", stage.Keyed(k), stage.ByAll)
			s.Delete(1, k, stage.ByAll)
		}
		s.Pass(window - time.Since(start) - time.Millisecond)
		var tombstones, receipts int64
		for _, i := range s.Running() {
			tombstones, receipts = tombstones+s.Status(i).Tombstones, receipts+s.Status(i).Receipts
		}
		if want := int64(3 * len(deleted)); s.State(0).Horizon() == 0 || tombstones != want || receipts < want {
			t.Fatalf("at the end of the window there are %d tombstones and %d receipts, want %d of each", tombstones, receipts, want)
		}

		s.Within(5*time.Second, "all is forgotten", s.Forgotten)
		for _, k := range deleted {
			if storers := s.Storers(k); len(storers) > 0 {
				t.Fatalf("%v still store %s", storers, k)
			}
		}
		s.ExpectWhole(kept, "")
	})
}

func TestNothingIsForgottenWhileAFallbackHoldsAHint(t *testing.T) {
	stage.Run(t, sweeping(4), func(t *testing.T, s *stage.Stage) {
		away, fallback := s.Owners(key)[2], s.Others(key)[0]
		hints := s.Hold(stage.Stores(wire.Hint))
		s.Crash(away)
		s.Until("the owner seems down", func() bool { return s.Warning(0, "member-down") != "" })
		s.Put(0, key, "v")
		s.Start(away)
		s.Until("the owner is back", s.Healthy)
		s.Delete(0, key, stage.ByAll)

		promises := s.Watch(stage.SweepStep(wire.Promise))
		s.Pass(30 * time.Second)
		if len(promises.Caught()) == 0 || len(hints.Caught()) == 0 || s.Status(fallback).Hints != 1 {
			t.Fatal("no sweep met the hint")
		}
		hints.Lift()
		s.Until("the hint is delivered", func() bool { return s.Status(fallback).Hints == 0 })
		expectGone(t, s)
	})
}

// A write that arrived between a sweep's exchanges and its end would be below the
// mark, though only one owner has it, so another owner's floor would kill it unseen.
func TestAWriteThatASweepHasOvertakenIsRefused(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 3, SweepInterval: 10 * time.Second}, func(t *testing.T, s *stage.Stage) {
		s.Put(0, key, "first", stage.ByAll)
		s.Get(1, key) // reserves time, which needs the disk
		s.Pass(time.Millisecond)
		stores, release := s.Hold(stage.Stores(wire.NewValue)), s.Machine(1).Disk.Hold()
		answer := s.StartPut(1, key, "late")
		s.Await("the write is minted", stores)
		s.Crash(1)
		release()
		<-answer
		delayed := slices.DeleteFunc(stores.Lift(), stage.Any[*wire.Store]().To(0))
		s.Start(1)

		finish := s.Hold(stage.Proposals())
		s.Await("a sweep has taken all its steps", finish)
		s.Hold(stage.Exchanges())
		s.Hold(stage.Stores(wire.WriteBack).To(0))
		refusals := s.Watch(stage.Refusals(wire.Fenced).From(2))
		delayed[0].Deliver()
		s.Pass(time.Millisecond)
		reads := s.Hold(stage.Any[*wire.Read]().To(0))
		shown := s.Get(2, key).Values
		reads.Lift()
		finish.Release()
		awaitSweep(s)

		expectMintedBy(t, 0, s.Put(0, key, "next", stage.ByAll))
		s.Expect(s.Get(0, key, stage.ByAll), append(shown, "next")...)
		if len(refusals.Caught()) == 0 {
			t.Error("the write was not refused for its age")
		}
	})
}

// delayRepair has node 2 read the value from itself and node 1, which lacks it, and
// returns the write-back that is then on its way to node 0.
func delayRepair(s *stage.Stage) rig.Message {
	defer s.Hold(stage.Any[*wire.Read]().To(0)).Lift()
	repairs := s.Hold(stage.Stores(wire.WriteBack).To(0))
	defer repairs.Lift()
	s.Expect(s.Get(2, key), "v")
	return s.Await("the read repairs", repairs)
}

// putPastNode1 leaves the value on nodes 0 and 2 only.
func putPastNode1(s *stage.Stage) {
	defer s.Hold(stage.Any[*wire.Store]().To(1)).Lift()
	s.Put(0, key, "v")
	s.Pass(time.Millisecond)
}

func TestAReadRepairDelayedUntilTheDeleteIsForgottenIsRefused(t *testing.T) {
	stage.Run(t, sweeping(3), func(t *testing.T, s *stage.Stage) {
		exchanges := s.Hold(stage.Exchanges())
		putPastNode1(s)
		repair := delayRepair(s)
		exchanges.Release()
		s.Delete(0, key, stage.ByAll)
		s.Until("all is forgotten", s.Forgotten)

		refusals := s.Watch(stage.Any[*wire.Refusal]().From(0).To(2))
		repair.Deliver()
		s.Pass(time.Millisecond)
		expectGone(t, s)
		if len(refusals.Caught()) == 0 {
			t.Error("the repair never arrived")
		}
	})
}

// repairDuringASweep deletes the key on node 0 alone, and long afterwards returns a repair
// with the value, from a read that began after the first sweep's mark. That sweep
// cannot refuse it, so it must not be the one that forgets the tombstone.
func repairDuringASweep(t *testing.T, s *stage.Stage) (repair rig.Message, resume func()) {
	t.Helper()
	exchanges, steps := s.Hold(stage.Exchanges()), s.Watch(stage.SweepStep(wire.Exchange))
	putPastNode1(s)
	deletes := s.Hold(stage.Stores(wire.Delete))
	s.Delete(0, key, stage.Query("rw=1"))
	mark := s.Await("every member has promised", steps).Body.(*wire.Sweep).Mark
	deletes.Lift()
	if repair = delayRepair(s); repair.Body.(*wire.Store).Began <= mark {
		t.Fatal("the read began before the mark")
	}
	return repair, exchanges.Release
}

func TestOnlyALaterSweepForgetsWhatOneHasSpread(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 3, SweepInterval: 10 * time.Second, RetryWindow: time.Second}, func(t *testing.T, s *stage.Stage) {
		repair, resume := repairDuringASweep(t, s)
		resume()
		awaitSweep(s)
		s.Expect(s.Get(0, key))

		stored := s.Watch(stage.Any[*wire.Stored]().From(0).To(2))
		repair.Deliver()
		s.Await("the repair is taken", stored)
		expectGone(t, s)
	})
}

func TestOverlappingSweepsDoNotLetADelayedReadRepairResurrect(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 3, SweepInterval: 10 * time.Second, RetryWindow: time.Second}, func(t *testing.T, s *stage.Stage) {
		repair, resume := repairDuringASweep(t, s)
		// The first sweep's end is accepted by its driver alone, so the second begins before it is chosen.
		ends := s.Hold(stage.Any[*wire.Accept]())
		resume()
		first := s.Await("the first sweep tries to end", ends).Body.(*wire.Accept).State
		s.Await("the second sweep begins", s.Watch(stage.SweepStep(wire.Collect)))
		if s.State(0).Swept() != 0 {
			t.Fatal("the sweeps do not overlap")
		}
		ends.Release()
		s.Until("both have ended", func() bool { return s.State(0).Swept() > first.Swept() })
		if s.State(0).Epoch() != first.Epoch()+1 {
			t.Fatal("the first sweep never ended")
		}
		if s.Status(0).Tombstones != 1 {
			t.Error("the second sweep took the first for its previous one")
		}
		repair.Deliver()
		s.Pass(time.Millisecond)
		expectGone(t, s)
	})
}

func TestARetryInTheLastInstantOfTheWindowHasNoEffect(t *testing.T) {
	const window = 10 * time.Second
	cfg := stage.Config{Nodes: 4, SweepInterval: time.Second, RetryWindow: window}
	// overwrite returns when the window is about to close.
	overwrite := func(s *stage.Stage) {
		start := time.Now()
		s.Put(0, key, "old", stage.Keyed("once"))
		s.Put(0, key, "new", stage.Over(s.Get(0, key)))
		s.Pass(window - time.Since(start) - time.Millisecond)
	}

	t.Run("held up before it is minted", func(t *testing.T) {
		stage.Run(t, cfg, func(t *testing.T, s *stage.Stage) {
			overwrite(s)
			forwards := s.Hold(stage.Any[*wire.Forward]())
			if r := s.TryPut(s.Others(key)[0], key, "old", stage.Keyed("once"), stage.ByMajority); r.Status != http.StatusServiceUnavailable {
				t.Fatalf("the retry was not held up: %v", r)
			}
			s.Until("the receipts are forgotten", s.Forgotten)
			s.Await("the retry is on its way", forwards)
			forwards.Release()
			s.Pass(time.Second)
			s.Expect(s.Get(0, key, stage.ByAll), "new")
		})
	})

	t.Run("minted by an owner that missed the first try", func(t *testing.T) {
		stage.Run(t, cfg, func(t *testing.T, s *stage.Stage) {
			behind := s.Owners(key)[2]
			exchanges, missed := s.Hold(stage.Exchanges()), s.Hold(stage.Any[*wire.Store]().To(behind))
			overwrite(s)
			missed.Lift()
			twins := s.Hold(stage.Any[*wire.Store]().From(behind))
			s.TryPut(behind, key, "old", stage.Keyed("once"))
			if !s.Stores(behind, key) || len(twins.Caught()) == 0 {
				t.Fatal("the retry minted no twin")
			}
			exchanges.Release()
			s.Until("the receipts are forgotten", s.Forgotten)
			twins.Release()
			s.Pass(time.Second)
			s.Expect(s.Get(0, key, stage.ByAll), "new")
		})
	})
}
