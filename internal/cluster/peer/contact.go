package peer

import (
	"context"
	"slices"
	"time"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
)

// The failure detector takes up to half a minute, and relies on what other nodes report. Whether
// this node can reach another is found out on demand instead: from the replies that it
// has had anyway, or else by asking. An idle cluster that nobody watches sends nothing.

// recently is how long a reply stands as proof that its sender can be reached.
const recently = 2 * time.Second

// A sign is what a node's last reply showed of it.
type sign struct {
	at      time.Time
	lagging bool
}

// Lagging reports whether a node, when it last replied, had yet to catch up after
// being started from an old copy of its disk. Such a node answers, and counts toward no quorum.
func (h *Hub) Lagging(id ring.NodeID) bool {
	if id == h.cfg.Self {
		return h.cfg.Witness.Lag() != nil
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.lastReply[id].lagging
}

// Answering reports whether a node has recently replied to this one.
func (h *Hub) Answering(id ring.NodeID) bool { return h.repliedWithin(id, recently) }

func (h *Hub) repliedWithin(id ring.NodeID, d time.Duration) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	last, replied := h.lastReply[id]
	return id == h.cfg.Self || replied && time.Since(last.at) < d
}

func (h *Hub) noteReply(from ring.NodeID, header wire.Header) {
	now := time.Now()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.lastReply[from] = sign{now, header.Lagging}
}

// Reach returns those of the nodes that are answering. It asks the ones that have not
// replied recently, and waits for them until enough, if it is not nil, reports true.
func (h *Hub) Reach(ctx context.Context, nodes []ring.NodeID, timeout time.Duration, enough func(reached map[ring.NodeID]bool) bool) map[ring.NodeID]bool {
	return h.reach(ctx, nodes, recently, timeout, enough)
}

// ReachAfresh is Reach, but trusts no reply that is older than the timeout. It notices a new cut sooner.
func (h *Hub) ReachAfresh(ctx context.Context, nodes []ring.NodeID, timeout time.Duration, enough func(reached map[ring.NodeID]bool) bool) map[ring.NodeID]bool {
	return h.reach(ctx, nodes, timeout, timeout, enough)
}

func (h *Hub) reach(ctx context.Context, nodes []ring.NodeID, fresh, timeout time.Duration, enough func(map[ring.NodeID]bool) bool) map[ring.NodeID]bool {
	reached := make(map[ring.NodeID]bool, len(nodes))
	for _, id := range nodes {
		reached[id] = h.repliedWithin(id, fresh)
	}
	done := func() bool { return enough != nil && enough(reached) }
	if done() {
		return reached
	}
	silent := slices.DeleteFunc(slices.Clone(nodes), func(id ring.NodeID) bool { return reached[id] })
	Gather(ctx, h, silent, &wire.GetTime{}, timeout, func(from ring.NodeID, _ *wire.Time, err error) bool {
		// A busy node may be slow with this answer, and yet have given others meanwhile.
		reached[from] = err == nil || h.repliedWithin(from, fresh)
		return !done()
	})
	return reached
}
