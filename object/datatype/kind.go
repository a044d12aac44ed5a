// Package datatype holds the rules of Riak's data types: counters, sets, maps and HyperLogLogs.
//
// Such a value is kept in a key's siblings. Each update is an ordinary write whose content is the
// operation, so it takes effect once, as any write does. A [State] is what the operations make of
// the snapshot among the siblings, if there is one. A fold replaces them all with a new snapshot.
package datatype

import "slices"

// A Kind is a data type.
type Kind uint8

// The kinds. They are stored: only append.
const (
	Counter Kind = iota + 1
	Set
	Map
	// GSet and HLL are never fields of a map.
	GSet
	HLL
	// Register and Flag are only ever fields of a map.
	Register
	Flag
)

var kindNames = []string{"", "counter", "set", "map", "gset", "hll", "register", "flag"}

// ParseKind reverses String.
func ParseKind(name string) (kind Kind, ok bool) {
	i := slices.Index(kindNames, name)
	return Kind(max(i, 0)), i > 0
}

// String returns Riak's name for the kind.
func (k Kind) String() string {
	if k > Flag {
		return ""
	}
	return kindNames[k]
}

// StandsAlone reports whether a key's value may be of the kind.
func (k Kind) StandsAlone() bool { return k >= Counter && k <= HLL }

// FitsInMap reports whether a field may be of the kind.
func (k Kind) FitsInMap() bool { return k >= Counter && k <= Map || k == Register || k == Flag }

// HasContext reports whether a value of the kind allows removals, which take a context.
func (k Kind) HasContext() bool { return k == Set || k == Map }

// MediaType returns that of a value's portable form.
func (k Kind) MediaType() string { return "application/riak_" + k.String() }

// A Field is a place in a map. Fields of different kinds may share a name.
type Field struct {
	Name string
	Kind Kind
}
