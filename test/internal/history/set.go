package history

import (
	"maps"
	"slices"
	"time"
)

// A SetOp is an operation on a set: a Put is one try of an addition, a Delete one try of a removal, and
// a Get shows the members as its Values. A removal's Basis is the ID of the SetOp whose context it carried.
type SetOp struct {
	Op
	// Member is empty in a removal of all.
	Member string
}

// A change is an addition or a removal, with all its tries.
type change struct {
	SetOp
	// began is the start of the first try that may have applied, and held the end of the first that a majority acknowledged.
	began, held time.Duration
	// A removal has seen no addition that began after sawUntil, and all that were held before sawAll.
	sawUntil, sawAll time.Duration
	// basis is the read that gave a removal its context. It is nil if what that showed cannot be relied on.
	basis *SetOp
}

func (h History) checkSet(ops []SetOp) *Violation {
	reads, tries := map[int]*SetOp{}, map[string][]SetOp{}
	for _, op := range ops {
		if op.Kind == Get && op.Outcome == OK {
			reads[op.ID] = &op
		} else if op.Kind != Get && op.Outcome != NotApplied {
			tries[op.Write] = append(tries[op.Write], op)
		}
	}
	additions, removals := map[string][]change{}, map[string][]change{}
	for _, name := range slices.Sorted(maps.Keys(tries)) {
		if c := h.changeOf(tries[name], reads); c.Kind == Put {
			additions[c.Member] = append(additions[c.Member], c)
		} else {
			removals[c.Member] = append(removals[c.Member], c)
		}
	}
	added := slices.Sorted(maps.Keys(additions))
	for _, id := range slices.Sorted(maps.Keys(reads)) {
		for _, member := range slices.Concat(added, reads[id].Values) {
			if v := checkMember(*reads[id], member, additions[member], slices.Concat(removals[member], removals[""])); v != nil {
				return v
			}
		}
	}
	return nil
}

func (h History) changeOf(tries []SetOp, reads map[int]*SetOp) change {
	c, strong := change{SetOp: tries[0], began: never, held: never}, true
	for _, try := range tries {
		c.began, c.sawUntil, strong = min(c.began, try.Start), max(c.sawUntil, try.End), strong && try.Majority
		if try.Outcome == Unanswered {
			c.sawUntil = never
		}
		if try.Outcome == OK && try.Majority {
			c.held = min(c.held, try.End)
		}
	}
	switch basis := reads[c.Basis]; {
	case basis != nil && basis.Majority:
		c.sawUntil, c.sawAll, c.basis = basis.End, basis.Start, basis
	case basis != nil && h.LostCopies:
		c.sawUntil = basis.End
	case basis != nil:
		c.sawUntil, c.basis = basis.End, basis
	// Without a context each try reads for itself, unless it finds the receipt of another.
	case strong && h.LostCopies:
		c.sawAll = c.began
	case strong:
		c.sawUntil, c.sawAll = min(c.sawUntil, c.held), c.began
	}
	return c
}

// checkMember holds a read to the rule that an addition lasts until a removal that has seen it, and no longer.
func checkMember(read SetOp, member string, additions, removals []change) *Violation {
	shown := slices.Contains(read.Values, member)
	possible := begunBy(additions, read.End)
	switch {
	case shown && len(possible) == 0:
		return violation(Phantom, []Op{read.Op}, "the set has %q, which nobody had added", member)
	case !read.Majority:
		return nil
	}
	ops := []Op{read.Op}
	for _, a := range possible {
		if !shown && a.held < read.Start && !slices.ContainsFunc(begunBy(removals, read.End), func(r change) bool { return a.began <= r.sawUntil }) {
			return violation(Lost, []Op{read.Op, a.Op}, "the set lacks %q", member)
		}
		if i := slices.IndexFunc(removals, func(r change) bool { return r.held < read.Start && r.hasSeen(a, additions) }); i >= 0 {
			ops = append(ops, a.Op, removals[i].Op)
		}
	}
	if shown && len(ops) == 1+2*len(possible) {
		return violation(Resurrected, ops, "the set has %q, though each addition of it had been removed", member)
	}
	return nil
}

// hasSeen reports whether a removal has certainly seen one of a member's additions.
func (c change) hasSeen(a change, additions []change) bool {
	only := a.began <= c.sawUntil && len(begunBy(additions, c.sawUntil)) == 1
	return a.held < c.sawAll || only && c.basis != nil && slices.Contains(c.basis.Values, a.Member)
}

func begunBy(changes []change, at time.Duration) []change {
	return slices.DeleteFunc(slices.Clone(changes), func(c change) bool { return c.began > at })
}
