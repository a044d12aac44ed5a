package ring

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// Join adds m as a joiner and plans its share. It does nothing if m's ID is a member already.
func (s *State) Join(m Member) (*State, error) {
	if _, ok := s.index[m.ID]; ok {
		return s, nil
	}
	next := s.draft()
	if err := next.admit(m); err != nil {
		return nil, fmt.Errorf("cannot join: %w", err)
	}
	next.plan()
	return next.seal(s)
}

// Update changes the name, zone and weight of the member with m's ID.
func (s *State) Update(m Member) (*State, error) {
	old, ok := s.Member(m.ID)
	if !ok {
		return nil, fmt.Errorf("cannot update: %w", s.notMember(m.ID))
	}
	m.Phase = old.Phase
	if m == old {
		return s, nil
	}
	if err := m.Validate(); err != nil {
		return nil, fmt.Errorf("cannot update %s: %w", old.Name, err)
	}
	if other, taken := s.Named(m.Name); taken && other.ID != m.ID {
		return nil, fmt.Errorf("cannot rename %s: node %s is already named %s; choose another name", old.Name, other.ID, m.Name)
	}
	next := s.draft()
	next.members[s.index[m.ID]] = m
	next.setMembers(next.members)
	if m.Zone != old.Zone || m.Weight != old.Weight {
		if _, updated := s.undo.sites[m.ID]; !updated {
			next.undo.sites = with(s.undo.sites, m.ID, site{old.Zone, old.Weight})
		}
		next.plan()
	}
	return next.seal(s)
}

// Leave starts moving a member's copies away; [State.Depart] ends its stay. A joiner
// has left at once. It takes force to go on with fewer members than replicas.
func (s *State) Leave(id NodeID, force bool) (*State, error) {
	m, ok := s.Member(id)
	switch {
	case m.Phase == Leaving, s.fates[id] == Left:
		return s, nil
	case !ok:
		return nil, fmt.Errorf("cannot leave: %w", s.notMember(id))
	}
	next := s.draft()
	if m.Phase == Joining {
		next.drop(id, Left)
	} else {
		next.members[s.index[id]].Phase = Leaving
	}
	if err := next.checkRemainder(force || m.Phase == Joining); err != nil {
		return nil, fmt.Errorf("cannot leave: %w", err)
	}
	next.plan()
	return next.seal(s)
}

// Depart ends the stay of a leaving member that holds nothing.
func (s *State) Depart(id NodeID) (*State, error) {
	m, ok := s.Member(id)
	switch {
	case s.fates[id] == Left:
		return s, nil
	case !ok:
		return nil, fmt.Errorf("cannot depart: %w", s.notMember(id))
	case m.Phase != Leaving:
		return nil, fmt.Errorf("cannot depart: %s is %s; it must leave first", m.Name, m.Phase)
	case s.owns(id):
		return nil, fmt.Errorf("cannot depart: %s still holds %s; wait for the move to finish", m.Name, counted(len(s.Held(id)), "partition"))
	}
	next := s.draft()
	next.drop(id, Left)
	return next.seal(s)
}

// Remove gives a member up and plans new copies from the survivors. It takes force
// to go on with fewer members than replicas, or when a partition would lose the
// majority of its owners. The survivors then become its only owners; with none, it
// starts empty on its planned owners, and a joiner among those is active at once.
func (s *State) Remove(id NodeID, force bool) (*State, error) { return s.remove(id, force, false) }

// RemoveAtALoss is Remove by force, for a member that the caller knows may be the only one with some acknowledged writes.
func (s *State) RemoveAtALoss(id NodeID) (*State, error) { return s.remove(id, true, true) }

func (s *State) remove(id NodeID, force, loss bool) (*State, error) {
	m, ok := s.Member(id)
	switch {
	case s.fates[id] != 0:
		return s, nil
	case !ok:
		return nil, fmt.Errorf("cannot remove: %w", s.notMember(id))
	}
	next := s.draft()
	next.drop(id, Removed)
	if loss {
		next.lastLoss = next.epoch
	}
	if err := next.checkRemainder(force || m.Phase != Active); err != nil {
		return nil, fmt.Errorf("cannot remove %s: %w", m.Name, err)
	}
	if err := next.pruneOwners(force); err != nil {
		return nil, fmt.Errorf("cannot remove %s: %w", m.Name, err)
	}
	next.plan()
	return next.seal(s)
}

