package history

import (
	"slices"
	"strings"
	"time"
)

// A Condition is what a write demands of its key.
type Condition string

// The conditions. A plain write has the empty one.
const (
	IfAbsent Condition = "if-absent"
	// IfUnchanged demands that the key has just the values that the write's Basis showed.
	IfUnchanged Condition = "if-unchanged"
	// IfPresent demands some value. As it does not say which, the write is held only to what it replaces by its context.
	IfPresent Condition = "if-present"
)

func (w *write) conditional() bool { return w.tries[0].If != "" }

// exact reports whether the write's condition says which values the key has.
func (w *write) exact() bool { return w.conditional() && w.tries[0].If != IfPresent }

// expects returns the values that a conditional write demands, or else those that it has seen.
func (w *write) expects() []string {
	if w.tries[0].If == IfAbsent {
		return nil
	}
	return w.basis.Values
}

// judgement returns the majority read that a conditional write which took effect must have made.
func (w *write) judgement() Op {
	r := w.tries[0]
	r.Kind, r.If, r.Basis, r.Values, r.Outcome, r.Majority = Get, "", 0, w.expects(), OK, true
	r.Start, r.End, r.Note = w.start, max(w.start, w.held), "what the condition of "+w.name+" found"
	return r
}

// mayHaveExpired reports whether some node may take a value for expired by the given time.
func (k *key) mayHaveExpired(v *write, by time.Duration) bool {
	return v != nil && v.tries[0].TTL > 0 && (k.skewed || by >= min(v.start+v.tries[0].TTL, k.hurried))
}

// hasExpired reports whether every node whose clock is right takes a value for expired from the given time.
func (k *key) hasExpired(v *write, from time.Duration) bool {
	return v != nil && v.tries[0].TTL > 0 && from-v.tries[0].TTL > v.end
}

// checkConditions holds conditional writes to what is promised in every mode, and whatever the clocks say.
func (k *key) checkConditions() *Violation {
	shown := map[*write]bool{}
	for _, r := range k.reads {
		agreed := slices.DeleteFunc(k.shown(&r), func(w *write) bool { return !w.exact() })
		if len(agreed) > 1 {
			return violation(TwoWinners, agreed[1].after(agreed[0].after(r)...), "%q and %q are shown together", agreed[0].name, agreed[1].name)
		}
		for _, w := range agreed {
			shown[w] = true
		}
	}
	for _, w := range k.refused {
		if slices.ContainsFunc(w.tries, func(try Op) bool { return try.Outcome == OK }) {
			return violation(VerdictChanged, w.tries, "%q was both refused and acknowledged", w.name)
		}
	}
	winners := map[string]*write{}
	for _, w := range k.applied {
		// A provisional retry can bring a replaced value back for a while.
		if w.tries[0].If != IfUnchanged || w.acked == never && !shown[w] || slices.ContainsFunc(k.shown(w.basis), k.mayBeProvisional) {
			continue
		}
		version := strings.Join(slices.Sorted(slices.Values(w.expects())), " ")
		if other := winners[version]; other != nil {
			return violation(TwoWinners, w.after(other.tries...), "%q and %q both replaced %q", other.name, w.name, version)
		}
		winners[version] = w
	}
	return k.checkFences()
}

func (k *key) mayBeProvisional(w *write) bool {
	return k.mode != Siblings && len(w.tries) > 1 && slices.ContainsFunc(w.tries, func(try Op) bool { return try.Sloppy })
}

// mayHaveJudgedProvisional reports whether what a conditional write found may have been a sloppy write's doing.
// It is then stamped at the present, and drops concurrent plain writes as if that one had come again just before it.
func (k *key) mayHaveJudgedProvisional(w *write) bool {
	found := w.judgement()
	return slices.ContainsFunc(k.applied, func(v *write) bool {
		return slices.ContainsFunc(v.tries, func(try Op) bool { return try.Sloppy }) && v.mayAccountFor(found)
	})
}

// checkFences demands one fence for each write, which is greater than those of the writes before it.
func (k *key) checkFences() *Violation {
	var acks []Op
	for _, w := range k.applied {
		acks = append(acks, slices.DeleteFunc(slices.Clone(w.tries), func(try Op) bool { return try.If == "" || try.Outcome != OK })...)
	}
	for _, a := range acks {
		for _, b := range acks {
			earlier, later := k.writes[a.Write], k.writes[b.Write]
			follows := earlier.held < later.start || slices.Contains(later.expects(), earlier.name)
			if a.Fence == 0 || (a.Fence == b.Fence) != (earlier == later) || follows && a.Fence > b.Fence {
				return violation(BadFence, []Op{a, b}, "%q has the fence %d, and %q has %d", a.Write, a.Fence, b.Write, b.Fence)
			}
		}
	}
	return nil
}
