package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/kvd/kvd/httpapi/api"
)

// A Verb is what an Op does.
type Verb string

// The verbs.
const (
	OpGet    Verb = "get"
	OpPut    Verb = "put"
	OpDelete Verb = "delete"
	// OpFetch and OpApply are for data types.
	OpFetch Verb = "fetch"
	OpApply Verb = "update"
)

func (v Verb) reads() bool { return v == OpGet || v == OpFetch }

// An Op is one read, write or delete in a batch.
type Op struct {
	Verb Verb
	Key  Key
	// Range, unless it is nil, makes a get a GetRange. With &Range{} it is a Head.
	Range *Range
	// Value is what a put stores.
	Value Value
	// Change is what OpApply applies, with the Context of a fetch if it has one.
	Change Change
	// TTL, in OpApply, is that of the whole value from now on, as in Value.
	TTL time.Duration
	// Context, from an Object, is what a put or delete replaces. Without one a
	// put is an Add, and a delete removes what the node finds. With a condition
	// and no Context, either replaces all that the condition was judged on.
	Context string
	// IfAbsent gives a put the condition of Create. IfMatch, such as new(found.ETag), gives a put or
	// delete that of CompareAndSwap. It is a pointer so that an empty ETag cannot turn the condition off.
	IfAbsent bool
	IfMatch  *string
	// IdempotencyKey is random by default. Choose one to be able to send the
	// very same Op again, after ErrUnknown or from another process.
	IdempotencyKey string
	// LargeMetadata lets a put store more metadata, terms and links than common HTTP
	// clients can read in headers. It is for putting back a value that already has them.
	LargeMetadata bool
}

// A Result is what became of an Op.
type Result struct {
	// Object is what a get found. After anything else it has only its Key and Sloppy.
	Object Object
	// Data is what a fetch found.
	Data Data
	// Written is set if a write with a condition has succeeded.
	Written Written
	Err     error
}

// Batch runs any number of operations in few requests, and returns their results
// in the same order. It is not a transaction: each operation succeeds or fails alone.
// Those on one key run in order, retries included, and the others concurrently.
func (c *Client) Batch(ctx context.Context, ops []Op) []Result {
	results := make([]Result, len(ops))
	c.run(ctx, ops, func(i int, r Result) bool {
		results[i] = r
		return true
	})
	return results
}

// encode copies all that it takes from op, so a backend never sees the caller's slices and maps.
func (op *Op) encode(o Options) (_ *api.Op, err error) {
	if err := op.checkCondition(); err != nil {
		return nil, err
	}
	if op.Verb != OpApply && (op.Change != nil || op.TTL != 0) {
		return nil, errors.New("only OpApply takes Op.Change and Op.TTL; a put has Value.TTL")
	}
	key := op.Key.canonical()
	request := &api.Op{
		Verb: api.Verb(op.Verb), Type: api.Bytes(key.Bucket.Type), Bucket: api.Bytes(key.Bucket.Name), Key: api.Bytes(key.Name),
		R: api.Quorum(o.R), W: api.Quorum(o.W), PR: api.Quorum(o.PR), PW: api.Quorum(o.PW), SloppyQuorum: o.SloppyQuorum,
		IfAbsent: op.IfAbsent,
	}
	if op.IfMatch != nil {
		request.IfMatch = new(*op.IfMatch)
	}
	if request.Range, err = op.Range.encode(op.Verb); err != nil {
		return nil, err
	}
	switch op.Verb {
	case OpGet, OpFetch:
		return request, nil
	case OpPut:
		request.Content, request.TTL, err = op.Value.encode()
		request.LargeMetadata = op.LargeMetadata
	case OpApply:
		var ttlErr error
		request.TTL, ttlErr = encodeTTL(op.TTL)
		request.Update, err = encodeChange(op.Change)
		err = cmp.Or(err, ttlErr)
	case OpDelete:
	default:
		err = fmt.Errorf("the verb is %q; it must be OpGet, OpPut, OpDelete, OpFetch or OpApply", op.Verb)
	}
	if err != nil {
		return nil, err
	}
	request.Context, request.IdempotencyKey = op.Context, api.Bytes(cmp.Or(op.IdempotencyKey, rand.Text()))
	return request, nil
}

func decodeResult(op *Op, r api.Result, err error) Result {
	if op.Verb == OpFetch {
		return Result{Object: Object{Key: op.Key, Sloppy: r.Sloppy}, Data: decodeData(op.Key, r), Err: err}
	}
	o := Object{Key: op.Key, Context: r.Context, Sloppy: r.Sloppy}
	if op.Verb != OpGet {
		return Result{Object: o, Written: Written{ETag: r.ETag, Fence: r.Fence}, Err: err}
	}
	o.ETag = r.ETag
	for _, s := range r.Siblings {
		o.Values = append(o.Values, decodeValue(s))
	}
	return Result{Object: o, Err: err}
}
