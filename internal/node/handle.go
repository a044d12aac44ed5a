package node

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/kvd/kvd/internal/cluster/clock"
	"github.com/kvd/kvd/internal/cluster/membership"
	"github.com/kvd/kvd/internal/cluster/peer"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
)

// askTimeout is how long a peer has to answer a question that needs no work.
const askTimeout = time.Second

// handle passes a peer's request to the part that answers it.
func (n *Node) handle(ctx context.Context, r peer.Request) (wire.Message, error) {
	switch m := r.Body.(type) {
	case *wire.Read:
		n.trace(ctx, "read", m.Request)
		return n.host.Read(ctx, m)
	case *wire.Store:
		n.trace(ctx, "store", m.Request)
		return n.host.Store(ctx, m)
	case *wire.Forward:
		n.trace(ctx, "forward", m.Write.Sibling.Stamp.Request)
		return n.coordinator.Forward(ctx, r, m), nil
	case *wire.Scan:
		n.trace(ctx, "scan", m.Request)
		return n.host.Scan(ctx, m)
	case *wire.Inspect:
		return n.host.Inspect(ctx, m)
	case *wire.Compare:
		return n.host.Roots(ctx, m)
	case *wire.GetLeaves:
		return n.host.Leaves(ctx, m)
	case *wire.Pull:
		return n.host.Rows(ctx, m)
	case *wire.GetSizes:
		return n.host.Sizes(), nil
	case *wire.GetProgress:
		return n.jobs.Progress(), nil
	case *wire.Sweep:
		return n.jobs.Sweep(ctx, m)
	case *wire.Prepare:
		return n.consensus.Prepare(ctx, m)
	case *wire.Accept:
		return n.consensus.Accept(ctx, m)
	case *wire.GetVote:
		return n.consensus.GetVote(ctx, m)
	case *wire.Advance:
		return &wire.OK{}, n.witness.Advance(ctx)
	case *wire.GetState:
		return membership.Answer(n.consensus.State(), m, n.transport.Addrs())
	case *wire.GetEpoch:
		return &wire.Epoch{Epoch: n.epoch()}, nil
	case *wire.GetTime:
		_, wrong := n.clock.Doubt()
		return &wire.Time{Wall: n.clock.Wall(), Disputed: wrong != nil}, nil
	case *wire.Ping:
		return &wire.OK{}, nil
	}
	return nil, fmt.Errorf("%T is not a request", r.Body)
}

func (n *Node) trace(ctx context.Context, what string, id object.RequestID) {
	if n.log.Enabled(ctx, slog.LevelDebug) {
		n.log.Debug(what, "request", id.String())
	}
}

// others lists the members of state but this node.
func (n *Node) others(state *ring.State) []ring.NodeID {
	return slices.DeleteFunc(membership.IDs(state), func(id ring.NodeID) bool { return id == n.identity.ID })
}

func (n *Node) surveyClocks(ctx context.Context) (offsets []time.Duration, asked int) {
	peers, agreeing := n.others(n.consensus.State()), 0
	peer.Gather(ctx, n.hub, peers, &wire.GetTime{}, askTimeout, func(_ ring.NodeID, t *wire.Time, err error) bool {
		if err == nil {
			// A clock that is known to be wrong must not put a right one in doubt.
			if offset := time.Duration(t.Wall - n.clock.Wall()); offset.Abs() <= clock.MaxSkew {
				offsets, agreeing = append(offsets, offset), agreeing+1
			} else if !t.Disputed {
				offsets = append(offsets, offset)
			}
		}
		return 2*agreeing < len(peers) // once half agree, the rest cannot change the verdict
	})
	return offsets, len(peers)
}
