package object

import (
	"fmt"
	"slices"
	"time"

	"github.com/kvd/kvd/vclock"
)

// An Expiry is the time from which a value is no longer shown. Zero means never.
//
// An expired value stays a live sibling, so merging needs no clock, and whatever
// the value replaced stays dead.
type Expiry vclock.Time

// The years that an Expiry, in nanoseconds since 1970, is sure to fit.
const firstExpiryYear, lastExpiryYear = 1971, 2261

// ExpiryAt returns the expiry at a time. The zero time means never.
func ExpiryAt(t time.Time) (Expiry, error) {
	if t.IsZero() {
		return 0, nil
	}
	if t.Year() < firstExpiryYear || t.Year() > lastExpiryYear {
		return 0, fmt.Errorf(`"expires" is %s; its year must be from %d to %d`, t.Format(time.RFC3339), firstExpiryYear, lastExpiryYear)
	}
	return Expiry(t.UnixNano()), nil
}

// Time reverses ExpiryAt.
func (e Expiry) Time() time.Time {
	if e == 0 {
		return time.Time{}
	}
	return vclock.Time(e).Wall()
}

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
