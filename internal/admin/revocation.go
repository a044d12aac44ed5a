package admin

import (
	"context"
	"time"

	"github.com/kvd/kvd/internal/service/auth"
)

// AwaitRevocation returns once Authenticate no longer knows a secret, or ctx has ended.
func (a *Admin) AwaitRevocation(ctx context.Context, secret string) {
	for ctx.Err() == nil {
		_, superseded := a.Consensus.Watch()
		reloaded := a.credentials.Reloaded()
		if _, known, _ := a.Authenticate(ctx, secret); !known {
			return
		}
		var graceEnded <-chan time.Time
		if stored, _ := a.lookUpSecret(auth.HashOf(secret)); !stored.Expires.IsZero() {
			// The node's clock may stand still while it is ahead of the wall's.
			graceEnded = time.After(max(stored.Expires.Sub(a.Clock.Now().Wall()), 10*time.Millisecond))
		}
		select {
		case <-superseded:
		case <-reloaded:
		case <-graceEnded:
		case <-ctx.Done():
		}
	}
}
