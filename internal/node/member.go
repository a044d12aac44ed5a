package node

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/internal/cluster/membership"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/storage/meta"
	"github.com/kvd/kvd/vclock"
)

const (
	// saveAddressesEvery is how often the address book is stored, if it has changed.
	saveAddressesEvery = 2 * time.Second
	// linger is how long a node that has left stays up for an operator who is watching it.
	linger = time.Second
	// removalTimeout is how long a node that has been removed tries to tell the members so.
	removalTimeout = 10 * time.Second
)

// ErrGone is wrapped by the error of Start on the directory of a node that has left.
var ErrGone = errors.New("this node has left its cluster")

var errRemoved = errors.New("this node has been removed from its cluster, or its join was cancelled, and it cannot return")

// takePlace founds, joins or resumes, and starts the background jobs.
func (n *Node) takePlace(ctx context.Context) error {
	var err error
	switch {
	case n.consensus.State() != nil:
		err = n.confirmIdentity(ctx)
	case len(n.settings.Join) > 0:
		err = n.awaitCluster(ctx)
	default:
		err = n.found(ctx, listenFirst)
	}
	if err != nil {
		return err
	}
	n.witness.Confirm()
	state, self := n.consensus.State(), n.identity.ID
	known, member := state.Member(self)
	switch {
	case state.Fate(self) == ring.Removed:
		return n.passOnRemoval(ctx)
	case n.identity.Gone:
		return fmt.Errorf("%w, and cannot return; to join again, empty %s", ErrGone, n.settings.DataDir)
	case member:
		if _, err := state.Update(n.describe(known)); err != nil {
			return err
		}
		n.tasks.Go(n.updateMember)
	case state.Fate(self) != ring.Left:
		if err := n.becomeMember(ctx); err != nil {
			return err
		}
	}
	n.tasks.Go(n.followState)
	n.tasks.Go(n.advanceHeartbeat)
	n.tasks.Go(n.consensus.Conclude)
	n.jobs.Start()
	return context.Cause(n.running)
}

// updateMember greets the other members, and has them agree on this node's
// name, zone and weight if its settings have changed those.
func (n *Node) updateMember(ctx context.Context) {
	update := func(state *ring.State) (*ring.State, error) {
		if known, member := state.Member(n.identity.ID); member {
			return state.Update(n.describe(known))
		}
		return state, nil
	}
	state := n.consensus.State()
	n.consensus.Announce(ctx, n.others(state))
	if next, err := update(state); err == nil && next == state {
		return
	}
	if _, err := n.consensus.Propose(ctx, update); err != nil && ctx.Err() == nil {
		n.log.Error("cannot change this node's name, zone or weight", "err", err)
	}
}

// passOnRemoval returns the cause with which a removed node stops. It may be the first to know.
func (n *Node) passOnRemoval(ctx context.Context) error {
	n.gate.seal(errRemoved)
	ctx, cancel := context.WithTimeout(ctx, removalTimeout)
	defer cancel()
	if n.consensus.Farewell(ctx) != nil {
		return fmt.Errorf("%w; most members may not know that yet, so start it once more when they are up, before you empty %s", errRemoved, n.settings.DataDir)
	}
	return fmt.Errorf("%w; to join again, empty %s", errRemoved, n.settings.DataDir)
}

// admit readies the node for a new cluster state, before anything acts on it.
func (n *Node) admit(ctx context.Context, prev, next *ring.State) error {
	self, swept := n.identity.ID, vclock.Time(next.Swept())
	wasMember := false
	if prev != nil && prev.Cluster() == next.Cluster() {
		_, wasMember = prev.Member(self)
	}
	if _, member := next.Member(self); member && wasMember {
		if err := n.checkSwept(ctx, next); err != nil {
			return err
		}
	}
	if len(n.others(next)) > 0 && (prev == nil || len(n.others(prev)) == 0) {
		if err := n.endFounding(ctx); err != nil {
			return err
		}
	}
	// A joiner inherits the fence. For a member this does nothing.
	if err := n.host.Fence(ctx, swept); err != nil {
		return err
	}
	n.host.Adopt(prev, next)
	return nil
}

