package audit

import (
	"slices"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/vclock"
)

// The rules for every replica.

// Nothing is acknowledged or shown before its sync, and a promise is made only once the next start is sure to be later.
func answersAreDurable(a *auditor, fail report) {
	check := func(c call, key object.Key, held wire.Copy, did string) {
		clock := held.Object.Clock
		if !a.stored(key, clock)(c.disk) && !c.disk.hinted[key].Includes(clock) {
			fail(c.process, key, "%s a copy that it had not synced", did)
		}
	}
	checkSlot := func(c call, key object.Key, slot *wire.Slot, did string) {
		if slot.AcceptedAt() > c.disk.ballots[key] {
			fail(c.process, key, "%s the proposal of ballot %v, which it had not synced", did, slot.Ballot)
		}
	}
	onAnswer(a, func(c call, m *wire.Store, _ *wire.Stored) { check(c, m.Key, m.Copy, "acknowledged") })
	onAnswer(a, func(c call, m *wire.Read, r *wire.Found) { check(c, m.Key, r.Copy, "showed") })
	onAnswer(a, func(c call, m *wire.AcceptKey, _ *wire.Stored) { checkSlot(c, m.Key, &m.Slot, "accepted") })
	onAnswer(a, func(c call, m *wire.PrepareKey, r *wire.KeyPromise) {
		check(c, m.Key, r.Copy, "showed")
		checkSlot(c, m.Key, r.Copy.Slot, "showed")
		if m.Ballot > c.disk.reserved {
			fail(c.process, m.Key, "promised ballot %v, but might start again at %v", m.Ballot, c.disk.reserved)
		}
	})
}

// A row is only ever merged into, until it is deleted or damaged.
func rowsOnlyGrow(a *auditor, fail report) {
	a.onRow.add(func(r rowChange) {
		if next := r.next.object; !next.Absent() && !r.old.object.Merge(next).Equal(next) {
			fail(r.process, r.key, "stored a version that lacks some of the one before")
		}
	})
}

// A replica refuses what was planned by earlier owners, and what began before its fence.
func staleRequestsAreRefused(a *auditor, fail report) {
	checkEpoch := func(c call, key object.Key, epoch ring.Epoch) {
		if state := c.arrival.state; state != nil && epoch < placementOf(state, key).Since {
			fail(c.process, key, "served a %T of epoch %d, though the owners changed in %d", c.request, epoch, placementOf(state, key).Since)
		}
	}
	check := func(c call, key object.Key, epoch ring.Epoch, began vclock.Time) {
		checkEpoch(c, key, epoch)
		if began <= c.arrival.fenced {
			fail(c.process, key, "served a %T that began at %v, behind its fence at %v", c.request, began, c.arrival.fenced)
		}
	}
	onAnswer(a, func(c call, m *wire.Read, _ *wire.Found) { checkEpoch(c, m.Key, m.Epoch) })
	onAnswer(a, func(c call, m *wire.Store, _ *wire.Stored) { check(c, m.Key, m.Epoch, m.Began) })
	onVote(a, check)
}

// A replica keeps no twin alive once it has the receipt of a dead one, unless the cut decides between them.
// A request that comes again after the retry window may be agreed again, by owners that have forgotten what this one has yet to.
func twinsDieTogether(a *auditor, fail report) {
	a.onSync.add(func(p *process) {
		for key, r := range p.objects {
			for _, s := range r.object.Siblings {
				cuts := s.LastWriteWins && !s.Provisional
				counts := func(d vclock.Dot) bool {
					return r.object.Dead(d) && (object.VerdictOf(s.Dot) != object.Passed || d.Time >= a.horizon)
				}
				if s.Repeatable && !cuts && slices.ContainsFunc(p.receipts[keyedRequest{key, s.Stamp.Request}].dots, counts) {
					fail(p, key, "keeps a write of request %.8s, and the receipt of its dead twin", s.Stamp.Request)
				}
			}
		}
	})
}

// Each cut begins as the stamp of a write that is not provisional.
func provisionalWritesCutNothing(a *auditor, fail report) {
	cuts := map[object.Stamp]bool{}
	a.onCopy.add(func(s sighting) {
		if cuts[s.copy.Cut] {
			return
		}
		cuts[s.copy.Cut] = true
		cutBy := func(provisional bool) bool {
			return slices.ContainsFunc(s.copy.Siblings, func(w object.Sibling) bool { return w.Stamp == s.copy.Cut && w.Provisional == provisional })
		}
		if cutBy(true) && !cutBy(false) {
			fail(s.process, s.key, "raised the cut to %v", s.copy.Cut.Time)
		}
	})
}

// However requests arrive, a replica serves none whose sender is behind a finished sweep, and its time passes that of each.
func sendersAreChecked(a *auditor, fail report) {
	check := func(c call, key object.Key) {
		switch asked := c.arrival.header; {
		case c.peer == c.id || c.arrival.repeated:
		case asked.Fenced < c.arrival.swept:
			fail(c.process, key, "served a %T of a node that was fenced at %v, after the sweep of %v", c.request, asked.Fenced, c.arrival.swept)
		case c.header.Time < asked.Time:
			fail(c.process, key, "answered at %v a %T of %v", c.header.Time, c.request, asked.Time)
		}
	}
	onAnswer(a, func(c call, m *wire.Read, _ *wire.Found) { check(c, m.Key) })
	onAnswer(a, func(c call, m *wire.Store, _ *wire.Stored) { check(c, m.Key) })
}

// An owner overlooks no receipt of a replaced write that is on its disk. It shows it when asked, and writes its row again only to add to it.
func receiptsAreNotOverlooked(a *auditor, fail report) {
	// Rows rot, or go missing once the faults are over, without the audit's knowledge.
	intact := func() bool { return !a.history.LostCopies && a.now < a.history.Hurried }
	a.onReceipt.add(func(r rowChange) {
		// An announcement is kept like a receipt, but has no write's dot.
		ofWrite := slices.ContainsFunc(r.old.dots, func(d vclock.Dot) bool { return a.dots[keyedDot{r.key, d}] })
		if intact() && ofWrite && len(r.next.dots) <= len(r.old.dots) {
			fail(r.process, r.key, "wrote a receipt with %d dots over one with %d", len(r.next.dots), len(r.old.dots))
		}
	})
	onAnswer(a, func(c call, m *wire.Read, r *wire.Found) {
		if !intact() || !m.WantReceipts || m.Have != 0 || len(r.Copy.Receipts) > 0 || !c.servedAsOwner(m.Key) {
			return
		}
		row, receipt := c.objects[m.Key], c.receipts[keyedRequest{m.Key, m.Request}]
		if max(row.seq, receipt.seq) < c.arrival.instant && slices.ContainsFunc(receipt.dots, row.object.Dead) {
			fail(c.process, m.Key, "showed no receipt of request %.8s, though it has one", m.Request)
		}
	})
}
