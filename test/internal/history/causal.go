package history

import (
	"cmp"
	"slices"
	"sort"
	"time"
)

// A death is the proof that no majority read that begins after it may show a value.
type death struct {
	at    time.Duration
	rule  Rule
	proof []Op
}

// A review goes through a key's majority reads in order of their starts.
type review struct {
	*key
	// owed holds the values that a majority is known to have had, and that no read has yet found gone.
	owed []*write
}

func (k *key) checkReads() *Violation {
	rv := review{key: k}
	coming := slices.DeleteFunc(slices.Clone(k.applied), func(w *write) bool { return w.kind != Put })
	slices.SortFunc(coming, func(a, b *write) int { return cmp.Compare(a.held, b.held) })
	for _, w := range k.applied {
		rv.bury(w)
	}
	for _, r := range k.reads {
		if !r.Majority {
			continue
		}
		for ; len(coming) > 0 && coming[0].held < r.Start; coming = coming[1:] {
			rv.owed = append(rv.owed, coming[0])
		}
		if v := cmp.Or(rv.checkShown(r), rv.checkOwed(r), rv.checkSettled(r)); v != nil {
			return v
		}
	}
	return nil
}

func (w *write) die(at time.Duration, rule Rule, proof ...Op) {
	if at < w.death.at {
		w.death = death{at, rule, proof}
	}
}

// bury records the deaths of the values that w has replaced for good.
func (rv *review) bury(w *write) {
	if w.held == never || !w.wellBased() {
		return
	}
	for _, v := range rv.shown(w.basis) {
		v.die(w.held, Resurrected, *w.basis, w.tries[0], w.proof)
	}
	if !w.readsFirst() {
		return
	}
	for _, v := range rv.applied {
		if v.held < w.start && w.held < v.death.at && !rv.mayReturn(v) {
			v.die(w.held, Resurrected, v.proof, w.proof)
		}
	}
}

// mayReturn reports whether v may come back after it has been missed. A retry can
// give it a later timestamp. And if a weak read found it, its replacement can kill
// one twin of which only a minority has the receipt. A value that has expired by one clock may not have by the next.
func (k *key) mayReturn(v *write) bool {
	if k.mode != Siblings && len(v.restamps()) > 0 || v.tries[0].TTL > 0 {
		return true
	}
	if k.mode == Register {
		return false
	}
	return v.start <= k.lastWeakDelete || slices.ContainsFunc(v.heirs, func(w *write) bool { return !w.wellBased() })
}

func (rv *review) checkShown(r Op) *Violation {
	shown := rv.shown(&r)
	for _, v := range shown {
		if d := v.death; d.at < r.Start {
			return violation(d.rule, slices.Concat(v.after(r), d.proof), "%q is shown again", v.name)
		}
		for _, w := range shown {
			if rv.replaces(w, v, map[*write]bool{}) {
				return violation(FalseSibling, w.after(v.after(r)...), "%q is shown beside %q, which replaced it", v.name, w.name)
			}
		}
	}
	return nil
}

// replaces reports whether a chain of majority reads and writes leads from v to w.
func (k *key) replaces(w, v *write, visited map[*write]bool) bool {
	if visited[w] || !w.wellBased() || w.start < v.start {
		return false
	}
	visited[w] = true
	return slices.ContainsFunc(k.shown(w.basis), func(u *write) bool { return u == v || k.replaces(u, v, visited) })
}

func (rv *review) checkOwed(r Op) *Violation {
	// A read in last-write-wins mode hides the older siblings, which a later one may show.
	showsAll := rv.mode != Changing || len(r.Values) == 0
	rv.owed = slices.DeleteFunc(rv.owed, func(v *write) bool { return v.death.at < r.Start })
	for _, v := range rv.owed {
		if slices.Contains(r.Values, v.name) {
			continue
		}
		if !rv.explains(r, v, map[*write]bool{}) {
			return violation(Lost, v.after(r, v.proof), "%q is missing, and so is any write that may have replaced it", v.name)
		}
		if showsAll && !rv.mayReturn(v) {
			v.die(r.End, WentBack, v.proof, r)
		}
	}
	return nil
}

// checkSettled demands the writes that were acknowledged at any quorum.
func (k *key) checkSettled(r Op) *Violation {
	if !r.Settled || k.lostCopies {
		return nil
	}
	for _, v := range k.applied {
		if v.kind == Put && v.acked < r.Start && v.held >= r.Start && !k.explains(r, v, map[*write]bool{}) {
			return violation(Lost, v.after(r), "%q is missing, and so is any write that may have replaced it", v.name)
		}
	}
	return nil
}

// explains reports whether r may reflect v: it shows v, or may reflect a write that may have replaced v.
func (k *key) explains(r Op, v *write, visited map[*write]bool) bool {
	if v.kind == Delete || slices.Contains(r.Values, v.name) || k.mayHaveExpired(v, r.End) {
		return true
	}
	visited[v] = true
	through := func(w *write) bool { return !visited[w] && w.start <= r.End && k.explains(r, w, visited) }
	shownInstead := func(w *write) bool { return k.mayReplaceUnseen(w, v) }
	if slices.ContainsFunc(k.shown(&r), shownInstead) || slices.ContainsFunc(v.heirs, through) {
		return true
	}
	// Latest first, which in a good history soon succeeds.
	begun := sort.Search(len(k.applied), func(i int) bool { return k.applied[i].start > r.End })
	for _, w := range slices.Backward(k.applied[:begun]) {
		if k.mayReplaceUnseen(w, v) && through(w) {
			return true
		}
	}
	return false
}

// mayReplaceUnseen reports whether w may replace v although its client was not shown v.
func (k *key) mayReplaceUnseen(w, v *write) bool {
	if w.readsFirst() && v.start <= w.end {
		return true
	}
	if k.mode == Siblings {
		return false
	}
	// By timestamp, which v's context rules out whatever the clocks say.
	covered := v.basis != nil && v.basis.Majority && w.held < v.basis.Start && len(w.restamps()) == 0
	// A conditional write is stamped just after what it found, so any write that it did not find may beat it.
	return !covered && (k.skewed || v.start <= w.end || v.conditional() && v.start <= w.held)
}
