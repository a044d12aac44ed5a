package client

import (
	"context"
	"errors"
	"iter"
)

// Get reads a key. With ErrNotFound it still returns an Object, with no values, that Replace accepts.
func (c *Client) Get(ctx context.Context, key Key) (Object, error) {
	result := c.Batch(ctx, []Op{{Verb: OpGet, Key: key}})[0]
	return result.Object, result.Err
}

// GetMany reads keys in batches, and yields an Object for each, in any order: one
// with no values if the key is not found. Unlike Batch it holds only one response
// in memory at a time. An error is the last thing that it yields.
func (c *Client) GetMany(ctx context.Context, keys []Key) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		ops := make([]Op, len(keys))
		for i, key := range keys {
			ops[i] = Op{Verb: OpGet, Key: key}
		}
		c.run(ctx, ops, func(_ int, r Result) bool {
			if errors.Is(r.Err, ErrNotFound) {
				r.Err = nil
			}
			return yield(r.Object, r.Err) && r.Err == nil
		})
	}
}

// Put stores a value in place of whatever the key holds, which it reads first.
// To base the new value on the old one, use Update.
func (c *Client) Put(ctx context.Context, key Key, value Value) error {
	putter := *c
	putter.overwriting = true
	return putter.replaceAll(ctx, key, func([]Value) (Value, error) { return value, nil })
}

// Add stores a value without reading the key. In a bucket with allow_mult it
// becomes one more sibling. In any other it is a quicker Put, as long as the
// nodes' clocks agree.
func (c *Client) Add(ctx context.Context, key Key, value Value) error {
	return c.Replace(ctx, Object{Key: key}, value)
}

// Replace stores a value in place of those that a read found. In a bucket with
// allow_mult, what others have written since that read stays, as siblings.
func (c *Client) Replace(ctx context.Context, read Object, value Value) error {
	return c.Batch(ctx, []Op{{Verb: OpPut, Key: read.Key, Value: value, Context: read.Context}})[0].Err
}

// Delete removes whatever the key holds, which it reads first. If that is nothing, it returns ErrNotFound.
func (c *Client) Delete(ctx context.Context, key Key) error {
	read, err := c.Get(ctx, key)
	if err != nil {
		return notApplied(err)
	}
	return c.Batch(ctx, []Op{{Verb: OpDelete, Key: key, Context: read.Context}})[0].Err
}
