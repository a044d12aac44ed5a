package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/kvd/kvd/handoff"
	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/cluster/membership"
	"github.com/kvd/kvd/internal/cluster/peer"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
)

// Change has the cluster agree on an operator's change. It does not wait for data to move.
func (n *Node) Change(ctx context.Context, c admin.Change) (admin.Plan, error) {
	if err := n.gate.err(); err != nil {
		return admin.Plan{}, err
	}
	n.markWatched()
	ctx, cancel := n.whileRunning(ctx)
	defer cancel()
	var next *ring.State
	var err error
	switch c.Action {
	case admin.Join:
		c.Name = n.name
		next, err = n.join(ctx, c.Peer, c.DryRun)
	case admin.Leave:
		c.Name = cmp.Or(c.Name, n.name)
		next, err = n.dismiss(ctx, c)
	case admin.Remove:
		next, err = n.dismiss(ctx, c)
	case admin.Cancel:
		next, err = n.apply(ctx, c.DryRun, (*ring.State).Cancel)
	case admin.SetReplicas:
		next, err = n.apply(ctx, c.DryRun, func(state *ring.State) (*ring.State, error) { return state.SetReplicas(c.Replicas) })
	default:
		err = admin.Refusal(fmt.Sprintf("there is no action %q", c.Action))
	}
	if err != nil {
		return admin.Plan{}, err
	}
	return admin.Plan{Epoch: uint64(next.Epoch()), Member: c.Name, Transfers: transfers(next, n.sizesFor(ctx, next, c.Peer))}, nil
}

func (n *Node) apply(ctx context.Context, dryRun bool, change membership.Change) (next *ring.State, err error) {
	if dryRun {
		next, err = change(n.consensus.State())
	} else if next, err = n.consensus.Propose(ctx, change); err == nil {
		n.consensus.Announce(ctx, membership.IDs(next))
	}
	if err != nil && !errors.Is(err, membership.ErrNoAgreement) {
		return nil, admin.Refusal(err.Error())
	}
	return next, err
}

// dismiss has a running member leave, or removes a dead one.
func (n *Node) dismiss(ctx context.Context, c admin.Change) (*ring.State, error) {
	m, found := n.consensus.State().Named(c.Name)
	transition := (*ring.State).Leave
	switch {
	case !found:
		return nil, admin.Refusal(fmt.Sprintf("cannot %s: no member is named %q", c.Action, c.Name))
	case c.Action == admin.Leave && n.hub.Down(m.ID) && !n.answers(ctx, m.ID):
		return nil, admin.Refusal(fmt.Sprintf("cannot leave: %s is down, so it cannot hand its data over; start it, or remove it", m.Name))
	case c.Action == admin.Remove && n.answers(ctx, m.ID):
		return nil, admin.Refusal(fmt.Sprintf("cannot remove %s: it is running; have it leave, or stop it first", m.Name))
	case c.Action == admin.Remove:
		if err := n.checkSurvivors(ctx, m); err != nil && !c.Force {
			return nil, admin.Refusal(fmt.Sprintf("cannot remove %s: %v; bring it back or pass --force", m.Name, err))
		}
		transition = (*ring.State).Remove
	}
	return n.apply(ctx, c.DryRun, func(state *ring.State) (*ring.State, error) { return transition(state, m.ID, c.Force) })
}

// checkSurvivors fails if a dead member may be the only one with some acknowledged
// writes, because the other owners that had them have gone back to old copies.
func (n *Node) checkSurvivors(ctx context.Context, dead ring.Member) error {
	state := n.consensus.State()
	n.hub.Reach(ctx, slices.DeleteFunc(n.up(state), func(id ring.NodeID) bool { return id == dead.ID }), askTimeout, nil)
	for _, p := range state.Held(dead.ID) {
		owners := state.Placement(p).Owners
		behind := slices.DeleteFunc(slices.Clone(owners), func(id ring.NodeID) bool { return id == dead.ID || !n.hub.Lagging(id) })
		if len(behind) > 0 && 1+len(behind) > len(owners)/2 {
			return fmt.Errorf("%s was started from an old copy of its data, and %s may be the only one with writes that it has lost",
				nameIn(state, behind[0]), dead.Name)
		}
	}
	return nil
}

