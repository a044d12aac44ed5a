package ring

import (
	"cmp"
	"slices"
)

// span is a range of counts, both ends included.
type span struct{ lo, hi int }

// zone is a group of members that may fail together.
type zone struct {
	members []int // positions in the list being planned for
	copies  span  // of any one partition
}

// shareAmongZones groups members into zones, and deals a partition's copies to the zones in
// rounds. Every zone with a node to spare takes part in a full round; which of them
// get the copies of an incomplete last round is left open.
func shareAmongZones(members []Member, copies int) []zone {
	var zones []zone
	named := map[string]int{}
	for i, m := range members {
		z, ok := named[m.Zone]
		if !ok {
			z, named[m.Zone] = len(zones), len(zones)
			zones = append(zones, zone{})
		}
		zones[z].members = append(zones[z].members, i)
	}
	for copies > 0 {
		var open []*span
		for z := range zones {
			if zones[z].copies.hi < len(zones[z].members) {
				open = append(open, &zones[z].copies)
			}
		}
		for _, c := range open {
			c.hi++
			if len(open) <= copies {
				c.lo++
			}
		}
		copies -= len(open)
	}
	return zones
}

// shares returns how many partitions each member should hold: its exact share,
// rounded down and up. Shares follow the weights, except that a node holds a
// partition at most once and a zone keeps within its span. The arithmetic is in
// integers, so that every machine makes the same plan.
func shares(members []Member, zones []zone, partitions, copies int) []span {
	out := make([]span, len(members))
	settle := func(group []int, r rate) {
		for _, i := range group {
			share := r.times(members[i].Weight, partitions)
			out[i] = span{int(share / r.per), int((share + r.per - 1) / r.per)}
		}
	}
	free, total := slices.Clone(zones), partitions*copies
	for len(free) > 0 {
		var group []int
		for _, z := range free {
			group = append(group, z.members...)
		}
		r := fill(members, group, total, partitions)
		// How far the weights alone would put a zone above (+) or below (-) its span.
		beyond := func(z zone) int64 {
			var sum int64
			for _, i := range z.members {
				sum += r.times(members[i].Weight, partitions)
			}
			unit := int64(partitions) * r.per
			return sum - min(max(sum, int64(z.copies.lo)*unit), int64(z.copies.hi)*unit)
		}
		var net int64
		for _, z := range free {
			net += beyond(z)
		}
		// A net surplus raises the rate of the other zones, so those above their span
		// stay above it, and can be pinned to it. Likewise for a net shortfall.
		before := len(free)
		free = slices.DeleteFunc(free, func(z zone) bool {
			var pinned int
			switch by := beyond(z); {
			case by > 0 && net >= 0:
				pinned = z.copies.hi * partitions
			case by < 0 && net <= 0:
				pinned = z.copies.lo * partitions
			default:
				return false
			}
			settle(z.members, fill(members, z.members, pinned, partitions))
			total -= pinned
			return true
		})
		if len(free) == before {
			settle(group, r)
			break
		}
	}
	return out
}

// rate is a number of copies for an amount of weight.
type rate struct{ copies, per int64 }

// times returns a node's share, multiplied by r.per.
func (r rate) times(weight, partitions int) int64 {
	return min(r.copies*int64(weight), int64(partitions)*r.per)
}

// fill returns the rate at which group holds total copies, none more than partitions.
func fill(members []Member, group []int, total, partitions int) rate {
	heaviest := slices.SortedFunc(slices.Values(group), func(a, b int) int {
		return cmp.Compare(members[b].Weight, members[a].Weight)
	})
	r := rate{copies: int64(total)}
	for _, i := range group {
		r.per += int64(members[i].Weight)
	}
	for _, i := range heaviest {
		weight := int64(members[i].Weight)
		if r.copies*weight <= int64(partitions)*r.per {
			break
		}
		r.copies -= int64(partitions)
		r.per -= weight
	}
	return r
}
