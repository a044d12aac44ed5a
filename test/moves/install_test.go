package moves

import (
	"slices"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/test/internal/rig"
	"github.com/kvd/kvd/test/internal/stage"
)

// HDDS-16925.
func TestWritesDuringAnInstallSurviveIt(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 4}, func(t *testing.T, s *stage.Stage) {
		first, _, leaver, heir := cast(t, s)
		for _, k := range []string{"untouched", "added to", "replaced", "deleted"} {
			s.Put(first, k, "old", stage.ByAll)
		}
		batches := s.Hold(stage.Any[*wire.Rows]().To(heir))
		s.StartLeave(first, leaver)
		if rows := s.Await("a batch is on its way", batches).Body.(*wire.Rows).Rows; len(rows) != 4 {
			t.Fatalf("the batch has %d rows", len(rows))
		}
		s.Put(first, "added to", "new", stage.ByAll)
		s.Put(first, "replaced", "new", stage.Over(s.Get(first, "replaced")), stage.ByAll)
		s.Delete(first, "deleted", stage.ByAll)
		s.Put(first, "created", "new", stage.ByAll)
		if s.Stores(heir, "untouched") {
			t.Fatal("the batch arrived before the writes")
		}

		// Only this batch arrives, so no later one can make up for what it destroys.
		s.Hold(stage.Any[*wire.Pull]().From(heir))
		batches.Release()
		s.Until("the batch is installed", func() bool { return s.Stores(heir, "untouched") })
		for k, want := range map[string][]string{
			"untouched": {"old"}, "added to": {"old", "new"}, "replaced": {"new"}, "deleted": nil, "created": {"new"},
		} {
			installed, written := s.Copy(heir, k), s.Copy(first, k)
			if !slices.Equal(installed.Siblings, written.Siblings) {
				t.Errorf("%s is %+v on the new owner, and %+v on an old one", k, installed.Siblings, written.Siblings)
			}
			s.Expect(s.Get(heir, k, stage.ByAll), want...)
		}
	})
}

// HDDS-16925.
func TestALeaveDoesNotFinishWithoutTheReceiversWord(t *testing.T) {
	answerWith := func(report func(*wire.Progress) wire.Message) func(*stage.Stage, int, int) func() {
		return func(s *stage.Stage, driver, heir int) func() {
			return s.Intercept(func(m rig.Message) bool {
				if !stage.Any[*wire.Progress]().From(heir).To(driver)(m) {
					return false
				}
				m.Data = wire.Encode(m.Header, report(m.Body.(*wire.Progress)))
				go m.Deliver()
				return true
			})
		}
	}
	for name, disturb := range map[string]func(s *stage.Stage, driver, heir int) (undo func()){
		"the driver restarts":   func(s *stage.Stage, driver, _ int) func() { s.Restart(driver); return func() {} },
		"the driver dies":       func(s *stage.Stage, driver, _ int) func() { s.Crash(driver); return func() { s.Start(driver) } },
		"the receiver restarts": func(s *stage.Stage, _, heir int) func() { s.Restart(heir); return func() {} },
		"the receiver dies":     func(s *stage.Stage, _, heir int) func() { s.Crash(heir); return func() { s.Start(heir) } },
		"the receiver is silent": func(s *stage.Stage, _, heir int) func() {
			return s.Hold(stage.Any[*wire.Progress]().From(heir)).Release
		},
		"its report is empty":    answerWith(func(p *wire.Progress) wire.Message { return &wire.Progress{Layout: p.Layout} }),
		"its report is an error": answerWith(func(*wire.Progress) wire.Message { return wire.Refuse(wire.Failed, "no idea") }),
		"its report is of an earlier move": answerWith(func(p *wire.Progress) wire.Message {
			return &wire.Progress{Layout: p.Layout - 1, Complete: true}
		}),
	} {
		t.Run(name, func(t *testing.T) {
			stage.Run(t, stage.Config{Nodes: 4}, func(t *testing.T, s *stage.Stage) {
				driver, second, leaver, heir := cast(t, s)
				keys := s.Fill(5, "")
				batches := s.Hold(stage.Any[*wire.Rows]().To(heir))
				s.StartLeave(second, leaver)
				s.AwaitCopied(leaver, driver, second)
				s.Await("a batch is on its way", batches)

				undo := disturb(s, driver, heir)
				asked := s.Watch(stage.Any[*wire.GetProgress]())
				s.Await("somebody drives the move", asked) // which waits for the failure detector, if the driver is dead
				asked.Lift()
				s.Pass(10 * time.Second)
				if !s.Machine(leaver).Running() || !s.State(leaver).Moving() {
					t.Fatal("the move finished, though the new owner has nothing")
				}
				for _, k := range keys {
					if !s.Stores(leaver, k) || s.Stores(heir, k) {
						t.Fatalf("%s is on %v", k, s.Storers(k))
					}
				}
				undo()
				batches.Release()
				s.AwaitLeft(leaver)
				s.ExpectWhole(keys, "")
			})
		})
	}
}

func TestAMoveSurvivesACrashOfAnyPartyAtAnyStep(t *testing.T) {
	steps := map[string]stage.Match{
		"while copying":   stage.Any[*wire.Rows](),
		"while reporting": stage.Such(func(m *wire.Progress) bool { return m.Complete }),
		"while finishing": stage.Accepts(func(next *ring.State) bool { return !next.Moving() }),
		"while departing": stage.Accepts(func(next *ring.State) bool { return len(next.Members()) == 3 }),
	}
	for step, match := range steps {
		for part, name := range []string{"the driver", "the leaver", "the receiver", "everyone"} {
			t.Run(name+" "+step, func(t *testing.T) {
				stage.Run(t, stage.Config{Nodes: 4}, func(t *testing.T, s *stage.Stage) {
					driver, second, leaver, heir := cast(t, s)
					keys := s.Fill(3, "")
					trap := s.Hold(match)
					s.StartLeave(second, leaver)
					s.Await("the move gets that far", trap)
					victims := [][]int{{driver}, {leaver}, {heir}, s.Running()}[part]
					for _, i := range victims {
						s.Crash(i)
					}
					trap.Release()
					for _, i := range victims {
						s.Start(i)
					}
					s.AwaitLeft(leaver)
					s.ExpectWhole(keys, "")
				})
			})
		}
	}
}

func TestAMoveFinishesWhenAnyPartyDiesForGoodAndIsRemoved(t *testing.T) {
	for part, name := range []string{"the driver", "the leaver", "the receiver"} {
		t.Run(name, func(t *testing.T) {
			stage.Run(t, stage.Config{Nodes: 5}, func(t *testing.T, s *stage.Stage) {
				driver, second, leaver, heir := cast(t, s)
				keys := s.Fill(3, "")
				batches := s.Hold(stage.Any[*wire.Rows]())
				s.StartLeave(second, leaver)
				s.Await("a batch is on its way", batches)
				victim := []int{driver, leaver, heir}[part]
				s.Crash(victim)
				batches.Lift()
				s.Change(second, removal(victim))
				if victim != leaver {
					s.AwaitLeft(leaver)
				}
				s.WaitSettled()
				s.ExpectWhole(keys, "")
			})
		})
	}
}
