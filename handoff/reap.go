package handoff

import (
	"context"
	"time"

	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/ring"
)

// reap frees the space of the buckets that have been dropped. Like an exchange, it gives way to clients.
func (s *Service) reap(ctx context.Context) {
	failures := trouble{log: s.cfg.Log, message: "cannot free the space of a dropped bucket yet"}
	for ctx.Err() == nil {
		state, served := s.cfg.Hub.State(), s.cfg.Host.Served()
		err := s.cfg.Host.Reap(ctx, state, func(size int, took time.Duration) error {
			before := served
			if served = s.cfg.Host.Served(); served == before {
				return nil
			}
			return s.pacer.rest(ctx, size, took)
		})
		if ctx.Err() != nil {
			return
		}
		failures.note(err)
		if err != nil {
			tasks.Sleep(ctx, tidyRetry, nil)
			continue
		}
		_, _ = s.cfg.Consensus.Await(ctx, func(now *ring.State) bool { return now.LastDrop() != state.LastDrop() })
	}
}
