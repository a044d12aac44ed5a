package membership

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/internal/cluster/peer"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
)

// A Change makes the next state from the current one by one transition, or returns
// its argument if there is nothing to do. It may be called again after it has taken effect.
type Change func(*ring.State) (*ring.State, error)

// ErrNoAgreement wraps every failure of Propose that is not the change's own error.
var ErrNoAgreement = errors.New("most voters did not answer, so the change may or may not take effect")

// errOvertaken means that another proposal, or another download, came first.
var errOvertaken = errors.New("another change came first")

// Propose has the cluster agree on a change, and returns a state that includes it.
func (c *Consensus) Propose(ctx context.Context, change Change) (*ring.State, error) {
	if err := c.proposing.Lock(ctx); err != nil {
		return nil, fmt.Errorf("%w: an earlier change is still waiting", ErrNoAgreement)
	}
	defer c.proposing.Unlock()
	backoff := tasks.Backoff{Min: 5 * time.Millisecond, Max: time.Second}
	p := proposal{Consensus: c, ballot: wire.Ballot{Node: c.cfg.Hub.Self()}}
	for {
		base, superseded := c.Watch()
		p.ballot.Round++
		var changed *ring.State
		delta, err := p.prepare(ctx, base)
		if err == nil && delta == nil {
			// A majority has accepted no successor of base, so base is the latest state.
			changed, err = change(base)
			if err != nil || changed == base {
				return changed, err
			}
			delta = changed.Since(base.Epoch())
		}
		if err == nil {
			err = p.accept(ctx, base, delta)
		}
		if err == nil && changed != nil {
			return changed, nil
		}
		if err != nil && !tasks.Sleep(ctx, c.upTo(backoff.Next()), superseded) {
			return nil, fmt.Errorf("%w: %w", ErrNoAgreement, err)
		}
	}
}

// upTo returns a random wait, so that rival proposers do not retry at the same moment for ever.
func (c *Consensus) upTo(most time.Duration) time.Duration {
	return time.Duration(c.cfg.Random.Int64N(int64(most)))
}

// A proposal is a proposer's attempts at single-decree Paxos among the voters of a base state.
type proposal struct {
	*Consensus
	ballot wire.Ballot
}

// prepare returns the delta that an earlier proposer may have had chosen, if any.
func (p *proposal) prepare(ctx context.Context, base *ring.State) (*ring.Delta, error) {
	votes, err := p.poll(ctx, base, &wire.Prepare{Epoch: base.Epoch() + 1, Ballot: p.ballot})
	var latest wire.Accept
	for _, vote := range votes {
		if vote.Accepted != nil && vote.Accepted.Ballot.Compare(latest.Ballot) > 0 {
			latest = *vote.Accepted
		}
	}
	return latest.Delta, err
}

// accept has delta chosen, stores the state that it leads to, and announces that.
func (p *proposal) accept(ctx context.Context, base *ring.State, delta *ring.Delta) error {
	next, err := base.Apply(delta)
	if err != nil {
		return err
	}
	if _, err := p.poll(ctx, base, &wire.Accept{Ballot: p.ballot, Delta: delta}); err != nil {
		return err
	}
	if err := p.install(ctx, next); err != nil {
		return err
	}
	concerned := slices.Concat(IDs(base), IDs(next))
	slices.Sort(concerned)
	p.cfg.Tasks.Go(func(ctx context.Context) { p.Announce(ctx, slices.Compact(concerned)) })
	return nil
}

// poll returns the votes of a majority that has granted the request.
func (p *proposal) poll(ctx context.Context, base *ring.State, request wire.Message) ([]*wire.Vote, error) {
	voters := base.Voters()
	var granted []*wire.Vote
	var failure error
	peer.Gather(ctx, p.cfg.Hub, voters, request, callTimeout, func(from ring.NodeID, vote *wire.Vote, err error) bool {
		if err == nil && vote.Granted && vote.Accepted != nil {
			// A voter whose acceptance does not fit base has another state under base's
			// number. It counts as one that did not answer, and the others outvote it.
			_, err = base.Apply(vote.Accepted.Delta)
		}
		switch {
		case err != nil:
			member, _ := base.Member(from)
			failure = fmt.Errorf("%s: %w", member.Name, err)
			return wire.AsRefusal(err).Code != wire.Stale
		case !vote.Granted:
			failure, p.ballot.Round = errOvertaken, max(p.ballot.Round, vote.Promised.Round)
			return false
		}
		granted = append(granted, vote)
		return len(granted) <= len(voters)/2
	})
	if len(granted) <= len(voters)/2 {
		return nil, failure
	}
	return granted, nil
}

// IDs lists the members of a state, which may be nil.
func IDs(state *ring.State) []ring.NodeID {
	if state == nil {
		return nil
	}
	var ids []ring.NodeID
	for _, m := range state.Members() {
		ids = append(ids, m.ID)
	}
	return ids
}
