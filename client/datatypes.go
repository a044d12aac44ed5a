package client

import (
	"context"
	"time"

	"github.com/kvd/kvd/httpapi/api"
)

// A Datatype is the kind of a value that merges by itself, or of a field in a map.
// A bucket type is given one when it is created, as its property "datatype".
type Datatype string

// The data types. A GSet, which only grows, and an HLL are never fields. A register and a flag always are.
const (
	TypeCounter  Datatype = "counter"
	TypeSet      Datatype = "set"
	TypeGSet     Datatype = "gset"
	TypeHLL      Datatype = "hll"
	TypeMap      Datatype = "map"
	TypeRegister Datatype = "register"
	TypeFlag     Datatype = "flag"
)

// Data is what a fetch found under a key. Its Type says which of the next four fields has the value.
type Data struct {
	Key  Key
	Type Datatype

	Counter int64
	// Members are those of a set or a GSet, in order.
	Members []string
	Map     Map
	// Estimate is about how many different members an HLL has been given.
	Estimate uint64

	// Context stands for all that the fetch of a set or a map saw. It is text, as an Object's is.
	Context string
	// Expires is when the whole value disappears; zero in one that never does.
	Expires time.Time
	// Sloppy is as in Object.
	Sloppy bool
}

// A Map holds fields by their type and name. A type with no fields is nil.
type Map struct {
	Counters  map[string]int64
	Sets      map[string][]string
	Registers map[string]string
	Flags     map[string]bool
	Maps      map[string]Map
}

// Fetch reads the value of a data type. With ErrNotFound it still returns Data, with no value, that ApplyTo accepts.
func (c *Client) Fetch(ctx context.Context, key Key) (Data, error) {
	result := c.Batch(ctx, []Op{{Verb: OpFetch, Key: key}})[0]
	return result.Data, result.Err
}

// Increment adds to a counter, which starts at 0. However often it has to be retried, it counts once.
func (c *Client) Increment(ctx context.Context, key Key, by int64) error {
	return c.Apply(ctx, key, CounterChange{By: by})
}

// Apply changes the value of a data type, wholly and once, and creates it if need be. Its
// removals drop what the key holds now, and fail with ErrConflict if it lacks one of them.
func (c *Client) Apply(ctx context.Context, key Key, change Change) error {
	return c.ApplyTo(ctx, Data{Key: key}, change)
}

// ApplyTo is Apply, but its removals drop only what a fetch saw, and never fail. What others have added since stays.
func (c *Client) ApplyTo(ctx context.Context, read Data, change Change) error {
	return c.Batch(ctx, []Op{{Verb: OpApply, Key: read.Key, Change: change, Context: read.Context}})[0].Err
}

func decodeData(key Key, r api.Result) Data {
	data := Data{Key: key, Context: r.Context, Sloppy: r.Sloppy}
	if d := r.Data; d != nil {
		data.Type, data.Expires = Datatype(d.Datatype), d.Expires
		data.Counter, data.Members, data.Map, data.Estimate = orZero(d.Counter), convertAll[string](d.Members), decodeMap(d.Fields), orZero(d.Estimate)
	}
	return data
}

func decodeMap(fields []api.Data) (m Map) {
	for _, f := range fields {
		switch f.Datatype {
		case api.Counter:
			setField(&m.Counters, f.Name, orZero(f.Counter))
		case api.Set:
			setField(&m.Sets, f.Name, convertAll[string](f.Members))
		case api.Register:
			setField(&m.Registers, f.Name, string(orZero(f.Register)))
		case api.Flag:
			setField(&m.Flags, f.Name, orZero(f.Flag))
		case api.Map:
			setField(&m.Maps, f.Name, decodeMap(f.Fields))
		}
	}
	return m
}

func setField[V any](fields *map[string]V, name api.Bytes, value V) {
	if *fields == nil {
		*fields = map[string]V{}
	}
	(*fields)[string(name)] = value
}

func orZero[V any](p *V) (value V) {
	if p != nil {
		return *p
	}
	return value
}

func convertAll[To, From ~string](from []From) (to []To) {
	for _, s := range from {
		to = append(to, To(s))
	}
	return to
}
