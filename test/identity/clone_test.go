package identity

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/node"
	"github.com/kvd/kvd/test/internal/rig"
	"github.com/kvd/kvd/test/internal/stage"
)

// cloneOf returns a new machine with a copy of machine i's disk.
func cloneOf(s *stage.Stage, i int) int {
	clone := s.NewMachine()
	s.Machine(clone).Disk = s.Machine(i).Disk.Clone()
	return clone
}

// asIs starts a node with the name that its disk has, and no peer but those given.
func asIs(join ...string) func(*node.Settings) {
	return func(s *node.Settings) { s.Name, s.Join = "", join }
}

func refused(t *testing.T, s *stage.Stage, i int, edit func(*node.Settings), phrases ...string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	defer cancel()
	wantError(t, s.TryStart(ctx, i, edit), phrases...)
}

func wantError(t *testing.T, err error, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Fatalf("the node was not refused with %q: %v", phrase, err)
		}
	}
}

func TestCopiesOfARunningClusterAreRefusedAndChangeNothing(t *testing.T) {
	for _, nodes := range []int{1, 3} {
		stage.Run(t, stage.Config{Nodes: nodes}, func(t *testing.T, s *stage.Stage) {
			var clones []int
			for i := range nodes {
				stop(t, s, i)
				clones = append(clones, cloneOf(s, i))
			}
			for i := range nodes {
				s.Start(i)
			}
			for i, clone := range clones {
				refused(t, s, clone, asIs(s.Machine(clones[0]).PeerAddr), "already running at "+s.Machine(i).PeerAddr, "copy")
				s.Put(i, stage.Name(i), "new", stage.ByAll)
			}
			s.Until("no warning is left", func() bool { return nodes == 1 || s.Healthy() })
			if len(s.Running()) != nodes || s.Logged("old copy") {
				t.Errorf("the originals were disturbed: %v run", s.Running())
			}
		})
	}
}

func TestPeersRefuseACloneThatCannotSeeItsOriginal(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 3}, func(t *testing.T, s *stage.Stage) {
		clone := cloneOf(s, c)
		s.Net.Cut(stage.Name(clone), stage.Name(c))
		refused(t, s, clone, asIs(), "already running at "+s.Machine(c).PeerAddr)
		s.Put(a, "k", "new", stage.ByAll)
		if !s.Stores(c, "k") || s.Stores(clone, "k") {
			t.Error("the write went to the clone")
		}
	})
}

func TestPeersRefuseACloneThatAdvertisesItsOriginalsAddress(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 3}, func(t *testing.T, s *stage.Stage) {
		clone := cloneOf(s, c)
		s.Pass(time.Second)
		s.Net.Cut(stage.Name(clone), stage.Name(c))
		refused(t, s, clone, func(n *node.Settings) { n.Name, n.Advertise = "", s.Machine(c).PeerAddr }, "already running")
	})
}

func TestTheOriginalTakesItsPlaceBackFromAClone(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 3}, func(t *testing.T, s *stage.Stage) {
		clone := cloneOf(s, c)
		s.Pass(time.Second)
		s.Partition(c)
		s.Start(clone, asIs())
		// To its peers the member has moved. This write is on a and on the clone alone.
		s.Until("the clone counts", func() bool { return s.Warning(clone, "old-copy") == "" })
		s.Pass(10 * time.Second)
		s.Crash(b)
		s.Put(a, "k", "kept")

		s.Net.Heal()
		wantError(t, s.AwaitStop(time.Minute, clone), "already running")
		s.Start(b)
		s.Until("all is well", s.Healthy)
		s.Crash(a)
		s.Expect(s.Get(c, "k"), "kept")
	})
}

func TestMembersFindEachOtherAfterSwappingAddresses(t *testing.T) {
	// Each node gets the address that another had, or with -1 a new one.
	for name, gets := range map[string][]int{
		"two swap": {b, a}, "three rotate": {b, c, a}, "each takes one that is free": {-1, a, b},
	} {
		t.Run(name, func(t *testing.T) {
			stage.Run(t, stage.Config{Nodes: len(gets)}, func(_ *testing.T, s *stage.Stage) {
				s.Pass(5 * time.Second)
				addrs := map[int]string{-1: "127.0.9.9:8099"}
				for i := range gets {
					addrs[i] = s.Machine(i).PeerAddr
					s.Crash(i)
				}
				// First each runs alone for a while, which must not make it forget the way.
				for i, from := range gets {
					s.Machine(i).PeerAddr = addrs[from]
					s.Start(i, asIs())
					s.Pass(10 * time.Second)
					s.Crash(i)
				}
				for i := range gets {
					s.Start(i, asIs())
				}
				s.Pass(10 * time.Second)
				for i := range gets {
					s.Put(i, "k", stage.Name(i), stage.ByAll)
				}
			})
		})
	}
}
