package ring

import (
	"errors"
	"fmt"
	"slices"
)

// check verifies everything that the methods of a State rely on.
func (s *State) check() error {
	switch {
	case s.cluster == 0:
		return errors.New("the cluster ID is zero")
	case s.layout > s.epoch:
		return fmt.Errorf("the layout of epoch %d dates from epoch %d", s.epoch, s.layout)
	case s.lastLoss > s.layout:
		return fmt.Errorf("a member was lost in epoch %d, after the last change of members", s.lastLoss)
	case s.swept < 0 || s.horizon < 0:
		return errors.New("a sweep's time is negative")
	}
	if err := errors.Join(checkPartitions(len(s.placements)), checkReplicas(s.replicas), s.checkMembers(), s.checkUndo(), s.catalog.checkLimits()); err != nil {
		return err
	}
	copies := min(s.replicas, s.staying())
	for p, pl := range s.placements {
		if err := s.checkPlacement(pl, copies); err != nil {
			return fmt.Errorf("partition %d %w", p, err)
		}
	}
	return nil
}

func checkPartitions(n int) error {
	if n < 1 || n > MaxPartitions {
		return fmt.Errorf("%d partitions is out of range: use 1 to %d", n, MaxPartitions)
	}
	return nil
}

func checkReplicas(n int) error {
	if n < 1 || n > MaxReplicas {
		return fmt.Errorf("%d replicas is out of range: use 1 to %d", n, MaxReplicas)
	}
	return nil
}

func checkMember(m Member) error {
	if m.ID == 0 {
		return errors.New("the node ID is zero")
	}
	return m.Validate()
}

func (s *State) checkMembers() error {
	switch {
	case len(s.members) > MaxMembers || len(s.members)+len(s.fates) > maxIDs:
		return errors.New("there are too many nodes")
	case len(s.index) != len(s.members):
		return errors.New("two members have the same ID")
	case s.fates[0] != 0:
		return errors.New("a former member's ID is zero")
	case s.staying() == 0:
		return errors.New("no member stays")
	}
	for i, m := range s.members {
		if err := checkMember(m); err != nil {
			return err
		}
		switch {
		case m.Phase > Leaving:
			return fmt.Errorf("member %s is in the unknown %s", m.Name, m.Phase)
		case s.fates[m.ID] != 0:
			return fmt.Errorf("member %s is also a former member", m.Name)
		case i > 0 && s.members[i-1].Name == m.Name:
			return fmt.Errorf("two members are named %s", m.Name)
		}
	}
	return nil
}

func (s *State) checkUndo() error {
	for id, old := range s.undo.sites {
		m, ok := s.Member(id)
		m.Zone, m.Weight = old.zone, old.weight
		if !ok || m.Validate() != nil {
			return fmt.Errorf("the zone and weight that node %s had before the move are not valid", id)
		}
	}
	if s.undo.replicas == 0 {
		return nil
	}
	return checkReplicas(s.undo.replicas)
}

// checkPlacement also proves that there is a voter: some owner is a member, and no owner is joining.
func (s *State) checkPlacement(pl Placement, copies int) error {
	switch {
	case pl.Since == 0 || pl.Since > s.layout:
		return fmt.Errorf("dates from epoch %d, and the layout from epoch %d", pl.Since, s.layout)
	case len(pl.Owners) > MaxReplicas || len(pl.target()) != copies:
		return errors.New("has the wrong number of copies")
	case repeats(pl.Owners) || repeats(pl.Next):
		return errors.New("has two copies on one node")
	case sameSet(pl.Owners, pl.Next):
		return errors.New("is moving to where it is")
	}
	alive := 0
	for _, id := range pl.Owners {
		if m, ok := s.Member(id); ok && m.Phase != Joining {
			alive++
		} else if s.fates[id] != Removed || !s.undo.lost {
			return fmt.Errorf("cannot be owned by node %s", id)
		}
	}
	if alive < majority(pl.Owners) {
		return errors.New("has lost the majority of its owners")
	}
	for _, id := range pl.target() {
		if m, ok := s.Member(id); !ok || m.Phase == Leaving {
			return fmt.Errorf("would end up on node %s, which does not stay", id)
		}
	}
	return nil
}

func repeats(ids []NodeID) bool {
	for i, id := range ids {
		if slices.Contains(ids[:i], id) {
			return true
		}
	}
	return false
}
