package handoff

import (
	"context"
	"errors"
	"time"

	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/ring"
)

// tidyRetry is the wait after a failure to tidy.
const tidyRetry = 5 * time.Second

// tidy deletes what the cluster state says that this node no longer needs: the
// copies that it does not own, and what sweeps have let it forget.
func (s *Service) tidy(ctx context.Context) {
	for ctx.Err() == nil {
		state := s.cfg.Hub.State()
		if err := errors.Join(s.cfg.Host.Drop(ctx), s.cfg.Host.Forget(ctx)); err != nil {
			s.cfg.Log.Debug("cannot tidy yet", "err", err)
			tasks.Sleep(ctx, tidyRetry, nil)
			continue
		}
		_, _ = s.cfg.Consensus.Await(ctx, func(now *ring.State) bool { return !sameLayout(now, state) || now.Swept() != state.Swept() })
		s.wakeHints()
	}
}
