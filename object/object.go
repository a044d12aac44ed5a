// Package object holds the versions of one key, and says how two of them merge.
package object

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/vclock"
)

// An Object is an immutable version of one key. The zero Object is an absent key.
type Object struct {
	Clock vclock.Clock
	// Siblings are the live writes, in order of their dots. The clock covers them all.
	Siblings []Sibling
	// Cut is the greatest stamp of any last-write-wins write that is not provisional.
	// No sibling is below it.
	Cut Stamp
	// Generation is that of the bucket when the key was written, or was found absent.
	Generation ring.Generation
}

// Validate checks the invariants of an object that was decoded.
func (o Object) Validate() error {
	for i, s := range o.Siblings {
		if !o.Clock.Covers(s.Dot) || s.Stamp.Compare(o.Cut) < 0 || i > 0 && o.Siblings[i-1].Dot.Compare(s.Dot) >= 0 {
			return errors.New("the object's siblings do not fit its clock")
		}
	}
	return nil
}

// Absent reports whether the object has seen no write.
func (o Object) Absent() bool { return o.Clock.IsZero() }

// find returns the place of a dot among the siblings, and whether one has it.
func (o Object) find(d vclock.Dot) (at int, live bool) {
	return slices.BinarySearchFunc(o.Siblings, d, func(s Sibling, d vclock.Dot) int { return s.Dot.Compare(d) })
}

// Live reports whether the object holds the write d.
func (o Object) Live(d vclock.Dot) bool {
	_, live := o.find(d)
	return live
}

// Dead reports whether the object has seen the write d and no longer holds it.
func (o Object) Dead(d vclock.Dot) bool { return o.Clock.Covers(d) && !o.Live(d) }

// Equal reports whether o and p are the same version. A dot fixes its content.
func (o Object) Equal(p Object) bool {
	return o.Generation == p.Generation && o.Cut == p.Cut && o.Clock.Equal(p.Clock) &&
		slices.EqualFunc(o.Siblings, p.Siblings, func(a, b Sibling) bool { return a.Dot == b.Dot })
}

// Digest is never 0. But for a chance of one in 2^64, two versions have the same one only if they are Equal.
func (o Object) Digest() uint64 {
	b := binary.BigEndian.AppendUint32(make([]byte, 0, 256), uint32(len(o.Siblings)))
	for _, s := range o.Siblings {
		b = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(b, uint64(s.Dot.Actor)), uint64(s.Dot.Time))
	}
	b = append(binary.BigEndian.AppendUint64(b, uint64(o.Cut.Time)), o.Cut.Request[:]...)
	b, _ = o.Clock.AppendBinary(b) // it never fails
	return max(1, xxhash.Sum64(b)+uint64(o.Generation))
}

// includes reports whether o has seen all that p has, its deaths too.
func (o Object) includes(p Object) bool {
	return o.Cut.Compare(p.Cut) >= 0 && o.Clock.Includes(p.Clock) && !slices.ContainsFunc(o.Siblings, func(s Sibling) bool { return p.Dead(s.Dot) })
}

// Merge returns the least version that has seen all that o and p have. It is
// commutative, associative and idempotent, and the absent object is its
// identity, so replicas agree whatever the order and number of deliveries.
// A later generation replaces an earlier one whole.
func (o Object) Merge(p Object) Object {
	if o.Generation > p.Generation {
		return o
	}
	if o.Generation < p.Generation || p.includes(o) {
		return p
	}
	out := Object{Clock: o.Clock.Join(p.Clock), Cut: o.Cut, Generation: o.Generation}
	if p.Cut.Compare(o.Cut) > 0 {
		out.Cut = p.Cut
	}
	for _, side := range [...][]Sibling{o.Siblings, p.Siblings} {
		for _, s := range side {
			if !o.Dead(s.Dot) && !p.Dead(s.Dot) && s.Stamp.Compare(out.Cut) >= 0 {
				out.Siblings = append(out.Siblings, s)
			}
		}
	}
	slices.SortFunc(out.Siblings, func(a, b Sibling) int { return a.Dot.Compare(b.Dot) })
	out.Siblings = slices.CompactFunc(out.Siblings, func(a, b Sibling) bool { return a.Dot == b.Dot })
	return out
}

