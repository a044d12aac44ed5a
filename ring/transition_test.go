package ring

import (
	"bytes"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestTransitionsKeepTheirInvariants(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := newChanger(t)
		s := c.found(t, 12, 3, 1)
		for range 40 {
			ch := c.draw(t, s, slices.Concat(planning, others))
			before := encoded(t, s)
			next, err := ch.apply(s)
			if !bytes.Equal(before, encoded(t, s)) {
				t.Fatalf("%s changed its receiver", ch.name)
			}
			if err != nil {
				// A refusal by seal would mean that a transition had built a broken state.
				refused(t, "cannot "+ch.verb())(next, err)
				continue
			}
			if again := must(t)(ch.apply(next)); again != next {
				t.Fatalf("%s is not idempotent", ch.name)
			}
			if elsewhere := must(t)(ch.apply(decoded(t, before))); !bytes.Equal(encoded(t, elsewhere), encoded(t, next)) {
				t.Fatalf("%s gives another result on a decoded state", ch.name)
			}
			if next != s {
				checkEpochs(t, s, next)
				checkMembers(t, s, next)
				checkOwners(t, ch.name, s, next)
			}
			s = next
		}
		s = must(t)(s.Finish())
		for _, m := range s.Members() {
			if m.Phase == Leaving {
				s = must(t)(s.Depart(m.ID))
			}
		}
		if !s.Settled() {
			t.Fatalf("finishing and departing did not settle the cluster")
		}
	})
}

// verb is how the change's refusals begin, after "cannot".
func (c change) verb() string {
	if c.name == "sweep" {
		return "record the sweep"
	}
	return c.name
}

func checkEpochs(t *rapid.T, s, next *State) {
	layout := s.Layout()
	if !slices.Equal(s.Members(), next.Members()) {
		layout = next.Epoch()
	}
	for p, old := range s.placements {
		pl, since := next.placements[p], old.Since
		if !slices.Equal(old.Owners, pl.Owners) || !slices.Equal(old.Next, pl.Next) {
			since, layout = next.Epoch(), next.Epoch()
		}
		if pl.Since != since {
			t.Fatalf("%v became %v at epoch %d", old, pl, next.Epoch())
		}
	}
	if next.Epoch() != s.Epoch()+1 || next.Layout() != layout {
		t.Fatalf("epoch %d led to %d with layout %d, want layout %d", s.Epoch(), next.Epoch(), next.Layout(), layout)
	}
	if next.Swept() < s.Swept() || next.Horizon() < s.Horizon() {
		t.Fatalf("the sweep went back")
	}
}

func checkMembers(t *rapid.T, s, next *State) {
	for id, fate := range s.fates {
		if next.Fate(id) != fate {
			t.Fatalf("the fate of %s changed", id)
		}
	}
	for _, m := range s.Members() {
		if _, member := next.Member(m.ID); member == (next.Fate(m.ID) != 0) {
			t.Fatalf("%s must be either a member or a former one", m.Name)
		}
		if next.Fate(m.ID) == Left && len(next.Held(m.ID)) > 0 {
			t.Fatalf("%s left with copies", m.Name)
		}
	}
	if len(next.Voters()) == 0 || len(stayers(next)) == 0 {
		t.Fatalf("no voter, or nobody stays: %v", next.Members())
	}
}

func checkOwners(t *rapid.T, name string, s, next *State) {
	for p, old := range s.placements {
		pl, alive := next.placements[p], next.survivors(old.Owners)
		want := old.Owners
		switch {
		case name == "finish":
			want = old.target()
		case len(alive) == 0:
			want = pl.target()
		case 2*len(alive) <= len(old.Owners):
			want = alive
		}
		if !slices.Equal(pl.Owners, want) {
			t.Fatalf("%s turned %v into %v, want owners %v", name, old, pl, want)
		}
		required, optional, need := next.Sources(Partition(p))
		if pl.Next != nil && (2*need <= len(pl.Owners) || len(required)+len(optional) < need) {
			t.Fatalf("%v cannot finish: it needs %d of %v and %v", pl, need, required, optional)
		}
	}
}

func TestCancelRestoresTheStateBeforeTheMove(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := newChanger(t)
		start := c.found(t, 32, 8)
		s := start
		for range rapid.IntRange(1, 6).Draw(t, "changes") {
			next, err := c.draw(t, s, []string{"join", "leave", "update", "replicas"}).apply(s)
			// A change that leaves nothing to move has taken effect, and is beyond Cancel.
			if err == nil && next.Moving() {
				s = next
			}
		}
		s = must(t)(s.Cancel())
		want := start.Members()
		for i, m := range want {
			if now, _ := s.Member(m.ID); now.Phase == Leaving && len(start.Held(m.ID)) == 0 {
				want[i].Phase = Leaving
			}
		}
		if s.Moving() || s.Replicas() != start.Replicas() || !slices.Equal(s.Members(), want) {
			t.Fatalf("got %d replicas on %v, want %d on %v", s.Replicas(), s.Members(), start.Replicas(), want)
		}
	})
}
