package membership

import (
	"context"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/storage/meta"
)

// An acceptor is a voter's memory of the Paxos instance that chooses one epoch.
type acceptor struct {
	Cluster  ring.ClusterID
	Epoch    ring.Epoch
	Promised wire.Ballot
	Accepted *wire.Accept
}

// prepare grants only a higher ballot, so a proposer that has restarted cannot
// use one of its old ballots for another state.
func (a acceptor) prepare(b wire.Ballot) (next acceptor, granted bool) {
	if b.Compare(a.Promised) <= 0 {
		return a, false
	}
	a.Promised = b
	return a, true
}

func (a acceptor) accept(m *wire.Accept) (next acceptor, granted bool) {
	if m.Ballot.Compare(a.Promised) < 0 {
		return a, false
	}
	a.Promised, a.Accepted = m.Ballot, m
	return a, true
}

// acceptedAfter reports whether the voter has accepted a successor of state, which may be nil.
func (a acceptor) acceptedAfter(state *ring.State) bool {
	return state != nil && a.Accepted != nil && a.Cluster == state.Cluster() && a.Epoch == state.Epoch()+1
}

// Prepare answers the first phase of Paxos.
func (c *Consensus) Prepare(ctx context.Context, m *wire.Prepare) (*wire.Vote, error) {
	if err := c.cfg.Behind(); err != nil {
		return nil, err
	}
	return c.vote(ctx, m.Epoch, func(a acceptor) (acceptor, bool) { return a.prepare(m.Ballot) })
}

// Accept answers the second phase.
func (c *Consensus) Accept(ctx context.Context, m *wire.Accept) (*wire.Vote, error) {
	if err := c.cfg.Behind(); err != nil {
		return nil, err
	}
	// A delta that was chosen, but that members cannot apply, would end agreement for good.
	state := c.State()
	if state.Epoch()+1 != m.Delta.Epoch {
		return nil, errStale(state)
	}
	if _, err := state.Apply(m.Delta); err != nil {
		return nil, err
	}
	vote, err := c.vote(ctx, m.Delta.Epoch, func(a acceptor) (acceptor, bool) {
		// The node may have joined another cluster while the message was waiting.
		if a.Cluster != m.Delta.Cluster {
			return a, false
		}
		return a.accept(m)
	})
	if err == nil {
		vote.Accepted = nil // The proposer knows what it has sent.
		c.voted.Notify()
	}
	return vote, err
}

func errStale(state *ring.State) error {
	return wire.Refuse(wire.Stale, "the voter is at epoch %d", state.Epoch())
}

// vote lets decide change the acceptor of an epoch, and stores a granted change before it answers.
func (c *Consensus) vote(ctx context.Context, epoch ring.Epoch, decide func(acceptor) (acceptor, bool)) (*wire.Vote, error) {
	if err := c.storing.Lock(ctx); err != nil {
		return nil, err
	}
	defer c.storing.Unlock()
	state := c.State()
	if epoch != state.Epoch()+1 {
		return nil, errStale(state)
	}
	a := c.acceptor
	if a.Cluster != state.Cluster() || a.Epoch != epoch {
		a = acceptor{Cluster: state.Cluster(), Epoch: epoch}
	}
	a, granted := decide(a)
	if granted {
		if err := meta.Save(context.WithoutCancel(ctx), c.cfg.DB, meta.Acceptor, a); err != nil {
			return nil, err
		}
		c.acceptor = a
	}
	return &wire.Vote{Granted: granted, Promised: a.Promised, Accepted: a.Accepted}, nil
}
