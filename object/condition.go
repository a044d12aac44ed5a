package object

import (
	"slices"
	"time"

	"github.com/kvd/kvd/vclock"
)

// AnyTag is the tag that matches whatever value a key has.
const AnyTag = "*"

// A Condition says what must hold of a key for a write to go ahead. Every part that is set must hold.
type Condition struct {
	// Match holds if the key has a value whose ETag is listed, and NoneMatch if it has none.
	Match, NoneMatch []string
	// UnmodifiedSince, in seconds since 1970, holds unless the key changed after that second. Match overrules it.
	UnmodifiedSince *int64
	// Version is the clock of a context. It holds if the key has a value, and is just as that read found it.
	Version *vclock.Clock
}

// A Verdict says whether a conditional write goes ahead, and if not, why.
type Verdict uint8

// The verdicts. Receipts store their numbers: only append.
const (
	Passed          Verdict = iota + 1
	NoMatch                 // Match does not hold
	Matched                 // NoneMatch does not hold
	ModifiedSince           // UnmodifiedSince does not hold
	OtherVersion            // Version does not hold
	NothingToDelete         // the condition of a delete without a context holds, but the key has no value
	NoRoom                  // the condition holds, but the write would pass the limits on siblings or on a data type
)

// Judge tests the condition, in the order of RFC 9110, on what a reader of o is shown at
// the given time. Newest is as in Shown, and seen is the clock of the write's context, or nil.
func (c *Condition) Judge(o Object, newest bool, seen *vclock.Clock, now vclock.Time) Verdict {
	switch values := o.Shown(newest, now); {
	case len(c.Match) > 0 && !listsTag(c.Match, values):
		return NoMatch
	case len(c.Match) == 0 && c.UnmodifiedSince != nil && o.modifiedSince(time.Unix(*c.UnmodifiedSince, 0), values, seen, now):
		return ModifiedSince
	case listsTag(c.NoneMatch, values):
		return Matched
	case c.Version != nil && (len(values) == 0 || !c.Version.Equal(o.ClientContext().Clock)):
		return OtherVersion
	}
	return Passed
}

func listsTag(tags []string, values []Sibling) bool {
	return len(values) > 0 && (slices.Contains(tags, AnyTag) || slices.Contains(tags, ETag(values...)))
}

// modifiedSince reports whether the client may have missed a change. A date has whole seconds,
// so if a key was written at 10:00:00.2 and 10:00:00.7, the date 10:00:00 does not say which
// of the two the client saw. A context that equals the key's own does say so.
func (o Object) modifiedSince(since time.Time, values []Sibling, seen *vclock.Clock, now vclock.Time) bool {
	if len(values) == 0 {
		return false
	}
	if seen != nil && seen.Equal(o.ClientContext().Clock) {
		return values[len(values)-1].Modified().Wall().Truncate(time.Second).After(since)
	}
	return since.Before(o.UnchangedSince(now).Wall())
}

// Shown returns the values that a client sees at the given time, oldest first: only the
// last, if newest is set. It picks the newest value before it drops expired ones, so that
// an older sibling does not reappear when the newest expires.
func (o Object) Shown(newest bool, now vclock.Time) []Sibling {
	values := o.Values()
	if newest {
		values = values[max(0, len(values)-1):]
	}
	return slices.DeleteFunc(values, func(s Sibling) bool { return s.Expired(now) })
}

// verdictActors is the first of a few actors that stand for verdicts, and not for vnodes.
// A vnode draws its actor at random, and is as unlikely to draw one of these as another vnode's.
const verdictActors vclock.Actor = 0xa9ee_d000_0000_0000

// Dot returns the dot that records a verdict which was reached under a ballot. That of
// Passed names the write. Those of the others occur only in receipts.
//
// All agreed writes to a key thus have one actor. That is sound, because each is made on an
// object that has seen all the earlier ones, and it keeps them from making the clock grow.
func (v Verdict) Dot(ballot vclock.Time) vclock.Dot {
	return vclock.Dot{Actor: verdictActors + vclock.Actor(v), Time: ballot}
}

// TakenOver returns the object of a proposal, as a later ballot proposes it again. The write may then take
// effect long after the time of its dot. A dead dot of no verdict keeps the clock from passing for an old one.
func (o Object) TakenOver(ballot vclock.Time) Object {
	if !o.Absent() {
		o.Clock = o.Clock.With(vclock.Dot{Actor: verdictActors, Time: ballot})
	}
	return o
}

// writes returns the clock without the dot of TakenOver. That may come after a read has shown the write, so it must be no change to a client.
func (o Object) writes() vclock.Clock { return o.Clock.Without(verdictActors) }

// VerdictOf reverses Verdict.Dot. It returns 0 for a dot that a vnode has minted.
func VerdictOf(d vclock.Dot) Verdict {
	if v := d.Actor - verdictActors; v <= vclock.Actor(NoRoom) {
		return Verdict(v)
	}
	return 0
}

// Modified returns the time of the write. An agreed write's stamp may be much
// earlier, as it only places the write right after the value that it replaced.
func (s Sibling) Modified() vclock.Time {
	if VerdictOf(s.Dot) == Passed {
		return max(s.Dot.Time, s.Stamp.Time)
	}
	return s.Stamp.Time
}
