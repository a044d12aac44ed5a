package sim

import (
	"iter"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/kvd/kvd/internal/cluster/peer"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
)

// A wiretap holds a walk's states and polls to their rules, and records the polls of one request at a time.
type wiretap struct {
	t *testing.T

	mu      sync.Mutex
	state   *ring.State
	hearing *hearing
	// rewound says that the cluster has gone back, so that its states no longer follow one another.
	rewound atomic.Bool
}

// A hearing has the first poll to each member, and all that each has answered.
type hearing struct {
	asks    map[ring.NodeID]*wire.GetChanges
	answers map[ring.NodeID][]*wire.Changes
}

func (h hearing) rowsOf(key string) iter.Seq2[ring.NodeID, wire.Change] {
	return func(yield func(ring.NodeID, wire.Change) bool) {
		for member, answers := range h.answers {
			for _, a := range answers {
				for _, row := range a.Rows {
					if row.Name == key && !yield(member, row) {
						return
					}
				}
			}
		}
	}
}

// leads reports whether no row of a key came behind another, which might have held it up.
func (h hearing) leads(key string) bool {
	for _, answers := range h.answers {
		for _, a := range answers {
			if slices.IndexFunc(a.Rows, func(row wire.Change) bool { return row.Name == key }) > 0 {
				return false
			}
		}
	}
	return true
}

func (w *wiretap) begin() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.hearing = &hearing{map[ring.NodeID]*wire.GetChanges{}, map[ring.NodeID][]*wire.Changes{}}
}

func (w *wiretap) end() hearing {
	w.mu.Lock()
	defer w.mu.Unlock()
	h := w.hearing
	w.hearing = nil
	return *h
}

func (w *wiretap) hear(p peer.Passage) {
	if !p.Sent || p.State == nil || w.rewound.Load() {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.state == nil || p.State.Epoch() > w.state.Epoch() {
		w.checkHorizon(w.state, p.State)
		w.state = p.State
	}
	switch m := p.Body.(type) {
	case *wire.GetChanges:
		if spread := w.state.Spread(); int64(m.Complete) > spread {
			w.t.Errorf("a reader passes over the changes before %d, and only those before %d have spread", m.Complete, spread)
		}
		if horizon := p.State.Feed(m.Bucket).Horizon; m.Epoch == p.State.Epoch() && int64(m.Complete) < horizon {
			w.t.Errorf("a reader goes on from %d, though deletes before %d may be forgotten", m.Complete, horizon)
		}
		if h := w.hearing; h != nil && m.Bucket == walkedScope && h.asks[p.Peer] == nil {
			h.asks[p.Peer] = m
		}
	case *wire.Changes:
		if h := w.hearing; h != nil {
			h.answers[p.Self] = append(h.answers[p.Self], m)
		}
	}
}

// A feed's horizon never goes back, and under one retention it runs at most an eighth faster than the sweeps' marks.
func (w *wiretap) checkHorizon(old, next *ring.State) {
	if old == nil || next.Epoch() != old.Epoch()+1 {
		return
	}
	was, is := old.Feed(walkedScope), next.Feed(walkedScope)
	if !was.On || !is.On || was.Since != is.Since || was.Horizon == 0 {
		return
	}
	before, _ := old.Props(walkedScope)
	after, _ := next.Props(walkedScope)
	moved, swept := is.Horizon-was.Horizon, next.Swept()-old.Swept()
	if moved < 0 || moved > swept+swept/8 && before[ring.RetentionProp] == after[ring.RetentionProp] {
		w.t.Errorf("in epoch %d the feed's horizon moves by %d ns, and the sweeps' mark by %d", next.Epoch(), moved, swept)
	}
}
