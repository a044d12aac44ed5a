package ring

import "slices"

// Partition numbers an arc of the ring, from 0.
type Partition uint16

// Placement says which nodes hold a partition. Its slices are shared: do not change them.
type Placement struct {
	// Owners may include removed nodes until the move finishes, so that a
	// majority of them keeps its size.
	Owners []NodeID
	// Next is the set of owners after the move, and nil unless the partition is moving.
	Next []NodeID
	// Since is the last epoch in which Owners or Next changed.
	Since Epoch
}

// Has reports whether id is in either set.
func (p Placement) Has(id NodeID) bool {
	return slices.Contains(p.Owners, id) || slices.Contains(p.Next, id)
}

// All returns the union of both sets, Owners first. It may be shared: do not change it.
func (p Placement) All() []NodeID {
	all := slices.Clip(p.Owners)
	for _, id := range p.Next {
		if !slices.Contains(p.Owners, id) {
			all = append(all, id)
		}
	}
	return all
}

// target returns the owners as they will be once nothing is moving.
func (p Placement) target() []NodeID {
	if p.Next != nil {
		return p.Next
	}
	return p.Owners
}

// Locate returns the partition whose arc holds hash. Only the high 32 bits count.
func (s *State) Locate(hash uint64) Partition {
	return Partition((hash >> 32) * uint64(len(s.placements)) >> 32)
}

// Placement returns the nodes that hold p. Nobody holds a partition beyond the last.
func (s *State) Placement(p Partition) Placement {
	if int(p) >= len(s.placements) {
		return Placement{}
	}
	pl := s.placements[p]
	// Without spare capacity, a caller's append cannot write to shared memory.
	return Placement{Owners: slices.Clip(pl.Owners), Next: slices.Clip(pl.Next), Since: pl.Since}
}

// Held returns, in order, the partitions that have id in either set.
func (s *State) Held(id NodeID) []Partition {
	var held []Partition
	for p, pl := range s.placements {
		if pl.Has(id) {
			held = append(held, Partition(p))
		}
	}
	return held
}

// Fallbacks returns the active members that do not hold p, in the order in which
// they first own a partition after it. Those that own nothing come last.
func (s *State) Fallbacks(p Partition) []NodeID {
	home := s.Placement(p)
	wanted := make([]bool, len(s.members))
	total := 0
	for i, m := range s.members {
		if m.Phase == Active && !home.Has(m.ID) {
			wanted[i] = true
			total++
		}
	}
	ids := make([]NodeID, 0, total)
	for step := 1; step < len(s.placements) && len(ids) < total; step++ {
		for _, id := range s.placements[(int(p)+step)%len(s.placements)].Owners {
			if i, ok := s.index[id]; ok && wanted[i] {
				wanted[i] = false
				ids = append(ids, id)
			}
		}
	}
	for i, m := range s.members {
		if wanted[i] {
			ids = append(ids, m.ID)
		}
	}
	return ids
}

// Sources says whom each next owner of a moving partition must run an exchange
// against: all of required, the departing owners, and enough of optional to make
// need in all. Removed nodes are in neither list. If p is not moving, all are zero.
func (s *State) Sources(p Partition) (required, optional []NodeID, need int) {
	pl := s.Placement(p)
	if pl.Next == nil {
		return nil, nil, 0
	}
	for _, id := range s.survivors(pl.Owners) {
		if slices.Contains(pl.Next, id) {
			optional = append(optional, id)
		} else {
			required = append(required, id)
		}
	}
	return required, optional, majority(pl.Owners)
}

// survivors returns a copy of ids without the removed nodes.
func (s *State) survivors(ids []NodeID) []NodeID {
	return slices.DeleteFunc(slices.Clone(ids), func(id NodeID) bool { return s.fates[id] == Removed })
}

// owns reports whether id is among any partition's Owners.
func (s *State) owns(id NodeID) bool {
	return slices.ContainsFunc(s.placements, func(p Placement) bool { return slices.Contains(p.Owners, id) })
}

func majority(ids []NodeID) int { return len(ids)/2 + 1 }

// sameSet compares two lists, neither of which repeats an ID.
func sameSet(a, b []NodeID) bool {
	return len(a) == len(b) && !slices.ContainsFunc(a, func(id NodeID) bool { return !slices.Contains(b, id) })
}

// Samples lists one partition for each different placement, whatever the order of its owners. The slice is shared.
func (s *State) Samples() []Partition { return s.topology.samples() }

func (s *State) findSamples() (samples []Partition) {
	seen := map[[2][MaxReplicas]NodeID]bool{}
	for p, placement := range s.placements {
		var sets [2][MaxReplicas]NodeID
		copy(sets[0][:], slices.Sorted(slices.Values(placement.Owners)))
		copy(sets[1][:], slices.Sorted(slices.Values(placement.Next)))
		if !seen[sets] {
			seen[sets], samples = true, append(samples, Partition(p))
		}
	}
	return samples
}
