package ring

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Found returns epoch 1 of a new cluster, whose founder is active and owns everything.
func Found(cluster ClusterID, founder Member, partitions, replicas int) (*State, error) {
	if err := errors.Join(checkPartitions(partitions), checkReplicas(replicas), checkMember(founder)); err != nil {
		return nil, fmt.Errorf("cannot found a cluster: %w", err)
	}
	before := &State{replicas: replicas, placements: make([]Placement, partitions), level: firstLevel, catalog: newCatalog(), history: newHistory(0)}
	return before.restart(cluster, founder)
}

// Recover founds a new cluster in which survivor is the only member and owns
// everything. Partitions, replicas, properties, tokens, sweep marks and fates carry over, and
// the epoch counts on. The other members become strangers, so they may join again.
func (s *State) Recover(cluster ClusterID, survivor NodeID) (*State, error) {
	m, ok := s.Member(survivor)
	switch {
	case !ok:
		return nil, fmt.Errorf("cannot recover: %w", s.notMember(survivor))
	case cluster != s.cluster:
		return s.restart(cluster, m)
	case len(s.members) == 1 && s.Settled():
		return s, nil
	}
	return nil, errors.New("cannot recover: the old members would take the new cluster for their own; give it a new ID")
}

func (s *State) restart(cluster ClusterID, only Member) (*State, error) {
	next := s.draft()
	next.cluster, next.layout = cluster, next.epoch
	only.Phase = Active
	next.setMembers([]Member{only})
	owners := []NodeID{only.ID}
	for p := range next.placements {
		next.placements[p] = Placement{Owners: owners, Since: next.epoch}
	}
	return next.seal(s)
}

// WithSweep records a finished sweep, which began when previous was the mark of the last. Neither time ever goes back.
func (s *State) WithSweep(previous, mark, horizon int64) (*State, error) {
	if mark <= s.swept && horizon <= s.horizon {
		return s, nil
	}
	if !s.Settled() {
		return nil, errors.New("cannot record the sweep: members or owners are changing; sweep again once they have settled")
	}
	next := s.successor()
	next.swept, next.horizon = max(mark, s.swept), max(horizon, s.horizon)
	if previous == s.swept { // one that overlaps the last has not spread what followed from that
		next.retained = s.retained.after(s, mark, next.horizon)
	}
	return next, nil
}

// successor starts the next epoch, for a change that leaves members and placements alone.
func (s *State) successor() *State {
	next := *s
	next.epoch++
	return &next
}

// draft starts the next epoch, for a change of members or placements. Their elements
// may be assigned to; maps and lists of IDs are shared with s, and must be replaced.
func (s *State) draft() *State {
	next := s.successor()
	next.members = slices.Clone(s.members)
	next.placements = slices.Clone(s.placements)
	return next
}

// seal finishes a draft of prev by recording in which epoch the layout and each placement last changed.
func (s *State) seal(prev *State) (*State, error) {
	if !slices.Equal(s.members, prev.members) {
		s.layout = s.epoch
	}
	for p, old := range prev.placements {
		pl := &s.placements[p]
		if !sameSet(pl.Owners, old.Owners) || !sameSet(pl.Next, old.Next) {
			pl.Since, s.layout = s.epoch, s.epoch
		}
	}
	if !s.Moving() && s.count(Joining) == 0 {
		s.undo = undo{}
	}
	// A chosen state that its voters refused to decode would end agreement for good.
	if err := s.check(); err != nil {
		return nil, fmt.Errorf("cannot make epoch %d: %w", s.epoch, err)
	}
	s.noteTopology()
	return s, nil
}

// setMembers takes ownership of members.
func (s *State) setMembers(members []Member) {
	slices.SortFunc(members, func(a, b Member) int { return strings.Compare(a.Name, b.Name) })
	s.members = members
	s.index = make(map[NodeID]int, len(members))
	for i, m := range members {
		s.index[m.ID] = i
	}
}

// notMember explains why id is not a member.
func (s *State) notMember(id NodeID) error {
	switch s.fates[id] {
	case Left:
		return fmt.Errorf("node %s has left the cluster, and an ID never returns; start it with an empty data directory to join as a new node", id)
	case Removed:
		return fmt.Errorf("node %s was removed from the cluster, and an ID never returns; start it with an empty data directory to join as a new node", id)
	}
	return fmt.Errorf("node %s is not a member; see kvd status for those that are", id)
}

// with returns a copy of m in which key has value.
func with[K comparable, V any](m map[K]V, key K, value V) map[K]V {
	out := make(map[K]V, len(m)+1)
	maps.Copy(out, m)
	out[key] = value
	return out
}

// without returns a copy of m that lacks key.
func without[K comparable, V any](m map[K]V, key K) map[K]V {
	out := maps.Clone(m)
	delete(out, key)
	return out
}
