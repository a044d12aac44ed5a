package object

import (
	"slices"

	"github.com/kvd/kvd/vclock"
)

// An Expiry is the time from which a value is no longer shown. Zero means never.
//
// An expired value stays a live sibling, so merging needs no clock, and whatever
// the value replaced stays dead.
type Expiry vclock.Time

// Passed reports whether a value with this expiry is gone at the given time.
func (e Expiry) Passed(now vclock.Time) bool { return e != 0 && vclock.Time(e) <= now }

// Before reports whether e comes sooner than f.
func (e Expiry) Before(f Expiry) bool { return e != 0 && (f == 0 || e < f) }

// Expired reports whether the sibling is a value that is gone at the given time.
func (s Sibling) Expired(now vclock.Time) bool {
	return s.Content != nil && s.Content.Expires.Passed(now)
}

// Spent reports whether the object has been written, and holds nothing but
// tombstones, hidden values and values that have expired by the given time.
func (o Object) Spent(by vclock.Time) bool {
	return !o.Absent() && !slices.ContainsFunc(o.Without(o.hidden()).Siblings, func(s Sibling) bool { return s.Content != nil && !s.Expired(by) })
}
