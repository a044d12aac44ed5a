package history

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// A Drop is all the tries of one drop, from the first to the one that succeeded.
type Drop struct {
	// Prefix starts the names of the keys that it removes.
	Prefix     string
	Start, End time.Duration
}

// A life is the time of a bucket between two drops. It is checked as a history of its own, whose keys
// begin absent. A value from an earlier life therefore shows as one that nobody has written.
type life struct{ from, to Drop }

// holds reports whether what began and ended at these times was certainly in the life.
func (l life) holds(start, end time.Duration) bool { return l.from.End < start && end < l.to.Start }

// touches reports whether an operation may have been in the life. One that had no answer may have begun at any later time.
func (l life) touches(op Op) bool {
	return op.Start <= l.to.End && (op.End >= l.from.Start || op.Outcome == Unanswered)
}

// bucketOf returns how the names of a key and its neighbours start.
func bucketOf(key string) string { return key[:strings.LastIndex(key, "/")+1] }

func (h History) checkLives() (violations []Violation) {
	buckets := map[string]bool{}
	for _, op := range h.Ops {
		buckets[bucketOf(op.Key)] = true
	}
	for _, c := range h.Counts {
		buckets[bucketOf(c.Key)] = true
	}
	for _, bucket := range slices.Sorted(maps.Keys(buckets)) {
		l := life{from: Drop{Start: -never, End: -never}}
		for _, l.to = range append(slices.Clip(h.Drops), Drop{Start: never, End: never}) {
			if !strings.HasPrefix(bucket, l.to.Prefix) {
				continue
			}
			for _, v := range l.of(h, bucket).Check() {
				v.Detail += l.String()
				violations = append(violations, v)
			}
			l.from = l.to
		}
	}
	return slices.Concat(violations, checkEachKey(h.Ops, checkFencesGrow), checkEachKey(h.SetOps, h.checkSet))
}

func (l life) String() string {
	if l.from.End < 0 {
		return ", before any drop"
	}
	return fmt.Sprintf(", since the drop of %.6f-%.6f", l.from.Start.Seconds(), l.from.End.Seconds())
}

// of returns what a history says about this life of a bucket.
func (l life) of(h History, bucket string) History {
	part := History{Skewed: h.Skewed, LostCopies: h.LostCopies, Hurried: h.Hurried}
	elsewhere := func(key string) bool { return bucketOf(key) != bucket }
	part.Ops = l.ops(slices.DeleteFunc(slices.Clone(h.Ops), func(op Op) bool { return elsewhere(op.Key) }))
	part.Counts = l.counts(slices.DeleteFunc(slices.Clone(h.Counts), func(c Count) bool { return elsewhere(c.Key) }))
	part.Pages = slices.DeleteFunc(slices.Clone(h.Pages), func(p Page) bool { return elsewhere(p.Keys[0]) || !l.holds(p.Start, p.End) })
	return part
}

// settledBefore reports whether a majority had answered an operation before the life can have begun.
func (l life) settledBefore(op Op) bool {
	return op.Majority && (op.Outcome == OK || op.Refused) && op.End < l.from.Start
}

// tries returns the tries that may have taken effect in the life, with no more said of each than is certain.
// Shown names the writes that a majority read had shown before it.
//
// A write that a majority had before the drop is over, and only a try that asks no majority can bring it back.
func (l life) tries(all []Op, shown map[string]bool) map[int]Op {
	over, weak := maps.Clone(shown), map[string]bool{}
	for _, op := range all {
		over[op.Write] = over[op.Write] || l.settledBefore(op)
		weak[op.Write] = weak[op.Write] || !op.Majority && op.Outcome != NotApplied && l.touches(op)
	}
	tries := map[int]Op{}
	for i, op := range all {
		if op.Kind == Get || !l.touches(op) || over[op.Write] && !weak[op.Write] {
			continue
		}
		// A weak write may have gone to nodes that had yet to hear of the drop.
		if !l.holds(op.Start, op.End) || !op.Majority && l.from.End >= 0 {
			op.Refused = false
			if op.Outcome == OK {
				op.Outcome = Unknown
			}
		}
		tries[i] = op
	}
	return tries
}

func (l life) ops(all []Op) (ops []Op) {
	shown := map[string]bool{}
	for _, op := range all {
		for _, value := range op.Values {
			shown[value] = shown[value] || l.settledBefore(op)
		}
	}
	tries, begun := l.tries(all, shown), map[string]time.Duration{}
	for _, try := range tries {
		if first, known := begun[try.Write]; try.Outcome != NotApplied && (!known || try.Start < first) {
			begun[try.Write] = try.Start
		}
	}
	// The other reads are kept only as what their contexts may cover of this life.
	unsure := map[int]bool{}
	for _, op := range all {
		if op.Kind == Get && (!op.Majority || !l.holds(op.Start, op.End)) {
			op.Majority, unsure[op.ID] = false, true
			op.Values = slices.DeleteFunc(slices.Clone(op.Values), func(value string) bool {
				first, known := begun[value]
				return !known || first > op.End
			})
		}
		if op.Kind == Get {
			ops = append(ops, op)
		}
	}
	for _, i := range slices.Sorted(maps.Keys(tries)) {
		try := tries[i]
		if try.If == IfUnchanged && unsure[try.Basis] {
			try.If = IfPresent
		}
		ops = append(ops, try)
	}
	return ops
}

func (l life) counts(all []Count) (counts []Count) {
	ops, shown := make([]Op, len(all)), map[string]bool{}
	for i, c := range all {
		ops[i] = c.Op
		shown[c.Write] = shown[c.Write] || c.Kind == Put && slices.ContainsFunc(all, func(read Count) bool {
			return read.Kind == Get && read.Key == c.Key && read.times(c.Digit) > 0 && l.settledBefore(read.Op)
		})
	}
	tries := l.tries(ops, shown)
	for i, c := range all {
		if try, included := tries[i]; included {
			c.Op = try
		} else if c.Kind != Get || !c.Majority || !l.holds(c.Start, c.End) {
			continue
		}
		counts = append(counts, c)
	}
	return counts
}

// checkFencesGrow demands that they do so across drops too.
func checkFencesGrow(ops []Op) *Violation {
	began := map[string]time.Duration{}
	for _, op := range ops {
		if first, known := began[op.Write]; !known || op.Start < first {
			began[op.Write] = op.Start
		}
	}
	acks := slices.DeleteFunc(slices.Clone(ops), func(op Op) bool { return op.If == "" || op.Outcome != OK })
	for _, a := range acks {
		for _, b := range acks {
			if a.End < began[b.Write] && a.Fence >= b.Fence {
				return violation(BadFence, []Op{a, b}, "%q has the fence %d, and %q has %d", a.Write, a.Fence, b.Write, b.Fence)
			}
		}
	}
	return nil
}
