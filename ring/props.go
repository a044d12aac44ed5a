package ring

import (
	"fmt"
	"maps"
)

// Scope names what properties apply to: a bucket, or its type if Bucket is empty.
type Scope struct {
	Type   string `msgpack:"type,omitempty"`
	Bucket string `msgpack:"bucket,omitempty"`
}

// Props returns the properties stored for exactly this scope, of which this package
// reads only the feed's. The map is shared: do not change it.
func (s *State) Props(scope Scope) (map[string]string, bool) {
	props := s.catalog.get(Key{Scope: scope}).Props
	return props, props != nil
}

// Scopes lists those that have properties, each type before its buckets.
func (s *State) Scopes() []Scope {
	scopes := make([]Scope, 0, s.catalog.scopes)
	for e := range s.catalog.from(Key{}) {
		if e.Token != "" {
			break
		}
		if e.Props != nil {
			scopes = append(scopes, e.Scope)
		}
	}
	return scopes
}

// WithProps replaces a scope's properties. A nil map deletes the scope; an empty
// one keeps it in existence.
func (s *State) WithProps(scope Scope, props map[string]string) (*State, error) {
	old, existed := s.Props(scope)
	if existed == (props != nil) && maps.Equal(old, props) {
		return s, nil
	}
	e := s.catalog.get(Key{Scope: scope})
	e.Props = maps.Clone(props)
	e.Feed = s.feedMarks(e)
	next, err := s.withEntry(e)
	if err != nil {
		return nil, fmt.Errorf("cannot store the properties: %w", err)
	}
	return next, nil
}
