package audit

import (
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
)

// A proposer that finishes another's proposal puts its own ballot into the clock, or a feed's readers might pass over the write as an old one.
// That date is no write, so no context has it: it would fail the condition of a client that had read the key just before.
func takeoversAreDated(a *auditor, fail report) {
	onProposal(a, func(b *ballot, proposal *wire.Slot) {
		if o := proposal.Object; !isNew(proposal) && !o.Clock.Includes(o.TakenOver(b.time).Clock) {
			fail(b.process, b.key, "finished a proposal, and did not date it by ballot %v", b.time)
		}
	})
	dater := object.Verdict(0).Dot(0).Actor
	onArrival(a, func(c call, m *wire.Propose) {
		if seen := m.Write.Seen; !seen.Without(dater).Equal(seen) {
			fail(c.process, m.Write.Key, "was sent a context that has the date of a takeover")
		}
	})
}
