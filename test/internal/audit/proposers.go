package audit

import (
	"cmp"
	"slices"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/vclock"
)

// The rules for the order of proposals, and for what a proposer says of them.

// An electorate holds the owners that have accepted the proposal of each ballot.
type electorate map[keyedTime][]ring.NodeID

func newElectorate(a *auditor) electorate {
	e := electorate{}
	onAnswer(a, func(c call, m *wire.AcceptKey, _ *wire.Stored) {
		e[keyedTime{m.Key, m.Slot.Ballot}] = append(e[keyedTime{m.Key, m.Slot.Ballot}], c.id)
	})
	return e
}

func (e electorate) accepted(key object.Key, ballot vclock.Time) func(ring.NodeID) bool {
	return func(id ring.NodeID) bool { return slices.Contains(e[keyedTime{key, ballot}], id) }
}

// An owner is told that its vote chooses a proposal only if the votes so far and its own make a quorum.
func onlyTheLastVoteChooses(a *auditor, fail report) {
	votes := newElectorate(a)
	onSend(a, func(c call, m *wire.AcceptKey) {
		accepted := votes.accepted(m.Key, m.Slot.Ballot)
		if m.Chooses && !a.quorum(m.Epoch, m.Key, func(id ring.NodeID) bool { return id == c.peer || accepted(id) }) {
			fail(c.process, m.Key, "asked an owner to apply the proposal of ballot %v, which its vote would not choose", m.Slot.Ballot)
		}
	})
}

// Nothing is judged while a proposal that a majority has accepted is neither applied on a majority nor void.
func chosenProposalsComeFirst(a *auditor, fail report) {
	votes, chosen := newElectorate(a), map[object.Key][]*wire.Slot{}
	// Votes from before a change of owners may have been copied too early to count.
	firstEpoch := map[keyedTime]ring.Epoch{}
	onAnswer(a, func(_ call, m *wire.AcceptKey, _ *wire.Stored) {
		id := keyedTime{m.Key, m.Slot.Ballot}
		firstEpoch[id] = min(cmp.Or(firstEpoch[id], m.Epoch), m.Epoch)
		state := a.states[m.Epoch]
		if state != nil && placementOf(state, m.Key).Since <= firstEpoch[id] && a.quorum(m.Epoch, m.Key, votes.accepted(m.Key, m.Slot.Ballot)) {
			chosen[m.Key] = append(chosen[m.Key], &m.Slot)
		}
	})
	onProposal(a, func(b *ballot, proposal *wire.Slot) {
		if !isNew(proposal) {
			return
		}
		chosen[b.key] = slices.DeleteFunc(chosen[b.key], func(earlier *wire.Slot) bool {
			if earlier.Ballot >= b.time {
				return false
			}
			if earlier.Ballot > a.swept && slices.ContainsFunc(earlier.Receipts, func(r wire.Receipt) bool { return !a.settled(b.key, r) }) {
				fail(b.process, b.key, "judged under ballot %v, though the proposal chosen under %v was not applied on a majority", b.time, earlier.Ballot)
			}
			return true
		})
	})
}

// settled reports whether a majority of some epoch's owners has synced a receipt.
func (a *auditor) settled(key object.Key, r wire.Receipt) bool {
	return a.quorumSince(0, key, a.once(a.storedReceipt(keyedReceipt{keyedRequest{key, r.Request}, r.Dot})))
}

// A proposer neither judges a request that began before the last sweep, nor finishes a proposal from before then.
func sweepsVoidWhatTheyPass(a *auditor, fail report) {
	onProposal(a, func(b *ballot, proposal *wire.Slot) {
		if !isNew(proposal) {
			if !slices.ContainsFunc(b.promises, func(v vote[*wire.KeyPromise]) bool { return v.reply.Copy.Slot.AcceptedAt() > b.sweptLeast }) {
				fail(b.process, b.key, "took over a proposal from before the sweep of %v", b.sweptLeast)
			}
			return
		}
		for _, r := range proposal.Receipts {
			if began := b.asks[r.Request].Write.Began; began <= b.sweptLeast {
				fail(b.process, b.key, "judged request %.8s, which began at %v, after the sweep of %v", r.Request, began, b.sweptLeast)
			}
		}
	})
}

// A verdict, a refusal included, is given only when a majority has synced its receipt.
func verdictsRestOnQuorums(a *auditor, fail report) {
	onAnswer(a, func(c call, m *wire.Propose, d *wire.Decision) {
		receipt := wire.Receipt{Request: m.Write.Sibling.Stamp.Request, Dot: d.Verdict.Dot(d.Fence)}
		if d.Refusal == nil && !a.settled(m.Write.Key, receipt) && !a.plainTrySettled(&m.Write, d) {
			fail(c.process, m.Write.Key, "gave request %.8s the verdict %d of ballot %v", receipt.Request, d.Verdict, d.Fence)
		}
	})
}

// plainTrySettled reports whether an update has passed for a sloppy try, which was not agreed, and which a majority has synced.
func (a *auditor) plainTrySettled(w *wire.Write, d *wire.Decision) bool {
	if w.Sibling.Part() != object.Operation || d.Verdict != object.Passed {
		return false
	}
	for _, twins := range a.values {
		for _, s := range twins {
			if s.Stamp.Request == w.Sibling.Stamp.Request && !agreed(s.Dot) && s.Dot.Time == d.Fence {
				return a.quorumSince(0, w.Key, a.once(a.stored(w.Key, vclock.Clock{}.With(s.Dot))))
			}
		}
	}
	return false
}

// A proposer that has helped a write on its way, even that of an earlier try, does not say that it cannot take effect.
func proposersAdmitWhatTheyProposed(a *auditor, fail report) {
	type waiting struct {
		// tries counts those that await their answers. While there have been several, it is unknown whose a ballot is.
		tries            int
		several          bool
		prepared, helped bool
	}
	waits := table[proposerRequest, waiting]{}
	onArrival(a, func(c call, m *wire.Propose) {
		w := waits.at(proposerRequest{c.process, m.Write.Sibling.Stamp.Request})
		if w.tries == 0 {
			*w = waiting{}
		}
		w.tries++
		w.several = w.tries > 1
	})
	onSend(a, func(c call, m *wire.PrepareKey) {
		for _, request := range m.Requests {
			waits.at(proposerRequest{c.process, request}).prepared = true
		}
	})
	help := func(c call, slot *wire.Slot) {
		for _, r := range slot.Receipts {
			w := waits.at(proposerRequest{c.process, r.Request})
			w.helped = w.helped || w.prepared && passed(r)
		}
	}
	onSend(a, func(c call, m *wire.AcceptKey) { help(c, &m.Slot) })
	onSend(a, func(c call, m *wire.Store) {
		if m.Purpose == wire.Agreed {
			help(c, m.Copy.Slot)
		}
	})
	onRequest(a, answered, func(c call, m *wire.Propose) {
		w := waits.at(proposerRequest{c.process, m.Write.Sibling.Stamp.Request})
		if d, ok := c.reply.(*wire.Decision); ok && d.Refusal != nil && !d.Proposed && w.helped && !w.several {
			fail(c.process, m.Write.Key, "said that request %.8s had not been proposed", m.Write.Sibling.Stamp.Request)
		}
		w.tries--
	})
}
