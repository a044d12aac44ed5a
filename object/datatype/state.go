package datatype

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kvd/kvd/internal/base/codec"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/vclock"
)

// A State is a value, with what is needed to apply further updates to it.
//
// Sets and maps are flat here. Each addition leaves a tag at the path of its member or field, and a
// removal drops the tags that its context covers. So an addition wins over a removal that did not see it.
type State struct {
	// kind is 0 if the key has no such value.
	kind   Kind
	total  total
	sketch sketch
	tags   map[path][]tag
	// pending holds the removals that have seen an addition which the key's siblings have not.
	pending []removal
	// The value expires whole, as its latest update says. It last started from nothing when it was created.
	created, updated vclock.Time
	expires          object.Expiry

	seen Context
}

// Of returns the state that a key's siblings make. Those that hold whole values play no part.
func Of(o object.Object) (*State, error) {
	s := &State{tags: map[path][]tag{}, seen: Context{Clock: o.Clock}}
	var updates []object.Sibling
	for _, sibling := range o.Siblings {
		switch sibling.Part() {
		case object.Snapshot:
			if err := s.restore(sibling); err != nil {
				return nil, fmt.Errorf("the value's snapshot is damaged: %w", err)
			}
		case object.Operation:
			updates = append(updates, sibling)
		}
	}
	slices.SortStableFunc(updates, func(a, b object.Sibling) int { return a.Stamp.Compare(b.Stamp) })
	applied := make(map[object.RequestID]bool, len(updates))
	expired := s.expiredBeforeCreation(updates)
	var u Update
	for i, sibling := range updates {
		u = Update{}
		if err := codec.Decode(sibling.Content.Value, &u); err != nil {
			return nil, fmt.Errorf("an update of the value is damaged: %w", err)
		}
		if !applied[sibling.Stamp.Request] && i >= expired {
			s.apply(sibling, &u)
		}
		applied[sibling.Stamp.Request] = true
		// Twins may differ in what they remove, since each try without a context reads the key for itself.
		if u.Removes() {
			s.pending = append(s.pending, u.removal)
		}
	}
	slices.Sort(s.seen.requests)
	s.applyRemovals()
	return s, nil
}

// expiredBeforeCreation counts the first of some sorted updates, which have missed the fold
// of a value that was created after they had expired. The others may move its creation back.
func (s *State) expiredBeforeCreation(updates []object.Sibling) int {
	for i, u := range slices.Backward(updates) {
		if u.Stamp.Time < s.created && u.Expired(s.created) {
			return i + 1
		}
		s.created = min(s.created, u.Stamp.Time)
	}
	return 0
}

// apply takes the updates in the order of their stamps, and leaves out their removals.
func (s *State) apply(from object.Sibling, u *Update) {
	if stamp := from.Stamp.Time; stamp >= s.updated {
		if s.kind == 0 || s.expires.Passed(stamp) {
			*s = State{tags: map[path][]tag{}, pending: s.pending, seen: s.seen, created: stamp}
		}
		s.updated, s.expires = stamp, from.Content.Expires
	}
	s.kind, s.total = u.kind, s.total.plus(totalFrom(u.increment))
	s.sketch.merge(u.sketch)
	added := tag{dot: from.Dot, request: tagOf(from)}
	for _, a := range u.additions {
		t := added
		t.total = totalFrom(a.increment)
		if lastStep(a.path).Kind == Register {
			t.stamp, t.register = from.Stamp.Time, a.register
		}
		tags := s.tags[a.path]
		if last := len(tags) - 1; last >= 0 && tags[last].dot == t.dot {
			t.total, tags = t.total.plus(tags[last].total), tags[:last] // one update has the field twice
		}
		s.tags[a.path] = append(tags, t)
	}
	if added.request != 0 && len(u.additions) > 0 {
		s.seen.requests = append(s.seen.requests, added.request)
	}
}

// applyRemovals runs after all additions, so the order in which the updates came does not matter.
func (s *State) applyRemovals() {
	if len(s.pending) == 0 {
		return
	}
	paths := s.paths()
	for _, r := range s.pending {
		for _, removed := range r.paths {
			for _, p := range below(paths, removed) {
				s.tags[p] = slices.DeleteFunc(s.tags[p], r.seen.covers)
			}
		}
	}
	maps.DeleteFunc(s.tags, func(_ path, tags []tag) bool { return len(tags) == 0 })
	s.pending = slices.DeleteFunc(s.pending, func(r removal) bool { return s.seen.Clock.Includes(r.seen.Clock) })
}

func (s *State) paths() []path { return slices.Sorted(maps.Keys(s.tags)) }

// below returns those of some sorted paths that start with a prefix.
func below(paths []path, prefix path) []path {
	start, _ := slices.BinarySearch(paths, prefix)
	end := start
	for end < len(paths) && strings.HasPrefix(string(paths[end]), string(prefix)) {
		end++
	}
	return paths[start:end]
}

// Kind returns the value's, or 0 if the key has no such value.
func (s *State) Kind() Kind { return s.kind }

// At returns the state as of a time: an empty one if the value has expired by then.
func (s *State) At(now vclock.Time) *State {
	if s.expires.Passed(now) {
		return &State{seen: s.seen}
	}
	return s
}

// Expires returns when the value does.
func (s *State) Expires() object.Expiry { return s.expires }

// Context returns what a reader of the state has seen.
func (s *State) Context() Context { return s.seen }
