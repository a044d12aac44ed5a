package audit

import (
	"slices"
	"time"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/test/internal/history"
	"github.com/kvd/kvd/vclock"
)

// The rules for whoever gives a write its dot.

// An actor mints in one process, and only until its vnode loses something.
func actorsEndWithALoss(a *auditor, fail report) {
	minters := map[vclock.Actor]*process{}
	unsynced := map[vclock.Dot]bool{}
	a.onBirth.add(func(b birth) {
		if first := minters[b.Dot.Actor]; first != nil && first != b.process {
			fail(b.process, b.key, "minted by an actor of an earlier process")
		}
		minters[b.Dot.Actor], unsynced[b.Dot] = b.process, true
	})
	// Only the disk shows whether a dot came before or after a loss.
	// One dot may follow it: a mint that finds a receipt corrupt as it merges has already drawn its dot, and has lost no object.
	losses, outlived := map[vclock.Actor]int{}, map[vclock.Actor]bool{}
	a.onRow.add(func(r rowChange) {
		for _, s := range r.next.object.Siblings {
			if !unsynced[s.Dot] || minters[s.Dot.Actor] != r.process {
				continue
			}
			delete(unsynced, s.Dot)
			now := r.locate(r.key).vnode().losses
			before, used := losses[s.Dot.Actor]
			if outlived[s.Dot.Actor] {
				fail(r.process, r.key, "minted at %v by an actor from before a loss", s.Dot.Time)
			}
			losses[s.Dot.Actor], outlived[s.Dot.Actor] = now, used && before != now
		}
	})
}

// A node that is no owner mints only for a write that asks for no owner, and by a new actor each time.
func fallbacksMintOnceAndOnlyIfSloppy(a *auditor, fail report) {
	needsOwners := map[object.RequestID]bool{}
	onSend(a, func(_ call, m *wire.Forward) {
		needsOwners[m.Write.Sibling.Stamp.Request] = !m.Sloppy || m.FromOwners != 0
	})
	used := map[vclock.Actor]bool{}
	a.onBirth.add(func(b birth) {
		// One that ceased to be an owner in this instant may have minted just before.
		if v := b.locate(b.key).vnode(); b.store != nil && v.outsider && v.outsiderSince < a.now {
			if needsOwners[b.Stamp.Request] {
				fail(b.process, b.key, "stood in for the owners of request %.8s, which is not sloppy", b.Stamp.Request)
			}
			if used[b.Dot.Actor] {
				fail(b.process, b.key, "used an actor again")
			}
		}
		used[b.Dot.Actor] = true
	})
}

// A floor claims to have seen every earlier write. The replica that first raises it must have been
// an owner since before then, and must not know of a proposal that may yet bring such a write.
func floorsAreFounded(a *auditor, fail report) {
	// raisers holds the process that raised each floor, and nil once its row has been judged.
	raisers := map[keyedTime]*process{}
	a.onCopy.add(func(s sighting) {
		floor, _ := s.copy.Clock.Parts()
		if _, seen := raisers[keyedTime{s.key, floor}]; !seen && floor > 0 {
			raisers[keyedTime{s.key, floor}] = s.process
		}
	})
	a.onRow.add(func(r rowChange) {
		floor, _ := r.next.object.Clock.Parts()
		if raisers[keyedTime{r.key, floor}] != r.process {
			return
		}
		raisers[keyedTime{r.key, floor}] = nil
		switch slot, since := r.old.slot, max(r.started, r.locate(r.key).vnode().gainedAfter); {
		case floor < since:
			fail(r.process, r.key, "raised the floor to %v, though it has been an owner only since %v", floor, since)
		case slot.Open():
			fail(r.process, r.key, "raised the floor to %v under the open proposal of ballot %v", floor, slot.Ballot)
		case slot.AcceptedAt() > floor && !slices.ContainsFunc(slot.Receipts, passed):
			fail(r.process, r.key, "raised the floor to %v under the later refusal of ballot %v", floor, slot.Ballot)
		}
	})
}

// A write is not called the first in its second by an actor that has made another to the key since that second began.
func firstsInASecondAreFirst(a *auditor, fail report) {
	type keyedActor struct {
		key   object.Key
		actor vclock.Actor
	}
	latest := map[keyedActor]vclock.Time{}
	a.onBirth.add(func(b birth) {
		last, second := latest[keyedActor{b.key, b.Dot.Actor}], b.Stamp.Time-b.Stamp.Time%vclock.Time(time.Second)
		if b.FirstInSecond && max(second, a.horizon) <= last && last < b.Dot.Time {
			fail(b.process, b.key, "minted at %v, and again for the stamp %v", last, b.Stamp.Time)
		}
		latest[keyedActor{b.key, b.Dot.Actor}] = b.Dot.Time
	})
}

// A put without a context destroys values only by its cut. So does a provisional
// delete, unless a majority has told it that what it found is not from after an earlier try.
func blindWritesDestroyNothing(a *auditor, fail report) {
	type killing struct {
		birth
		at     time.Duration
		victim string
	}
	// all holds the merge of every version of each key, in which a value lives until it first dies anywhere.
	all := map[object.Key]object.Object{}
	killings := map[object.RequestID]killing{}
	// A twin may die of the twin rule. One that was below the cut from its birth shows only in its receipt.
	receipts := map[object.RequestID][]vclock.Dot{}
	onSend(a, func(_ call, m *wire.Store) {
		for _, r := range m.Copy.Receipts {
			receipts[r.Request] = append(receipts[r.Request], r.Dot)
		}
	})
	a.onBirth.add(func(b birth) {
		floor, _ := b.copy.Clock.Parts()
		for _, s := range all[b.key].Siblings {
			twinned := slices.ContainsFunc(receipts[s.Stamp.Request], func(d vclock.Dot) bool { return d != s.Dot })
			lasting := s.Content != nil && s.Content.Expires == 0 && len(a.values[nameOf(s)]) == 1 && !twinned
			spared := s.Stamp.Compare(b.copy.Cut) >= 0 && s.Dot.Time >= floor
			if lasting && spared && b.copy.Dead(s.Dot) && (b.Content != nil || b.Provisional) {
				killings[b.Stamp.Request] = killing{b, a.now, nameOf(s)}
			}
		}
	})
	a.onCopy.add(func(s sighting) { all[s.key] = all[s.key].Merge(s.copy) })
	onSend(a, func(_ call, m *wire.AcceptKey) { all[m.Key] = all[m.Key].Merge(m.Slot.Object) })
	// The copies of two writes that were minted in one instant may leave in either order.
	onSend(a, func(c call, m *wire.Store) {
		for request, k := range killings {
			if k.at == a.now && k.process == c.process && k.key == m.Key && k.Stamp.Request != m.Request {
				delete(killings, request)
			}
		}
	})
	onSuccess(a, func(op history.Op, r *request) {
		asked := op.Kind == history.Delete && hasQuorum(a, r.key, r.found)
		if k, killed := killings[r.id]; killed && op.Basis == 0 && !asked {
			fail(k.process, k.key, "has minted %q, which had no context, and destroyed %q", op.Write, k.victim)
		}
	})
}