// Write returns o after a new write that has seen what seen covers. The write's dot must be
// in neither clock. It need not be the latest: that of a conditional write is drawn before o is read.
//
// Earlier tombstones and expired values go too. All that they say is in the clock,
// and they would otherwise pile up under writes that carry old contexts. Provisional
// ones stay, or what they hide would show again. So do the parts of a data type, which expires whole.
func (o Object) Write(s Sibling, seen vclock.Clock) Object {
	written := Object{Clock: o.Clock.Join(seen).With(s.Dot), Cut: o.Cut, Generation: o.Generation}
	if s.LastWriteWins && !s.Provisional && s.Stamp.Compare(o.Cut) > 0 {
		written.Cut = s.Stamp
	}
	for _, old := range o.Siblings {
		spent := (old.Content == nil || old.Expired(s.Stamp.Time)) && !old.Provisional && !old.Typed() && old.Stamp.Compare(s.Stamp) < 0
		if !spent && !seen.Covers(old.Dot) && old.Stamp.Compare(written.Cut) >= 0 {
			written.Siblings = append(written.Siblings, old)
		}
	}
	if i, live := written.find(s.Dot); !live && !o.Dead(s.Dot) && s.Stamp.Compare(written.Cut) >= 0 {
		written.Siblings = slices.Insert(written.Siblings, i, s)
	}
	return written
}

// Without returns o with the siblings that match killed.
func (o Object) Without(match func(Sibling) bool) Object {
	if slices.ContainsFunc(o.Siblings, match) {
		o.Siblings = slices.DeleteFunc(slices.Clone(o.Siblings), match)
	}
	return o
}

// Values returns the siblings that a client is shown until they expire, oldest
// first: no tombstones, nothing hidden, and of each request's twins only the first
// to expire, so that a retry cannot bring an expired value back.
func (o Object) Values() []Sibling {
	if len(o.Siblings) == 1 && o.Siblings[0].Content != nil {
		return []Sibling{o.Siblings[0]}
	}
	values := make([]Sibling, 0, len(o.Siblings))
	shown, hidden := make(map[RequestID]int), o.hidden()
	for _, s := range o.Siblings {
		switch i, twin := shown[s.Stamp.Request]; {
		case s.Content == nil || hidden(s):
		case !twin:
			shown[s.Stamp.Request] = len(values)
			values = append(values, s)
		case s.Content.Expires.Before(values[i].Content.Expires):
			values[i] = s
		}
	}
	slices.SortFunc(values, func(a, b Sibling) int { return a.Stamp.Compare(b.Stamp) })
	return values
}

// Deleted reports whether the object has been written and now holds no value.
func (o Object) Deleted() bool {
	return !o.Absent() && !slices.ContainsFunc(o.Without(o.hidden()).Siblings, func(s Sibling) bool { return s.Content != nil })
}

// Typed reports whether the object holds a data type's value.
func (o Object) Typed() bool { return slices.ContainsFunc(o.Siblings, Sibling.Typed) }

// Size returns the bytes of content in all siblings.
func (o Object) Size() int {
	size := 0
	for _, s := range o.Siblings {
		size += s.Content.Size()
	}
	return size
}

// Context returns what a reader of o has seen, including what Values hides.
func (o Object) Context() vclock.Context {
	c := vclock.Context{Clock: o.writes(), Timestamp: o.Cut.Time}
	for _, s := range o.Siblings {
		c.Timestamp = max(c.Timestamp, s.Stamp.Time)
	}
	return c
}

// maxContextActors keeps a context near 2 KiB, so that it fits in a header beside the value's metadata.
const maxContextActors = 100

// ClientContext is Context, cut to a size that every HTTP client can read.
//
// It still covers every sibling. The actors that it leaves out have only dead writes, which
// stay dead without it: the clocks of the owners that were read cover them, and merging spreads that.
func (o Object) ClientContext() vclock.Context {
	c := o.Context()
	c.Typed = o.Typed()
	c.Clock = c.Clock.Trim(maxContextActors, func(a vclock.Actor) bool {
		return slices.ContainsFunc(o.Siblings, func(s Sibling) bool { return s.Dot.Actor == a })
	})
	return c
}
