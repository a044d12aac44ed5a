package node

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/kvd/kvd/internal/cluster/membership"
	"github.com/kvd/kvd/internal/cluster/peer"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/storage"
)

// handle passes a peer's request to the part that answers it.
func (n *Node) handle(ctx context.Context, r *peer.Request) (wire.Message, error) {
	switch m := r.Body.(type) {
	case *wire.Read:
		n.trace(ctx, "read", m.Request)
		return n.Host.Read(ctx, m)
	case *wire.Store:
		n.trace(ctx, "store", m.Request)
		stored, commit, err := n.Host.Store(ctx, m)
		return answerAfter(r, commit, stored, err)
	case *wire.Forward:
		n.trace(ctx, "forward", m.Write.Sibling.Stamp.Request)
		return n.coordinator.Forward(ctx, r, m), nil
	case *wire.Propose:
		n.trace(ctx, "propose", m.Write.Sibling.Stamp.Request)
		n.coordinator.Propose(ctx, m, func(d *wire.Decision) { r.Answer(d, nil) })
		return nil, nil
	case *wire.PrepareKey:
		promise, err := n.Host.Prepare(ctx, m)
		n.noteIfOutbid(m.Key, err)
		return promise, err
	case *wire.AcceptKey:
		commit, err := n.Host.Accept(ctx, m)
		n.noteIfOutbid(m.Key, err)
		return answerAfter(r, commit, &wire.Stored{}, err)
	case *wire.Scan:
		n.trace(ctx, "scan", m.Request)
		return n.Host.Scan(ctx, m)
	case *wire.GetChanges:
		return n.Host.Changes(ctx, m)
	case *wire.CheckPlaces:
		return &wire.Changes{Rewound: n.Host.Rewound(m.Places[n.ID()])}, nil
	case *wire.Inspect:
		return n.Host.Inspect(ctx, m)
	case *wire.Compare:
		return n.Host.Roots(ctx, m)
	case *wire.GetLeaves:
		return n.Host.Leaves(ctx, m)
	case *wire.Pull:
		return n.Host.Rows(ctx, m)
	case *wire.GetSizes:
		return n.Host.Sizes(), nil
	case *wire.GetHoldings:
		return n.Host.Holdings(), nil
	case *wire.GetCounts:
		return n.Host.Counts(ctx, m)
	case *wire.GetTop:
		return n.recent.Report(n.Name()), nil
	case *wire.GetProgress:
		return n.Jobs.Progress(), nil
	case *wire.GetReport:
		return n.Report()
	case *wire.Sweep:
		return n.Jobs.Sweep(ctx, m)
	case *wire.Prepare:
		return n.Consensus.Prepare(ctx, m)
	case *wire.Accept:
		return n.Consensus.Accept(ctx, m)
	case *wire.GetVote:
		return n.Consensus.GetVote(ctx, m)
	case *wire.Advance:
		return &wire.OK{}, n.Witness.Advance(ctx)
	case *wire.GetState:
		return membership.Answer(n.Consensus.State(), m, n.Transport.Addrs())
	case *wire.GetEpoch:
		return &wire.Epoch{Epoch: n.Epoch()}, nil
	case *wire.GetTime:
		_, wrong := n.Clock.Doubt()
		return &wire.Time{Wall: n.Clock.Wall(), Disputed: wrong != nil}, nil
	case *wire.Ping:
		return &wire.OK{}, nil
	}
	return nil, fmt.Errorf("%T is not a request", r.Body)
}

// noteIfOutbid keeps this node's own writes from shutting out a slower proposer for ever.
func (n *Node) noteIfOutbid(key object.Key, err error) {
	if err != nil && wire.AsRefusal(err).Code == wire.Outbid {
		n.coordinator.NoteRival(key)
	}
}

// answerAfter leaves the reply to a commit, if there is one, so that no goroutine waits for the disk.
func answerAfter(r *peer.Request, commit *storage.Commit, reply wire.Message, err error) (wire.Message, error) {
	if commit == nil {
		return reply, err
	}
	r.AnswerAfter(commit, reply)
	return nil, nil
}

func (n *Node) readCached(m *wire.Read) *wire.Found {
	found := n.Host.ReadCached(m)
	if found != nil {
		n.trace(context.Background(), "read", m.Request)
	}
	return found
}

func (n *Node) trace(ctx context.Context, what string, id object.RequestID) {
	if n.Log.Enabled(ctx, slog.LevelDebug) {
		n.Log.Debug(what, "request", id.String())
	}
}
