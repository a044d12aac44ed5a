// Package ring owns the cluster state: who the members are, which of them hold
// each partition, and where the partitions are moving.
//
// A [State] is an immutable value, safe for any number of goroutines. Each
// transition returns the state of the next epoch, or the same pointer when there
// is nothing to do, so repeating one that was already chosen is harmless. The
// package does no I/O and does not decide which state is chosen.
//
// Two epochs share all that they have in common, and a [Delta] holds the rest.
//
// There is one move at a time, for the whole ring. Every change of members,
// zones, weights or replicas plans that move afresh from the current owners.
package ring

import "slices"

// Limits on the shape of a cluster.
const (
	MaxPartitions = 4096
	MaxReplicas   = 9
	MaxMembers    = 1024
)

// maxIDs bounds the members and former members together, because no ID is ever forgotten.
const maxIDs = 1 << 16

// Epoch numbers the states of a cluster, from 1.
type Epoch uint64

// State is the cluster state at one epoch. Get one from [Found], a transition,
// [State.Apply] or [State.UnmarshalBinary].
type State struct {
	cluster        ClusterID
	epoch, layout  Epoch
	lastLoss       Epoch // of the last removal that may have lost acknowledged writes
	replicas       int
	members        []Member       // sorted by name
	index          map[NodeID]int // into members
	fates          map[NodeID]Fate
	placements     []Placement
	undo           undo
	topology       topology
	catalog        catalog
	history        history
	level          Level
	swept, horizon int64
	retained       Retained
}

// undo is what Cancel needs to know about the time before the move.
type undo struct {
	replicas int             // zero if unchanged
	sites    map[NodeID]site // of the members that were updated
	lost     bool            // an owner was removed, so the old owners will no longer do
}

// site is the part of a member that placement depends on.
type site struct {
	zone   string
	weight int
}

// Cluster returns the cluster's ID.
func (s *State) Cluster() ClusterID { return s.cluster }

// Epoch returns this state's number.
func (s *State) Epoch() Epoch { return s.epoch }

// Layout returns the last epoch in which a member, a phase or a placement changed.
func (s *State) Layout() Epoch { return s.layout }

// Replicas returns the number of copies wanted; while it changes, the new one.
// A cluster with fewer members keeps one copy on each.
func (s *State) Replicas() int { return s.replicas }

// Partitions returns the number of partitions, which never changes.
func (s *State) Partitions() int { return len(s.placements) }

// Members returns a copy of the members, sorted by name.
func (s *State) Members() []Member { return slices.Clone(s.members) }

// Size returns the number of members.
func (s *State) Size() int { return len(s.members) }

// Member returns the member with the given ID.
func (s *State) Member(id NodeID) (Member, bool) {
	i, ok := s.index[id]
	if !ok {
		return Member{}, false
	}
	return s.members[i], true
}

// Named returns the member with the given name.
func (s *State) Named(name string) (Member, bool) {
	for _, m := range s.members {
		if m.Name == name {
			return m, true
		}
	}
	return Member{}, false
}

// Voters returns the members that choose the next epoch: the active and the leaving.
func (s *State) Voters() []NodeID {
	ids := make([]NodeID, 0, len(s.members))
	for _, m := range s.members {
		if m.Phase != Joining {
			ids = append(ids, m.ID)
		}
	}
	return ids
}

// Fate returns how a node stopped being a member, or zero if it has not.
func (s *State) Fate(id NodeID) Fate { return s.fates[id] }

// MayFollow reports whether s could have been reached from an earlier state: every
// member of that is still one or has a fate, and no fate or sweep has been undone.
func (s *State) MayFollow(earlier *State) bool {
	for _, m := range earlier.members {
		if _, member := s.index[m.ID]; !member && s.fates[m.ID] == 0 {
			return false
		}
	}
	return len(s.fates) >= len(earlier.fates) && s.swept >= earlier.swept
}

// Moving reports whether any partition is moving.
func (s *State) Moving() bool {
	return slices.ContainsFunc(s.placements, func(p Placement) bool { return p.Next != nil })
}

// Settled reports whether no partition is moving and every member is active.
func (s *State) Settled() bool { return s.count(Active) == len(s.members) && !s.Moving() }

// Swept returns the mark of the last finished sweep, or zero before the first.
func (s *State) Swept() int64 { return s.swept }

// Horizon returns the time before which things may be forgotten.
func (s *State) Horizon() int64 { return s.horizon }

func (s *State) count(phase Phase) int {
	n := 0
	for _, m := range s.members {
		if m.Phase == phase {
			n++
		}
	}
	return n
}

// staying counts the members that copies may be placed on.
func (s *State) staying() int { return len(s.members) - s.count(Leaving) }
