package moves

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/test/internal/stage"
)

var cancel = admin.Change{Action: admin.Cancel}

func TestAKeyDeletedBetweenACancelledMoveAndItsRepeatStaysDeleted(t *testing.T) {
	for name, away := range map[string]bool{"the receiver is up": false, "the receiver misses the cancel": true} {
		t.Run(name, func(t *testing.T) {
			stage.Run(t, stage.Config{Nodes: 4, SweepInterval: time.Second, RetryWindow: time.Second}, func(t *testing.T, s *stage.Stage) {
				first, second, leaver, heir := cast(t, s)
				s.Put(first, key, "v", stage.ByAll)
				reports := s.Hold(stage.Any[*wire.Progress]().To(first))
				s.StartLeave(second, leaver)
				s.AwaitCopied(second, heir)
				if !s.Stores(heir, key) {
					t.Fatal("the move did not copy the key")
				}
				if away {
					s.Crash(heir)
				}
				s.Change(second, cancel)
				reports.Release()
				s.Delete(first, key, stage.ByAll)
				if away {
					s.Pass(10 * time.Second)
					s.Start(heir)
				}
				s.Until("the delete is forgotten", s.Forgotten)

				s.StartLeave(second, leaver)
				s.AwaitLeft(leaver)
				if !slices.Contains(s.Owners(key), heir) {
					t.Fatal("the second move was a different one")
				}
				s.Expect(s.Get(heir, key, stage.ByAll))
			})
		})
	}
}

func TestAReportOnACancelledMoveDoesNotFinishItsRepeat(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 4}, func(t *testing.T, s *stage.Stage) {
		first, second, leaver, heir := cast(t, s)
		keys := s.Fill(3, "")
		reports := s.Hold(stage.Any[*wire.Progress]().To(first))
		s.StartLeave(second, leaver)
		s.AwaitCopied(second, heir)
		s.Change(second, cancel)
		s.Until("the receiver drops its copy", func() bool { return s.Status(heir).Keys == 0 })

		exchanges := s.Hold(stage.Exchanges().From(heir))
		s.StartLeave(second, leaver)
		reports.Release()
		if s.Pass(5 * time.Second); !s.State(first).Moving() {
			t.Fatal("the move finished on the strength of a copy that has been dropped")
		}
		exchanges.Release()
		s.AwaitLeft(leaver)
		s.ExpectWhole(keys, "")
	})
}

// expectDropHalted checks that a move found node i part way from all its keys down
// to those that it was to keep, and that it drops no more. Exchanges must be held.
func expectDropHalted(t *testing.T, s *stage.Stage, i int, kept, all int64) {
	t.Helper()
	s.Pass(0) // a delete that was allowed just before the epoch may still be on its way
	held := s.Status(i).Keys
	if !s.State(i).Moving() || held <= kept || held >= all {
		t.Fatalf("the move found %d of %d keys, of which %d were to stay", held, all, kept)
	}
	if s.Pass(500 * time.Millisecond); s.Status(i).Keys != held {
		t.Fatalf("n%d went on dropping copies that it is about to own", i)
	}
}

// CASSANDRA-16418.
func TestAMoveReversedWhileOldOwnersAreDroppingLosesNothing(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 3, Partitions: 48}, func(t *testing.T, s *stage.Stage) {
		const dropper = 2
		keys := s.Fill(100, "")
		s.Machine(dropper).Disk.SetSyncDelay(func() time.Duration { return 20 * time.Millisecond })
		s.Change(0, admin.Change{Action: admin.SetReplicas, Replicas: 2})
		s.Until("the move has finished", func() bool { return s.State(dropper).Settled() })
		kept := len(slices.DeleteFunc(slices.Clone(keys), func(k string) bool { return !slices.Contains(s.Owners(k), dropper) }))
		s.Until("the dropping has begun", func() bool { return s.Status(dropper).Keys < int64(len(keys)) })

		exchanges := s.Hold(stage.Exchanges())
		s.Change(0, admin.Change{Action: admin.SetReplicas, Replicas: 3})
		expectDropHalted(t, s, dropper, int64(kept), int64(len(keys)))
		exchanges.Release()
		s.WaitSettled()
		s.Hold(stage.Exchanges()) // repair would hide a copy that is dropped late
		s.Pass(time.Second)
		s.ExpectWhole(keys, "")
	})
}

