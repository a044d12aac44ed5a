package admin

import (
	"context"
	"time"

	"github.com/kvd/kvd/internal/cluster/membership"
	"github.com/kvd/kvd/ring"
)

// cutOffAfter is how long a member may be silent, though it is asked, and still count as in reach.
const cutOffAfter = 500 * time.Millisecond

// AwaitCutOff returns true as soon as some partition has no majority of owners in this node's
// reach, so that another node may do better. It returns false once ctx has ended.
func (a *Admin) AwaitCutOff(ctx context.Context) bool {
	for {
		state := a.Consensus.State()
		servesAll := func(reached map[ring.NodeID]bool) bool {
			return len(a.servedPartitions(state, reached)) == state.Partitions()
		}
		if !servesAll(a.Hub.ReachAfresh(ctx, membership.IDs(state), cutOffAfter, servesAll)) {
			return ctx.Err() == nil
		}
		select {
		case <-time.After(cutOffAfter / 2):
		case <-ctx.Done():
			return false
		}
	}
}
