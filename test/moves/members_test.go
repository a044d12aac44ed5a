package moves

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/internal/node"
	"github.com/kvd/kvd/test/internal/rig"
	"github.com/kvd/kvd/test/internal/stage"
	"github.com/kvd/kvd/test/internal/workload"
)

// changeAtOnce starts all the joins and leaves in one instant, each through another
// node, and returns when one move holds them all.
func changeAtOnce(t *testing.T, s *stage.Stage, joins int, leavers ...int) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	defer cancel()
	defer s.Hold(stage.Any[*wire.GetProgress]()).Lift()
	members := slices.DeleteFunc(s.Running(), func(i int) bool { _, ok := s.State(0).Named(stage.Name(i)); return !ok })
	var changes sync.WaitGroup
	failures := make([]error, joins+len(leavers))
	for n := range joins {
		i, peer := s.NewMachine(), s.Machine(members[n%len(members)]).PeerAddr
		changes.Go(func() { failures[n] = s.TryStart(ctx, i, func(n *node.Settings) { n.Join = []string{peer} }) })
	}
	for n, i := range leavers {
		changes.Go(func() { _, failures[joins+n] = s.TryChange(i, admin.Change{Action: admin.Leave, Force: true}) })
	}
	changes.Wait()
	if err := errors.Join(failures...); err != nil {
		t.Fatal(err)
	}
	states := map[string]int{}
	for _, m := range s.State(0).Members() {
		states[m.Phase.String()]++
	}
	if states["joining"] != joins || states["leaving"] != len(leavers) {
		t.Fatalf("the changes do not overlap: %v", states)
	}
}

// Garage before 1.0.
func TestAJoinAndALeaveAtOnceUnderLoadFailNoRequest(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 4, Partitions: 8}, func(t *testing.T, s *stage.Stage) {
		keys := s.Fill(20, "")
		stop := s.Load(0, 1, 2)
		for leaver := 3; leaver < 6; leaver++ {
			s.SlowDisks(3 * time.Millisecond)
			changeAtOnce(t, s, 1, leaver)
			s.Until("the leaver has departed", func() bool { return s.State(0).Settled() })
		}
		if writes := stop(); writes < 15 {
			t.Errorf("only %d writes met the moves", writes)
		}
		for leaver := 3; leaver < 6; leaver++ {
			if err := s.AwaitStop(rig.Patience, leaver); err != nil {
				t.Errorf("n%d failed: %v", leaver, err)
			}
		}
		s.ExpectWhole(keys, "")
	})
}

func TestManyJoinsAndLeavesAtOnceEndInOneRing(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 5, Partitions: 16}, func(t *testing.T, s *stage.Stage) {
		keys := s.Fill(40, "")
		s.SlowDisks(time.Millisecond)
		leavers := []int{1, 2, 3, 4}
		changeAtOnce(t, s, 6, leavers...)
		for _, i := range leavers {
			if err := s.AwaitStop(rig.Patience, i); err != nil {
				t.Errorf("n%d failed: %v", i, err)
			}
		}
		s.WaitSettled()
		if members := s.State(0).Members(); len(members) != 7 {
			t.Errorf("the members are %v", members)
		}
		s.ExpectWhole(keys, "")
	})
}

func TestALeaverHandsOverItsHintsBeforeItGoes(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 4}, func(t *testing.T, s *stage.Stage) {
		away, fallback := s.Owners(key)[2], s.Others(key)[0]
		s.Crash(away)
		s.Until("the owner seems down", func() bool { return s.SeemDown(0, away) })
		s.Put(0, key, "v", stage.Query("w=3&sloppy_quorum=true"))
		s.StartLeave(0, fallback)
		if s.Pass(10 * time.Second); !s.Machine(fallback).Running() || s.Status(fallback).Hints != 1 {
			t.Fatal("the leaver did not keep its hint")
		}
		s.Hold(stage.Exchanges())
		s.Start(away)
		s.AwaitLeft(fallback)
		if !s.Stores(away, key) {
			t.Fatal("the hint went with the leaver")
		}
	})
}

