package service

import (
	"context"

	"github.com/kvd/kvd/coordinator"
	"github.com/kvd/kvd/object/datatype"
)

// The verbs for data types, which only a batch needs. The metrics count them as gets and puts.
const (
	FetchData  Verb = "fetch"
	UpdateData Verb = "update"
)

// Reads reports whether an operation with the verb changes nothing.
func (v Verb) Reads() bool { return v == Get || v == FetchData }

// An Op is one operation of a batch. A get or a fetch uses only the Key and the Options of its Write.
type Op struct {
	Verb Verb
	Write
	// Update is what UpdateData applies, with the Context, IdempotencyKey and TTL.
	Update *datatype.Op
	// Part, unless it is nil, is all that the client of a get wants of each value.
	Part *Part
}

// A Result says what became of an Op: what it would have returned as a request of its own.
type Result struct {
	// Written has the ID of any operation that was begun, and the Found of a get.
	Written
	Fetched Fetched
	// Part is the Op's. The values in Found are whole, and it is for the protocol to cut them.
	Part *Part
	Err  *Error
	// Deferred says that the batch ran out of room or time before this operation, and so
	// before all later ones on its key. Send them again: no batch defers all of its operations.
	Deferred bool
}

func (b *batch) perform(ctx context.Context, op *Op, u usage) (result Result) {
	id, w := NewID(), op.Write
	w.Options = w.Options.over(b.options)
	result.ID = id
	err := op.check()
	switch read := (Read{Key: w.Key, Options: w.Options}); {
	case err != nil:
	case op.Verb == Get:
		result.Found, err = b.request.get(ctx, id, read, u)
		result.Sloppy, result.Part = result.Found.Sloppy, op.Part
	case op.Verb == FetchData:
		result.Fetched, err = b.request.fetch(ctx, id, read, u)
		result.Sloppy = result.Fetched.Sloppy
	case op.Verb == UpdateData:
		var updated Updated
		updated, err = b.request.update(ctx, id, Update{
			Key: w.Key, Options: w.Options, Op: *op.Update, Context: w.Context, IdempotencyKey: w.IdempotencyKey, TTL: w.TTL,
		}, u)
		result.Written = updated.Written
	default:
		result.Written, err = b.request.write(ctx, id, op.Verb, w, u)
	}
	if err != nil {
		result.Err = AsError(err)
	}
	return result
}

// isPlainPut reports whether the operation is a put that takes exactly one call to the coordinator, under a known key.
func (op *Op) isPlainPut() bool {
	return op.Verb == Put && op.Update == nil && op.Part == nil && !op.Condition.isSet() && !op.ReadBack && !op.GenerateKey
}

// putTogether is perform for plain puts, which need no goroutine each. It calls deliver once for each.
func (b *batch) putTogether(ctx context.Context, indexes []int, deliver func(i int, result Result)) {
	if b.late(ctx, indexes[0]) {
		for _, i := range indexes {
			deliver(i, deferred())
		}
		return
	}
	writes, indexOf := make([]coordinator.Write, 0, len(indexes)), make([]int, 0, len(indexes))
	for _, i := range indexes {
		id, w := NewID(), b.ops[i].Write
		w.Options = w.Options.over(b.options)
		p, err := b.request.prepare(id, Put, w, usage{bulk: true})
		if err == nil {
			err = p.takeValue(w.Content.Value)
		}
		if err != nil {
			deliver(i, Result{Written: Written{ID: id}, Err: AsError(err)})
			continue
		}
		if p.write.Keyed {
			p.write.ID = p.keyedID(p.condition.canonical())
		}
		writes, indexOf = append(writes, p.write), append(indexOf, i)
	}
	b.request.service.coordinatePuts(ctx, writes, func(n int, written Written, err error) {
		result := Result{Written: written}
		if err != nil {
			result.Err = AsError(err)
		}
		deliver(indexOf[n], result)
	})
}

// check refuses the fields that perform would not pass on.
func (op *Op) check() error {
	switch {
	case op.Verb != Put && op.Verb != Delete && op.Verb != UpdateData && !op.Verb.Reads():
		return badInput(`"op" is %.40q; it must be get, put or delete, or for a data type fetch or update`, op.Verb)
	case op.Verb != UpdateData && op.Update != nil:
		return badInput(`only an update takes "update"`)
	case op.Verb == UpdateData && op.Update == nil:
		return badInput(`an update needs "update", such as {"datatype":"counter","increment":1}`)
	case op.Verb == UpdateData && (op.Content != nil || op.Condition.isSet()):
		return badInput(`an update takes neither "content" nor a condition`)
	case op.Part != nil && op.Verb != Get:
		return badInput(`only a get takes "range"`)
	case op.Part != nil && op.Part.Length != nil && *op.Part.Length < 0:
		return badInput(`the "length" of the range is %d; it must be 0 or more, or left out for all the rest`, *op.Part.Length)
	case op.Verb.Reads():
		return op.checkShape(Get)
	}
	return nil
}

// countItems counts an index once for each run of terms that have its name.
func countItems(ops []Op) (n int) {
	for i := range ops {
		if update := ops[i].Update; update != nil {
			n += countOperands(update)
		}
		c := ops[i].Content
		if c == nil {
			continue
		}
		n += len(c.Meta) + len(c.Indexes) + len(c.Links) + len(c.Exact.Entries())
		for j, term := range c.Indexes {
			if j == 0 || term.Name != c.Indexes[j-1].Name {
				n++
			}
		}
	}
	return n
}

func countOperands(op *datatype.Op) int {
	n := len(op.Adds) + len(op.Removes) + len(op.RemoveFields) + len(op.Updates)
	for i := range op.Updates {
		n += countOperands(&op.Updates[i].Op)
	}
	return n
}
