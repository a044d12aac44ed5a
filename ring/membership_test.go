package ring

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestRefusals(t *testing.T) {
	ok := must(t)
	one, three := settled(t, 1, 1, 8, 3), settled(t, 3, 1, 8, 3)
	removed := ok(three.Remove(3, true))
	joining := ok(one.Join(node(2)))
	handing := ok(joining.Leave(1, true))

	refused(t, "cannot leave: 2 members would remain for 3 replicas; add a node or pass --force")(three.Leave(1, false))
	refused(t, "2 members would remain")(three.Remove(1, false))
	refused(t, "--replace n1")(three.Join(Member{ID: 9, Name: "n1", Weight: 1}))
	refused(t, "already named n1")(three.Update(Member{ID: 2, Name: "n1", Weight: 1}))
	refused(t, "weight 0")(three.Update(Member{ID: 2, Name: "n2"}))
	refused(t, "ID is zero")(three.Join(node(0)))
	refused(t, "never returns")(removed.Join(node(3)))
	refused(t, "never returns")(ok(joining.Leave(2, false)).Join(node(2)))
	refused(t, "not a member")(three.Leave(9, true))
	refused(t, "not a member")(three.Remove(9, true))
	refused(t, "not a member")(three.Replace(9, node(4), true))
	refused(t, "a member already")(three.Replace(1, node(2), true))
	refused(t, "8 partitions would be left without a majority")(removed.Replace(2, node(4), false))
	refused(t, "no member would remain")(one.Remove(1, true))
	refused(t, "add a node")(one.Leave(1, true))
	refused(t, "no voter")(joining.Remove(1, true))
	refused(t, "no voter")(one.Replace(1, node(2), true))
	refused(t, "cancel the move")(handing.Remove(2, true))
	refused(t, "must leave first")(three.Depart(1))
	refused(t, "still holds 8 partitions")(handing.Depart(1))
	refused(t, "out of range")(three.SetReplicas(MaxReplicas + 1))
	refused(t, "out of range")(Found(7, node(1), MaxPartitions+1, 3))
	refused(t, "cluster ID is zero")(Found(0, node(1), 8, 3))
	refused(t, "once they have settled")(joining.WithSweep(joining.Swept(), 2, 1))
	refused(t, "maximum of 1024 members")(settled(t, MaxMembers, 1, 1, 1).Join(node(5000)))
}

func TestAJoinerWithoutAPartitionStillFinishes(t *testing.T) {
	s := must(t)(settled(t, 1, 1, 1, 1).Join(node(2)))
	if s.Moving() || s.Settled() || len(s.Voters()) != 1 {
		t.Fatalf("moving %v, settled %v, voters %v", s.Moving(), s.Settled(), s.Voters())
	}
	if s = must(t)(s.Finish()); !s.Settled() || len(s.Voters()) != 2 {
		t.Fatalf("members: %v", s.Members())
	}
}

func TestAReplacementGetsExactlyTheOldCopies(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := newChanger(t).found(t, 64, 7)
		if len(s.Members()) == 1 {
			s = must(t)(must(t)(s.Join(node(50))).Finish())
		}
		old := rapid.SampledFrom(s.Members()).Draw(t, "old")
		heir := old
		heir.ID = 99
		next := must(t)(s.Replace(old.ID, heir, true))
		if !slices.Equal(next.Held(99), s.Held(old.ID)) || created(next) > len(s.Held(old.ID)) {
			t.Fatalf("%v became %v, creating %d copies", s.Held(old.ID), next.Held(99), created(next))
		}
	})
}

func TestCancellingAReplacementKeepsTheRemoval(t *testing.T) {
	ok := must(t)
	s := ok(ok(settled(t, 3, 1, 4, 3).Replace(3, node(4), false)).Cancel())
	pl := s.Placement(0)
	if s.Fate(3) != Removed || s.Fate(4) != Removed || !sameSet(pl.Owners, []NodeID{1, 2, 3}) || !sameSet(pl.Next, []NodeID{1, 2}) {
		t.Fatalf("members %v, placement %v", s.Members(), pl)
	}
}

func TestCancelRebuildsPartitionsThatLostTheirMajority(t *testing.T) {
	ok := must(t)
	s := ok(settled(t, 4, 1, 16, 2).Remove(4, true))
	s = ok(ok(s.Join(node(5))).Cancel())
	for _, pl := range s.placements {
		if pl.Has(4) || pl.Has(5) || len(pl.target()) != 2 {
			t.Fatalf("placement %v", pl)
		}
	}
}

func TestAJoinerThatInheritsALostPartitionCannotBeCancelled(t *testing.T) {
	ok := must(t)
	s := ok(ok(settled(t, 2, 1, 4, 1).Replace(2, node(3), true)).Cancel())
	if !s.Settled() || len(s.Held(3)) != 2 {
		t.Fatalf("members %v, placements %v", s.Members(), s.placements)
	}
}

func TestRecover(t *testing.T) {
	ok := must(t)
	old := ok(ok(settled(t, 4, 1, 8, 3).WithSweep(0, 20, 10)).WithProps(Scope{Type: "t"}, map[string]string{}))
	old = ok(ok(old.Remove(4, false)).Leave(2, true))
	refused(t, "new ID")(old.Recover(old.Cluster(), 2))
	refused(t, "was removed")(old.Recover(8, 4))

	s := ok(old.Recover(8, 2))
	_, kept := s.Props(Scope{Type: "t"})
	if s.Cluster() != 8 || s.Epoch() != old.Epoch()+1 || !s.Settled() || len(s.Members()) != 1 || len(s.Held(2)) != 8 ||
		s.Replicas() != 3 || s.Swept() != 20 || s.Horizon() != 10 || !kept {
		t.Fatalf("recovered %+v", s)
	}
	if ok(s.Recover(8, 2)) != s {
		t.Fatal("recovering twice made another epoch")
	}
	ok(s.Join(node(1)))
	refused(t, "never returns")(s.Join(node(4)))
}
