package ring

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

const (
	// maxPropsBytes bounds all scopes together, because every epoch carries them whole.
	maxPropsBytes = 1 << 20
	// propOverhead is charged for each scope and each setting, so that empty ones count.
	propOverhead = 16
)

// Scope names what settings apply to: a bucket, or its type if Bucket is empty.
type Scope struct{ Type, Bucket string }

// Props returns the settings stored for exactly this scope, which mean nothing to
// this package. The map is shared: do not change it.
func (s *State) Props(scope Scope) (map[string]string, bool) {
	props, ok := s.props[scope]
	return props, ok
}

// Scopes lists those that have settings, each type before its buckets.
func (s *State) Scopes() []Scope {
	return slices.SortedFunc(maps.Keys(s.props), func(a, b Scope) int {
		return cmp.Or(cmp.Compare(a.Type, b.Type), cmp.Compare(a.Bucket, b.Bucket))
	})
}

// WithProps replaces a scope's settings. A nil map deletes the scope; an empty
// one keeps it in existence.
func (s *State) WithProps(scope Scope, props map[string]string) (*State, error) {
	old, existed := s.props[scope]
	if existed == (props != nil) && maps.Equal(old, props) {
		return s, nil
	}
	next := s.draft()
	if props == nil {
		next.props = without(s.props, scope)
	} else {
		next.props = with(s.props, scope, maps.Clone(props))
	}
	if size := next.propsBytes(); size > maxPropsBytes {
		return nil, fmt.Errorf("cannot store the settings: those of all buckets would take %d bytes, and the limit is %d; reset some, or share them through a bucket type", size, maxPropsBytes)
	}
	return next.seal(s)
}

func (s *State) propsBytes() int {
	size := 0
	for scope, props := range s.props {
		size += propOverhead + len(scope.Type) + len(scope.Bucket)
		for name, value := range props {
			size += propOverhead + len(name) + len(value)
		}
	}
	return size
}
