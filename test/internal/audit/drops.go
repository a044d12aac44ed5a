package audit

import (
	"slices"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/test/internal/history"
	"github.com/kvd/kvd/vclock"
)

// dropRules hear only of the buckets that are dropped.
var dropRules = map[history.Rule]func(*auditor, report){
	"dropped generation served":    droppedGenerationsAreRefused,
	"request crossed a drop":       requestsKeepTheirGeneration,
	"dropped try denied":           droppedTriesAreRemembered,
	"retry ignored a drop":         retriesAskAboutDrops,
	"promise broken across a drop": promisesHold,
	"damage crossed a drop":        damageKeepsToItsGeneration,
}

// An owner that knows of a drop neither stores, accepts nor coordinates anything from before it.
func droppedGenerationsAreRefused(a *auditor, fail report) {
	check := func(c call, key object.Key, g ring.Generation) {
		// A node's store to itself may stand for a mint, which came before it.
		if c.peer != c.id && c.servedAsOwner(key) && g < c.arrival.state.Generation(key.Scope()) {
			fail(c.process, key, "served a %T of generation %d in %d", c.request, g, c.arrival.state.Generation(key.Scope()))
		}
	}
	onAnswer(a, func(c call, m *wire.Store, _ *wire.Stored) { check(c, m.Key, m.Copy.Object.Generation) })
	onAnswer(a, func(c call, m *wire.AcceptKey, _ *wire.Stored) { check(c, m.Key, m.Slot.Object.Generation) })
	onAnswer(a, func(c call, m *wire.Forward, r *wire.Answer) {
		if r.Refusal == nil && !c.arrival.repeated {
			check(c, m.Write.Key, m.Write.Generation)
		}
	})
}

// A conditional write is judged only in a generation that its origin gave it. A plain one that no client repeats has dots in only one.
func requestsKeepTheirGeneration(a *auditor, fail report) {
	given := map[keyedRequest][]ring.Generation{}
	onSend(a, func(_ call, m *wire.Propose) {
		id := keyedRequest{m.Write.Key, m.Write.Sibling.Stamp.Request}
		given[id] = append(given[id], m.Write.Generation)
	})
	onSend(a, func(c call, m *wire.AcceptKey) {
		for _, r := range m.Slot.Receipts {
			if g := m.Slot.Object.Generation; isNew(&m.Slot) && !slices.Contains(given[keyedRequest{m.Key, r.Request}], g) {
				fail(c.process, m.Key, "judged request %.8s in generation %d, which no origin had given it", r.Request, g)
			}
		}
	})

	lives := map[keyedRequest]ring.Generation{}
	onSend(a, func(c call, m *wire.Store) {
		g := m.Copy.Object.Generation
		for _, s := range m.Copy.Object.Siblings {
			id := keyedRequest{m.Key, s.Stamp.Request}
			if s.Keyed || agreed(s.Dot) {
				continue
			}
			if first, seen := lives[id]; seen && first != g {
				fail(c.process, m.Key, "has request %.8s in generation %d, though it had a dot in %d", id.request, g, first)
			}
			lives[id] = g
		}
	})
}

// An owner that has acknowledged a keyed write says so to a retry after a drop, until sweeps let it forget.
func droppedTriesAreRemembered(a *auditor, fail report) {
	type holder struct {
		process *process
		keyedRequest
	}
	type holding struct {
		generation ring.Generation
		since      ring.Epoch
		dot        vclock.Dot
		seq        int
	}
	held := map[holder]holding{}
	// A receipt of a later generation takes the place of that of an earlier one.
	latest := map[keyedRequest]ring.Generation{}
	onSend(a, func(_ call, m *wire.Store) {
		requests := []object.RequestID{m.Request}
		for _, s := range m.Copy.Object.Siblings {
			requests = append(requests, s.Stamp.Request)
		}
		for _, request := range requests {
			id := keyedRequest{m.Key, request}
			latest[id] = max(latest[id], m.Copy.Object.Generation)
		}
	})
	onAnswer(a, func(c call, m *wire.Store, _ *wire.Stored) {
		for _, s := range m.Copy.Object.Siblings {
			if s.Keyed && s.Repeatable && !agreed(s.Dot) && c.servedAsOwner(m.Key) {
				since := placementOf(c.arrival.state, m.Key).Since
				held[holder{c.process, keyedRequest{m.Key, s.Stamp.Request}}] = holding{m.Copy.Object.Generation, since, s.Dot, a.seq}
			}
		}
	})
	onAnswer(a, func(c call, m *wire.Read, r *wire.Found) {
		id := keyedRequest{m.Key, m.Request}
		h, had := held[holder{c.process, id}]
		if !had || !m.WantReceipts || m.Have != 0 || r.Dropped || len(r.Copy.Receipts) > 0 || a.history.LostCopies {
			return
		}
		kept := h.seq < c.arrival.seq && h.since == placementOf(c.state, m.Key).Since && int64(h.dot.Time) >= c.state.Horizon()
		if kept && h.generation == latest[id] && h.generation < c.arrival.state.Generation(m.Key.Scope()) {
			fail(c.process, m.Key, "knew nothing of request %.8s, which it had stored in generation %d", m.Request, h.generation)
		}
	})
}

