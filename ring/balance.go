package ring

import (
	"math"
	"math/rand/v2"
	"slices"
)

// unreached is the level of a vertex that no surplus can get to, or get past.
const unreached = -1

// balancer solves a minimum-cost flow by the primal-dual method, on a graph that it
// never builds. The vertices are the members, and an edge is a swap of one copy.
// One more vertex, the pool, trades the roundings: an edge to it raises a member's
// quota within its share, and an edge from it lowers one.
//
// Each vertex has a price, and every partition always has its cheapest owners when
// prices are added to costs. Only swaps that are free at those prices are made, so
// once no vertex has a surplus, no cheaper plan exists.
type balancer struct {
	*table
	shares []span
	quota  []int
	pool   int
	rng    *rand.Rand

	// By vertex.
	surplus []int // copies above the quota; negative for a shortfall
	price   []int64
	level   []int // free edges from the nearest surplus

	held   [][]int // by member: the partitions not yet tried in this round
	levels [][]int // the vertices at each level
}

// balance swaps copies until every member of t is within its share. That is always
// possible, since the exact shares are a fractional solution and the bounds are whole.
func balance(t *table, shares []span) {
	n := len(shares)
	b := &balancer{
		table: t, shares: shares, quota: make([]int, n), pool: n,
		rng:     rand.New(rand.NewPCG(uint64(n), uint64(len(t.marks)))),
		surplus: make([]int, n+1), price: make([]int64, n+1), level: make([]int, n+1),
		held: make([][]int, n),
	}
	b.listHeld()
	for i, share := range shares {
		b.quota[i] = min(max(len(b.held[i]), share.lo), share.hi)
		b.surplus[i] = len(b.held[i]) - b.quota[i]
		b.surplus[b.pool] -= b.surplus[i]
	}
	// Every round passes on a surplus or brings another vertex within reach.
	for slices.Max(b.surplus) > 0 {
		if !b.search() {
			b.raisePrices()
			continue
		}
		for _, v := range b.levels[0] {
			for b.surplus[v] > 0 && b.pass(v) {
				b.surplus[v]--
			}
		}
		b.listHeld()
	}
}

func (b *balancer) listHeld() {
	for i := range b.held {
		b.held[i] = b.held[i][:0]
	}
	for p, marks := range b.marks {
		for i, mark := range marks {
			if mark&chosen != 0 {
				b.held[i] = append(b.held[i], p)
			}
		}
	}
	for _, held := range b.held {
		b.rng.Shuffle(len(held), func(i, j int) { held[i], held[j] = held[j], held[i] })
	}
}

// swapCost returns the reduced cost of a swap: what it adds to the total, prices included. It is never negative.
func (b *balancer) swapCost(p, from, to int) int64 {
	return cost(b.marks[p][to]) + b.price[to] - cost(b.marks[p][from]) - b.price[from]
}

// canRound reports whether there is an edge between the pool and a member.
func (b *balancer) canRound(from, to int) bool {
	if from == b.pool {
		return b.quota[to] > b.shares[to].lo
	}
	return b.quota[from] < b.shares[from].hi
}

// edgeCost returns the least reduced cost of the edges between two vertices, or math.MaxInt64.
func (b *balancer) edgeCost(from, to int) int64 {
	least := int64(math.MaxInt64)
	if from == b.pool || to == b.pool {
		if b.canRound(from, to) {
			return b.price[to] - b.price[from]
		}
		return least
	}
	for _, p := range b.held[from] {
		if c := b.swapCost(p, from, to); c < least && b.canSwap(p, from, to) {
			least = c
			if least == 0 {
				break
			}
		}
	}
	return least
}

// search sets the levels, and reports whether free edges lead to a shortfall.
func (b *balancer) search() (found bool) {
	var front []int
	for v, surplus := range b.surplus {
		b.level[v] = unreached
		if surplus > 0 {
			b.level[v] = 0
			front = append(front, v)
		}
	}
	b.levels = b.levels[:0]
	for len(front) > 0 {
		b.levels = append(b.levels, front)
		var next []int
		for _, from := range front {
			for to, level := range b.level {
				if level == unreached && b.edgeCost(from, to) == 0 {
					b.level[to] = len(b.levels)
					next = append(next, to)
					found = found || b.surplus[to] < 0
				}
			}
		}
		front = next
	}
	// The last level leads to an empty one.
	b.levels = append(b.levels, nil)
	return found
}

// raisePrices makes the vertices within reach more expensive, until an edge out of them is free.
func (b *balancer) raisePrices() {
	reached := slices.Concat(b.levels...)
	least := int64(math.MaxInt64)
	for _, from := range reached {
		for to, level := range b.level {
			if level == unreached {
				least = min(least, b.edgeCost(from, to))
			}
		}
	}
	for _, v := range reached {
		b.price[v] += least
	}
}

// take has v accept one copy, by keeping it or passing another on.
func (b *balancer) take(v int) bool {
	if b.surplus[v] < 0 {
		b.surplus[v]++
		return true
	}
	return b.pass(v)
}

// pass sends one copy from a vertex to a shortfall, a level at a time. A path that
// has no short cut stays valid even if it swaps twice in one partition.
func (b *balancer) pass(from int) bool {
	next := b.levels[b.level[from]+1]
	for from != b.pool && len(next) > 0 && len(b.held[from]) > 0 {
		p := b.held[from][0]
		b.held[from] = b.held[from][1:]
		start := b.rng.IntN(len(next))
		for k := range next {
			to := next[(start+k)%len(next)]
			if to != b.pool && b.level[to] != unreached && b.swapCost(p, from, to) == 0 && b.canSwap(p, from, to) && b.take(to) {
				b.swap(p, from, to)
				return true
			}
		}
	}
	for _, to := range next {
		if (from == b.pool || to == b.pool) && b.level[to] != unreached && b.edgeCost(from, to) == 0 && b.take(to) {
			if to == b.pool {
				b.quota[from]++
			} else {
				b.quota[to]--
			}
			return true
		}
	}
	b.level[from] = unreached
	return false
}
