package ring

import (
	"math"
	"slices"
)

// The oracles share no code or method with the planner: they use floating-point
// bisection for the shares, and Bellman-Ford on an explicit graph for the moves.

const slack = 1e-6

func stayers(s *State) []Member {
	return slices.DeleteFunc(s.Members(), func(m Member) bool { return m.Phase == Leaving })
}

// zoneBounds returns the fewest and most copies of a partition that each zone may have.
func zoneBounds(s *State) map[string][2]int {
	sizes := map[string]int{}
	for _, m := range stayers(s) {
		sizes[m.Zone]++
	}
	copies := min(s.Replicas(), len(stayers(s)))
	for level := 1; ; level++ {
		room := 0
		for _, size := range sizes {
			room += min(size, level)
		}
		if room < copies {
			continue
		}
		bounds := map[string][2]int{}
		for name, size := range sizes {
			bounds[name] = [2]int{min(size, level-1), min(size, level)}
			if room == copies {
				bounds[name] = [2]int{min(size, level), min(size, level)}
			}
		}
		return bounds
	}
}

// solve returns the x at which the rising function f reaches y.
func solve(y float64, f func(x float64) float64) float64 {
	lo, hi := 0.0, float64(MaxPartitions)
	for range 60 {
		if mid := (lo + hi) / 2; f(mid) < y {
			lo = mid
		} else {
			hi = mid
		}
	}
	return hi
}

func exactShares(s *State) map[NodeID]float64 {
	members, partitions := stayers(s), float64(s.Partitions())
	rates := map[string][2]float64{}
	for name, bounds := range zoneBounds(s) {
		total := func(x float64) (sum float64) {
			for _, m := range members {
				if m.Zone == name {
					sum += min(partitions, x*float64(m.Weight))
				}
			}
			return sum
		}
		rates[name] = [2]float64{solve(partitions*float64(bounds[0]), total), solve(partitions*float64(bounds[1]), total)}
	}
	share := func(m Member, x float64) float64 {
		return min(partitions, min(max(x, rates[m.Zone][0]), rates[m.Zone][1])*float64(m.Weight))
	}
	x := solve(partitions*float64(min(s.Replicas(), len(members))), func(x float64) (sum float64) {
		for _, m := range members {
			sum += share(m, x)
		}
		return sum
	})
	out := map[NodeID]float64{}
	for _, m := range members {
		out[m.ID] = share(m, x)
	}
	return out
}

type arc struct{ from, to, room, cost int }

// fewestCopies returns the least number of copies that any plan must create if it
// keeps to the zones' bounds and gives every node its share, rounded either way.
func fewestCopies(s *State) int {
	const source, sink, reward = 0, 1, 1 << 20
	var arcs []arc
	vertices, owed := 2, 0
	vertex := func() int { vertices++; return vertices - 1 }
	link := func(from, to, room, cost int) {
		arcs = append(arcs, arc{from, to, room, cost}, arc{to, from, 0, -cost})
	}
	// A lower bound is an arc too rewarding to leave unused.
	between := func(from, to, lo, hi int) {
		link(from, to, lo, -reward)
		link(from, to, hi-lo, 0)
		owed += lo
	}
	members, exact, bounds := stayers(s), exactShares(s), zoneBounds(s)
	nodes := map[NodeID]int{}
	for _, m := range members {
		nodes[m.ID] = vertex()
	}
	for _, pl := range s.placements {
		partition, slots := vertex(), map[string]int{}
		link(source, partition, min(s.Replicas(), len(members)), 0)
		for _, m := range members {
			if slots[m.Zone] == 0 {
				slots[m.Zone] = vertex()
				between(partition, slots[m.Zone], bounds[m.Zone][0], bounds[m.Zone][1])
			}
			if slices.Contains(pl.Owners, m.ID) {
				link(slots[m.Zone], nodes[m.ID], 1, 0)
			} else {
				link(slots[m.Zone], nodes[m.ID], 1, 1)
			}
		}
	}
	for _, m := range members {
		between(nodes[m.ID], sink, int(exact[m.ID]+slack), int(math.Ceil(exact[m.ID]-slack)))
	}
	for total := owed * reward; ; {
		distance, via := slices.Repeat([]int{math.MaxInt}, vertices), make([]int, vertices)
		distance[source] = 0
		for changed := true; changed; {
			changed = false
			for i, a := range arcs {
				if a.room > 0 && distance[a.from] != math.MaxInt && distance[a.from]+a.cost < distance[a.to] {
					distance[a.to], via[a.to], changed = distance[a.from]+a.cost, i, true
				}
			}
		}
		if distance[sink] == math.MaxInt {
			return total
		}
		total += distance[sink]
		for v := sink; v != source; v = arcs[via[v]].from {
			arcs[via[v]].room--
			arcs[via[v]^1].room++
		}
	}
}
