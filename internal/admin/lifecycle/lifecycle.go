package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/kvd/kvd/internal/base/tasks"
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

// ErrLeft is the cause with which a node stops when it has left.
var ErrLeft = errors.New("the node has left its cluster")

var errRemoved = errors.New("this node has been removed from its cluster, or its join was cancelled, and it cannot return")

// TakePlace founds, joins or resumes, and starts the background jobs.
func (m *Member) TakePlace(ctx context.Context) error {
	var err error
	switch {
	case m.Consensus.State() != nil:
		err = m.confirmIdentity(ctx)
	case len(m.cfg.Join) > 0:
		err = m.awaitCluster(ctx)
	default:
		err = m.found(ctx, listenFirst)
	}
	if err != nil {
		return err
	}
	m.Witness.Confirm()
	state, self := m.Consensus.State(), m.identity.ID
	known, member := state.Member(self)
	switch {
	case state.Fate(self) == ring.Removed:
		return m.passOnRemoval(ctx)
	case m.identity.Gone:
		return fmt.Errorf("%w, and cannot return; to join again, empty %s", ErrGone, m.cfg.DataDir)
	case member:
		if _, err := state.Update(m.describe(known)); err != nil {
			return err
		}
		m.Tasks.Go(m.updateMember)
	case state.Fate(self) != ring.Left:
		if err := m.becomeMember(ctx); err != nil {
			return err
		}
	}
	m.Tasks.Go(m.followState)
	m.Tasks.Go(m.advanceHeartbeat)
	m.Tasks.Go(m.Consensus.Conclude)
	m.Jobs.Start()
	return context.Cause(m.Running)
}

// updateMember greets the other members, and has them agree on this node's
// name, zone and weight if its settings have changed those.
func (m *Member) updateMember(ctx context.Context) {
	update := func(state *ring.State) (*ring.State, error) {
		if known, member := state.Member(m.identity.ID); member {
			return state.Update(m.describe(known))
		}
		return state, nil
	}
	state := m.Consensus.State()
	m.Consensus.Announce(ctx, m.Others(state))
	if next, err := update(state); err == nil && next == state {
		return
	}
	if _, err := m.Consensus.Propose(ctx, update); err != nil && ctx.Err() == nil {
		m.Log.Error("cannot change this node's name, zone or weight", "err", err)
	}
}

// passOnRemoval returns the cause with which a removed node stops. It may be the first to know.
func (m *Member) passOnRemoval(ctx context.Context) error {
	m.Gate.Seal(errRemoved)
	ctx, cancel := context.WithTimeout(ctx, removalTimeout)
	defer cancel()
	err := m.Consensus.Farewell(ctx)
	if err != nil {
		return fmt.Errorf("%w; most members may not know that yet, so start it once more when they are up, before you empty %s", errRemoved, m.cfg.DataDir)
	}
	return fmt.Errorf("%w; to join again, empty %s", errRemoved, m.cfg.DataDir)
}

// PrepareForState readies the node for a new cluster state, before anything acts on it.
func (m *Member) PrepareForState(ctx context.Context, prev, next *ring.State) error {
	self, swept := m.identity.ID, vclock.Time(next.Swept())
	wasMember := false
	if prev != nil && prev.Cluster() == next.Cluster() {
		_, wasMember = prev.Member(self)
	}
	if _, member := next.Member(self); member && wasMember {
		if err := m.checkSwept(ctx, next); err != nil {
			return err
		}
	}
	if len(m.Others(next)) > 0 && (prev == nil || len(m.Others(prev)) == 0) {
		if err := m.endFounding(ctx); err != nil {
			return err
		}
	}
	// A joiner inherits the fence. For a member this does nothing.
	if err := m.Host.Fence(ctx, swept); err != nil {
		return err
	}
	return m.Host.Adopt(prev, next)
}

// followState acts on what each new state says about the members, this one included.
func (m *Member) followState(ctx context.Context) {
	var saved map[ring.NodeID]string
	var prev *ring.State
	for {
		state, superseded := m.Consensus.Watch()
		switch state.Fate(m.identity.ID) {
		case ring.Removed:
			m.Halt(m.passOnRemoval(ctx))
			return
		case ring.Left:
			m.Halt(m.sayFarewell(ctx))
			return
		}
		if prev != nil && prev.Layout() != state.Layout() {
			m.Gossip.Poke()
			m.forgetGone(prev)
			m.Witness.Forget(state)
			m.Log.Info("the cluster has changed", "epoch", state.Epoch(), "members", len(state.Members()), "settled", state.Settled())
		}
		if addrs := m.memberAddresses(state); !maps.Equal(addrs, saved) {
			err := m.saveAddresses(ctx, state)
			if err == nil {
				saved = addrs
			}
		}
		prev = state
		if !tasks.Sleep(ctx, saveAddressesEvery, superseded) {
			return
		}
	}
}

// sayFarewell returns the cause with which a node that has left stops.
func (m *Member) sayFarewell(ctx context.Context) error {
	if err := m.Consensus.Farewell(ctx); err != nil {
		return err
	}
	if err := meta.Save(ctx, m.DB, meta.Identity, Identity{ID: m.identity.ID, Gone: true}); err != nil {
		return err
	}
	m.Log.Info("left the cluster")
	if watched := m.watched.Load(); watched != nil && time.Since(*watched) < 2*linger {
		tasks.Sleep(ctx, linger, nil)
	}
	return ErrLeft
}

// WaitSettled returns once no member is joining or leaving and no partition is moving.
func (m *Member) WaitSettled(ctx context.Context) error {
	ctx, cancel := m.WhileRunning(ctx)
	defer cancel()
	_, err := m.Consensus.Await(ctx, (*ring.State).Settled)
	return err
}

// AwaitDeparture returns ErrLeft once the node, which is leaving, has begun to stop for that reason.
func (m *Member) AwaitDeparture(ctx context.Context) error {
	ctx, cancel := m.WhileRunning(ctx)
	defer cancel()
	_, err := m.Consensus.Await(ctx, func(state *ring.State) bool {
		self, member := state.Member(m.identity.ID)
		return member && self.Phase != ring.Leaving
	})
	return cmp.Or(err, errors.New("the leave was cancelled"))
}

// MarkWatched says that an operator has just asked for the status or a change.
func (m *Member) MarkWatched() {
	now := time.Now()
	m.watched.Store(&now)
}
