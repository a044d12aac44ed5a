package handoff

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
)

// stepWait is how long a member works on a step before it says that it is not done yet.
const stepWait = 500 * time.Millisecond

// sweeps holds the step that this node is taking, and how its last sweep as driver ended.
type sweeps struct {
	mu      sync.Mutex
	current *stepRun
	failure error
}

// A stepRun outlives the request that started it, so that the driver can ask again.
type stepRun struct {
	request wire.Sweep
	cancel  context.CancelFunc
	done    chan struct{}
	err     error
}

// Sweep takes one step of a sweep, as a member.
func (s *Service) Sweep(ctx context.Context, m *wire.Sweep) (*wire.Swept, error) {
	state := s.cfg.Hub.State()
	if state.Layout() != m.Layout {
		return nil, wire.Refuse(wire.Stale, "the members have changed")
	}
	if s.cfg.Witness.Lag() != nil {
		return nil, errBehind
	}
	if m.Step == wire.Collect {
		now, err := s.cfg.Clock.Begin(ctx)
		s.cfg.Clock.End(now)
		return &wire.Swept{Done: true, Now: now, RetryWindow: s.cfg.RetryWindow}, err
	}
	run := s.startStep(state, *m)
	if run == nil {
		return nil, errors.New("a later step is under way")
	}
	tasks.Sleep(ctx, stepWait, run.done)
	select {
	case <-run.done:
		return &wire.Swept{Done: true}, run.err
	default:
		return &wire.Swept{}, nil
	}
}

// startStep returns the run of a step, which replaces that of an earlier step, or a failed one.
func (s *Service) startStep(state *ring.State, m wire.Sweep) *stepRun {
	s.sweeps.mu.Lock()
	defer s.sweeps.mu.Unlock()
	if run := s.sweeps.current; run != nil {
		switch old := run.request; {
		case old == m && !run.failed():
			return run
		case old.Mark > m.Mark || old.Mark == m.Mark && old.Step > m.Step:
			return nil
		}
		run.cancel()
	}
	ctx, cancel := context.WithCancel(context.Background())
	run := &stepRun{request: m, cancel: cancel, done: make(chan struct{})}
	s.sweeps.current = run
	s.cfg.Tasks.Go(func(stopping context.Context) {
		defer context.AfterFunc(stopping, cancel)()
		defer close(run.done)
		run.err = s.takeStep(ctx, state, m)
	})
	return run
}

func (r *stepRun) failed() bool {
	select {
	case <-r.done:
		return r.err != nil
	default:
		return false
	}
}

func (s *Service) takeStep(ctx context.Context, state *ring.State, m wire.Sweep) error {
	switch m.Step {
	case wire.Drain:
		return s.cfg.Clock.Drain(ctx, m.Mark)
	case wire.Fence:
		if err := s.cfg.Host.Fence(ctx, m.Mark); err != nil {
			return err
		}
		return errors.Join(s.deliverHints(ctx), s.cfg.Host.Drop(ctx))
	case wire.Exchange:
		return s.exchangeWithOwners(ctx, state)
	}
	return errors.New("no such step")
}
