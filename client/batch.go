package client

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"

	"github.com/kvd/kvd/httpapi/api"
)

// A Verb is what an Op does.
type Verb string

// The verbs.
const (
	OpGet    Verb = "get"
	OpPut    Verb = "put"
	OpDelete Verb = "delete"
)

// An Op is one read, write or delete in a batch.
type Op struct {
	Verb Verb
	Key  Key
	// Value is what a put stores.
	Value Value
	// Context, from an Object, is what a put or delete replaces. Without one a
	// put is an Add, and a delete removes what the node finds.
	Context string
	// IdempotencyKey is random by default. Choose one to be able to send the
	// very same Op again, after ErrUnknown or from another process.
	IdempotencyKey string
	// LargeMetadata lets a put store more metadata, terms and links than common HTTP
	// clients can read in headers. It is for putting back a value that already has them.
	LargeMetadata bool
}

// A Result is what became of an Op.
type Result struct {
	// Object is what a get found. After a write it has only its Key and Sloppy.
	Object Object
	Err    error
}

// Batch runs any number of operations in few requests, and returns their results
// in the same order. It is not atomic: check each result. Operations on one key
// run in order, retries included, and the others concurrently.
func (c *Client) Batch(ctx context.Context, ops []Op) []Result {
	results := make([]Result, len(ops))
	c.run(ctx, ops, func(i int, r Result) bool {
		results[i] = r
		return true
	})
	return results
}

// A task is an Op on its way.
type task struct {
	history
	index int
	key   Key // canonical
	done  bool
	// encoded is fixed before the first try, so that every try is the same request.
	encoded []byte
}

func (t *task) prepare(op Op, o Options) (err error) {
	wire := api.Op{
		Verb: api.Verb(op.Verb), Type: api.Bytes(t.key.Bucket.Type), Bucket: api.Bytes(t.key.Bucket.Name), Key: api.Bytes(t.key.Name),
		R: api.Quorum(o.R), W: api.Quorum(o.W), PR: api.Quorum(o.PR), PW: api.Quorum(o.PW), SloppyQuorum: o.SloppyQuorum,
	}
	switch op.Verb {
	case OpGet:
	case OpPut:
		if wire.Content, wire.TTL, err = op.Value.encode(); err != nil {
			return err
		}
		wire.LargeMetadata = op.LargeMetadata
		fallthrough
	case OpDelete:
		wire.Context, wire.IdempotencyKey = op.Context, api.Bytes(cmp.Or(op.IdempotencyKey, rand.Text()))
	default:
		return fmt.Errorf("the verb is %q; it must be OpGet, OpPut or OpDelete", op.Verb)
	}
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	err = encoder.Encode(wire)
	t.encoded = encoded.Bytes()
	return err
}

func decodeObject(key Key, r api.Result) Object {
	o := Object{Key: key, Context: r.Context, Sloppy: r.Sloppy}
	for _, s := range r.Siblings {
		o.Values = append(o.Values, decodeValue(s))
	}
	return o
}
