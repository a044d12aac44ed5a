package ring

import (
	"cmp"
	"slices"
)

// What a member is to a partition.
const (
	owner   uint8 = 1 << iota // has the data
	planned                   // was to own it under the previous plan
	chosen                    // is to own it under this plan
)

// Creating a copy costs more than all departures from the previous plan together.
const (
	replanCost int64 = 1
	copyCost   int64 = 2 * MaxPartitions * MaxReplicas
)

// table is a plan in the making. Members and zones are known by their position.
// Every partition's chosen members always satisfy the zones' spans.
type table struct {
	members []Member
	zones   []zone
	zoneOf  []int
	marks   [][]uint8 // by partition and member
	inZone  [][]uint8 // by partition and zone: how many are chosen
}

// place returns each partition's next owners. They are on different nodes and
// spread over the zones, and every member has its share. Of all such plans this one
// creates the fewest copies, and of those it is closest to the previous plan.
//
// Remaining ties are broken pseudo-randomly, which gives a node many different
// fellow owners. A lost node can then be rebuilt from many sources at once.
func place(members []Member, copies int, current []Placement) [][]NodeID {
	t := newTable(members, copies, current)
	for p := range current {
		t.chooseCheapest(p, copies)
	}
	balance(t, shares(members, t.zones, len(current), copies))

	targets := make([][]NodeID, len(current))
	for p, marks := range t.marks {
		ids := make([]NodeID, 0, copies)
		for i, mark := range marks {
			if mark&chosen != 0 {
				ids = append(ids, members[i].ID)
			}
		}
		// Callers try owners in order, so no node should be first more than its share.
		slices.SortFunc(ids, func(a, b NodeID) int { return cmp.Compare(scramble(a, ^p), scramble(b, ^p)) })
		targets[p] = ids
	}
	return targets
}

func newTable(members []Member, copies int, current []Placement) *table {
	t := &table{members: members, zones: shareAmongZones(members, copies), zoneOf: make([]int, len(members))}
	position := make(map[NodeID]int, len(members))
	for z, zone := range t.zones {
		for _, i := range zone.members {
			t.zoneOf[i], position[members[i].ID] = z, i
		}
	}
	t.marks, t.inZone = grid(len(current), len(members)), grid(len(current), len(t.zones))
	mark := func(p int, ids []NodeID, as uint8) {
		for _, id := range ids {
			if i, ok := position[id]; ok {
				t.marks[p][i] |= as
			}
		}
	}
	for p, pl := range current {
		mark(p, pl.Owners, owner)
		mark(p, pl.target(), planned)
	}
	return t
}

func grid(rows, columns int) [][]uint8 {
	return slices.Collect(slices.Chunk(make([]uint8, rows*columns), columns))
}

// chooseCheapest gives p the cheapest owners that the zones allow, whatever their load.
func (t *table) chooseCheapest(p, copies int) {
	spare := copies // those that no zone is owed
	for _, z := range t.zones {
		spare -= z.copies.lo
	}
	owed := func(i int) bool { return int(t.inZone[p][t.zoneOf[i]]) < t.zones[t.zoneOf[i]].copies.lo }
	for range copies {
		best, bestCost, bestTieBreak := -1, int64(0), uint64(0)
		for i, mark := range t.marks[p] {
			c := cost(mark)
			if mark&chosen != 0 || best >= 0 && c > bestCost || !t.hasRoom(p, i) || spare == 0 && !owed(i) {
				continue
			}
			tieBreak := scramble(t.members[i].ID, p)
			if best < 0 || c < bestCost || tieBreak < bestTieBreak {
				best, bestCost, bestTieBreak = i, c, tieBreak
			}
		}
		if !owed(best) {
			spare--
		}
		t.choose(p, best)
	}
}

func (t *table) choose(p, i int) {
	t.marks[p][i] |= chosen
	t.inZone[p][t.zoneOf[i]]++
}

// hasRoom reports whether member i's zone may take another copy of p.
func (t *table) hasRoom(p, i int) bool {
	z := t.zoneOf[i]
	return int(t.inZone[p][z]) < t.zones[z].copies.hi
}

// canSwap reports whether a chosen member may pass its copy of p to another.
func (t *table) canSwap(p, from, to int) bool {
	z := t.zoneOf[from]
	return t.marks[p][to]&chosen == 0 &&
		(z == t.zoneOf[to] || int(t.inZone[p][z]) > t.zones[z].copies.lo && t.hasRoom(p, to))
}

func (t *table) swap(p, from, to int) {
	t.marks[p][from] &^= chosen
	t.inZone[p][t.zoneOf[from]]--
	t.choose(p, to)
}

func cost(mark uint8) int64 {
	var c int64
	if mark&owner == 0 {
		c += copyCost
	}
	if mark&planned == 0 {
		c += replanCost
	}
	return c
}

// scramble orders nodes differently for each salt. It uses SplitMix64's mixer, so
// two nodes never tie.
func scramble(id NodeID, salt int) uint64 {
	x := uint64(id) + uint64(salt)*0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
