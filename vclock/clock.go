// Package vclock says which writes a version has seen: hybrid time, dots,
// clocks, and the context token that carries a clock to a client and back.
package vclock

import (
	"cmp"
	"encoding/binary"
	"errors"
	"slices"
)

// An Actor is one run of one vnode. It mints dots in increasing order of time.
type Actor uint64

// A Dot names one write at one actor.
type Dot struct {
	Actor Actor
	Time  Time
}

// Compare orders dots by time, then actor.
func (d Dot) Compare(e Dot) int {
	return cmp.Or(cmp.Compare(d.Time, e.Time), cmp.Compare(d.Actor, e.Actor))
}

// A Clock is an immutable set of dots: all below a floor, and each actor's up
// to its entry. The zero Clock covers nothing.
type Clock struct {
	floor   Time
	entries []Dot // one for each actor, sorted by actor, none below the floor
}

func byActor(d Dot, a Actor) int { return cmp.Compare(d.Actor, a) }

// Covers reports whether d is in the clock.
func (c Clock) Covers(d Dot) bool {
	if d.Time < c.floor {
		return true
	}
	i, found := slices.BinarySearchFunc(c.entries, d.Actor, byActor)
	return found && d.Time <= c.entries[i].Time
}

// Join returns the clock that covers exactly what c or o covers.
func (c Clock) Join(o Clock) Clock {
	if c.Includes(o) {
		return c
	}
	if o.Includes(c) {
		return o
	}
	floor := max(c.floor, o.floor)
	entries := slices.DeleteFunc(slices.Concat(c.entries, o.entries), func(d Dot) bool { return d.Time < floor })
	slices.SortFunc(entries, func(a, b Dot) int { return cmp.Or(byActor(a, b.Actor), cmp.Compare(b.Time, a.Time)) })
	return Clock{floor, slices.CompactFunc(entries, func(a, b Dot) bool { return a.Actor == b.Actor })}
}

// Includes reports whether c covers all that o does.
func (c Clock) Includes(o Clock) bool {
	return o.floor <= c.floor && !slices.ContainsFunc(o.entries, func(d Dot) bool { return !c.Covers(d) })
}

// With returns c extended to d and all earlier dots of its actor.
func (c Clock) With(d Dot) Clock {
	if c.Covers(d) {
		return c
	}
	i, found := slices.BinarySearchFunc(c.entries, d.Actor, byActor)
	after := c.entries[i:]
	if found {
		after = after[1:]
	}
	return Clock{c.floor, slices.Concat(c.entries[:i], []Dot{d}, after)}
}

// Without returns c with no entry for an actor.
func (c Clock) Without(a Actor) Clock {
	if i, found := slices.BinarySearchFunc(c.entries, a, byActor); found {
		c.entries = slices.Concat(c.entries[:i], c.entries[i+1:])
	}
	return c
}

// WithFloor returns c extended to every dot before floor.
func (c Clock) WithFloor(floor Time) Clock { return c.Join(Clock{floor: floor}) }

// Trim returns c with no more than limit actors, or those that are needed if they are more. It drops the oldest.
func (c Clock) Trim(limit int, needed func(Actor) bool) Clock {
	excess := len(c.entries) - limit
	if excess <= 0 {
		return c
	}
	kept := slices.DeleteFunc(slices.SortedFunc(slices.Values(c.entries), Dot.Compare), func(d Dot) bool {
		if excess == 0 || needed(d.Actor) {
			return false
		}
		excess--
		return true
	})
	slices.SortFunc(kept, func(a, b Dot) int { return byActor(a, b.Actor) })
	return Clock{c.floor, kept}
}

// Latest returns the greatest time in the clock.
func (c Clock) Latest() Time {
	latest := c.floor
	for _, d := range c.entries {
		latest = max(latest, d.Time)
	}
	return latest
}

// Parts returns the floor, and each actor's latest dot.
func (c Clock) Parts() (floor Time, entries []Dot) { return c.floor, slices.Clone(c.entries) }

// IsZero reports whether the clock covers nothing.
func (c Clock) IsZero() bool { return c.floor == 0 && len(c.entries) == 0 }

// Equal reports whether both clocks cover the same dots.
func (c Clock) Equal(o Clock) bool { return c.floor == o.floor && slices.Equal(c.entries, o.entries) }

const (
	timeSize  = 8
	entrySize = 16
)

var errBadClock = errors.New("malformed clock")

// MarshalBinary returns the clock's only encoding, so it may be hashed. It never fails.
func (c Clock) MarshalBinary() ([]byte, error) {
	return c.append(make([]byte, 0, timeSize+entrySize*len(c.entries))), nil
}

// AppendBinary appends what MarshalBinary returns.
func (c Clock) AppendBinary(b []byte) ([]byte, error) { return c.append(b), nil }

func (c Clock) append(b []byte) []byte {
	b = binary.BigEndian.AppendUint64(b, uint64(c.floor))
	for _, d := range c.entries {
		b = binary.BigEndian.AppendUint64(b, uint64(d.Actor))
		b = binary.BigEndian.AppendUint64(b, uint64(d.Time))
	}
	return b
}

// UnmarshalBinary accepts only what MarshalBinary can produce.
func (c *Clock) UnmarshalBinary(b []byte) error {
	if len(b)%entrySize != timeSize {
		return errBadClock
	}
	out := Clock{floor: Time(binary.BigEndian.Uint64(b)), entries: make([]Dot, 0, len(b)/entrySize)}
	if out.floor < 0 {
		return errBadClock
	}
	for entry := range slices.Chunk(b[timeSize:], entrySize) {
		d := Dot{Actor(binary.BigEndian.Uint64(entry)), Time(binary.BigEndian.Uint64(entry[timeSize:]))}
		if n := len(out.entries); d.Time < out.floor || n > 0 && d.Actor <= out.entries[n-1].Actor {
			return errBadClock
		}
		out.entries = append(out.entries, d)
	}
	*c = out
	return nil
}
