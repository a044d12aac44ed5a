package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/kvd/kvd/internal/admin/lifecycle"
	"github.com/kvd/kvd/internal/cluster/membership"
	"github.com/kvd/kvd/ring"
)

var errNoQuorum = errors.New("reads and writes fail for all keys: for none is a majority of the owners in reach and caught up")

// Serving says why clients should be sent elsewhere, if so: the node is not Ready, or
// can serve no key at the default quorums.
//
// A node that can serve some keys stays in service. It cannot tell the smaller side of
// a split from all that is left of a cluster, and if it took itself out in the second
// case, so would every other node, and the keys that still work would fail too.
func (a *Admin) Serving(ctx context.Context) error {
	if err := a.Ready(); err != nil {
		return err
	}
	state := a.Consensus.State()
	// One partition is proof enough, so a cluster of any size usually asks only the owners of one.
	usual := state.Placement(ring.Partition(a.served.Load()))
	servesUsual := func(reached map[ring.NodeID]bool) bool { return a.hasQuorum(state, usual, reached) }
	if servesUsual(a.Hub.Reach(ctx, usual.All(), progressTimeout, servesUsual)) {
		return nil
	}
	servesAny := func(reached map[ring.NodeID]bool) bool { return len(a.servedPartitions(state, reached)) > 0 }
	served := a.servedPartitions(state, a.Hub.Reach(ctx, membership.IDs(state), lifecycle.AskTimeout, servesAny))
	if len(served) == 0 {
		return errNoQuorum
	}
	a.served.Store(uint32(served[0]))
	return nil
}

// hasQuorum reports whether a majority of the owners is up: of both sets, during a move.
// An old copy counts only where all the other owners are up, since it cannot catch up without them.
func (a *Admin) hasQuorum(state *ring.State, p ring.Placement, up map[ring.NodeID]bool) bool {
	allUp := !slices.ContainsFunc(p.All(), func(id ring.NodeID) bool { return !up[id] && state.Fate(id) != ring.Removed })
	for _, owners := range [][]ring.NodeID{p.Owners, p.Next} {
		answers := 0
		for _, id := range owners {
			if up[id] && (allUp || !a.Hub.Lagging(id)) {
				answers++
			}
		}
		if len(owners) > 0 && answers <= len(owners)/2 {
			return false
		}
	}
	return true
}

func (a *Admin) servedPartitions(state *ring.State, up map[ring.NodeID]bool) (served []ring.Partition) {
	for p := range ring.Partition(state.Partitions()) {
		if a.hasQuorum(state, state.Placement(p), up) {
			served = append(served, p)
		}
	}
	return served
}

// describeService takes each partition for an equal share of the keys, as hashing makes them.
func (a *Admin) describeService(state *ring.State, alive map[ring.NodeID]bool) Service {
	all := state.Partitions()
	failing := all - len(a.servedPartitions(state, alive))
	down := len(slices.DeleteFunc(membership.IDs(state), func(id ring.NodeID) bool { return alive[id] }))
	lagging := len(slices.DeleteFunc(membership.IDs(state), func(id ring.NodeID) bool { return !alive[id] || !a.Hub.Lagging(id) }))
	cause := fmt.Sprintf("%d of %d members cannot be reached", down, state.Size())
	if lagging > 0 {
		cause = fmt.Sprintf("%d of %d members cannot be reached or have yet to catch up from an old copy", down+lagging, state.Size())
	}
	service := Service{FailingShare: float64(failing) / float64(all)}
	switch {
	case failing == all:
		service.State, service.Text = Unavailable, "Reads and writes fail for 100% of the keys: "+cause
	case failing > 0:
		service.State, service.Text = Partial, fmt.Sprintf("Reads and writes fail for %.0f%% of the keys: %s", percent(service.FailingShare), cause)
	case down+lagging > 0:
		service.State, service.Text = Degraded, "Reads and writes are still served for all keys, though "+cause
	default:
		service.State, service.Text = Available, "Reads and writes are served for all keys"
	}
	return service
}

// allowForFullDisks corrects a Service if the members that take no new values make more writes fail than it says.
func (a *Admin) allowForFullDisks(service Service, state *ring.State, alive map[ring.NodeID]bool, full []ring.NodeID) Service {
	if len(full) == 0 {
		return service
	}
	writable := maps.Clone(alive)
	for _, id := range full {
		writable[id] = false
	}
	all := state.Partitions()
	share := float64(all-len(a.servedPartitions(state, writable))) / float64(all)
	if share <= service.FailingShare {
		return service
	}
	text := fmt.Sprintf("Writes of new values fail for %.0f%% of the keys: the disk is nearly full on %d of %d members", percent(share), len(full), state.Size())
	if service.FailingShare > 0 {
		text = service.Text + ". " + text
	}
	return Service{State: Partial, FailingShare: share, Text: text}
}

// percent does not round some keys to none, or to all.
func percent(share float64) float64 {
	if share == 1 {
		return 100
	}
	return min(max(math.Round(100*share), 1), 99)
}
