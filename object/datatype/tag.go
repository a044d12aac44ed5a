package datatype

import (
	"cmp"
	"slices"

	"github.com/kvd/kvd/vclock"
)

// maxTags is how many tags a member or a field keeps apart once a sweep has passed them.
const maxTags = 16

// A tag is one addition, or several that a fold has joined.
type tag struct {
	dot     vclock.Dot
	request requestTag
	total   total
	// A register shows the text with the latest stamp.
	stamp    vclock.Time
	register string

	// folded says that the tag came from the snapshot.
	folded bool
}

func totalOf(tags []tag) (sum total) {
	for _, t := range tags {
		sum = sum.plus(t.total)
	}
	return sum
}

func byStamp(a, b tag) int {
	return cmp.Or(cmp.Compare(a.stamp, b.stamp), cmp.Compare(a.register, b.register))
}

func registerOf(tags []tag) string { return slices.MaxFunc(tags, byStamp).register }

// compact joins the tags of one path, so that they grow neither with its additions nor with their actors.
func compact(tags []tag, floor vclock.Time) []tag {
	return joinOldest(joinByActor(tags), floor)
}

// joinByActor relies on this: a clock that covers an actor's later tag covers its earlier ones.
// One that covers only the earlier ones now drops nothing, which a counter in a map shows.
//
// So a count waits for the next fold. Say that a counter is removed at 5, and then counts 2. This fold's read may
// have found the 2 and missed the removal. The next one begins after both were acknowledged, and so cannot.
//
// A context may also cover a tag by its request alone, having seen a twin, and have missed the
// actor's earlier tags. So the actor's latest stays apart if it may have a twin.
func joinByActor(tags []tag) []tag {
	slices.SortStableFunc(tags, func(a, b tag) int {
		return cmp.Or(cmp.Compare(a.dot.Actor, b.dot.Actor), cmp.Compare(a.dot.Time, b.dot.Time))
	})
	kept := tags[:1]
	for i := 1; i < len(tags); i++ {
		last, t := &kept[len(kept)-1], tags[i]
		latest := i == len(tags)-1 || tags[i+1].dot.Actor != t.dot.Actor
		superseded := last.total == total{} && byStamp(*last, t) <= 0
		if t.dot.Actor == last.dot.Actor && (t.folded || superseded) && (!latest || t.request == 0) {
			*last = last.join(t)
		} else {
			kept = append(kept, t)
		}
	}
	return kept
}

// joinOldest joins the tags that are too many, as far as they are below the floor of the key's clock. The
// result has no actor, so only a floor covers it: that of every read from now on, and of most that came before.
func joinOldest(tags []tag, floor vclock.Time) []tag {
	if len(tags) <= maxTags {
		return tags
	}
	slices.SortFunc(tags, func(a, b tag) int { return a.dot.Compare(b.dot) })
	for len(tags) > maxTags && tags[1].dot.Time < floor {
		tags[1] = tags[0].join(tags[1])
		tags[1].dot.Actor, tags[1].request = 0, 0
		tags = tags[1:]
	}
	return tags
}

// join returns the tag that stands for t and a later one.
func (t tag) join(later tag) tag {
	if t.total != (total{}) {
		later.request = 0 // having seen its twin must not drop an earlier count
	}
	if byStamp(t, later) > 0 {
		later.stamp, later.register = t.stamp, t.register
	}
	later.total = later.total.plus(t.total)
	return later
}
