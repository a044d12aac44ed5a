package feeds

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/test/internal/stage"
)

// These clusters lose nothing. To tell a reader otherwise would stop a mirror for good.

func TestMembersThatGoBackOneAtATimeEndNoCursor(t *testing.T) {
	play(t, three, on, func(_ *testing.T, s *stage.Stage, r *reader) {
		for i, key := range []string{"a", "b", "c"} {
			restore := snapshot(s, i)
			s.Put(0, key, "v", stage.ByAll)
			r.expectEvents(0, key+"=v")
			restore()
			r.catchUp(i, "")
		}
		r.expectCopy(0, "a=v", "b=v", "c=v")
	})
}

func TestCrashesOfAllMembersUnderLoadEndNoCursor(t *testing.T) {
	play(t, three, on, func(t *testing.T, s *stage.Stage, r *reader) {
		s.SlowDisks(5 * time.Millisecond)
		for round := range 8 {
			for k := range 6 {
				s.StartPut(k%3, fmt.Sprint("k", k), fmt.Sprint(round))
				time.Sleep(time.Duration(round) * time.Millisecond)
			}
			if _, _, err := r.try(round%3, "max_results=2"); err != nil {
				t.Fatalf("in round %d the reader is refused: %v", round, err)
			}
			for i := range 3 {
				s.Crash(i)
			}
			for i := range 3 {
				s.Start(i)
			}
			s.Pass(10 * time.Second)
		}
		r.catchUp(0, "")
	})
}

func TestAFarMemberDoesNotMakeOneOldCopyCountWithTheNext(t *testing.T) {
	play(t, three, on, func(_ *testing.T, s *stage.Stage, r *reader) {
		far(s, 2)
		for i, key := range []string{"a", "b"} {
			restore := snapshot(s, i)
			s.Put(0, key, "v", stage.ByAll)
			r.catchUp(0, "")
			restore()
			r.catchUp(0, "")
		}
		r.expectCopy(0, "a=v", "b=v")
	})
}

func TestAnOldCopyThatHasBeenRepairedDoesNotCountInASmallerCluster(t *testing.T) {
	play(t, three, on, func(_ *testing.T, s *stage.Stage, r *reader) {
		restore := snapshot(s, 2)
		s.Pass(time.Minute) // the others see it run on
		s.Put(0, "k", "v", stage.ByAll)
		r.expectCopy(0, "k=v")
		unrepaired := s.Hold(stage.Exchanges())
		restore()
		r.expectEvents(0)
		unrepaired.Lift()
		s.Pass(time.Minute)
		s.Change(0, admin.Change{Action: admin.SetReplicas, Replicas: 1})
		s.WaitSettled()
		r.expectCopy(0, "k=v")
	})
}

func TestAnOldCopyThatIsCutOffDoesNotJudgeACursorByItsOwnState(t *testing.T) {
	play(t, stage.Config{Nodes: 3, Replicas: 1, SweepInterval: 24 * time.Hour}, on, func(_ *testing.T, s *stage.Stage, r *reader) {
		restore := snapshot(s, 0)
		s.Change(0, admin.Change{Action: admin.SetReplicas, Replicas: 3})
		s.WaitSettled()
		s.Put(0, "k", "v", stage.ByAll)
		r.expectCopy(0, "k=v")
		s.Partition(0)
		restore()
		r.expectStatus(0, http.StatusServiceUnavailable)
		r.expectCopy(1, "k=v")
	})
}

func TestADeadJoinerIsRemovedWithoutForceBesideAnOldCopy(t *testing.T) {
	play(t, stage.Config{Nodes: 3, Partitions: 8, SweepInterval: 24 * time.Hour}, on, func(_ *testing.T, s *stage.Stage, r *reader) {
		restore := snapshot(s, 2)
		s.Pass(time.Minute) // the others see it run on
		s.Put(0, "k", "v", stage.ByAll)
		unmoved, joiner := s.Hold(stage.Exchanges()), s.NewMachine()
		s.Start(joiner)
		s.Crash(joiner)
		unmoved.Lift()
		restore()
		s.Change(0, admin.Change{Action: admin.Remove, Name: stage.Name(joiner)})
		s.Pass(time.Minute)
		r.expectCopy(0, "k=v")
	})
}

func TestOneOfTwoOwnersMayBeRemovedWhileReplicasRise(t *testing.T) {
	play(t, stage.Config{Nodes: 3, Replicas: 2, Partitions: 8, SweepInterval: 24 * time.Hour}, on, func(_ *testing.T, s *stage.Stage, r *reader) {
		s.Put(0, "k", "v")
		s.Crash(2)
		s.Change(0, admin.Change{Action: admin.SetReplicas, Replicas: 3})
		s.Change(0, admin.Change{Action: admin.Remove, Name: stage.Name(2), Force: true})
		s.Pass(time.Minute)
		r.expectCopy(0, "k=v")
	})
}

func TestAnOrdinaryGapIsGoneInAClusterOfAnySize(t *testing.T) {
	for nodes := 1; nodes <= 4; nodes++ {
		t.Run(fmt.Sprint(nodes), func(t *testing.T) {
			play(t, stage.Config{Nodes: nodes, Replicas: 4}, on, func(t *testing.T, s *stage.Stage, r *reader) {
				setProps(t, s, `{"changes":false}`)
				r.expectGone(0)
			})
		})
	}
}
