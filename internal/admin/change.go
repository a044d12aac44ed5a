package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/kvd/kvd/handoff"
	"github.com/kvd/kvd/internal/admin/lifecycle"
	"github.com/kvd/kvd/internal/cluster/membership"
	"github.com/kvd/kvd/ring"
)

// Validate refuses a field that the action does not take. Ignoring a misplaced name could take the wrong node out of the cluster.
func (c Change) Validate() error {
	switch {
	case c.Peer != "" && c.Action != Join:
		return fmt.Errorf(`%s takes no field "peer"`, c.Action)
	case c.Name != "" && c.Action != Leave && c.Action != Remove:
		return fmt.Errorf(`%s takes no field "name"`, c.Action)
	case c.Replicas != 0 && c.Action != SetReplicas:
		return fmt.Errorf(`%s takes no field "replicas"`, c.Action)
	}
	return nil
}

// Change takes a valid change, and has the cluster agree on it. It does not wait for data to move.
func (a *Admin) Change(ctx context.Context, c Change) (Plan, error) {
	if err := a.Gate.Err(); err != nil {
		return Plan{}, err
	}
	a.MarkWatched()
	ctx, cancel := a.WhileRunning(ctx)
	defer cancel()
	var next *ring.State
	var err error
	switch c.Action {
	case Join:
		c.Name = a.Name()
		next, err = a.Join(ctx, c.Peer, c.DryRun)
	case Leave:
		c.Name = cmp.Or(c.Name, a.Name())
		next, err = a.dismiss(ctx, c)
	case Remove:
		next, err = a.dismiss(ctx, c)
	case Cancel:
		next, err = a.apply(ctx, c.DryRun, (*ring.State).Cancel)
	case SetReplicas:
		next, err = a.apply(ctx, c.DryRun, func(state *ring.State) (*ring.State, error) { return state.SetReplicas(c.Replicas) })
	default:
		err = Refusal(fmt.Sprintf("there is no action %q", c.Action))
	}
	if err != nil {
		return Plan{}, err
	}
	return Plan{Epoch: uint64(next.Epoch()), Member: c.Name, Transfers: transfers(next, a.SizesFor(ctx, next, c.Peer))}, nil
}

func (a *Admin) apply(ctx context.Context, dryRun bool, change membership.Change) (next *ring.State, err error) {
	if dryRun {
		next, err = change(a.Consensus.State())
	} else {
		next, err = a.Consensus.Propose(ctx, change)
	}
	if err == nil && !dryRun {
		a.Consensus.Announce(ctx, membership.IDs(next))
	}
	if err != nil && !errors.Is(err, membership.ErrNoAgreement) {
		return nil, Refusal(err.Error())
	}
	return next, err
}

// dismiss has a running member leave, or removes a dead one.
func (a *Admin) dismiss(ctx context.Context, c Change) (*ring.State, error) {
	m, found := a.Consensus.State().Named(c.Name)
	change := func(state *ring.State) (*ring.State, error) { return state.Leave(m.ID, c.Force) }
	switch {
	case !found:
		return nil, Refusal(fmt.Sprintf("cannot %s: no member is named %q", c.Action, c.Name))
	case c.Action == Leave && a.Hub.Down(m.ID) && !a.Answers(ctx, m.ID):
		return nil, Refusal(fmt.Sprintf("cannot leave: %s is down, so it cannot hand its data over; start it, or remove it", m.Name))
	case c.Action == Remove && a.Answers(ctx, m.ID):
		return nil, Refusal(fmt.Sprintf("cannot remove %s: it is running; have it leave, or stop it first", m.Name))
	case c.Action == Remove:
		loss := a.CheckSurvivors(ctx, m)
		if loss != nil && !c.Force {
			return nil, Refusal(fmt.Sprintf("cannot remove %s: %v; bring it back or pass --force", m.Name, loss))
		}
		change = func(state *ring.State) (*ring.State, error) {
			if loss != nil {
				return state.RemoveAtALoss(m.ID)
			}
			return state.Remove(m.ID, c.Force)
		}
	}
	return a.apply(ctx, c.DryRun, change)
}

// transfers works out who sends how much to whom under a state.
func transfers(state *ring.State, sizes map[ring.Partition]int64) []Transfer {
	byPair := map[[2]ring.NodeID]Transfer{}
	for p := range ring.Partition(state.Partitions()) {
		for _, to := range gainers(state.Placement(p)) {
			from := handoff.FirstSource(state, p, to)
			t := byPair[[2]ring.NodeID{from, to}]
			byPair[[2]ring.NodeID{from, to}] = Transfer{
				From: lifecycle.NameIn(state, from), To: lifecycle.NameIn(state, to), Partitions: t.Partitions + 1, Bytes: t.Bytes + sizes[p],
			}
		}
	}
	transfers := slices.AppendSeq([]Transfer{}, maps.Values(byPair))
	slices.SortFunc(transfers, func(a, b Transfer) int { return cmp.Or(cmp.Compare(a.From, b.From), cmp.Compare(a.To, b.To)) })
	return transfers
}

// gainers lists the new owners of a partition that are not old ones.
func gainers(p ring.Placement) []ring.NodeID {
	return slices.DeleteFunc(slices.Clone(p.Next), func(id ring.NodeID) bool { return slices.Contains(p.Owners, id) })
}
