package audit

import (
	"iter"
	"slices"

	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/vclock"
)

func majority(set []ring.NodeID, counts func(ring.NodeID) bool) bool {
	n := 0
	for _, id := range set {
		if counts(id) {
			n++
		}
	}
	return 2*n > len(set)
}

// jointMajority reports whether most of the owners count, of both sets during a move.
func jointMajority(pl ring.Placement, counts func(ring.NodeID) bool) bool {
	return majority(pl.Owners, counts) && (len(pl.Next) == 0 || majority(pl.Next, counts))
}

// quorum is jointMajority for a key in one epoch. An epoch that came and went between two messages is given the benefit of the doubt.
func (a *auditor) quorum(epoch ring.Epoch, key object.Key, counts func(ring.NodeID) bool) bool {
	state := a.states[epoch]
	return state == nil || jointMajority(placementOf(state, key), counts)
}

// inSomeEpoch reports whether a test holds in an epoch from the given one on.
func (a *auditor) inSomeEpoch(from ring.Epoch, holds func(*ring.State) bool) bool {
	for epoch, state := range a.states {
		if epoch >= from && holds(state) {
			return true
		}
	}
	return false
}

// quorumSince is quorum for any epoch from the given one on.
func (a *auditor) quorumSince(from ring.Epoch, key object.Key, counts func(ring.NodeID) bool) bool {
	return a.inSomeEpoch(from, func(state *ring.State) bool { return jointMajority(placementOf(state, key), counts) })
}

// once turns a test of a disk into one of a node, which passes if any disk that the node has run on does.
func (a *auditor) once(test func(*disk) bool) func(ring.NodeID) bool {
	return func(id ring.NodeID) bool {
		return slices.ContainsFunc(a.processes[id], func(p *process) bool { return test(p.disk) })
	}
}

// stored tests for a disk that has held all that a clock covers. A replica need not store what may be forgotten.
func (a *auditor) stored(key object.Key, c vclock.Clock) func(*disk) bool {
	return func(d *disk) bool { return d.clocks[key].Includes(c) || c.Latest() < a.horizon }
}

// storedReceipt is stored for a receipt.
func (a *auditor) storedReceipt(r keyedReceipt) func(*disk) bool {
	return func(d *disk) bool { return d.receipts[r] || r.dot.Time < a.horizon }
}

// A vote is one node's reply to a request that was planned in some epoch.
type vote[R any] struct {
	from  ring.NodeID
	epoch ring.Epoch
	reply R
}

// quorumsAmong yields each set of votes that makes a quorum. The tap does not show which
// replies an operation took and which came too late, so a rule must allow for any of them.
func quorumsAmong[R any](a *auditor, key object.Key, votes []vote[R]) iter.Seq[[]vote[R]] {
	return func(yield func([]vote[R]) bool) {
		// extend yields the quorums that add some of rest to chosen, and reports whether to go on.
		var extend func(chosen, rest []vote[R]) bool
		extend = func(chosen, rest []vote[R]) bool {
			voted := func(id ring.NodeID) bool {
				return slices.ContainsFunc(chosen, func(v vote[R]) bool { return v.from == id })
			}
			if len(chosen) > 0 && a.quorum(chosen[0].epoch, key, voted) && !yield(chosen) {
				return false
			}
			for i, v := range rest {
				fits := !voted(v.from) && (len(chosen) == 0 || v.epoch == chosen[0].epoch)
				if fits && !extend(append(slices.Clip(chosen), v), rest[i+1:]) {
					return false
				}
			}
			return true
		}
		extend(nil, votes)
	}
}

func hasQuorum[R any](a *auditor, key object.Key, votes []vote[R]) bool {
	for range quorumsAmong(a, key, votes) {
		return true
	}
	return false
}