// followState acts on what each new state says about the members, this one included.
func (n *Node) followState(ctx context.Context) {
	var saved map[ring.NodeID]string
	var prev *ring.State
	for {
		state, superseded := n.consensus.Watch()
		switch state.Fate(n.identity.ID) {
		case ring.Removed:
			n.stop(n.passOnRemoval(ctx))
			return
		case ring.Left:
			n.stop(n.sayFarewell(ctx))
			return
		}
		if prev != nil && prev.Layout() != state.Layout() {
			n.gossip.Poke()
			n.forgetGone(prev)
			n.witness.Forget(state)
			n.log.Info("the cluster has changed", "epoch", state.Epoch(), "members", len(state.Members()), "settled", state.Settled())
		}
		if addrs := n.memberAddresses(state); !maps.Equal(addrs, saved) && n.saveAddresses(ctx, state) == nil {
			saved = addrs
		}
		if prev = state; !tasks.Sleep(ctx, saveAddressesEvery, superseded) {
			return
		}
	}
}

// sayFarewell returns the cause with which a node that has left stops.
func (n *Node) sayFarewell(ctx context.Context) error {
	if err := n.consensus.Farewell(ctx); err != nil {
		return err
	}
	if err := meta.Save(ctx, n.db, meta.Identity, identity{ID: n.identity.ID, Gone: true}); err != nil {
		return err
	}
	n.log.Info("left the cluster")
	if watched := n.watched.Load(); watched != nil && time.Since(*watched) < 2*linger {
		tasks.Sleep(ctx, linger, nil)
	}
	return errLeft
}

// forgetGone drops the links to nodes that were gone by an earlier state, and so have had their last answers.
func (n *Node) forgetGone(earlier *ring.State) {
	for id := range n.transport.Addrs() {
		if fate := earlier.Fate(id); fate == ring.Left || fate == ring.Removed {
			n.transport.Forget(id)
		}
	}
}

func (n *Node) memberAddresses(state *ring.State) map[ring.NodeID]string {
	known, addrs := n.transport.Addrs(), map[ring.NodeID]string{}
	for _, id := range membership.IDs(state) {
		if addr, ok := known[id]; ok {
			addrs[id] = addr
		}
	}
	// The way to a member that has taken this node's former address must outlast a restart.
	if n.formerAddr != "" && !n.gossip.Complete() {
		addrs[n.identity.ID] = n.formerAddr
	}
	return addrs
}

func (n *Node) saveAddresses(ctx context.Context, state *ring.State) error {
	return meta.Save(ctx, n.db, meta.Addresses, n.memberAddresses(state))
}

func (n *Node) loadAddresses() error {
	addrs, err := meta.Load[map[ring.NodeID]string](n.db, meta.Addresses)
	for id, addr := range addrs {
		n.transport.Learn(id, addr)
	}
	if former := addrs[n.identity.ID]; former != n.transport.Addr() {
		n.formerAddr = former
	}
	return err
}

// WaitSettled returns once no member is joining or leaving and no partition is moving.
func (n *Node) WaitSettled(ctx context.Context) error {
	ctx, cancel := n.whileRunning(ctx)
	defer cancel()
	_, err := n.consensus.Await(ctx, (*ring.State).Settled)
	return err
}

// WaitLeft returns once the node, which is leaving, has left and stopped.
func (n *Node) WaitLeft(ctx context.Context) error {
	running, cancel := n.whileRunning(ctx)
	defer cancel()
	_, err := n.consensus.Await(running, func(state *ring.State) bool {
		self, member := state.Member(n.identity.ID)
		return member && self.Phase != ring.Leaving
	})
	switch {
	case err == nil:
		return errors.New("the leave was cancelled")
	case errors.Is(err, errLeft):
		<-n.done
		return n.err
	}
	return err
}
