package handoff

import (
	"context"

	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/ring"
)

// tendLogs keeps the node's change logs in step with the feeds that the cluster state has on.
func (s *Service) tendLogs(ctx context.Context) {
	var tended *ring.State
	for ctx.Err() == nil {
		state, superseded := s.cfg.Consensus.Watch()
		err := s.cfg.Host.TendLogs(ctx, changedScopes(tended, state))
		if err == nil && tended != nil && tended.Swept() != state.Swept() {
			err = s.cfg.Host.RestLogs()
		}
		if err != nil {
			s.cfg.Log.Debug("cannot tend the change logs yet", "err", err)
			tasks.Sleep(ctx, tidyRetry, nil)
			continue
		}
		tended = state
		select {
		case <-superseded:
		case <-s.cfg.Host.LogsDue():
		case <-ctx.Done():
		}
	}
}

// changedScopes lists at least those whose properties differ between prev, which may be nil, and next.
func changedScopes(prev, next *ring.State) (scopes []ring.Scope) {
	if prev == nil || prev.Cluster() != next.Cluster() {
		return next.Scopes()
	}
	d := next.Since(prev.Epoch())
	if d == nil {
		return next.Scopes()
	}
	for _, e := range d.Entries {
		scopes = append(scopes, e.Scope)
	}
	return scopes
}