// CASSANDRA-16418.
func TestAMoveRepeatedWhileItsReceiverIsDroppingLosesNothing(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 4, Partitions: 64}, func(t *testing.T, s *stage.Stage) {
		const receiver, leaver = 2, 3
		keys := s.Fill(100, "")
		before := s.Status(receiver).Keys
		reports := s.Hold(stage.Any[*wire.Progress]().To(0))
		s.StartLeave(1, leaver)
		s.AwaitCopied(1, receiver)

		s.Machine(receiver).Disk.SetSyncDelay(func() time.Duration { return 20 * time.Millisecond })
		s.Change(1, cancel)
		s.Until("the dropping has begun", func() bool { return s.Status(receiver).Keys < int64(len(keys)) })
		exchanges := s.Hold(stage.Exchanges())
		s.StartLeave(1, leaver)
		expectDropHalted(t, s, receiver, before, int64(len(keys)))
		exchanges.Release()
		reports.Lift()
		s.AwaitLeft(leaver)
		s.Hold(stage.Exchanges()) // repair would hide a copy that is dropped late
		s.Pass(time.Second)
		s.ExpectWhole(keys, "")
	})
}

func TestACancelledJoinerStopsAndWritesMadeMeanwhileStay(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 3, Partitions: 8}, func(t *testing.T, s *stage.Stage) {
		s.Hold(stage.Any[*wire.Progress]().To(0))
		joiner := s.NewMachine()
		s.Start(joiner)
		keys := s.Fill(20, "")
		if s.Status(joiner).Keys == 0 {
			t.Fatal("the joiner took no part in the writes")
		}
		s.Change(1, cancel)
		if err := s.AwaitStop(10*time.Second, joiner); err == nil || !strings.Contains(err.Error(), "cancelled") {
			t.Errorf("the joiner stopped with %v", err)
		}
		s.WaitSettled()
		s.ExpectWhole(keys, "")
	})
}

func TestTheFounderGoesOnWhenItsOnlyJoinerDies(t *testing.T) {
	for name, change := range map[string]admin.Change{"cancel": cancel, "remove": removal(1)} {
		t.Run(name, func(t *testing.T) {
			stage.Run(t, stage.Config{Nodes: 1, Partitions: 4}, func(_ *testing.T, s *stage.Stage) {
				keys := s.Fill(10, "")
				batches := s.Hold(stage.Any[*wire.Rows]())
				s.Start(s.NewMachine())
				s.Await("the joiner is copying", batches)
				s.Crash(1)
				batches.Lift()

				s.Change(0, change)
				s.WaitSettled()
				s.Put(0, key, "v")
				s.ExpectWhole(keys, "")
				s.Add()
				s.ExpectWhole(keys, "")
			})
		})
	}
}

func TestTheLeaverOfTwoStaysUntilTheSurvivorKnowsThatItHasGone(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 2, Partitions: 4}, func(t *testing.T, s *stage.Stage) {
		keys := s.Fill(10, "")
		departure := s.Hold(stage.Proposals().From(1))
		s.StartLeave(0, 1)
		s.Await("the leaver owns nothing", departure)
		news := s.Hold(stage.Any[*wire.State]().To(0))
		departure.Release()
		s.Until("the departure is chosen", func() bool { return len(s.State(1).Members()) == 1 })
		if s.Pass(10 * time.Second); len(s.State(0).Members()) != 2 || !s.Machine(1).Running() {
			t.Fatal("the leaver went while the survivor still needed its vote")
		}
		news.Lift()
		s.AwaitLeft(1)

		s.Restart(0)
		s.ExpectWhole(keys, "")
		s.Add()
		s.ExpectWhole(keys, "")
	})
}
