package history

import (
	"cmp"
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
	hurried            time.Duration
	// reads holds the gets that succeeded, and applied the writes that may have
	// taken effect, both in order of their starts.
	reads   []Op
	applied []*write
	writes  map[string]*write
	// refused holds the writes of which a try was refused for its condition. None of their tries may take effect.
	refused []*write
	// withdrawable holds the writes that may be shown for a while, and then be withdrawn.
	withdrawable []*write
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
	k := &key{skewed: h.Skewed, lostCopies: h.LostCopies, hurried: cmp.Or(h.Hurried, never), writes: map[string]*write{}, lastWeakDelete: -never}
	byID := map[int]*Op{}
	for i := range ops {
		k.mode, byID[ops[i].ID] = ops[i].Mode, &ops[i]
	}
	for _, op := range ops {
		if op.Kind != Get {
			k.addTry(op, byID[op.Basis])
		}
	}
	for _, w := range k.refused {
		w.start, k.applied = never, slices.DeleteFunc(k.applied, func(other *write) bool { return other == w })
	}
	k.withdrawable = slices.DeleteFunc(slices.Clone(k.applied), func(w *write) bool { return k.mode == Siblings || !w.mayBeWithdrawn() })
	for i, op := range ops {
		if op.Kind == Get && op.Outcome == OK {
			k.addRead(&ops[i])
		}
	}
	// Latest first, since one write's judgement may be the only proof that an earlier one took effect.
	for _, w := range slices.Backward(k.applied) {
		if w.exact() && w.held != never {
			k.addRead(new(w.judgement()))
		}
	}
	slices.SortStableFunc(k.reads, byStart)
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

func (k *key) addRead(r *Op) {
	if !r.Settled && slices.ContainsFunc(k.withdrawable, func(w *write) bool { return w.mayAccountFor(*r) }) {
		r.Majority = false
	}
	k.reads = append(k.reads, *r)
	if !r.Majority {
		return
	}
	for _, w := range k.shown(r) {
		w.heldBy(*r)
		w.lastShown = max(w.lastShown, r.End)
	}
}

func (k *key) addTry(try Op, basis *Op) {
	w := k.writes[try.Write]
	if w == nil {
		w = &write{name: try.Write, kind: try.Kind, basis: basis, start: never, acked: never, held: never, death: death{at: never}}
		k.writes[try.Write] = w
	}
	w.tries = append(w.tries, try)
	if try.Refused && !slices.Contains(k.refused, w) {
		k.refused = append(k.refused, w)
	}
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
	case Unknown:
		if try.If != "" {
			w.end = never // its proposer may not even have begun
		}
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
	if len(tries) == 0 || w.conditional() {
		return nil
	}
	return tries[1:]
}
