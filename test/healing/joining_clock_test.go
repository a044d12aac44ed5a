package healing

import (
	"strings"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/node"
	"github.com/kvd/kvd/test/internal/stage"
)

func TestANodeThatWasRefusedForItsClockJoinsOnceThatIsRight(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 3}, func(t *testing.T, s *stage.Stage) {
		joiner := s.NewMachine()
		s.Machine(joiner).Skew.Store(int64(year))
		if err := s.TryStart(t.Context(), joiner); err == nil || !strings.Contains(err.Error(), "clock") {
			t.Fatalf("got %v, want a refusal that names the clock", err)
		}
		s.Machine(joiner).Skew.Store(0)
		s.Start(joiner)
		s.WaitSettled()
		s.Put(joiner, key, "v", stage.ByAll)
	})
}

func TestALoneNodeThatHasRunAYearAheadIsToldWhyItCannotJoin(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 3}, func(t *testing.T, s *stage.Stage) {
		lone := s.NewMachine()
		s.Machine(lone).Skew.Store(int64(year))
		s.Start(lone, func(n *node.Settings) { n.Join = nil })
		s.Machine(lone).Skew.Store(0)
		s.Pass(5 * time.Second)
		_, err := s.TryChange(lone, admin.Change{Action: admin.Join, Peer: s.Machine(0).PeerAddr})
		if err == nil || !strings.Contains(err.Error(), "clock") || !strings.Contains(err.Error(), "empty directory") {
			t.Fatalf("got %v, want a refusal that names the clock and the way out", err)
		}
	})
}

func TestAClusterWhoseClocksWereSetBackTakesNewMembers(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 3}, func(_ *testing.T, s *stage.Stage) {
		setClocks(s, year, 0, 1, 2)
		s.Put(0, key, "ahead", stage.ByAll)
		setClocks(s, 0, 0, 1, 2)
		s.Change(1, admin.Change{Action: admin.Join, Peer: s.Machine(0).PeerAddr}) // a member, so there is nothing to do

		joiner := s.Add()
		s.WaitSettled()
		s.Restart(joiner)
		s.Put(joiner, key, "back", stage.Over(s.Get(joiner, key)), stage.ByAll)
		s.Expect(s.Get(0, key), "back")
	})
}
