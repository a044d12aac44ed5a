package coordinator

import (
	"slices"

	"github.com/kvd/kvd/internal/cluster/clock"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/object/datatype"
	"github.com/kvd/kvd/vclock"
)

// judge makes a proposal of the requests that have no verdict yet.
//
// The requests are judged in order, and those after one that passes are judged on its result.
// If sixteen clients swap the same version, one proposal thus lets one win and refuses fifteen.
// It has room for only one write, as that takes the ballot for its dot. A second request that
// passes is left for the next.
func (p *proposer) judge(e *env) (proposal wire.Slot) {
	proposal.Ballot = p.ballot
	proposal.Object.Generation = e.generation
	current := p.found.Object
	for _, w := range p.requests {
		judged := slices.ContainsFunc(proposal.Receipts, func(r wire.Receipt) bool { return r.Request == w.id() })
		if w.decided != nil || judged || e.elapsed >= w.left {
			continue
		}
		if w.dropped != nil {
			continue
		}
		verdict, next := p.judgeOne(w.Propose, current)
		if verdict == object.Passed {
			if !proposal.Object.Absent() {
				continue
			}
			proposal.Object, current = next, next
			if w.Write.Sibling.Content != nil {
				p.newValue = w
			}
		}
		proposal.Receipts = append(proposal.Receipts, wire.Receipt{Request: w.id(), Dot: verdict.Dot(p.ballot)})
	}
	return proposal
}

// judgeOne returns the verdict on a request, and if it passes, the object after its write.
// Expiry is judged at the ballot's time, which grows from each proposal to the next.
func (p *proposer) judgeOne(m *wire.Propose, o object.Object) (object.Verdict, object.Object) {
	sibling, replaces := m.Write.Sibling, o.Clock
	var seen *vclock.Clock
	if m.HasContext {
		seen, replaces = &m.Write.Seen, m.Write.Seen
	}
	shown := o
	if m.Fold {
		sibling.Content, _ = datatype.Fold(o) // a damaged value stays as it is, until a client replaces it
		if sibling.Content == nil {
			return object.NothingToDelete, o
		}
	} else {
		shown = collapsed(o)
	}
	if sibling.Typed() && !m.HasContext {
		replaces = vclock.Clock{} // a counter in the default type may have plain siblings
	}
	if verdict := m.Condition.Judge(shown, sibling.LastWriteWins, seen, p.ballot); verdict != object.Passed {
		return verdict, o
	}
	if sibling.Content == nil && !m.HasContext && len(shown.Shown(sibling.LastWriteWins, p.ballot)) == 0 {
		return object.NothingToDelete, o
	}
	sibling.Dot, sibling.FirstInSecond = object.Passed.Dot(p.ballot), o.QuietInSecond(p.ballot)
	sibling.Stamp.Time = max(p.ballot, o.Context().Timestamp+1)
	if sibling.LastWriteWins {
		sibling.Stamp.Time = p.stampAfter(o) + 1
	}
	// A context from a read of one owner may cover a write that the majority lacks. That write's cut must not kill this one.
	if !o.Clock.Includes(replaces) {
		sibling.Stamp.Time = max(sibling.Stamp.Time, m.Write.Sibling.Stamp.Time+1)
	}
	if sibling.Part() == object.Operation {
		return p.judgeUpdate(sibling, o)
	}
	// The parts of a data type go together, whatever a context says: a fold may have replaced those that it covers.
	next := o.Without(object.Sibling.Typed).Write(sibling, replaces)
	if sibling.Content != nil && !p.fits(o, next) {
		return object.NoRoom, o
	}
	return object.Passed, next
}

// judgeUpdate adds an update to a data type's value. It need not wait for a fold, as the majority that agrees on it can make one next.
func (p *proposer) judgeUpdate(update object.Sibling, o object.Object) (object.Verdict, object.Object) {
	next := o.Write(update, vclock.Clock{})
	if datatype.CheckLimits(o, next) != nil {
		return object.NoRoom, o
	}
	p.foldDue = datatype.FoldDue(next)
	return object.Passed, next
}

// stampAfter returns the time that the stamp of a last-write-wins write on o must just pass.
//
// The write is placed right after the value that it was judged on, and not at the present.
// Say that the value is stamped 10, the write is judged at 20, and a plain write stamped 15
// is acknowledged at 21. With the stamp 11, the agreed write loses to the plain one, which is
// as if it had come first. With the stamp 20, it would destroy a value that it never judged.
//
// It must still beat the announced retries of the judged value, and a tombstone that only some owners
// have forgotten, which is older than the last sweep. And it beats a plain write that has been on
// its way for longer than clocks may differ.
func (p *proposer) stampAfter(o object.Object) vclock.Time {
	return max(o.Context().Timestamp, p.retried, p.swept, p.ballot.Add(-clock.MaxSkew))
}
