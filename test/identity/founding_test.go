package identity

import (
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/internal/node"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/test/internal/rig"
	"github.com/kvd/kvd/test/internal/stage"
)

func replacing(s *stage.Stage, name string) func(*node.Settings) {
	return func(n *node.Settings) { n.Join, n.Replace = []string{s.Machine(b).PeerAddr}, name }
}

func TestAWipedFounderServesNothing(t *testing.T) {
	for _, nodes := range []int{3, 12} {
		for _, away := range []time.Duration{0, 2 * time.Second, 4 * time.Second, 20 * time.Second, time.Hour} {
			t.Run(fmt.Sprint(nodes, " nodes, after ", away), func(t *testing.T) {
				stage.Run(t, stage.Config{Nodes: nodes}, func(t *testing.T, s *stage.Stage) {
					s.Put(a, "k", "kept")
					s.Crash(a)
					s.Wipe(a)
					s.Pass(min(away, time.Hour/time.Duration(nodes*nodes)))
					refused(t, s, a, asIs(), "--replace n0")
					s.Start(a, replacing(s, "n0"))
					s.Expect(s.Get(a, "k"), "kept")
				})
			})
		}
	}
}

// Probes are random, so with few callers among many members a founder would often be missed.
func TestEveryMemberIsCalledWhileAnotherRuns(t *testing.T) {
	const nodes, survivor = 12, b
	for _, silent := range []bool{false, true} {
		for _, away := range []time.Duration{0, 2 * time.Second, 5 * time.Second, time.Minute} {
			t.Run(fmt.Sprintf("silent %t, after %s", silent, away), func(t *testing.T) {
				stage.Run(t, stage.Config{Nodes: nodes}, func(t *testing.T, s *stage.Stage) {
					s.Pass(5 * time.Second)
					if silent {
						s.Partition(a, survivor)
					}
					for i := range nodes {
						if i != survivor {
							s.Crash(i)
						}
					}
					s.Pass(away)
					for i := range nodes {
						if i == a || i != survivor && !silent {
							s.Wipe(i)
							refused(t, s, i, asIs(), "--replace "+stage.Name(i))
						}
					}
				})
			})
		}
	}
}

// The survivor has yet to learn that the others are down, and the founder is the last that it calls.
func TestTheRollCallGetsPastManyMembersThatHaveJustDied(t *testing.T) {
	const nodes = 30
	stage.Run(t, stage.Config{Nodes: nodes}, func(t *testing.T, s *stage.Stage) {
		s.Pass(5 * time.Second)
		distance := func(i int) ring.NodeID { return s.Machine(i).Node().Hub.Self() - s.Machine(a).Node().Hub.Self() }
		survivor := b
		for i := range nodes {
			if i != a && distance(i) < distance(survivor) {
				survivor = i
			}
		}
		for i := range nodes {
			if i != survivor {
				s.Crash(i)
			}
		}
		s.Wipe(a)

		refused(t, s, a, asIs(), "--replace n0")
	})
}

func TestAWipedFounderGivesWayWhenItsClusterReturns(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 3}, func(t *testing.T, s *stage.Stage) {
		s.Pass(5 * time.Second)
		for i := range 3 {
			s.Crash(i)
		}
		s.Wipe(a)
		s.Start(a, asIs())
		s.Start(b, asIs())
		wantError(t, s.AwaitStop(2*time.Second, a), "--replace n0")
		refused(t, s, a, asIs(), "--replace n0", "empty directory")
		// The caller may have been a stray, which must not keep a lone node out for good.
		s.Crash(b)
		s.Start(a, asIs())
	})
}

func TestAWipedMemberWithoutANameDoesNotJoinBesideItself(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 3}, func(t *testing.T, s *stage.Stage) {
		s.Crash(c)
		s.Wipe(c)
		refused(t, s, c, asIs(s.Machine(a).PeerAddr), "--replace n2")
	})
}

