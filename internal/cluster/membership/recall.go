package membership

import (
	"context"
	"fmt"
	"slices"

	"github.com/kvd/kvd/internal/cluster/peer"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
)

// GetVote tells a voter that has lost its votes what this one has promised and accepted.
func (c *Consensus) GetVote(ctx context.Context, m *wire.GetVote) (*wire.Vote, error) {
	return c.vote(ctx, m.Epoch, func(a acceptor) (acceptor, bool) { return a, false })
}

// RecallVotes lets a node that was started from an old copy of its disk vote again.
//
// A state that was chosen with a vote which this node has forgotten was also
// accepted by another voter. So the node asks all the others, and takes the highest
// promise and the latest acceptance among them for its own. It fails unless all
// are at this node's epoch, which is therefore the last that was chosen.
func (c *Consensus) RecallVotes(ctx context.Context) error {
	state := c.State()
	others := slices.DeleteFunc(state.Voters(), func(id ring.NodeID) bool { return id == c.cfg.Hub.Self() })
	var votes []*wire.Vote
	var failure error
	peer.Gather(ctx, c.cfg.Hub, others, &wire.GetVote{Epoch: state.Epoch() + 1}, callTimeout, func(from ring.NodeID, vote *wire.Vote, err error) bool {
		if err != nil {
			member, _ := state.Member(from)
			failure = fmt.Errorf("%s: %w", member.Name, err)
		}
		votes = append(votes, vote)
		return err == nil
	})
	if failure != nil {
		return failure
	}
	_, err := c.vote(ctx, state.Epoch()+1, func(a acceptor) (acceptor, bool) {
		for _, vote := range votes {
			a = a.recall(vote)
		}
		return a, true
	})
	c.voted.Notify()
	return err
}

func (a acceptor) recall(other *wire.Vote) acceptor {
	if other.Promised.Compare(a.Promised) > 0 {
		a.Promised = other.Promised
	}
	if other.Accepted != nil && (a.Accepted == nil || other.Accepted.Ballot.Compare(a.Accepted.Ballot) > 0) {
		a.Accepted = other.Accepted
	}
	return a
}
