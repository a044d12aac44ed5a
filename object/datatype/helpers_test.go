package datatype

import (
	"encoding/binary"
	"fmt"
	"strings"

	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/vclock"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A world gives out times and request IDs.
type world struct{ now vclock.Time }

func (w *world) sibling(actor vclock.Actor, content *object.Content) object.Sibling {
	w.now += 10
	s := object.Sibling{Dot: vclock.Dot{Actor: actor, Time: w.now}, Stamp: object.Stamp{Time: w.now}, Repeatable: true, Content: content}
	binary.BigEndian.PutUint64(s.Stamp.Request[:], uint64(w.now))
	return s
}

// update has an actor mint an op whose context is from a read of seen.
func (w *world) update(o object.Object, actor vclock.Actor, op Op, seen object.Object) object.Object {
	u := must(NewUpdate(op, DefaultPrecision))
	u.With(must(Of(seen)).Context())
	return o.Write(w.sibling(actor, u.Content()), vclock.Clock{})
}

// apply makes each op with the context of the one before.
func (w *world) apply(o object.Object, ops ...Op) object.Object {
	for _, op := range ops {
		o = w.update(o, 1, op, o)
	}
	return o
}

const folder vclock.Actor = 99

func (w *world) fold(o object.Object) object.Object {
	content := must(Fold(o))
	if content == nil {
		return o
	}
	return o.Without(object.Sibling.Typed).Write(w.sibling(folder, content), vclock.Clock{})
}

func valueOf(o object.Object) Value { return must(Of(o)).Value() }

func show(v Value) string {
	switch v.Kind {
	case Counter:
		return fmt.Sprint(v.Counter)
	case HLL:
		return fmt.Sprint("~", v.Estimate)
	case Register:
		return v.Register
	case Flag:
		return fmt.Sprint(v.Flag)
	case Map:
		var fields []string
		for _, f := range v.Fields {
			fields = append(fields, f.Name+":"+show(f.Value))
		}
		return "{" + strings.Join(fields, " ") + "}"
	}
	return fmt.Sprint(v.Members)
}

func add(members ...string) Op    { return Op{Kind: Set, Adds: members} }
func remove(members ...string) Op { return Op{Kind: Set, Removes: members} }
func count(n int64) Op            { return Op{Kind: Counter, Increment: n} }
func in(name string, op Op) Op    { return Op{Kind: Map, Updates: []FieldOp{{name, op}}} }
func drop(name string, k Kind) Op { return Op{Kind: Map, RemoveFields: []Field{{name, k}}} }
func assign(text string) Op       { return Op{Kind: Register, Register: text} }
func flag(on bool) Op             { return Op{Kind: Flag, Flag: on} }
