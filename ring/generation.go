package ring

import (
	"fmt"
	"iter"
)

// A Generation is one life of a bucket: the epoch in which the bucket or its type was last
// dropped, or 0 if neither ever was. Only what was written in the present one exists.
type Generation uint64

// A DropID tells a repeat of a drop from a new one.
type DropID uint64

// Generation returns the present generation of a bucket, counting the drops of its type.
func (s *State) Generation(scope Scope) Generation {
	if s.catalog.lastDrop == 0 {
		return 0
	}
	return max(s.catalog.get(Key{Scope: scope}).Dropped, s.catalog.get(Key{Scope: Scope{Type: scope.Type}}).Dropped)
}

// LastDrop returns the highest generation of any bucket.
func (s *State) LastDrop() Generation { return s.catalog.lastDrop }

// Drops yields the buckets and types that have been dropped after a generation began, each with its own last drop.
func (s *State) Drops(after Generation) iter.Seq2[Scope, Generation] {
	return func(yield func(Scope, Generation) bool) {
		for e := range s.catalog.from(Key{}) {
			if e.Token != "" || e.Dropped > after && !yield(e.Scope, e.Dropped) {
				return
			}
		}
	}
}

// WithDrop starts a new generation of a bucket, or of all buckets of a type. Their properties
// stay. There is nothing to do if the scope's last drop had the same ID.
func (s *State) WithDrop(scope Scope, id DropID) (*State, error) {
	e := s.catalog.get(Key{Scope: scope})
	if e.Dropped != 0 && e.DropID == id {
		return s, nil
	}
	e.Dropped, e.DropID = Generation(s.epoch+1), id
	next, err := s.withEntry(e)
	if err != nil {
		return nil, fmt.Errorf("cannot record the drop: %w", err)
	}
	next.level = max(next.level, dropLevel)
	return next, nil
}
