package healing

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/test/internal/rig"
	"github.com/kvd/kvd/test/internal/stage"
	"github.com/kvd/kvd/test/internal/workload"
)

const year = 365 * 24 * time.Hour

func TestAClockThatJumpsAYearAffectsNoOtherNodeAndRecovers(t *testing.T) {
	for name, c := range map[string]struct {
		jump    time.Duration
		restart bool
	}{
		"ahead": {year, false}, "back": {-year, false}, "ahead while it is down": {year, true}, "back while it is down": {-year, true},
	} {
		t.Run(name, func(t *testing.T) {
			stage.Run(t, sweeping(3), func(t *testing.T, s *stage.Stage) {
				const wrong = 0 // the driver of sweeps, whose mark would do the most harm
				s.Put(wrong, key, "first", stage.ByAll)
				poison := s.Watch(func(m rig.Message) bool {
					return wire.ClassOf(m.Body) != wire.Basic && time.Until(m.Header.Time.Wall()) > time.Minute
				})
				setClock := func(skew time.Duration) {
					if c.restart {
						s.Crash(wrong)
						defer s.Start(wrong)
					}
					s.Machine(wrong).Skew.Store(int64(skew))
				}

				setClock(c.jump)
				r := s.TryPut(wrong, key, "from another year")
				if r.Status != http.StatusServiceUnavailable || r.Outcome != workload.NotApplied || !strings.Contains(r.Body, "clock") {
					t.Fatalf("a put through the node: %v, want a refusal that names the clock", r)
				}
				if s.Warning(wrong, "clock-wrong") == "" || s.Machine(wrong).Node().Ready() == nil {
					t.Error("the node does not say that its clock is wrong")
				}
				for range 5 {
					s.Put(1, key, "second", stage.Over(s.Get(2, key)))
					s.Pass(time.Second)
				}

				setClock(0)
				s.Within(10*time.Second, "all is well", s.Healthy)
				s.Restart(wrong) // a time that it had stored would come out now
				s.Put(wrong, key, "third", stage.Over(s.Get(wrong, key)), stage.ByAll)
				s.Expect(s.Get(1, key, stage.ByAll), "third")
				s.Delete(2, key)
				expectGone(t, s)
				if caught := poison.Caught(); len(caught) > 0 {
					t.Errorf("%s sent the time %v", caught[0].From, caught[0].Header.Time.Wall())
				}
			})
		})
	}
}

func TestAClockThatJumpsWhileItsNodeIsCutOffPoisonsNothing(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 3}, func(t *testing.T, s *stage.Stage) {
		s.Partition(2)
		s.Machine(2).Skew.Store(int64(year))
		s.Put(2, key, "alone", stage.Query("w=1"))
		if s.Warning(2, "clock-unchecked") == "" {
			t.Error("the node does not say that its clock is in doubt")
		}
		s.Net.Heal()
		s.Until("its peers contradict it", func() bool { return s.Warning(2, "clock-wrong") != "" })
		s.Machine(2).Skew.Store(0)
		s.Within(10*time.Second, "all is well", s.Healthy)
		s.Put(0, key, "together", stage.Over(s.Get(0, key, stage.ByAll)), stage.ByAll)
		s.Expect(s.Get(2, key), "together")
	})
}

// Nobody can contradict such a jump, which may be a long sleep.
func TestAWholeClusterFollowsAJumpOfAllItsClocks(t *testing.T) {
	for name, c := range map[string]struct {
		nodes     int
		corrected bool
	}{
		"one node": {1, false}, "three nodes": {3, false}, "one node, and back": {1, true}, "three nodes, and back": {3, true},
	} {
		t.Run(name, func(t *testing.T) {
			stage.Run(t, stage.Config{Nodes: c.nodes}, func(t *testing.T, s *stage.Stage) {
				jump := func(skew time.Duration) {
					for i := range c.nodes {
						s.Machine(i).Skew.Store(int64(skew))
					}
					s.Put(0, key, skew.String(), stage.Over(s.Get(0, key)), stage.ByAll)
					s.Expect(s.Get(0, key), skew.String())
					s.Until("no clock is in doubt", func() bool { return clocksTrusted(s) })
				}
				jump(0)
				jump(year)
				if ahead := time.Until(stamped(t, s)); ahead < year-time.Minute {
					t.Errorf("the write is stamped only %s ahead", ahead)
				}
				if c.corrected {
					jump(0)
				}
			})
		})
	}
}

func TestANodeThatRestartsBesideAWrongClockDoesNotCatchIt(t *testing.T) {
	for name, nodes := range map[string]int{"in a cluster of two": 2, "while the third node is cut off": 3} {
		t.Run(name, func(t *testing.T) {
			stage.Run(t, stage.Config{Nodes: nodes}, func(t *testing.T, s *stage.Stage) {
				const wrong, right = 0, 1
				s.Put(right, key, "before", stage.ByAll)
				s.Machine(wrong).Skew.Store(int64(year))
				s.Until("it knows", func() bool { return s.Warning(wrong, "clock-wrong") != "" })
				s.Partition(wrong, right)
				s.Crash(right)
				s.Pass(10 * time.Second) // long enough to look like a jump
				asked := s.Watch(stage.Any[*wire.Time]().From(wrong).To(right))
				s.Start(right)
				s.Await("it checks its clock with the wrong one", asked)
				s.Pass(5 * time.Second)

				s.Machine(wrong).Skew.Store(0)
				s.Net.Heal()
				s.Within(10*time.Second, "no clock is in doubt", func() bool { return clocksTrusted(s) })
				for via := range nodes {
					s.Put(via, key, "after", stage.Over(s.Get(via, key, stage.ByAll)), stage.ByAll)
				}
				if ahead := time.Until(stamped(t, s)); ahead > time.Minute {
					t.Errorf("a write is stamped %s ahead", ahead)
				}
			})
		})
	}
}

func TestANodeThatFollowedTheMajorityAheadHearsItAfterTheCorrection(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 3}, func(_ *testing.T, s *stage.Stage) {
		s.Crash(2)
		setClocks(s, year, 0, 1)
		s.Put(0, key, "ahead")
		s.Pass(10 * time.Second) // long enough to look like a jump
		s.Start(2)
		s.Until("it is outvoted", func() bool { return s.Warning(2, "clock-wrong") != "" })
		setClocks(s, 0, 0, 1)
		s.Put(2, key, "back", stage.Over(s.Get(2, key)), stage.ByAll)
	})
}

// setClocks makes some clocks jump together, and waits until every node follows its own.
func setClocks(s *stage.Stage, skew time.Duration, nodes ...int) {
	for _, i := range nodes {
		s.Machine(i).Skew.Store(int64(skew))
	}
	s.Until("no clock is in doubt", func() bool { return clocksTrusted(s) })
}

func clocksTrusted(s *stage.Stage) bool {
	return !slices.ContainsFunc(s.Running(), func(i int) bool { return s.Warning(i, "clock-unchecked")+s.Warning(i, "clock-wrong") != "" })
}

// stamped returns the timestamp of the key's value.
func stamped(t *testing.T, s *stage.Stage) time.Time {
	t.Helper()
	stamp, err := time.Parse(time.RFC3339Nano, s.Copy(0, key).Siblings[0].Timestamp)
	if err != nil {
		t.Fatal(err)
	}
	return stamp
}
