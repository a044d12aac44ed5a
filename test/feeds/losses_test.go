package feeds

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/test/internal/rig"
	"github.com/kvd/kvd/test/internal/stage"
	"github.com/kvd/kvd/test/internal/workload"
)

func (r *reader) expectLost(via int) {
	r.t.Helper()
	if events, _, err := r.try(via, ""); workload.StatusOf(err) != http.StatusGone || !strings.Contains(err.Error(), api.LostWrites) {
		r.t.Fatalf("the answer is %q, %v; want a 410 that tells of lost writes", events, err)
	}
}

// snapshot is Snapshot with time to come to rest, before it and after its restoring.
func snapshot(s *stage.Stage, nodes ...int) func() {
	s.Pass(time.Millisecond)
	restore := s.Snapshot(nodes...)
	return func() {
		restore()
		s.Pass(30 * time.Second)
	}
}

func TestAClusterThatGoesBackToSnapshotsEndsTheCursorsFromAfterThem(t *testing.T) {
	for name, meanwhile := range map[string]func(*testing.T, *stage.Stage){
		"in the same run":  func(*testing.T, *stage.Stage) {},
		"in a later run":   func(_ *testing.T, s *stage.Stage) { s.Restart(0); s.Restart(1); s.Restart(2) },
		"in a later epoch": func(t *testing.T, s *stage.Stage) { setProps(t, s, `{"changes_retention":99999}`) },
	} {
		t.Run(name, func(t *testing.T) {
			play(t, three, on, func(t *testing.T, s *stage.Stage, r *reader) {
				s.Put(0, "kept", "v", stage.ByAll)
				r.expectCopy(0, "kept=v")
				earlier, restore := *r, snapshot(s, 0, 1, 2)
				meanwhile(t, s)
				s.Put(0, "lost", "v", stage.ByAll)
				r.expectCopy(0, "kept=v", "lost=v")
				restore()
				// The new runs count past what the lost ones had reached.
				events := filled(s.Fill(5, ""))
				for via := range 3 {
					r.expectLost(via)
				}
				earlier.expectEvents(0, events...)
			})
		})
	}
}

// No write is lost, but the cluster would use the cursor's epoch again, perhaps for a drop that the reader would then miss.
func TestAClusterThatGoesBackToAnEarlierEpochEndsTheCursorsOfIdleBuckets(t *testing.T) {
	play(t, three, on, func(t *testing.T, s *stage.Stage, r *reader) {
		restore := snapshot(s, 0, 1, 2)
		setProps(t, s, `{"changes_retention":99999}`)
		r.expectEvents(0)
		restore()
		r.expectLost(0)
		setProps(t, s, `{"changes_retention":88888}`)
		for i := range 3 {
			s.Restart(i)
		}
		s.Pass(30 * time.Second)
		r.expectLost(0)
	})
}

func TestAClusterThatGoesBackToBeforeItsFeedTellsOfTheLoss(t *testing.T) {
	stage.Run(t, three, func(t *testing.T, s *stage.Stage) {
		restore := snapshot(s, 0, 1, 2)
		setProps(t, s, on)
		r := newReader(t, s)
		s.Put(0, "lost", "v", stage.ByAll)
		r.expectCopy(0, "lost=v")
		restore()
		setProps(t, s, `{"changes_retention":99999}`)
		setProps(t, s, on)
		r.expectLost(0)
	})
}

// Only the later members have told the reader of anything.
func TestAClusterThatGoesBackToBeforeAJoinEndsTheCursors(t *testing.T) {
	play(t, three, on, func(t *testing.T, s *stage.Stage, r *reader) {
		restore := snapshot(s, 0, 1, 2)
		last := replaceAll(s)
		s.Put(last, "lost", "v", stage.ByAll)
		r.expectCopy(last, "lost=v")
		epoch := s.State(last).Epoch()
		for _, i := range s.Running() {
			s.Crash(i)
		}
		restore()
		for s.State(0).Epoch() < epoch {
			setProps(t, s, fmt.Sprintf(`{"changes_retention":%d}`, 99999+s.State(0).Epoch()))
		}
		r.expectLost(0)
	})
}

func TestMoreReplicasDoNotHideThatTheOnlyOwnerHasGoneBack(t *testing.T) {
	play(t, stage.Config{Nodes: 3, Replicas: 1, Partitions: 8, SweepInterval: 24 * time.Hour}, on, func(_ *testing.T, s *stage.Stage, r *reader) {
		restore := snapshot(s, s.Owners("lost")[0])
		s.Put(0, "lost", "v")
		r.expectCopy(0, "lost=v")
		restore()
		s.Change(0, admin.Change{Action: admin.SetReplicas, Replicas: 3})
		s.WaitSettled()
		r.expectLost(0)
	})
}

func TestALoneNodeThatGoesBackToACopyEndsTheCursorsFromAfterIt(t *testing.T) {
	play(t, stage.Config{Nodes: 1, SweepInterval: 24 * time.Hour}, on, func(_ *testing.T, s *stage.Stage, r *reader) {
		restore := snapshot(s, 0)
		s.Put(0, "lost", "v")
		r.expectCopy(0, "lost=v")
		restore()
		r.expectLost(0)
	})
}

