package client

import (
	"errors"
	"maps"
	"slices"

	"github.com/kvd/kvd/httpapi/api"
)

// A Change is a CounterChange, SetChange, GSetChange, HLLChange or MapChange. It must suit the bucket's datatype.
type Change interface{ operation() api.Operation }

// A CounterChange adds to a counter. It may be negative.
type CounterChange struct{ By int64 }

// A SetChange adds members, which are any bytes, and removes others. An addition wins over a concurrent removal.
type SetChange struct{ Add, Remove []string }

// A GSetChange adds members to a set that only grows.
type GSetChange struct{ Add []string }

// An HLLChange adds members to a HyperLogLog, which only counts them.
type HLLChange struct{ Add []string }

// A MapChange first removes fields, and then changes others, which it creates if need be.
type MapChange struct {
	Remove []Field
	// Counters has what to add to each.
	Counters  map[string]int64
	Sets      map[string]SetChange
	Registers map[string]string
	Flags     map[string]bool
	Maps      map[string]MapChange
}

// A Field is a place in a map. Fields of different types may share a name.
type Field struct {
	Name string
	Type Datatype
}

func (c CounterChange) operation() api.Operation {
	return api.Operation{Datatype: api.Counter, Increment: c.By}
}

func (c SetChange) operation() api.Operation {
	return api.Operation{Datatype: api.Set, Add: convertAll[api.Bytes](c.Add), Remove: convertAll[api.Bytes](c.Remove)}
}

func (c GSetChange) operation() api.Operation {
	return api.Operation{Datatype: api.GSet, Add: convertAll[api.Bytes](c.Add)}
}

func (c HLLChange) operation() api.Operation {
	return api.Operation{Datatype: api.HLL, Add: convertAll[api.Bytes](c.Add)}
}

func (c MapChange) operation() api.Operation {
	op := api.Operation{Datatype: api.Map, Fields: slices.Concat(
		fieldsOf(c.Counters, func(by int64) api.Operation { return CounterChange{by}.operation() }),
		fieldsOf(c.Sets, SetChange.operation),
		fieldsOf(c.Registers, func(s string) api.Operation { return api.Operation{Datatype: api.Register, Register: api.Bytes(s)} }),
		fieldsOf(c.Flags, func(on bool) api.Operation { return api.Operation{Datatype: api.Flag, Flag: on} }),
		fieldsOf(c.Maps, MapChange.operation),
	)}
	for _, f := range c.Remove {
		op.RemoveFields = append(op.RemoveFields, api.Field{Datatype: api.Datatype(f.Type), Name: api.Bytes(f.Name)})
	}
	return op
}

// fieldsOf sorts by name, since a change that is repeated under its idempotency key must be the same request.
func fieldsOf[C any](changes map[string]C, operation func(C) api.Operation) (fields []api.Operation) {
	for _, name := range slices.Sorted(maps.Keys(changes)) {
		field := operation(changes[name])
		field.Name = api.Bytes(name)
		fields = append(fields, field)
	}
	return fields
}

// maxNesting is past the depth that a node takes, and short of that for which it refuses a whole batch.
const maxNesting = 32

// encodeChange refuses what would make a node refuse the other operations of the batch too.
func encodeChange(change Change) (*api.Operation, error) {
	if change == nil {
		return nil, errors.New("OpApply needs a Change")
	}
	op := change.operation()
	if nesting(op) > maxNesting {
		return nil, errors.New("maps are nested too deep")
	}
	return &op, nil
}

func nesting(op api.Operation) (depth int) {
	for _, f := range op.Fields {
		depth = max(depth, 1+nesting(f))
	}
	return depth
}
