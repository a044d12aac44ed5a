package ring

import (
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// eachPlan calls check with every plan made in a random history, overlapping moves included.
func eachPlan(t *rapid.T, check func(*State), partitions ...int) {
	c := newChanger(t)
	s := c.found(t, partitions...)
	check(s)
	for range 10 {
		next, err := c.draw(t, s, planning).apply(s)
		if err != nil || next == s {
			continue
		}
		s = next
		check(s)
		if rapid.Bool().Draw(t, "finish") {
			s = must(t)(s.Finish())
		}
	}
}

func TestPlansKeepToNodesZonesAndShares(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		eachPlan(t, func(s *State) {
			load, bounds := map[NodeID]int{}, zoneBounds(s)
			copies := min(s.Replicas(), len(stayers(s)))
			for p, pl := range s.placements {
				inZone := map[string]int{}
				nodes := slices.Compact(slices.Sorted(slices.Values(pl.target())))
				for _, id := range nodes {
					m, _ := s.Member(id)
					inZone[m.Zone]++
					load[id]++
				}
				if len(nodes) != copies || len(inZone) != min(copies, len(bounds)) {
					t.Fatalf("partition %d is on %v in zones %v; want %d copies over %d zones", p, nodes, inZone, copies, len(bounds))
				}
				for name, b := range bounds {
					if inZone[name] < b[0] || inZone[name] > b[1] {
						t.Fatalf("partition %d has %d copies in zone %q, want %v", p, inZone[name], name, b)
					}
				}
			}
			for id, share := range exactShares(s) {
				if math.Abs(float64(load[id])-share) > 1-slack {
					t.Fatalf("node %s holds %d partitions, and its share is %f", id, load[id], share)
				}
			}
		}, 256, 64, 100, 7, 1)
	})
}

func TestPlansCreateTheFewestCopiesPossible(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		eachPlan(t, func(s *State) {
			if got, want := created(s), fewestCopies(s); got != want {
				t.Fatalf("the plan creates %d copies, and the least possible is %d", got, want)
			}
		}, 16, 24, 5, 1)
	})
}

func TestPlanningAgainChangesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		eachPlan(t, func(s *State) {
			again := s.draft()
			again.plan()
			if must(t)(again.seal(s)).Layout() != s.Layout() {
				t.Fatalf("the plan %v became %v", s.placements, again.placements)
			}
		}, 32, 5)
	})
}

// A copy cannot go straight to a node whose share grew if that node holds the partition
// already. So where a node holds most partitions, the true minimum is the measure, as
// it is with several zones.
func TestInOneZoneAChangeMovesLittleMoreThanSharesGrow(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := &changer{zones: []string{""}, weights: []int{2, 3, 4}, last: 100}
		s := settled(t, 1, 1, 256, 3)
		s = must(t)(s.Update(c.member(t, 1)))
		for range rapid.IntRange(7, 15).Draw(t, "joiners") {
			s = must(t)(must(t)(s.Join(c.newcomer(t))).Finish())
		}
		for range 5 {
			next, err := c.draw(t, s, []string{"join", "leave", "remove", "replace", "update"}).apply(s)
			if err != nil {
				continue
			}
			growth, largest, before := 0.0, 0.0, exactShares(s)
			for id, share := range exactShares(next) {
				growth += max(0, share-before[id])
				largest = max(largest, share)
			}
			over := float64(created(next)) > 1.1*growth+float64(len(stayers(next)))
			if over && (largest < 256*2/3 || created(next) > fewestCopies(next)) {
				t.Fatalf("%d copies are created, and shares grow by %f", created(next), growth)
			}
			s = must(t)(next.Finish())
		}
	})
}

func TestFellowOwnersAreSpreadWidely(t *testing.T) {
	for _, c := range []struct{ nodes, zones, fellows int }{{12, 1, 11}, {12, 3, 8}, {30, 1, 18}, {30, 3, 14}, {100, 1, 9}} {
		grown := settled(t, 1, c.zones, 256, 3)
		atOnce := settled(t, c.nodes, c.zones, 256, 3)
		for _, m := range atOnce.Members() {
			grown = must(t)(must(t)(grown.Join(m)).Finish())
		}
		for _, s := range []*State{grown, atOnce} {
			for _, m := range s.Members() {
				var fellows []NodeID
				for _, p := range s.Held(m.ID) {
					fellows = append(fellows, s.Placement(p).Owners...)
				}
				slices.Sort(fellows)
				if n := len(slices.Compact(fellows)) - 1; n < c.fellows {
					t.Errorf("%+v: at epoch %d, %s has only %d fellows", c, s.Epoch(), m.Name, n)
				}
			}
		}
	}
}

func TestNoNodeIsAlwaysTheFirstOwner(t *testing.T) {
	first := map[NodeID]int{}
	for _, pl := range settled(t, 3, 1, 300, 3).placements {
		first[pl.Owners[0]]++
	}
	if min(first[1], first[2], first[3]) < 75 {
		t.Fatalf("first owners: %v", first)
	}
}
