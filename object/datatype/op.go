package datatype

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/kvd/kvd/internal/base/codec"
	"github.com/kvd/kvd/object"
)

// An Op is an update of a value, or of a field of a map. Its Kind says which of the other fields count.
type Op struct {
	Kind      Kind
	Increment int64
	// Adds and Removes hold members. Only a Set has Removes. A member that is in
	// both stays if the update has a context, which cannot have seen the addition.
	Adds, Removes []string
	// A Map first loses RemoveFields, and then gets Updates, which create their fields.
	RemoveFields []Field
	Updates      []FieldOp
	Register     string
	Flag         bool
}

// A FieldOp updates the field that has its name and the kind of its Op.
type FieldOp struct {
	Name string
	Op
}

// An Update is an Op that has passed its checks, in the form in which it is stored.
type Update struct {
	kind      Kind
	increment int64
	sketch    sketch
	additions []addition
	removal   removal

	// bytes counts toward MaxBytes, and needed holds the removals that fail if their object is absent.
	bytes  int
	needed []path
}

// An addition makes a member or a field present. That of a counter or a register has its operand.
type addition struct {
	path      path
	increment int64
	register  string
}

// A removal drops, at and below its paths, what its context has seen.
type removal struct {
	paths []path
	seen  Context
}

// NewUpdate checks an op on a whole value. Only an HLL uses the precision.
func NewUpdate(op Op, precision uint8) (*Update, error) {
	u := &Update{kind: op.Kind}
	switch {
	case !op.Kind.StandsAlone():
		return nil, errors.New("an operation must be on a counter, set, gset, map or hll")
	case op.Kind != Set && len(op.Removes) > 0:
		return nil, fmt.Errorf("a %s has no members that can be removed", op.Kind)
	case op.Kind == Counter:
		u.increment = op.Increment
	case op.Kind == HLL:
		u.sketch = sketchOf(op.Adds, precision)
	default:
		if err := u.flatten("", op, 0); err != nil {
			return nil, err
		}
	}
	// A retry is the same request in whatever order it lists its parts.
	slices.SortStableFunc(u.additions, func(a, b addition) int { return cmp.Compare(a.path, b.path) })
	slices.Sort(u.removal.paths)
	return u, nil
}

// flatten adds the effects of an op on the set, map or flag that lies at a path.
func (u *Update) flatten(at path, op Op, depth int) (err error) {
	switch op.Kind {
	case Set, GSet:
		for i := 0; i < len(op.Adds) && err == nil; i++ {
			err = u.add(addition{path: at.member(op.Adds[i])})
		}
		for i := 0; i < len(op.Removes) && err == nil; i++ {
			err = u.remove(at.member(op.Removes[i]), true)
		}
	case Flag:
		if op.Flag {
			return u.add(addition{path: at.member("")})
		}
		return u.remove(at.member(""), false)
	case Map:
		return u.flattenMap(at, op, depth)
	}
	return err
}

func (u *Update) flattenMap(at path, op Op, depth int) error {
	if depth == MaxDepth && len(op.RemoveFields)+len(op.Updates) > 0 {
		return fmt.Errorf("maps are nested more than %d deep", MaxDepth)
	}
	for _, f := range op.RemoveFields {
		if err := cmp.Or(checkField(f), u.remove(at.field(f), true)); err != nil {
			return err
		}
	}
	for _, update := range op.Updates {
		f := Field{update.Name, update.Kind}
		present := addition{path: at.field(f)}
		switch f.Kind {
		case Counter:
			present.increment = update.Increment
		case Register:
			present.register = update.Register
		}
		if err := cmp.Or(checkField(f), u.add(present)); err != nil {
			return err
		}
		if err := u.flatten(present.path, update.Op, depth+1); err != nil {
			return err
		}
	}
	return nil
}

func checkField(f Field) error {
	if !f.Kind.FitsInMap() {
		return fmt.Errorf("the field %.40q must be a counter, set, register, flag or map", f.Name)
	}
	return nil
}

func (u *Update) add(a addition) error {
	u.additions = append(u.additions, a)
	return u.count(len(a.path) + len(a.register))
}

func (u *Update) remove(p path, needed bool) error {
	u.removal.paths = append(u.removal.paths, p)
	if needed {
		u.needed = append(u.needed, p)
	}
	return u.count(len(p))
}

func (u *Update) count(bytes int) error {
	u.bytes += bytes
	if u.bytes > MaxBytes || len(u.additions) > MaxMembers || len(u.removal.paths) > MaxMembers {
		return fmt.Errorf("the operation is too large; the limits are %d members and fields, and %d bytes", MaxMembers, MaxBytes)
	}
	return nil
}

// Removes reports whether the update needs a context, from With or from On.
func (u *Update) Removes() bool { return len(u.removal.paths) > 0 }

// With makes the update remove what a context has seen.
func (u *Update) With(seen Context) {
	if u.Removes() {
		u.removal.seen = seen
	}
}

// A NotPresentError says that an update without a context would remove what the value lacks.
type NotPresentError struct {
	// Field has no kind if it is a member of a set.
	Field Field
}

func (e *NotPresentError) Error() string {
	if e.Field.Kind == memberKind {
		return fmt.Sprintf("the set has no member %.100q to remove", e.Field.Name)
	}
	return fmt.Sprintf("the map has no %s %.100q to remove", e.Field.Kind, e.Field.Name)
}

// On makes an update that came without a context remove what a state holds, and the members that
// the update itself adds. It fails with a *NotPresentError if one is in neither, but does its work even then.
func (u *Update) On(s *State) (err error) {
	u.With(s.Context())
	own := map[path]bool{}
	for _, a := range u.additions {
		own[a.path] = lastStep(a.path).Kind == memberKind
	}
	paths, cancelled := s.paths(), map[path]bool{}
	for _, p := range u.needed {
		cancelled[p] = own[p]
		if err == nil && !own[p] && len(below(paths, p)) == 0 {
			err = &NotPresentError{lastStep(p)}
		}
	}
	u.additions = slices.DeleteFunc(u.additions, func(a addition) bool { return cancelled[a.path] })
	return err
}

func lastStep(p path) (last Field) {
	for step, rest, ok := p.cut(); ok; step, rest, ok = rest.cut() {
		last = step
	}
	return last
}

// Content returns what the update's write stores.
func (u *Update) Content() *object.Content {
	return &object.Content{Part: object.Operation, Value: codec.Append(nil, u)}
}