// The node numbers its next run as it had the one that the reader met. It alone tells of the last write.
func TestNoChangeIsSkippedWhenACommitSequenceGoesBack(t *testing.T) {
	play(t, three, on, func(_ *testing.T, s *stage.Stage, r *reader) {
		restore := snapshot(s, 0)
		s.Restart(0)
		for range 9 {
			s.Put(0, "rewritten", "v", stage.ByAll)
			s.Delete(0, "rewritten", stage.ByAll)
		}
		r.expectCopy(0)
		restore()
		s.Hold(stage.Exchanges())
		s.Hold(copies().To(1))
		s.Hold(polls().To(2))
		s.Put(0, "k", "v")
		r.expectCopy(0, "k=v")
	})
}

// rewindBothHolders gives the reader a write that only n0 and n1 have, and takes those back to before it.
func rewindBothHolders(s *stage.Stage, r *reader) {
	restore := snapshot(s, 0, 1)
	s.Crash(2)
	s.Put(0, "lost", "v")
	r.expectCopy(0, "lost=v")
	restore()
	s.Start(2)
	s.Pass(30 * time.Second)
}

func TestMembersThatGoBackTogetherEndACursorThoughTheyAnswerApart(t *testing.T) {
	play(t, three, on, func(_ *testing.T, s *stage.Stage, r *reader) {
		rewindBothHolders(s, r)
		unheard := s.Hold(polls().To(1))
		r.expectEvents(2)
		unheard.Lift()
		r.expectLost(2)
	})
}

// The reader hears all members in between, but the first has yet to be given back what it had.
func TestASecondMemberThatGoesBackTooSoonEndsACursor(t *testing.T) {
	play(t, three, on, func(_ *testing.T, s *stage.Stage, r *reader) {
		first, second := snapshot(s, 0), snapshot(s, 1)
		s.Pass(time.Minute) // the others see them run on
		unrepaired := s.Hold(stage.Exchanges())
		s.Hold(copies().To(2))
		s.Put(0, "lost", "v")
		r.expectCopy(0, "lost=v")
		first()
		r.expectEvents(2)
		second()
		unrepaired.Lift()
		s.Pass(time.Minute)
		r.expectLost(2)
	})
}

// far delays the polls to a member by more than a pass usually waits.
func far(s *stage.Stage, i int) {
	s.Intercept(func(m rig.Message) bool {
		return polls().To(i)(m) && time.AfterFunc(30*time.Millisecond, m.Deliver) != nil
	})
}

func TestAFarMemberIsHeardOnceAnotherHasGoneBack(t *testing.T) {
	play(t, three, on, func(_ *testing.T, s *stage.Stage, r *reader) {
		rewindBothHolders(s, r)
		far(s, 1)
		r.expectLost(2)
	})
}

func TestARemovalEndsTheCursorsOnlyIfItMayLoseWrites(t *testing.T) {
	remove := func(s *stage.Stage, via, i int) {
		s.Change(via, admin.Change{Action: admin.Remove, Name: stage.Name(i), Force: true})
		s.Pass(30 * time.Second)
	}
	t.Run("a majority of the owners stays", func(t *testing.T) {
		play(t, three, on, func(_ *testing.T, s *stage.Stage, r *reader) {
			s.Put(0, "k", "v")
			s.Crash(2)
			remove(s, 0, 2)
			r.expectCopy(0, "k=v")
		})
	})
	t.Run("one of two owners stays", func(t *testing.T) {
		play(t, stage.Config{Nodes: 3, Replicas: 2, Partitions: 8}, on, func(_ *testing.T, s *stage.Stage, r *reader) {
			s.Put(0, "k", "v")
			s.Crash(2)
			remove(s, 0, 2)
			r.expectCopy(0, "k=v")
		})
	})
	t.Run("the only owner goes", func(t *testing.T) {
		play(t, stage.Config{Nodes: 3, Replicas: 1, Partitions: 8}, on, func(t *testing.T, s *stage.Stage, r *reader) {
			s.Put(0, "lost", "v")
			r.expectCopy(0, "lost=v")
			owner, via := s.Owners("lost")[0], s.Others("lost")[0]
			s.Crash(owner)
			remove(s, via, owner)
			r.expectLost(via)
			newReader(t, s).expectCopy(via)
		})
	})
	t.Run("the other owner that had a write has gone back", func(t *testing.T) {
		play(t, stage.Config{Nodes: 5, Partitions: 8, SweepInterval: 24 * time.Hour}, on, func(_ *testing.T, s *stage.Stage, r *reader) {
			owners, via := s.Owners("lost"), s.Others("lost")[0]
			restore := snapshot(s, owners[0])
			s.Pass(time.Minute) // the others see it run on
			s.Hold(stage.Exchanges().To(owners[2]))
			s.Hold(stage.Exchanges().From(owners[2]))
			s.Hold(copies().To(owners[2]))
			s.Put(owners[0], "lost", "v")
			r.expectCopy(via, "lost=v")
			s.Crash(owners[1])
			restore()
			remove(s, via, owners[1])
			r.expectLost(via)
		})
	})
}
