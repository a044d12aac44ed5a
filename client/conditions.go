package client

import (
	"context"
	"errors"
)

// Written describes a conditional write that has succeeded.
type Written struct {
	// ETag names the value that a put stored, for the next CompareAndSwap or CompareAndDelete.
	ETag string
	// Fence is greater than that of every earlier conditional write to the key. The holder
	// of a lease sends it to the resource that the lease guards, which refuses lower ones.
	Fence int64
}

// Create stores a value only if the key has none, and else fails with ErrConflict.
// Of any number of concurrent calls, one succeeds. A value that has been deleted or
// has expired counts as none, so a value with a TTL is a lease.
func (c *Client) Create(ctx context.Context, key Key, value Value) (Written, error) {
	return c.writeIf(ctx, Op{Verb: OpPut, Key: key, Value: value, IfAbsent: true})
}

// CompareAndSwap stores a value only if the key still holds what the ETag names, siblings
// included, and else fails with ErrConflict. The ETag is from an Object or a Written.
// "*" matches any value, and an empty ETag never matches.
func (c *Client) CompareAndSwap(ctx context.Context, key Key, etag string, value Value) (Written, error) {
	return c.writeIf(ctx, Op{Verb: OpPut, Key: key, Value: value, IfMatch: &etag})
}

// CompareAndDelete deletes a key on the condition of CompareAndSwap. The result has no ETag.
func (c *Client) CompareAndDelete(ctx context.Context, key Key, etag string) (Written, error) {
	return c.writeIf(ctx, Op{Verb: OpDelete, Key: key, IfMatch: &etag})
}

func (c *Client) writeIf(ctx context.Context, op Op) (Written, error) {
	result := c.Batch(ctx, []Op{op})[0]
	return result.Written, result.Err
}

func (op *Op) conditional() bool { return op.IfAbsent || op.IfMatch != nil }

func (op *Op) checkCondition() error {
	switch {
	case op.IfAbsent && op.IfMatch != nil:
		return errors.New("IfAbsent and IfMatch cannot both hold")
	case op.IfAbsent && op.Verb != OpPut:
		return errors.New("only a put can have IfAbsent")
	case op.IfMatch != nil && op.Verb != OpPut && op.Verb != OpDelete:
		return errors.New("only a put or a delete can have IfMatch")
	}
	return nil
}

// unmetCondition gives the cause of a conflict. A node's own sentence is about HTTP headers, which the caller never wrote.
func (op *Op) unmetCondition() error {
	if op.IfAbsent {
		return errors.New("the key already has a value")
	}
	return errors.New("the key has no value, or one with another ETag")
}
