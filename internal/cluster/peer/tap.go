package peer

import (
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
)

// A Tap is shown each message that a node sends, and each that it receives before any check.
// One that the node sends to itself is shown both ways. A tap is called concurrently, and must not block.
type Tap func(Passage)

// A Passage is a message that leaves a node or reaches it.
type Passage struct {
	Sent       bool
	Self, Peer ring.NodeID
	Header     wire.Header
	Body       wire.Message
	// State is the node's at that moment; nil while it is in no cluster.
	State *ring.State
}

func (h *Hub) tap(sent bool, peer ring.NodeID, header wire.Header, m wire.Message) {
	if h.cfg.Tap != nil {
		h.cfg.Tap(Passage{Sent: sent, Self: h.cfg.Self, Peer: peer, Header: header, Body: m, State: h.State()})
	}
}

// tapOwn shows a message that the node has no need to send to itself.
func (h *Hub) tapOwn(header wire.Header, m wire.Message) {
	if h.cfg.Tap != nil {
		header = h.stamp(header)
		h.tap(true, h.cfg.Self, header, m)
		h.tap(false, h.cfg.Self, header, m)
	}
}
