package coordinator

import (
	"time"

	"github.com/kvd/kvd/internal/cluster/peer"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/vclock"
)

// This file is the lookup: the read that some puts must make before they are minted.

// roomForAgreedWrites is how far a delete is stamped beyond a value that was stamped after the delete began.
// Conditional writes take the stamps that follow the value's, one each, and must lose to a delete that they did not see.
const roomForAgreedWrites = vclock.Time(10 * time.Microsecond)

// stepLookup advances the lookup. Once the last has ended, lookup is nil.
func (p *put) stepLookup(e *env, reply peer.Reply) {
	ended := p.lookup.step(e, reply)
	switch {
	case p.mayBeProvisional && !e.expired() && p.lookup.lacksOwners(e, ended):
		p.becomeProvisional()
	case p.maySkipLookup && !e.expired() && p.lookup.lacksOwners(e, ended):
		p.lookup, p.ack.Sloppy = nil, p.want.Sloppy
	case ended:
		p.finishLookup(e)
	default:
		return
	}
	if p.lookup != nil {
		p.stepLookup(e, peer.Reply{})
	}
}

// becomeProvisional lets a sloppy write go on without knowing whether it is a retry.
// A provisional write only hides the siblings that its context does not cover. If it
// was a retry, an owner with the first try's receipt later drops it, and what it hid
// shows again: see object.Sibling.Provisional.
func (p *put) becomeProvisional() {
	ask := p.lookup.ask
	p.lookup, p.mayBeProvisional = nil, false
	p.write.Sibling.Provisional, p.ack.Sloppy = true, true
	if p.needsContext {
		p.lookup = newGet(ask, p.write.Began, p.readQuorums)
	}
}

// finishLookup acts on what the lookup has found, which may end the put.
func (p *put) finishLookup(e *env) {
	g := p.lookup
	p.lookup, p.ack.Sloppy = nil, p.ack.Sloppy || g.sloppy
	switch found := g.result(p.write.Sibling.LastWriteWins, g.began); {
	case g.failure != nil:
		p.finish(&wire.Answer{Refusal: g.failure})
	case g.ask.WantReceipts && len(g.found.Receipts) > 0:
		// An earlier try has been applied, but perhaps not by a quorum. Replicate it, and mint nothing.
		e.counts.Duplicates++
		p.coordinate(e).replicateCopy(g.found)
	case p.needsContext && len(found.Values) == 0:
		p.err = &Error{Reason: NotFound, Cause: "not found", Chain: names(p.chain), Sloppy: p.ack.Sloppy}
	case p.needsContext && found.Context.Typed:
		p.err = &Error{Reason: needsAgreement}
	case p.needsContext && p.write.Sibling.Provisional:
		// This may be a retry, and the value found may have been written after the first
		// try. The tombstone gets no clock, so it hides the value and does not destroy it.
		p.replace(vclock.Context{Timestamp: found.Context.Timestamp})
	case p.needsContext:
		if found.Context.Timestamp >= p.write.Began {
			found.Context.Timestamp += roomForAgreedWrites
		}
		// The tombstone must beat a late retry of the value: see mayBeRestamped. A keyed delete
		// may be a retry itself, so it keeps the stamp from before its lookup: see newPut.
		if g.mayBeRestamped() && !p.write.Sibling.Keyed {
			found.Context.Timestamp = max(found.Context.Timestamp, e.clock())
		}
		p.replace(found.Context)
	}
	p.done, p.needsContext = p.err != nil, false
	if s := p.write.Sibling; !p.done && p.local == nil && s.Restampable() && !s.Provisional {
		p.lookup = p.nextLookup(g)
	}
}

// nextLookup returns the further lookup, if any, that a try of a keyed last-write-wins write needs after g has found no receipt.
//
// Each try has its own stamp, and a conditional write that replaces one must beat them all. Say that a
// first try is stamped 10, and a retry 20. Stamped 11, the conditional write would be undone when the
// retry lands. But stamped 21 for a retry that has found its receipt, it would destroy a plain write of 15.
//
// So a try of which a majority knows no rival is minted at once, and there can be only one such. Any other
// takes a stamp that is no earlier than that one's. Once it has found no receipt under that stamp, it
// announces the stamp durably to a majority, which must still have none. A proposer that judges the write
// has it on a majority, and one of those got the announcement before it got the write.
//
// To a proposer, an announcement moves the write to that stamp even if this try is never minted. So it counts as an effect.
func (p *put) nextLookup(g *get) *get {
	ask, stamp := g.ask, &p.write.Sibling.Stamp.Time
	switch *stamp = max(*stamp, g.rival); {
	case *stamp > ask.Stamp:
		ask.Stamp, ask.Announce = *stamp, false
	case g.rival > 0 && !ask.Announce:
		ask.Announce, p.mayApply = true, true
	default:
		return nil
	}
	ask.Probe = true
	return newGet(ask, p.write.Began, ownersMajority)
}
