package handoff

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/internal/cluster/membership"
	"github.com/kvd/kvd/internal/cluster/peer"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/vclock"
)

// maxStepFailures is how often a step may fail before its sweep is abandoned.
const maxStepFailures = 20

func (s *Service) driveSweeps(ctx context.Context) {
	for tasks.Sleep(ctx, s.cfg.SweepInterval, nil) {
		var err error
		if state := s.cfg.Hub.State(); state.Settled() && s.drives(state) {
			err = s.sweep(ctx, state)
		}
		s.sweeps.mu.Lock()
		s.sweeps.failure = err
		s.sweeps.mu.Unlock()
	}
}

// SweepFailure returns why the last sweep that this node drove was abandoned, if it was.
func (s *Service) SweepFailure() error {
	s.sweeps.mu.Lock()
	defer s.sweeps.mu.Unlock()
	return s.sweeps.failure
}

// sweep proves that every owner holds all that was written before a mark, and
// that no older state can arrive any more. It records that in the cluster state.
func (s *Service) sweep(ctx context.Context, state *ring.State) error {
	// Read first: the previous sweep is one that had finished before this one began.
	previous := vclock.Time(state.Swept())
	var mark vclock.Time
	var window time.Duration
	for step := wire.Collect; step <= wire.Exchange; step++ {
		reports, err := s.everyMember(ctx, state, &wire.Sweep{Layout: state.Layout(), Step: step, Mark: mark})
		if err != nil {
			return err
		}
		for _, r := range reports {
			mark, window = max(mark, r.Now), max(window, r.RetryWindow)
		}
	}
	// What the previous sweep spread may have killed twins, which only this one has spread.
	horizon := max(vclock.Time(state.Horizon()), previous.Add(-window))
	return s.proposeIfUnchanged(ctx, state, func(now *ring.State) (*ring.State, error) {
		return now.WithSweep(int64(previous), int64(mark), int64(horizon))
	})
}

// everyMember asks until each member has finished a step.
func (s *Service) everyMember(ctx context.Context, state *ring.State, request *wire.Sweep) ([]*wire.Swept, error) {
	var reports []*wire.Swept
	backoff := tasks.Backoff{Min: 20 * time.Millisecond, Max: time.Second}
	for pending, failures := membership.IDs(state), 0; len(pending) > 0; {
		if !sameLayout(state, s.cfg.Hub.State()) {
			return nil, errors.New("the members have changed")
		}
		if i := slices.IndexFunc(pending, s.cfg.Hub.Down); i >= 0 {
			return nil, s.about(pending[i], errDown)
		}
		var failure error
		peer.Gather(ctx, s.cfg.Hub, pending, request, 2*stepWait, func(from ring.NodeID, r *wire.Swept, err error) bool {
			if err != nil {
				failure = s.about(from, err)
			} else if r.Done {
				reports = append(reports, r)
				pending = slices.DeleteFunc(pending, func(id ring.NodeID) bool { return id == from })
			}
			return true
		})
		if failure == nil {
			continue
		}
		failures++
		if failures > maxStepFailures || !tasks.Sleep(ctx, backoff.Next(), nil) {
			return nil, fmt.Errorf("step %d failed: %w", request.Step+1, failure)
		}
	}
	return reports, nil
}
