package healing

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/test/internal/rig"
	"github.com/kvd/kvd/test/internal/stage"
)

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
		awaitFirstSweep(s)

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
		awaitFirstSweep(s)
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
		s.Hold(stage.Proposals().To(2)) // so that every majority includes the driver
		resume()
		first := s.Await("the first sweep tries to end", ends).Body.(*wire.Accept).Delta
		s.Await("the second sweep begins", s.Watch(stage.SweepStep(wire.Collect)))
		if s.State(0).Swept() != 0 {
			t.Fatal("the sweeps do not overlap")
		}
		ends.Release()
		s.Until("both have ended", func() bool { return s.State(0).Swept() > first.Swept })
		if s.State(0).Epoch() != first.Epoch+1 {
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

// The twin dies by a receipt that n0 and n1 had. With n0 away and n1's lost, nobody can tell that it is one.
func TestAnOwnerThatHasLostAReceiptDoesNotVouchForATwin(t *testing.T) {
	for name, spreadsBy := range map[string]wire.Purpose{"stored": wire.NewValue, "written back": wire.WriteBack} {
		t.Run(name, func(t *testing.T) {
			stage.Run(t, stage.Config{Nodes: 3}, func(t *testing.T, s *stage.Stage) {
				exchanges, missed := s.Hold(stage.Exchanges()), s.Hold(stage.Any[*wire.Store]().To(2))
				s.Put(0, key, "old", stage.Keyed("once"))
				s.Put(0, key, "new", stage.Over(s.Get(0, key)))
				s.Pass(time.Second)
				missed.Lift()
				if rotted := s.Machine(1).Disk.Corrupt(func(row []byte) bool { return len(row) > 5 && row[0] == 'd' && wire.Section(row[3]) == wire.Receipts }); rotted != 1 {
					t.Fatalf("n1 has %d receipts", rotted)
				}
				s.Crash(0)
				others := s.Hold(stage.Such(func(m *wire.Store) bool { return m.Purpose != spreadsBy && m.Purpose != wire.WriteBack }))
				s.TryPut(2, key, "old", stage.Keyed("once"), stage.Query("w=1"))
				s.Pass(time.Millisecond)
				// The first read may write back, after which the second finds the two copies alike.
				for range 2 {
					if r := s.TryGet(2, key); r.Status != http.StatusServiceUnavailable {
						t.Fatalf("read %v, want 503", r)
					}
				}
				others.Lift()
				exchanges.Lift()
				s.Start(0)
				s.Until("the key can be read", func() bool { return s.TryGet(2, key, stage.ByAll).OK() })
				s.Expect(s.Get(2, key), "new")
			})
		})
	}
}
