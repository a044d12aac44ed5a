package datatype

import (
	"cmp"
	"errors"
	"slices"

	"github.com/kvd/kvd/object"
)

// A Value is what a client sees of a data type, or of a field of a map. Its Kind says which of the other fields count.
type Value struct {
	Kind    Kind
	Counter int64
	// Members is sorted, and so is Fields: by name, and then by kind.
	Members []string
	Fields  []FieldValue
	// Estimate is about how many different members an HLL has been given.
	Estimate uint64
	Register string
	Flag     bool
}

// A FieldValue is a field of a map.
type FieldValue struct {
	Name string
	Value
}

// Value returns what a client sees.
func (s *State) Value() Value {
	v := s.valueAt("", s.kind, s.paths())
	v.Counter, v.Estimate = s.total.clamped(), s.sketch.estimate()
	return v
}

// valueAt takes the sorted paths that start with at.
func (s *State) valueAt(at path, kind Kind, paths []path) Value {
	v := Value{Kind: kind}
	if len(paths) > 0 && paths[0] == at {
		v.Counter, v.Register, paths = totalOf(s.tags[at]).clamped(), registerOf(s.tags[at]), paths[1:]
	}
	for len(paths) > 0 {
		step, _, _ := paths[0][len(at):].cut()
		within := below(paths, at.field(step))
		switch {
		case kind == Flag:
			v.Flag = true
		case step.Kind == memberKind:
			v.Members = append(v.Members, step.Name)
		default:
			v.Fields = append(v.Fields, FieldValue{step.Name, s.valueAt(at.field(step), step.Kind, within)})
		}
		paths = paths[len(within):]
	}
	slices.Sort(v.Members)
	slices.SortFunc(v.Fields, func(a, b FieldValue) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Kind.String(), b.Kind.String()))
	})
	return v
}

// op returns the one that makes the value out of nothing.
func (v Value) op() Op {
	op := Op{Kind: v.Kind, Increment: v.Counter, Adds: v.Members, Register: v.Register, Flag: v.Flag}
	for _, f := range v.Fields {
		op.Updates = append(op.Updates, FieldOp{f.Name, f.op()})
	}
	return op
}

// Portable returns the content whose ordinary put gives a key the value. An HLL has none, as its estimate is not all of it.
func (v Value) Portable() (*object.Content, error) {
	if v.Kind == HLL {
		return nil, errors.New("an hll cannot be rebuilt from its estimate")
	}
	u, err := NewUpdate(v.op(), 0)
	if err != nil {
		return nil, err
	}
	s := &State{tags: map[path][]tag{}}
	s.apply(object.Sibling{Content: &object.Content{}}, u)
	return s.portable(), nil
}

// ValueOf returns the value in a content for which IsPortable holds.
func ValueOf(c *object.Content) (Value, error) {
	s := &State{tags: map[path][]tag{}}
	if err := s.restore(object.Sibling{Content: c}); err != nil {
		return Value{}, err
	}
	return s.Value(), nil
}
