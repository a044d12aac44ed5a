package history

import (
	"math"
	"slices"
	"time"
)

const never = time.Duration(math.MaxInt64)

// A key is one key's history, with what can be inferred about each write.
type key struct {
	name               string
	mode               Mode
	skewed, lostCopies bool
	// reads holds the gets that succeeded, and applied the writes that may have
	// taken effect, both in order of their starts.
	reads   []Op
	applied []*write
	writes  map[string]*write
	// pages holds those of the key's bucket.
	pages []Page
	// lastWeakDelete is the latest that a delete without a context may have made a weak read.
	lastWeakDelete time.Duration
}

// A write is all the tries of one put or delete.
type write struct {
	name  string
	kind  Kind
	tries []Op
	// basis is the read whose context it carried, if any.
	basis *Op
	// heirs are the writes whose basis showed this one.
	heirs []*write

	// The tries that may have taken effect were all stamped from start to end.
	start, end time.Duration
	// acked is the first acknowledgement, at any quorum.
	acked time.Duration
	// held is when it was first known to be on a majority, and proof the operation that showed it.
	held  time.Duration
	proof Op
	// lastShown is the end of the last majority read that showed it.
	lastShown time.Duration
	death     death
}

func newKey(h History, ops []Op) *key {
	slices.SortStableFunc(ops, byStart)
	k := &key{skewed: h.Skewed, lostCopies: h.LostCopies, writes: map[string]*write{}, lastWeakDelete: -never}
	byID := map[int]*Op{}
	for i := range ops {
		k.mode, byID[ops[i].ID] = ops[i].Mode, &ops[i]
	}
	for _, op := range ops {
		if op.Kind != Get {
			k.addTry(op, byID[op.Basis])
		}
	}
	withdrawable := slices.DeleteFunc(slices.Clone(k.applied), func(w *write) bool { return k.mode == Siblings || !w.mayBeWithdrawn() })
	for i, op := range ops {
		if op.Kind != Get || op.Outcome != OK {
			continue
		}
		if !op.Settled && slices.ContainsFunc(withdrawable, func(w *write) bool { return w.mayAccountFor(op) }) {
			ops[i].Majority = false
		}
		k.reads = append(k.reads, ops[i])
	}
	for _, r := range k.reads {
		if r.Majority {
			for _, w := range k.shown(&r) {
				w.heldBy(r)
				w.lastShown = max(w.lastShown, r.End)
			}
		}
	}
	for _, w := range k.applied {
		for _, old := range k.shown(w.basis) {
			old.heirs = append(old.heirs, w)
		}
		if w.readsFirst() && !w.wellBased() {
			k.lastWeakDelete = max(k.lastWeakDelete, w.end)
		}
	}
	return k
}

func (k *key) addTry(try Op, basis *Op) {
	w := k.writes[try.Write]
	if w == nil {
		w = &write{name: try.Write, kind: try.Kind, basis: basis, start: never, acked: never, held: never, death: death{at: never}}
		k.writes[try.Write] = w
	}
	w.tries = append(w.tries, try)
	if try.Outcome == NotApplied {
		return
	}
	if w.start == never {
		w.start = try.Start
		k.applied = append(k.applied, w)
	}
	w.end = max(w.end, try.End)
	switch try.Outcome {
	case Unanswered:
		w.end = never
	case OK:
		w.acked = min(w.acked, try.End)
		if try.Majority {
			w.heldBy(try)
		}
	}
}

// mayBeWithdrawn reports whether a sloppy try may have been shown in place of a write
// that came after another try, until that try turned up and killed it as a twin. A try
// that began after a majority had acknowledged the write is never shown so.
func (w *write) mayBeWithdrawn() bool {
	if len(w.restamps()) == 0 {
		return false
	}
	return slices.ContainsFunc(w.tries, func(try Op) bool { return try.Sloppy && try.Outcome != NotApplied && try.Start <= w.held })
}

// mayAccountFor reports whether what a read showed may be the write's doing.
func (w *write) mayAccountFor(r Op) bool {
	return slices.Contains(r.Values, w.name) || w.kind == Delete && len(r.Values) == 0 && w.start <= r.End
}

func (w *write) heldBy(op Op) {
	if op.End < w.held {
		w.held, w.proof = op.End, op
	}
}

// shown returns the writes whose values a read showed.
func (k *key) shown(r *Op) []*write {
	if r == nil {
		return nil
	}
	var writes []*write
	for _, value := range r.Values {
		if w := k.writes[value]; w != nil {
			writes = append(writes, w)
		}
	}
	return writes
}

// after lists the write's tries after some other operations.
func (w *write) after(ops ...Op) []Op { return slices.Concat(ops, w.tries) }

// readsFirst reports whether the write is a delete of whatever its own read finds.
func (w *write) readsFirst() bool { return w.kind == Delete && w.basis == nil }

// wellBased reports whether what the write replaces was found by a majority read.
func (w *write) wellBased() bool {
	if w.readsFirst() {
		return !slices.ContainsFunc(w.tries, func(try Op) bool { return try.Outcome != NotApplied && !try.Majority })
	}
	return w.basis != nil && w.basis.Majority
}

// restamps lists the retries that may have missed the receipts of earlier tries,
// and so have given the write another timestamp. Once a majority holds it, none can.
func (w *write) restamps() []Op {
	tries := slices.DeleteFunc(slices.Clone(w.tries), func(try Op) bool { return try.Outcome == NotApplied || try.Start > w.held })
	if len(tries) == 0 {
		return nil
	}
	return tries[1:]
}
