package service

import (
	"cmp"
	"context"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/kvd/kvd/ring"
)

// A Drop removes every key of a bucket, or of a named type if the scope names no bucket.
type Drop struct {
	Scope ring.Scope
	// IdempotencyKey keeps the request from dropping again, if it is that of the scope's last drop.
	IdempotencyKey string
	Timeout        time.Duration
}

// Drop leaves the properties as they are.
func (r *Request) Drop(ctx context.Context, d Drop) error {
	scope, err := r.authorizeScope(AdminHere, d.Scope)
	if err != nil {
		return err
	}
	if scope == (ring.Scope{}) {
		return badInput("the default type cannot be dropped; drop its buckets one by one")
	}
	if err := r.service.CheckType(scope.Type); err != nil {
		return err
	}
	id := ring.DropID(xxhash.Sum64String(cmp.Or(d.IdempotencyKey, r.takeID().String())))
	return changeCluster(ctx, d.Timeout, func(ctx context.Context) error { return r.service.cfg.Cluster.Drop(ctx, scope, id) })
}
