package moves

import (
	"strings"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/test/internal/rig"
	"github.com/kvd/kvd/test/internal/stage"
)

func membersAt(s *stage.Stage, want int) func() bool {
	return func() bool {
		return s.All(func(status admin.Status) bool { return status.Settled && len(status.Members) == want })
	}
}

func TestVotersFinishAChangeThatOnlyTheNodeItRemovesSawChosen(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 3, Partitions: 4}, func(t *testing.T, s *stage.Stage) {
		s.Hold(stage.Exchanges())
		joiner := s.NewMachine()
		s.Start(joiner)
		s.Pass(time.Second)
		s.Hold(stage.Any[*wire.State]().From(joiner))
		s.Change(joiner, admin.Change{Action: admin.Cancel})
		if s.AwaitStop(time.Minute, joiner) == nil {
			t.Fatal("the joiner stopped without a cause")
		}
		s.Within(15*time.Second, "the others know of the cancel", membersAt(s, 3))
	})
}

// The other voter cannot finish such a change alone.
func TestOneOfTwoNodesTellsTheOtherOfItsOwnRemoval(t *testing.T) {
	for name, deaf := range map[string]time.Duration{"at once": 0, "after a while": 5 * time.Second, "when it is started again": time.Minute} {
		t.Run(name, func(t *testing.T) {
			stage.Run(t, stage.Config{Nodes: 2}, func(t *testing.T, s *stage.Stage) {
				news := s.Hold(stage.Any[*wire.State]().From(1))
				// n0 takes n1 for dead, and then never hears that it has voted for its own removal.
				s.Hold(stage.Any[*wire.GetTime]())
				accepts, votes := s.Watch(stage.Any[*wire.Accept]()), stage.Any[*wire.Vote]().To(0)
				s.Hold(func(m rig.Message) bool { return votes(m) && len(accepts.Caught()) > 0 })
				go func() { _, _ = s.TryChange(0, admin.Change{Action: admin.Remove, Name: stage.Name(1), Force: true}) }()
				s.Until("n1 knows", func() bool { return len(s.State(1).Members()) == 1 })
				s.Pass(deaf)
				news.Lift()
				err, again := s.AwaitStop(time.Minute, 1), deaf == time.Minute
				if err == nil || strings.Contains(err.Error(), "start it once more") != again {
					t.Fatalf("the removed node stopped with %v", err)
				}
				if again && s.TryStart(t.Context(), 1) == nil {
					t.Fatal("the removed node has started")
				}
				s.Within(15*time.Second, "the other knows of the removal", membersAt(s, 1))
			})
		})
	}
}
