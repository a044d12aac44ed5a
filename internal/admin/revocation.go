package admin

import "context"

// AwaitRevocation returns once Authenticate no longer knows a secret, or ctx has ended.
func (a *Admin) AwaitRevocation(ctx context.Context, secret string) {
	for {
		_, superseded := a.Consensus.Watch()
		reloaded := a.credentials.Reloaded()
		if _, known, _ := a.Authenticate(ctx, secret); !known {
			return
		}
		select {
		case <-superseded:
		case <-reloaded:
		case <-ctx.Done():
			return
		}
	}
}
