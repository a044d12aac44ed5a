package healing

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/test/internal/stage"
)

// sweeping is a cluster that forgets as soon as it may. Node 0 drives its sweeps.
func sweeping(nodes int) stage.Config {
	return stage.Config{Nodes: nodes, SweepInterval: time.Second, RetryWindow: time.Second}
}

// awaitFirstSweep waits until every running node knows of a finished sweep, and has acted on it.
func awaitFirstSweep(s *stage.Stage) {
	s.Until("a sweep has finished", func() bool {
		return !slices.ContainsFunc(s.Running(), func(i int) bool { return s.State(i).Swept() == 0 })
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
		awaitFirstSweep(s)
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
		s.Until("the owner seems down", func() bool { return s.SeemDown(0, away) })
		s.Put(0, key, "v")
		s.Start(away)
		// Not Healthy: a sweep that meets the hint is abandoned, with a warning.
		s.Until("the owner is back", func() bool {
			return !slices.ContainsFunc(s.Running(), func(i int) bool { return s.Warning(i, "member-down") != "" })
		})
		s.Delete(0, key, stage.ByAll)

		promises := s.Watch(stage.SweepStep(wire.Fence))
		s.Pass(30 * time.Second)
		if len(promises.Caught()) == 0 || len(hints.Caught()) == 0 || s.Status(fallback).Hints != 1 {
			t.Fatal("no sweep met the hint")
		}
		hints.Lift()
		s.Until("the hint is delivered", func() bool { return s.Status(fallback).Hints == 0 })
		expectGone(t, s)
	})
}