// Replace removes old and joins m in one epoch. The newcomer may take the old name,
// and gets the old copies as far as its zone and weight allow. As with
// [State.Remove], a partition that loses the majority of its owners takes force.
func (s *State) Replace(old NodeID, m Member, force bool) (*State, error) {
	dead, present := s.Member(old)
	_, joined := s.index[m.ID]
	switch {
	case !present && s.fates[old] == 0:
		return nil, fmt.Errorf("cannot replace: %w", s.notMember(old))
	case !present:
		return s.Join(m)
	case joined:
		return nil, fmt.Errorf("cannot replace %s: node %s is a member already; start the replacement with an empty data directory", dead.Name, m.ID)
	}
	next := s.draft()
	next.drop(old, Removed)
	if err := next.admit(m); err != nil {
		return nil, fmt.Errorf("cannot replace %s: %w", dead.Name, err)
	}
	if err := next.checkRemainder(true); err != nil {
		return nil, fmt.Errorf("cannot replace %s: %w", dead.Name, err)
	}
	// Planning keeps to the previous plan where it can, so write the newcomer into that.
	for p, pl := range next.placements {
		if i := slices.Index(pl.target(), old); i >= 0 {
			next.placements[p].Next = slices.Clone(pl.target())
			next.placements[p].Next[i] = m.ID
		}
	}
	if err := next.pruneOwners(force); err != nil {
		return nil, fmt.Errorf("cannot replace %s: %w", dead.Name, err)
	}
	next.plan()
	return next.seal(s)
}

// admit adds a joiner to a draft.
func (s *State) admit(m Member) error {
	if err := checkMember(m); err != nil {
		return err
	}
	other, taken := s.Named(m.Name)
	switch {
	case s.fates[m.ID] != 0:
		return s.notMember(m.ID)
	case taken:
		return fmt.Errorf("node %s is already named %s; choose another name, or pass --replace %s if that node is gone for good", other.ID, m.Name, m.Name)
	case len(s.members) >= MaxMembers:
		return fmt.Errorf("the cluster has the maximum of %d members; let one leave first", MaxMembers)
	case len(s.members)+len(s.fates) >= maxIDs:
		return fmt.Errorf("the cluster has known the maximum of %d nodes; copy its data to a new cluster", maxIDs)
	}
	m.Phase = Joining
	s.setMembers(append(s.members, m))
	return nil
}

// drop takes a member off a draft's list. It stays among the Owners.
func (s *State) drop(id NodeID, fate Fate) {
	s.setMembers(slices.DeleteFunc(s.members, func(m Member) bool { return m.ID == id }))
	s.fates = with(s.fates, id, fate)
	s.undo.sites = without(s.undo.sites, id)
	s.undo.lost = s.undo.lost || s.owns(id)
}

// checkRemainder fails if a draft has too few members left.
func (s *State) checkRemainder(allowFewer bool) error {
	staying := s.staying()
	switch {
	case staying == 0 && len(s.members) > 0:
		return errors.New("every other member is leaving; add a node or cancel the move")
	case staying == 0:
		return errors.New("no member would remain; add a node first")
	case len(s.Voters()) == 0:
		return errors.New("no voter would remain; let another node finish joining first")
	case staying < s.replicas && !allowFewer:
		return fmt.Errorf("%s would remain for %d replicas; add a node or pass --force", counted(staying, "member"), s.replicas)
	}
	return nil
}

// pruneOwners takes the removed nodes out of each set of Owners that has lost its majority.
// For example, the owners a, b and c become just c once a and b are both removed.
func (s *State) pruneOwners(force bool) error {
	pruned := 0
	for p, pl := range s.placements {
		if alive := s.survivors(pl.Owners); len(alive) < majority(pl.Owners) {
			s.placements[p].Owners = alive
			pruned++
			// Of an even number of owners, half still have all that a majority had. That holds only once.
			if 2*len(alive) < len(pl.Owners) || len(pl.Owners) < cmp.Or(s.undo.replicas, s.replicas) {
				s.lastLoss = s.epoch
			}
		}
	}
	if pruned > 0 && !force {
		return fmt.Errorf("%s would be left without a majority of owners, so acknowledged writes may be lost; bring the node back or pass --force", counted(pruned, "partition"))
	}
	return nil
}

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
