package coordinator

import (
	"context"
	"slices"
	"time"

	"github.com/kvd/kvd/internal/cluster/peer"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
)

const (
	// maxHops is how often a write may be forwarded.
	maxHops = 4
	// maxLeft bounds the time that a forward can claim to have left.
	maxLeft = time.Minute
)

// Forward handles a write that another node has passed on. An owner coordinates
// it. Any other node relays it by its newer ring, keeps nothing, and returns
// nil: whatever comes of it, the last hop answers the origin.
func (c *Coordinator) Forward(ctx context.Context, r *peer.Request, m *wire.Forward) wire.Message {
	e := c.newEnv(time.Now().Add(min(m.Left, maxLeft)))
	e.generation = m.Write.Generation
	chain := m.Chain
	if len(chain) == 0 || chain[len(chain)-1].ID != e.self.ID {
		chain = append(slices.Clip(chain), e.self)
	}
	if e.state.Placement(e.state.Locate(m.Write.Key.Hash())).Has(e.self.ID) {
		o := &ownerPut{write: &m.Write, want: Quorums{Quorum(m.Answers), Quorum(m.FromOwners), m.Sloppy}, chain: chain}
		defer e.memory.Release()
		c.drive(ctx, e, o)
		return o.answer
	}
	refuse := func(cause *wire.Refusal) wire.Message {
		// The origin chose this node by an older ring. The code is therefore Stale, whatever kept
		// the relay from an owner, so that the origin waits for the newer ring and tries again.
		return &wire.Answer{Chain: chain, Refusal: wire.Refuse(wire.Stale, "%s", cause.Cause)}
	}
	next, refusal := nextHop(e, m, chain)
	if refusal != nil {
		return refuse(refusal)
	}
	relayed := *m
	relayed.Chain = chain
	r.Relay(next, &relayed, refuse)
	return nil
}

func nextHop(e *env, m *wire.Forward, chain []wire.Hop) (ring.NodeID, *wire.Refusal) {
	if len(chain) > maxHops {
		return 0, wire.Refuse(wire.Stale, "the write has been forwarded %d times without reaching an owner", maxHops)
	}
	for _, id := range coordinators(e, m.Write.Key, int(m.Write.Sibling.Stamp.Request[0])) {
		if !slices.ContainsFunc(chain, func(hop wire.Hop) bool { return hop.ID == id }) {
			return id, nil
		}
	}
	return 0, wire.Refuse(wire.Stale, "the write has already passed every owner")
}
