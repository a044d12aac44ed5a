package datatype

import (
	"errors"
	"fmt"

	"github.com/kvd/kvd/object"
)

// Limits on one value. An update that would pass one is refused. Concurrent updates may together overshoot.
const (
	// MaxMembers bounds the members and fields, at all depths together.
	MaxMembers = 100_000
	// MaxBytes bounds the members and registers, each counted with the names of the fields that lead to it.
	MaxBytes = 4 << 20
	// MaxDepth bounds the maps that lie within each other.
	MaxDepth = 16

	// MaxBacklog and MaxBacklogBytes bound the updates that have yet to be folded.
	MaxBacklog      = 1000
	MaxBacklogBytes = 16 << 20
)

// A fold is due after so many updates, or bytes of them.
const (
	foldAfter      = 16
	foldAfterBytes = 64 << 10
)

// ErrBacklog says that an update has to wait for a fold.
var ErrBacklog = errors.New("too many updates of the value wait for a majority of its owners to fold them")

func backlog(o object.Object) (updates, bytes int) {
	for _, s := range o.Siblings {
		if s.Part() == object.Operation {
			updates, bytes = updates+1, bytes+len(s.Content.Value)
		}
	}
	return updates, bytes
}

// FoldDue reports whether a key's updates should be folded now.
func FoldDue(o object.Object) bool {
	if updates, bytes := backlog(o); updates == 0 || updates >= foldAfter || bytes >= foldAfterBytes {
		return updates > 0
	}
	// Listings and sweeps take a key to last as long as any sibling, and the value only lasts as long as its latest update.
	var latest object.Sibling
	var longest object.Expiry = 1
	for _, s := range o.Siblings {
		if s.Part() != object.Whole && s.Stamp.Compare(latest.Stamp) > 0 {
			latest = s
		}
		if s.Part() != object.Whole && longest.Before(s.Content.Expires) {
			longest = s.Content.Expires
		}
	}
	return latest.Content.Expires.Before(longest)
}

// CheckBacklog returns ErrBacklog if next has more updates to fold than old, which had no room for them.
func CheckBacklog(old, next object.Object) error {
	before, bytes := backlog(old)
	if after, _ := backlog(next); after > before && (before >= MaxBacklog || bytes >= MaxBacklogBytes) {
		return ErrBacklog
	}
	return nil
}

// CheckUpdate refuses an update that turns old into next, if it takes the value past a limit or further beyond one.
func CheckUpdate(old, next object.Object) error {
	if err := CheckBacklog(old, next); err != nil {
		return err
	}
	return CheckLimits(old, next)
}

// CheckLimits is CheckUpdate without the limit on the backlog.
func CheckLimits(old, next object.Object) error {
	after, err := Of(next)
	if err != nil || after.checkLimits(load{}) == nil {
		return err
	}
	before, err := Of(old)
	if err != nil {
		return err
	}
	return after.checkLimits(before.load())
}

// A load is how much of each limit a value takes.
type load struct {
	members, bytes int
	// excess sums how far its counters are out of range.
	excess float64
}

func (s *State) load() load {
	l := load{members: len(s.tags), excess: s.total.excess()}
	for p, tags := range s.tags {
		l.bytes, l.excess = l.bytes+len(p)+len(registerOf(tags)), l.excess+totalOf(tags).excess()
	}
	return l
}

// checkLimits allows as much as there was before.
func (s *State) checkLimits(before load) error {
	switch l := s.load(); {
	case l.members > max(MaxMembers, before.members):
		return fmt.Errorf("the %s would have %d members and fields; the limit is %d", s.kind, l.members, MaxMembers)
	case l.bytes > max(MaxBytes, before.bytes):
		return fmt.Errorf("the %s would have %d bytes; the limit is %d", s.kind, l.bytes, MaxBytes)
	case l.excess > before.excess:
		return errors.New("a counter would leave the range of a signed 64-bit integer")
	}
	return nil
}
