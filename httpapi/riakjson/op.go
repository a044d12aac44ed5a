// Package riakjson reads and writes the JSON in which Riak's HTTP API has
// data types: the operation in a request, and the value in a response.
//
// It adds one thing to Riak's: a member or a register may be any bytes, as an api.Bytes.
package riakjson

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/kvd/kvd/object/datatype"
)

// ParseOp reads an operation on a value of a kind, and its context if it has one.
func ParseOp(body []byte, kind datatype.Kind) (op datatype.Op, context string, err error) {
	r := &reader{in: jsontext.NewDecoder(bytes.NewBuffer(body))}
	op, err = r.op(kind, 0)
	if err == nil {
		if _, end := r.in.ReadToken(); !errors.Is(end, io.EOF) {
			err = errors.New("something follows the operation")
		}
	}
	return op, r.context, err
}

// shapes says what an operation looks like.
var shapes = map[datatype.Kind]string{
	datatype.Counter:  `an integer, "increment", "decrement", {"increment":N} or {"decrement":N}`,
	datatype.Set:      `an object with "add", "add_all", "remove" or "remove_all"`,
	datatype.GSet:     `an object with "add" or "add_all"`,
	datatype.HLL:      `an object with "add" or "add_all"`,
	datatype.Map:      `an object with "update" or "remove"`,
	datatype.Register: `a string, or {"assign":"text"}`,
	datatype.Flag:     `"enable" or "disable"`,
}

func misshapen(kind datatype.Kind) error {
	return fmt.Errorf("an operation on a %s must be %s", kind, shapes[kind])
}

// op reads one that lies within so many maps.
func (r *reader) op(kind datatype.Kind, depth int) (op datatype.Op, err error) {
	op.Kind = kind
	switch next := r.in.PeekKind(); {
	case depth > datatype.MaxDepth:
		err = errTooDeep
	case next == '{':
		err = r.verbs(&op, depth)
	case next == '0' && kind == datatype.Counter:
		op.Increment, err = r.integer()
	case next == '"':
		err = r.word(&op)
	default:
		err = misshapen(kind)
	}
	return op, err
}

// word reads an operation that is a string.
func (r *reader) word(op *datatype.Op) error {
	switch word, err := r.bytes(); {
	case err != nil:
		return err
	case op.Kind == datatype.Register:
		op.Register = word
	case op.Kind == datatype.Counter && word == "increment":
		op.Increment = 1
	case op.Kind == datatype.Counter && word == "decrement":
		op.Increment = -1
	case op.Kind == datatype.Flag && (word == "enable" || word == "disable"):
		op.Flag = word == "enable"
	default:
		return misshapen(op.Kind)
	}
	return nil
}

// verbs reads an operation that is an object.
func (r *reader) verbs(op *datatype.Op, depth int) error {
	kind, given := op.Kind, 0
	adds := kind == datatype.Set || kind == datatype.GSet || kind == datatype.HLL
	err := r.object(func(verb string) (err error) {
		if verb == "context" && depth == 0 {
			return r.readContext()
		}
		given++
		switch {
		case kind == datatype.Counter && given == 1 && (verb == "increment" || verb == "decrement"):
			op.Increment, err = r.amount(verb)
		case kind == datatype.Register && verb == "assign":
			op.Register, err = r.bytes()
		case adds && (verb == "add" || verb == "add_all"):
			err = r.add(op, verb == "add_all")
		case kind == datatype.Set && (verb == "remove" || verb == "remove_all"):
			op.Removes, err = r.appendMembers(op.Removes, verb == "remove_all")
		case kind == datatype.Map && verb == "remove":
			op.RemoveFields, err = r.fields()
		case kind == datatype.Map && verb == "update":
			op.Updates, err = r.updates(depth)
		default:
			err = fmt.Errorf("%.40q is out of place: %w", verb, misshapen(kind))
		}
		return err
	})
	if err == nil && given == 0 && !adds && kind != datatype.Map {
		return misshapen(kind)
	}
	return err
}

func (r *reader) readContext() (err error) {
	if r.in.PeekKind() == 'n' {
		return r.in.SkipValue()
	}
	r.context, err = r.bytes()
	return err
}

func (r *reader) amount(verb string) (int64, error) {
	n, err := r.integer()
	switch {
	case verb == "increment":
		return n, err
	case n == math.MinInt64:
		return 0, errNotInteger
	}
	return -n, err
}

// add undoes the removals that were written before it. An Op would make them after its additions.
func (r *reader) add(op *datatype.Op, all bool) error {
	members, err := r.appendMembers(nil, all)
	slices.Sort(members)
	op.Adds = append(op.Adds, members...)
	op.Removes = slices.DeleteFunc(op.Removes, func(m string) bool {
		_, added := slices.BinarySearch(members, m)
		return added
	})
	return err
}

func (r *reader) fields() (fields []datatype.Field, err error) {
	names, err := r.appendMembers(nil, r.in.PeekKind() == '[')
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		f, err := parseField(name)
		if err != nil {
			return nil, err
		}
		fields = append(fields, f)
	}
	return fields, nil
}

func (r *reader) updates(depth int) (updates []datatype.FieldOp, err error) {
	err = r.object(func(name string) error {
		f, err := parseField(name)
		if err != nil {
			return err
		}
		op, err := r.op(f.Kind, depth+1)
		updates = append(updates, datatype.FieldOp{Name: f.Name, Op: op})
		return err
	})
	return updates, err
}
