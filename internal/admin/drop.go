package admin

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/internal/cluster/peer"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
)

// dropPatience is how long a drop waits at a time for members to store it. Only a request at a
// low quorum needs those beyond a majority, so one that is frozen does not hold it up for longer.
const dropPatience = 500 * time.Millisecond

// Drop removes every key of a bucket, or of a type. It returns once every majority
// of owners includes one that knows, and so refuses all that began before.
func (a *Admin) Drop(ctx context.Context, scope ring.Scope, id ring.DropID) error {
	state, err := a.Consensus.Propose(ctx, func(state *ring.State) (*ring.State, error) { return refusing(state.WithDrop(scope, id)) })
	if err != nil {
		return err
	}
	for unaware := a.Others(state); ; {
		peer.Gather(ctx, a.Hub, slices.Clone(unaware), &wire.GetEpoch{}, dropPatience, func(from ring.NodeID, e *wire.Epoch, err error) bool {
			if err == nil && e.Epoch >= state.Epoch() {
				unaware = slices.DeleteFunc(unaware, func(id ring.NodeID) bool { return id == from })
			}
			return outnumber(state, unaware) || slices.ContainsFunc(unaware, func(id ring.NodeID) bool { return !a.Hub.Down(id) })
		})
		if !outnumber(state, unaware) {
			return nil
		}
		if !tasks.Sleep(ctx, askAgainAfter, nil) {
			return errors.New("the drop is agreed, but most owners of some keys have not confirmed it, and may still serve those; it takes effect as they return")
		}
	}
}

// outnumber reports whether the members that are unaware of a state make up a majority of some partition's owners.
// One that has been removed counts among them, as it may still be running.
func outnumber(state *ring.State, unaware []ring.NodeID) bool {
	for p := range ring.Partition(state.Partitions()) {
		owners := state.Placement(p).Owners
		behind := slices.DeleteFunc(slices.Clone(owners), func(id ring.NodeID) bool { return !slices.Contains(unaware, id) && state.Fate(id) != ring.Removed })
		if len(behind) > len(owners)/2 {
			return true
		}
	}
	return false
}
