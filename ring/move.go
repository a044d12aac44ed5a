package ring

import (
	"cmp"
	"fmt"
	"slices"
)

// SetReplicas changes the number of copies wanted.
func (s *State) SetReplicas(n int) (*State, error) {
	if err := checkReplicas(n); err != nil {
		return nil, fmt.Errorf("cannot set replicas: %w", err)
	}
	if n == s.replicas {
		return s, nil
	}
	next := s.draft()
	next.replicas, next.undo.replicas = n, cmp.Or(s.undo.replicas, s.replicas)
	next.plan()
	return next.seal(s)
}

// Finish makes every Next the Owners, and every joiner active. The caller must know
// that the next owners of this very layout have their data.
func (s *State) Finish() (*State, error) {
	if !s.Moving() && s.count(Joining) == 0 {
		return s, nil
	}
	next := s.draft()
	for p, pl := range s.placements {
		next.placements[p].Owners, next.placements[p].Next = pl.target(), nil
	}
	for i, m := range s.members {
		if m.Phase == Joining {
			next.members[i].Phase = Active
		}
	}
	return next.seal(s)
}

// Cancel turns the move back: joiners are removed, leavers that still own something
// stay, and replicas, zones and weights are as before it.
//
// A removal cannot be cancelled, so its copies are planned anew on the members that
// remain. That holds for a replacement too: the newcomer goes like any joiner, even
// if fewer members than replicas remain, because it may be the newcomer that died.
func (s *State) Cancel() (*State, error) {
	next := s.draft()
	next.replicas = cmp.Or(s.undo.replicas, s.replicas)
	next.undo = undo{lost: s.undo.lost}
	for i, m := range s.members {
		if old, ok := s.undo.sites[m.ID]; ok {
			next.members[i].Zone, next.members[i].Weight = old.zone, old.weight
		}
		if m.Phase == Leaving && s.owns(m.ID) {
			next.members[i].Phase = Active
		}
	}
	for _, m := range s.members {
		if m.Phase == Joining {
			next.drop(m.ID, Removed)
		}
	}
	same := next.replicas == s.replicas && slices.Equal(next.members, s.members)
	switch {
	case same && (s.undo.lost || !s.Moving()):
		return s, nil
	case s.undo.lost:
		next.plan()
	default:
		for p := range next.placements {
			next.placements[p].Next = nil
		}
	}
	return next.seal(s)
}

// plan points every partition of a draft at its best owners.
func (s *State) plan() {
	staying := slices.DeleteFunc(s.Members(), func(m Member) bool { return m.Phase == Leaving })
	for p, target := range place(staying, min(s.replicas, len(staying)), s.placements) {
		pl := &s.placements[p]
		switch {
		case len(pl.Owners) == 0:
			// There is nobody to copy from. These nodes take the only copies of new
			// writes from now on, so Cancel must not drop them as joiners.
			pl.Owners, pl.Next = target, nil
			for _, id := range target {
				s.members[s.index[id]].Phase = Active
			}
		case sameSet(target, pl.Owners):
			pl.Next = nil
		default:
			pl.Next = target
		}
	}
}
