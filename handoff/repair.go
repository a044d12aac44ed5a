package handoff

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
)

// repairEvery is the rest between rounds of exchanges. A round among owners that
// agree costs one message to each.
const repairEvery = 5 * time.Second

func (s *Service) repair(ctx context.Context) {
	failures := trouble{log: s.cfg.Log, message: "repair is incomplete"}
	for {
		if err := s.exchangeWithOwners(ctx, s.cfg.Hub.State()); ctx.Err() == nil {
			failures.note(err)
		}
		if !tasks.Sleep(ctx, repairEvery, s.repairDue) {
			return
		}
	}
}

// exchangeWithOwners takes the other owners one at a time, so that what this
// node lacks is sent only once.
func (s *Service) exchangeWithOwners(ctx context.Context, state *ring.State) error {
	shared := map[ring.NodeID][]ring.Partition{}
	for _, p := range state.Held(s.self) {
		owners := state.Placement(p).Owners
		if !slices.Contains(owners, s.self) {
			continue // the move brings it
		}
		for _, id := range owners {
			if id != s.self && state.Fate(id) != ring.Removed {
				shared[id] = append(shared[id], p)
			}
		}
	}
	var failures []error
	for owner, partitions := range shared {
		failures = append(failures, s.exchange(ctx, owner, &wire.Compare{Partitions: partitions}, awaitMending, s.countRepaired))
	}
	return errors.Join(failures...)
}
