package handoff

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/internal/cluster/peer"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
)

// reportTimeout is how long a member has to report its progress.
const reportTimeout = time.Second

// finishMove makes the new owners the only ones, once each has reported that it
// is complete. It keeps no state, so any member can take over at any time.
func (s *Service) finishMove(ctx context.Context, state *ring.State) {
	awaited := receivers(state)
	backoff := tasks.Backoff{Min: 5 * time.Millisecond, Max: 250 * time.Millisecond}
	for len(awaited) > 0 && tasks.Sleep(ctx, backoff.Next(), nil) {
		if !s.drives(state) {
			continue
		}
		// All must say so at one time: a joiner that has died since must not become a voter.
		complete := 0
		peer.Gather(ctx, s.cfg.Hub, awaited, &wire.GetProgress{}, reportTimeout, func(_ ring.NodeID, report *wire.Progress, err error) bool {
			if err != nil || !report.Complete || report.Layout != state.Layout() {
				return false
			}
			complete++
			return true
		})
		if complete < len(awaited) {
			continue
		}
		if err := s.proposeIfUnchanged(ctx, state, (*ring.State).Finish); err != nil {
			s.cfg.Log.Debug("cannot finish the move yet", "err", err)
		}
	}
}

// receivers lists the members that a move waits for: new owners, and joiners.
func receivers(state *ring.State) []ring.NodeID {
	var ids []ring.NodeID
	for p := range ring.Partition(state.Partitions()) {
		ids = append(ids, state.Placement(p).Next...)
	}
	for _, m := range state.Members() {
		if m.Phase == ring.Joining {
			ids = append(ids, m.ID)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// depart takes this node out of the cluster, if it is leaving and owns nothing.
// A leaver takes no new hints, so once it has delivered those it holds, it is done.
func (s *Service) depart(ctx context.Context, state *ring.State) {
	if self, _ := state.Member(s.self); self.Phase != ring.Leaving || len(state.Held(s.self)) > 0 {
		return
	}
	backoff := tasks.Backoff{Min: 20 * time.Millisecond, Max: time.Second}
	for {
		err := s.deliverHints(ctx)
		if err != nil {
			err = fmt.Errorf("cannot deliver its hints: %w", err)
		} else {
			err = s.proposeIfUnchanged(ctx, state, func(now *ring.State) (*ring.State, error) { return now.Depart(s.self) })
		}
		s.moves.update(func() { s.moves.stall = err })
		if !tasks.Sleep(ctx, backoff.Next(), nil) {
			return
		}
	}
}
