package audit

import (
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/kvd/kvd/internal/cluster/clock"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/vclock"
)

// A finding is what a proposer may have learnt of its key from a quorum.
type finding struct {
	object.Object
	epoch   ring.Epoch
	retried vclock.Time
}

// A new proposal is judged on the merge of a quorum's promises, which a quorum has synced. Its write
// replaces what it should, and has the stamp that puts it just after all that it must beat.
func proposalsFollowFromAnswers(a *auditor, fail report) {
	onProposal(a, func(b *ballot, proposal *wire.Slot) {
		if !isNew(proposal) {
			return
		}
		var objection error
		for f := range b.findings(a) {
			err := b.justify(a, f, proposal)
			if err == nil {
				return
			}
			if objection == nil {
				objection = err
			}
		}
		if objection == nil {
			objection = errors.New("no quorum had promised it")
		}
		fail(b.process, b.key, "made a proposal under ballot %v, but %v", b.time, objection)
	})
}

func (b *ballot) findings(a *auditor) iter.Seq[finding] {
	return func(yield func(finding) bool) {
		for promises := range quorumsAmong(a, b.key, b.promises) {
			promised := finding{epoch: promises[0].epoch}
			for _, v := range promises {
				promised.Object, promised.retried = promised.Merge(v.reply.Copy.Object), max(promised.retried, v.reply.Retried)
			}
			if len(b.wroteBack) == 0 && !yield(promised) {
				return
			}
			for answers := range quorumsAmong(a, b.key, b.wroteBack) {
				f := promised
				for _, v := range answers {
					f.Object = f.Without(func(s object.Sibling) bool { return slices.Contains(v.reply.Twins, s.Dot) })
					f.retried = max(f.retried, v.reply.Retried)
				}
				if !yield(f) {
					return
				}
			}
		}
	}
}

// justify says why a proposal does not follow from a finding, if so.
func (b *ballot) justify(a *auditor, f finding, proposal *wire.Slot) error {
	if !a.quorumSince(f.epoch, b.key, a.once(a.stored(b.key, f.Clock))) {
		return errors.New("no quorum had synced what it judged")
	}
	if !slices.ContainsFunc(proposal.Receipts, passed) {
		return nil
	}
	i := slices.IndexFunc(proposal.Object.Siblings, func(s object.Sibling) bool { return s.Dot == object.Passed.Dot(b.time) })
	if i < 0 {
		return errors.New("it lacks the write that it passes")
	}
	write := proposal.Object.Siblings[i]
	asked := b.asks[write.Stamp.Request]
	if write.Part() == object.Operation {
		if slices.ContainsFunc(f.Siblings, func(s object.Sibling) bool { return s.Typed() && !proposal.Object.Live(s.Dot) }) {
			return errors.New("its write is an update, and drops a part of the value that it judged")
		}
		return nil
	}
	if !asked.HasContext && len(proposal.Object.Siblings) > 1 {
		return errors.New("its write has no context, and leaves some of what it judged")
	}
	if !write.LastWriteWins {
		return nil
	}
	beats := max(f.Context().Timestamp, f.retried)
	if !f.Clock.Includes(asked.Write.Seen) {
		beats = max(beats, asked.Write.Sibling.Stamp.Time)
	}
	// The retries of a provisional write are announced to nobody, so any up to the present must be beaten.
	provisional := slices.ContainsFunc(f.Siblings, func(s object.Sibling) bool { return s.Provisional })
	if provisional {
		beats = max(beats, b.time)
	}
	least, most := max(beats, b.sweptLeast)+1, max(beats, b.sweptMost, b.time.Add(-clock.MaxSkew))+1
	switch stamp := write.Stamp.Time; {
	case stamp < least:
		return fmt.Errorf("its write is stamped %s too early to beat all that it must", least.Wall().Sub(stamp.Wall()))
	case stamp > most && !provisional:
		return fmt.Errorf("its write is stamped %s later than it need be, and may beat a plain write that it did not judge", stamp.Wall().Sub(most.Wall()))
	}
	return nil
}