// answers asks a node itself whether it is running: the failure detector takes seconds to tell.
func (n *Node) answers(ctx context.Context, id ring.NodeID) bool {
	_, err := peer.Call[*wire.Time](ctx, n.hub, id, &wire.GetTime{}, askTimeout)
	return err == nil
}

// sizesFor returns what a plan needs. One for joining a cluster needs the help of a peer there.
func (n *Node) sizesFor(ctx context.Context, planned *ring.State, addr string) map[ring.Partition]int64 {
	if !planned.Moving() {
		return nil
	}
	if planned.Cluster() == n.cluster() {
		return n.partitionSizes(ctx, planned)
	}
	if _, reply, err := n.askStranger(ctx, addr, &wire.GetSizes{}); err == nil {
		if sizes, ok := reply.(*wire.Sizes); ok {
			return sizes.Bytes
		}
	}
	return nil
}

// transfers works out who sends how much to whom under a state.
func transfers(state *ring.State, sizes map[ring.Partition]int64) []admin.Transfer {
	byPair := map[[2]ring.NodeID]admin.Transfer{}
	for p := range ring.Partition(state.Partitions()) {
		for _, to := range gainers(state.Placement(p)) {
			from := handoff.FirstSource(state, p, to)
			t := byPair[[2]ring.NodeID{from, to}]
			byPair[[2]ring.NodeID{from, to}] = admin.Transfer{
				From: nameIn(state, from), To: nameIn(state, to), Partitions: t.Partitions + 1, Bytes: t.Bytes + sizes[p],
			}
		}
	}
	transfers := slices.AppendSeq([]admin.Transfer{}, maps.Values(byPair))
	slices.SortFunc(transfers, func(a, b admin.Transfer) int { return cmp.Or(cmp.Compare(a.From, b.From), cmp.Compare(a.To, b.To)) })
	return transfers
}

// partitionSizes returns the largest copy of each partition among the members that answer.
func (n *Node) partitionSizes(ctx context.Context, state *ring.State) map[ring.Partition]int64 {
	sizes := map[ring.Partition]int64{}
	peer.Gather(ctx, n.hub, n.up(state), &wire.GetSizes{}, askTimeout, func(_ ring.NodeID, held *wire.Sizes, err error) bool {
		if err == nil {
			for p, bytes := range held.Bytes {
				sizes[p] = max(sizes[p], bytes)
			}
		}
		return true
	})
	return sizes
}

// gainers lists the new owners of a partition that are not old ones.
func gainers(p ring.Placement) []ring.NodeID {
	return slices.DeleteFunc(slices.Clone(p.Next), func(id ring.NodeID) bool { return slices.Contains(p.Owners, id) })
}

func nameIn(state *ring.State, id ring.NodeID) string {
	m, _ := state.Member(id)
	return cmp.Or(m.Name, id.String())
}

// up lists the members that seem to be running.
func (n *Node) up(state *ring.State) []ring.NodeID {
	return slices.DeleteFunc(membership.IDs(state), n.hub.Down)
}

// Replicas returns the cluster's number of copies.
func (n *Node) Replicas() int { return n.consensus.State().Replicas() }

// Props returns the settings stored for a bucket or a type. A node that waits to join knows of none.
func (n *Node) Props(scope ring.Scope) (map[string]string, bool) {
	if state := n.consensus.State(); state != nil {
		return state.Props(scope)
	}
	return nil, false
}

// Scopes lists the types and buckets that have settings.
func (n *Node) Scopes() []ring.Scope { return n.consensus.State().Scopes() }

// UpdateProps changes them, and returns once every member that seems to be running has the change.
func (n *Node) UpdateProps(ctx context.Context, scope ring.Scope, update func(map[string]string) (map[string]string, error)) error {
	return n.publish(ctx, func(state *ring.State) (*ring.State, error) {
		old, _ := state.Props(scope)
		props, err := update(old)
		if err != nil {
			return nil, err
		}
		return refusing(state.WithProps(scope, props))
	})
}

// refusing marks a transition's error as one that repeating will not cure.
func refusing(state *ring.State, err error) (*ring.State, error) {
	if err != nil {
		return nil, admin.Refusal(err.Error())
	}
	return state, nil
}
