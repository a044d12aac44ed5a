package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net/http"

	"github.com/kvd/kvd/client/failover"
	"github.com/kvd/kvd/internal/backend"
)

// Drop removes every key of a bucket at once, however many there are. It needs the admin right.
// The bucket keeps its properties, and can be written again as soon as Drop returns.
//
// A write that overlaps the drop may fail with ErrUnknown, and perhaps ErrGone too.
func (c *Client) Drop(ctx context.Context, b Bucket) error {
	if b.Name == "" {
		return &Error{action: "drop " + b.String(), cause: errNoBucket, outcome: ErrNotApplied}
	}
	return c.drop(ctx, b)
}

// DropType is Drop for all the buckets of a named type. The type itself stays.
func (c *Client) DropType(ctx context.Context, name string) error {
	if name == "" {
		return &Error{action: "drop a type", cause: errors.New("the type has no name"), outcome: ErrNotApplied}
	}
	return c.drop(ctx, Bucket{Type: name})
}

func (c *Client) drop(ctx context.Context, b Bucket) error {
	idempotencyKey := rand.Text()
	return c.retry(ctx, "drop "+b.String(), true, func(call backend.Call) *backend.Failure { return call.Drop(ctx, b.scope(), idempotencyKey) })
}

func (c httpCall) Drop(ctx context.Context, s backend.Scope, idempotencyKey string) *backend.Failure {
	path := bucketPath(s)
	if s.Bucket == "" {
		path = "/types" + segment(cmp.Or(s.Type, defaultType))
	}
	r := failover.Request{Method: http.MethodDelete, Path: path, Header: http.Header{"Idempotency-Key": {idempotencyKey}}}
	return expect(c.Try(ctx, r), http.StatusNoContent)
}