// startAll starts machines that may wait for each other, and returns where each one's error will be.
func startAll(t *testing.T, s *stage.Stage, edit func(*node.Settings), machines ...int) map[int]chan error {
	started := map[int]chan error{}
	for _, i := range machines {
		done := make(chan error, 1)
		started[i] = done
		go func() { done <- s.TryStart(t.Context(), i, edit) }()
	}
	return started
}

func TestNodesWithOneListFoundOneClusterOnce(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 1}, func(t *testing.T, s *stage.Stage) {
		s.Crash(0) // the stage's own cluster is not wanted
		machines := []int{s.NewMachine(), s.NewMachine(), s.NewMachine()}
		list := func(n *node.Settings) {
			// Each has its own address first.
			n.Join = []string{n.PeerAddr}
			for _, i := range machines {
				n.Join = append(n.Join, fmt.Sprintf("127.0.1.%d:8099", i+1))
			}
		}
		first := startAll(t, s, list, machines[:2]...)
		if s.Pass(time.Minute); len(s.Running()) > 0 {
			t.Fatal("a cluster was founded before all of the list had started")
		}
		s.Start(machines[2], list)
		for _, done := range first {
			if err := <-done; err != nil {
				t.Fatal(err)
			}
		}
		s.WaitSettled()
		if members := s.State(machines[0]).Size(); members != 3 {
			t.Fatalf("the cluster has %d members", members)
		}

		// Two lose their disks while the third is down.
		for _, i := range machines {
			s.Crash(i)
		}
		s.Wipe(machines[0])
		s.Wipe(machines[1])
		wiped := startAll(t, s, list, machines[:2]...)
		if s.Pass(time.Minute); len(s.Running()) > 0 {
			t.Fatal("a second cluster was founded")
		}
		s.Start(machines[2], list)
		for i, done := range wiped {
			wantError(t, <-done, "--replace "+stage.Name(i))
		}
	})
}

func lone(s *stage.Stage) int {
	i := s.NewMachine()
	s.Start(i, func(n *node.Settings) { n.Join = nil })
	return i
}

func wantOneCluster(t *testing.T, s *stage.Stage, members int) {
	t.Helper()
	s.Until("all are in one cluster", func() bool {
		for _, i := range s.Running() {
			if state := s.State(i); state.Size() != members || !state.Settled() || s.TryPut(i, "k", "v").Status != http.StatusNoContent {
				return false
			}
		}
		return len(s.Running()) == members
	})
}

func TestLoneNodesThatJoinEachOtherAtOnceEndInOneCluster(t *testing.T) {
	for range 20 {
		stage.Run(t, stage.Config{Nodes: 1}, func(t *testing.T, s *stage.Stage) {
			pair := []int{0, lone(s)}
			for _, i := range pair {
				s.Machine(i).Disk.SetSyncDelay(func() time.Duration { return time.Millisecond })
			}
			var joins sync.WaitGroup
			for at, i := range pair {
				joins.Go(func() {
					if _, err := s.TryChange(i, admin.Change{Action: admin.Join, Peer: s.Machine(pair[1-at]).PeerAddr}); err != nil {
						t.Errorf("the join of n%d failed: %v", i, err)
					}
				})
			}
			joins.Wait()
			wantOneCluster(t, s, 2)
		})
	}
}

func TestAGuestFollowsALoneNodeThatJoinsAnother(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 1}, func(t *testing.T, s *stage.Stage) {
		host, guest := lone(s), lone(s)
		held := s.Hold(stage.Match(rig.Is[*wire.Prepare]).From(guest))
		go func() { _, _ = s.TryChange(guest, admin.Change{Action: admin.Join, Peer: s.Machine(host).PeerAddr}) }()
		s.Await("the guest proposes itself", held)
		s.Change(host, admin.Change{Action: admin.Join, Peer: s.Machine(0).PeerAddr})
		held.Release()
		wantOneCluster(t, s, 3)
	})
}
