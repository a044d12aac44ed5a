package object

import (
	"slices"
	"time"

	"github.com/kvd/kvd/vclock"
)

const second = vclock.Time(time.Second)

// changed returns the last time, up to now, at which the object was written or lost a value to expiry.
func (o Object) changed(now vclock.Time) vclock.Time {
	last := o.Context().Latest()
	for _, s := range o.Siblings {
		if s.Expired(now) {
			last = max(last, vclock.Time(s.Content.Expires))
		}
	}
	return last
}

// QuietInSecond reports whether the object has not changed since the start of the second that holds t.
func (o Object) QuietInSecond(t vclock.Time) bool { return o.changed(t) < t-t%second }

// UnchangedSince returns the earliest whole second which, given as a date, proves that a client has missed no change.
//
// A client that has Last-Modified 10:00:00 may have read a write of 10:00:00.2 and missed
// one of 10:00:00.7, so in general that is 10:00:01. It is 10:00:00 if the key's one value is
// that second's only write: its actor knew of no other, and the clock shows none by anyone else.
func (o Object) UnchangedSince(now vclock.Time) vclock.Time {
	if len(o.Siblings) == 1 && o.Siblings[0].FirstInSecond && !o.Siblings[0].Expired(now) {
		s := o.Siblings[0]
		start := s.Modified() - s.Modified()%second
		floor, entries := o.writes().Parts()
		if floor < start && !slices.ContainsFunc(entries, func(d vclock.Dot) bool { return d != s.Dot && d.Time >= start }) {
			return start
		}
	}
	last := o.changed(now)
	return last - last%second + second
}
