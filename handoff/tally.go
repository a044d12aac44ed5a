package handoff

import (
	"context"
	"slices"
	"time"

	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/storage/meta"
)

// A tally is a node's progress in a move, stored so that an operator does not see it fall back after a restart.
// It is only ever shown. The disk may have lost rows since, so what finishes a move is proved anew by every run.
type tally struct {
	Cluster ring.ClusterID
	// Copied lists the partitions whose copies were complete as of Epoch.
	Epoch  ring.Epoch
	Copied []ring.Partition
	// Bytes is what the node received in the time Elapsed, for which it was running.
	Bytes   int64
	Elapsed time.Duration
}

// loadTally takes up the move that an earlier run was in, if that is still going on.
func (s *Service) loadTally() {
	stored, err := meta.Load[tally](s.cfg.DB, meta.Move)
	if err != nil {
		s.cfg.Log.Warn("the progress of a move will be counted from nothing", "err", err)
	}
	state, m := s.cfg.Hub.State(), &s.moves
	if state == nil || state.Cluster() != stored.Cluster {
		return
	}
	continues := func(p ring.Partition) bool {
		placement := state.Placement(p)
		return slices.Contains(placement.Next, s.self) && placement.Since <= stored.Epoch
	}
	if !slices.ContainsFunc(state.Held(s.self), continues) {
		return
	}
	m.bytes, m.started = stored.Bytes, time.Now().Add(-stored.Elapsed)
	for _, p := range stored.Copied {
		if continues(p) {
			m.copied[p] = state.Placement(p).Since
		}
	}
}

// keepTally stores the tally whenever it has changed. Changes that come during a sync share the next.
// A tally outlasts its move, which does no harm: every later move has a later epoch.
func (s *Service) keepTally(ctx context.Context) {
	for m := &s.moves; ; {
		select {
		case <-ctx.Done():
			return
		case <-m.advanced:
		}
		state := s.cfg.Hub.State()
		now := tally{Cluster: state.Cluster(), Epoch: state.Epoch()}
		m.update(func() {
			now.Bytes, now.Elapsed = m.bytes, m.elapsed()
			for _, p := range state.Held(s.self) {
				if m.copied[p] == state.Placement(p).Since {
					now.Copied = append(now.Copied, p)
				}
			}
		})
		if err := meta.Save(ctx, s.cfg.DB, meta.Move, now); err != nil {
			s.cfg.Log.Debug("cannot store the progress of the move", "err", err)
		}
	}
}
