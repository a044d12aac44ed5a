package local

import (
	"context"

	"github.com/kvd/kvd/internal/backend"
	"github.com/kvd/kvd/internal/service"
	"github.com/kvd/kvd/ring"
)

func (c *call) Drop(ctx context.Context, s backend.Scope, idempotencyKey string) *backend.Failure {
	return c.try(ctx, func(r *service.Request) error {
		return r.Drop(ctx, service.Drop{Scope: ring.Scope(s), IdempotencyKey: idempotencyKey})
	})
}