// After a drop a keyed write goes on only once a majority has had no earlier try of it, unless its quorum is weak. So does a conditional one.
func retriesAskAboutDrops(a *auditor, fail report) {
	cleared := map[keyedRequest][]vote[*wire.Found]{}
	onReply(a, func(c call, m *wire.Read, r *wire.Found) {
		if id := (keyedRequest{m.Key, m.Request}); m.WantReceipts && !r.Dropped {
			cleared[id] = append(cleared[id], vote[*wire.Found]{c.peer, m.Epoch, r})
		}
	})
	onSend(a, func(c call, m *wire.Forward) {
		w, request := &m.Write, m.Write.Sibling.Stamp.Request
		if w.Sibling.Keyed && w.Generation > 0 && !m.Sloppy && m.Answers != 1 && !hasQuorum(a, w.Key, cleared[keyedRequest{w.Key, request}]) {
			fail(c.process, w.Key, "forwarded request %.8s, which no majority had cleared", request)
		}
	})

	promises := map[keyedTime][]vote[*wire.KeyPromise]{}
	onReply(a, func(c call, m *wire.PrepareKey, r *wire.KeyPromise) {
		id := keyedTime{m.Key, m.Ballot}
		promises[id] = append(promises[id], vote[*wire.KeyPromise]{c.peer, m.Epoch, r})
	})
	onSend(a, func(c call, m *wire.AcceptKey) {
		for _, r := range m.Slot.Receipts {
			votes := slices.DeleteFunc(slices.Clone(promises[keyedTime{m.Key, m.Slot.Ballot}]), func(v vote[*wire.KeyPromise]) bool {
				return slices.Contains(v.reply.Dropped, r.Request)
			})
			if isNew(&m.Slot) && !hasQuorum(a, m.Key, votes) {
				fail(c.process, m.Key, "judged request %.8s, which no majority had cleared", r.Request)
			}
		}
	})
}

// A lost object is marked in the present generation, so that it does not pass for a dropped one. The next drop ends the damage.
func damageKeepsToItsGeneration(a *auditor, fail report) {
	// known holds a process's states at its last two syncs. All that it syncs next was submitted after the earlier one.
	known := table[*process, [2]*ring.State]{}
	a.onSync.add(func(p *process) { *known.at(p) = [2]*ring.State{known.at(p)[1], p.state} })
	a.onExemptRow.add(func(r rowChange) {
		state, g := known.at(r.process)[0], r.next.object.Generation
		if state != nil && r.next.damaged && !r.old.damaged && g < state.Generation(r.key.Scope()) {
			fail(r.process, r.key, "marked the object as lost in generation %d, which had been dropped", g)
		}
	})
	onAnswer(a, func(c call, m *wire.Read, r *wire.Refusal) {
		row := c.exempt[m.Key]
		if r.Code != wire.CannotTell || m.WantReceipts || !row.damaged || row.seq >= c.arrival.instant || c.lagged || !c.servedAsOwner(m.Key) {
			return
		}
		if g := row.object.Generation; g < c.arrival.state.Generation(m.Key.Scope()) {
			fail(c.process, m.Key, "refused a read for damage in generation %d, which had been dropped", g)
		}
	})
}