func TestARemovedNodeThatReturnsIsRefusedAndBringsNothingBack(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 4, SweepInterval: time.Second, RetryWindow: time.Second}, func(t *testing.T, s *stage.Stage) {
		removed := s.Owners(key)[2]
		s.Put(0, key, "v", stage.ByAll)
		s.Crash(removed)
		s.Change(0, removal(removed))
		s.WaitSettled()
		s.Delete(0, key, stage.ByAll)
		s.Until("the delete is forgotten", s.Forgotten)

		// Until it hears the news it takes itself for an owner, and acts as one.
		news := s.Hold(stage.Any[*wire.State]().To(removed))
		s.Start(removed)
		for _, r := range []workload.Response{s.TryGet(removed, key), s.TryPut(removed, key, "more")} {
			if r.Status != http.StatusServiceUnavailable {
				t.Errorf("the removed node answered %v", r)
			}
		}
		news.Release()
		expectError(t, s.AwaitStop(10*time.Second, removed), "has been removed")
		expectError(t, s.TryStart(t.Context(), removed), "has been removed")
		s.Expect(s.Get(0, key, stage.ByAll))
	})
}

func TestANodeThatHasLeftCannotReturn(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 4}, func(t *testing.T, s *stage.Stage) {
		s.Leave(3)
		expectError(t, s.TryStart(t.Context(), 3), "has left")
	})
}

func TestTwoClustersDoNotMergeThroughAReusedAddress(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 3}, func(t *testing.T, s *stage.Stage) {
		s.Put(0, key, "ours", stage.ByAll)
		s.Crash(2)
		stranger := s.NewMachine()
		s.Start(stranger, func(n *node.Settings) { n.Join = nil })
		s.Machine(stranger).PeerAddr = s.Machine(2).PeerAddr
		s.Restart(stranger) // now with the first cluster's members as addresses to try
		s.Put(stranger, "theirs", "v")
		s.Put(0, "ours", "v")

		s.Pass(30 * time.Second)
		if !s.Logged("belongs to another cluster") {
			t.Error("no node said why it refused the other")
		}
		ours, theirs := s.Status(0), s.Status(stranger)
		if len(ours.Members) != 3 || ours.Members[2].Alive || len(theirs.Members) != 1 || ours.Keys != 2 || theirs.Keys != 1 {
			t.Errorf("the clusters have mixed: %+v and %+v", ours, theirs)
		}
		_, err := s.TryChange(stranger, admin.Change{Action: admin.Join, Peer: s.Machine(0).PeerAddr})
		expectError(t, err, "joining would lose")
	})
}

// OpenRiak/riak_kv#101.
func TestEveryNodeRestartsOnANewAddress(t *testing.T) {
	for name, address := range map[string]func(old []string, i int) string{
		"a fresh one":     func(_ []string, i int) string { return fmt.Sprintf("127.0.9.%d:8099", i+1) },
		"its neighbour's": func(old []string, i int) string { return old[(i+1)%len(old)] },
	} {
		t.Run(name, func(t *testing.T) {
			stage.Run(t, stage.Config{Nodes: 4, Partitions: 8}, func(_ *testing.T, s *stage.Stage) {
				keys := s.Fill(10, "")
				s.Pass(3 * time.Second) // the old addresses are on disk by then
				var old, moved []string
				for _, i := range s.Running() {
					old = append(old, s.Machine(i).PeerAddr)
					s.Crash(i)
				}
				for i := range old {
					moved = append(moved, address(old, i))
					s.Machine(i).PeerAddr = moved[i]
					s.Start(i, func(n *node.Settings) { n.Join = moved[:1] })
				}
				s.Within(10*time.Second, "all know all the new addresses", func() bool {
					return s.All(func(status admin.Status) bool {
						return slices.EqualFunc(status.Members, moved, func(m admin.Member, addr string) bool { return m.Alive && m.Peer == addr })
					})
				})
				s.ExpectWhole(keys, "")
				s.Add()
				s.ExpectWhole(keys, "")
			})
		})
	}
}

func TestHalvesReuniteAfterATenMinutePartition(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 4}, func(t *testing.T, s *stage.Stage) {
		// Without addresses to try, only the cluster state can say who is missing.
		for _, i := range s.Running() {
			s.Restart(i, func(n *node.Settings) { n.Join = nil })
		}
		s.Until("all is well", s.Healthy)
		s.Partition(0, 1)
		s.Pass(10*time.Minute + time.Second)
		for _, i := range []int{0, 2} {
			if s.Warning(i, "no-majority") == "" {
				t.Fatalf("n%d has not given up on the other half", i)
			}
			s.Put(i, key, stage.Name(i), stage.Sloppy)
		}
		s.Net.Heal()
		s.Within(10*time.Second, "all see each other", func() bool {
			return !slices.ContainsFunc(s.Running(), func(i int) bool { return s.Warning(i, "member-down") != "" })
		})
		s.Expect(s.Get(3, key, stage.ByAll), "n0", "n2")
		s.Add()
	})
}
