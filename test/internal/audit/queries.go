package audit

import (
	"slices"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/object/index"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/test/internal/history"
)

// A query is what the nodes have done for one page.
type query struct {
	scanned []vote[*wire.Scanned]
	// read holds the keys that a read has decided about.
	read []string
}

// A page needs most owners of every partition. A row of it stands without a read only if most owners
// have it from the same siblings, and in a register only if that is the key's one sibling.
func pagesRestOnQuorums(a *auditor, fail report) {
	modes := map[string]history.Mode{}
	for _, op := range a.history.Ops {
		modes[op.Key] = op.Mode
	}
	queries := table[object.RequestID, query]{}
	onReply(a, func(c call, m *wire.Scan, r *wire.Scanned) {
		q := queries.at(m.Request)
		q.scanned = append(q.scanned, vote[*wire.Scanned]{c.peer, m.Epoch, r})
	})
	onSend(a, func(_ call, m *wire.Read) {
		if q := queries[m.Request]; q != nil {
			q.read = append(q.read, pathOf(m.Key))
		}
	})
	a.onPage.add(func(page history.Page) {
		q := queries.at(parseID(page.RequestID))
		if !slices.ContainsFunc(q.scanned, func(v vote[*wire.Scanned]) bool { return q.covers(a.states[v.epoch]) }) {
			fail(nil, object.Key{}, "answered %v, though too few owners of some partition had", page)
		}
		for _, row := range page.Rows {
			if !slices.Contains(q.read, row.Key) && !q.agreesOn(a, row, modes[row.Key] == history.Register) {
				fail(nil, object.Key{}, "answered %v, though neither a majority nor a read vouched for %v", page, row)
			}
		}
	})
}

// covers gives a state that no message has shown the benefit of the doubt.
func (q *query) covers(state *ring.State) bool {
	if state == nil {
		return true
	}
	for p := range ring.Partition(state.Partitions()) {
		answered := func(id ring.NodeID) bool {
			return slices.ContainsFunc(q.scanned, func(v vote[*wire.Scanned]) bool { return v.from == id && !slices.Contains(v.reply.CannotTell, p) })
		}
		if !jointMajority(state.Placement(p), answered) {
			return false
		}
	}
	return true
}

func (q *query) agreesOn(a *auditor, row history.Row, mustBeSole bool) bool {
	holders := map[index.Mark][]ring.NodeID{}
	for _, v := range q.scanned {
		for _, r := range v.reply.Rows {
			parsed, _ := index.Parse(r.Position) // one that is malformed matches nothing
			if parsed.Term.Value != row.Term || pathOf(parsed.Key) != row.Key || r.Mark == index.Unsure || mustBeSole && r.Mark != index.Sole {
				continue
			}
			holders[r.Mark] = append(holders[r.Mark], v.from)
			holds := func(id ring.NodeID) bool { return slices.Contains(holders[r.Mark], id) }
			if state := a.states[v.epoch]; state == nil || majority(placementOf(state, parsed.Key).Owners, holds) {
				return true
			}
		}
	}
	return false
}
