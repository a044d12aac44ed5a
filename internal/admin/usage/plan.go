package usage

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/internal/cluster/peer"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
)

// A plan waits so long for a partition that all its owners are counting anew, and asks them at such intervals.
const countingWait, countingPoll = 2 * time.Second, 100 * time.Millisecond

// A plan says which member counts which partitions.
type plan struct {
	Coverage
	state        *ring.State
	partitionsOf map[ring.NodeID][]ring.Partition
	// counting says that some partition that is missing has an owner which is counting it anew.
	counting bool
}

func (r *Reporter) plan(ctx context.Context) plan {
	for began := time.Now(); ; {
		holdings := r.survey(ctx)
		p := choose(r.member.Consensus.State(), holdings)
		if !p.counting || time.Since(began) >= countingWait || !tasks.Sleep(ctx, countingPoll, nil) {
			return p
		}
	}
}

// survey asks the members what they hold. It also brings this node's state up to the latest of
// theirs, and the requests that follow bring the others': so all of them know of a bucket that has been dropped.
func (r *Reporter) survey(ctx context.Context) map[ring.NodeID]*wire.Holdings {
	m, holdings := r.member, map[ring.NodeID]*wire.Holdings{}
	peer.Gather(ctx, m.Hub, m.Up(m.Consensus.State()), &wire.GetHoldings{}, answerTimeout, func(from ring.NodeID, h *wire.Holdings, err error) bool {
		if err == nil {
			holdings[from] = h
		}
		return true
	})
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	for from, h := range holdings {
		if h.Epoch > m.Consensus.State().Epoch() && m.Consensus.CatchUp(ctx, from, h.Epoch) != nil {
			delete(holdings, from)
		}
	}
	return holdings
}

// A candidate is an owner of a partition that has answered.
type candidate struct {
	id ring.NodeID
	wire.Holding
}

// choose gives each partition to one of its owners. During a move those are the old ones: they take
// part in every write until it has finished, whereas a new one may have received only a part.
func choose(state *ring.State, holdings map[ring.NodeID]*wire.Holdings) plan {
	p := plan{Coverage: Coverage{Partitions: state.Partitions()}, state: state, partitionsOf: map[ring.NodeID][]ring.Partition{}}
	for partition := range ring.Partition(state.Partitions()) {
		owners := state.Placement(partition).Owners
		p.Replicas = max(p.Replicas, len(owners))
		var answered []candidate
		for i := range owners {
			id := owners[(i+int(partition))%len(owners)] // equals take turns
			if h := holdings[id]; h != nil {
				if holding, holds := h.Partitions[partition]; holds {
					answered = append(answered, candidate{id, holding})
				}
			}
		}
		best, found := fullest(answered)
		if !found {
			p.Missing++
			p.counting = p.counting || len(answered) > 0
			continue
		}
		if best.Doubtful || len(answered) <= len(owners)/2 {
			p.Unsure++
		}
		p.partitionsOf[best.id] = append(p.partitionsOf[best.id], partition)
	}
	return p
}

// fullest picks, among the owners that have counts, the one that is least likely to lack a write.
//
// If a majority hold the same, that includes every write that a majority has acknowledged. Otherwise,
// as while writes are arriving, the owner with more rows has seen more: a delete too leaves a row.
func fullest(answered []candidate) (best candidate, found bool) {
	agreeing := func(c candidate) (n int) {
		for _, other := range answered {
			if other.Digest == c.Digest && !other.Doubtful {
				n++
			}
		}
		return n
	}
	counted := slices.DeleteFunc(slices.Clone(answered), func(c candidate) bool { return c.Counting })
	if sound := slices.DeleteFunc(slices.Clone(counted), func(c candidate) bool { return c.Doubtful }); len(sound) > 0 {
		counted = sound
	}
	if len(counted) == 0 {
		return best, false
	}
	return slices.MaxFunc(counted, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(agreeing(a), agreeing(b)), cmp.Compare(a.Rows, b.Rows), cmp.Compare(a.Tombstones, b.Tombstones))
	}), true
}
