package transport

import (
	"context"
	"net"

	"github.com/kvd/kvd/ring"
)

// GossipHandlers receive the failure detector's traffic, which has passed the
// same checks as any frame.
type GossipHandlers struct {
	// Packet owns a frame of the Gossip lane.
	Packet func(packet []byte)
	// Stream serves a peer's OpenStream. The connection ends when it returns.
	Stream func(conn net.Conn)
}

// HandleGossip directs gossip to h. Until then it is dropped.
func (t *Transport) HandleGossip(h GossipHandlers) { t.gossip.Store(&h) }

// OpenStream makes a two-way connection to a peer, for the caller to close.
func (t *Transport) OpenStream(ctx context.Context, to ring.NodeID) (net.Conn, error) {
	addr, _ := t.lookUp(to)
	if addr == "" {
		return nil, errNoAddress
	}
	conn, _, err := t.connectPeer(ctx, addr, Hello{Purpose: forStream, To: to})
	return conn, err
}

// OpenStreamAt is OpenStream to whichever node of this cluster listens at addr.
func (t *Transport) OpenStreamAt(ctx context.Context, addr string) (net.Conn, error) {
	conn, _, err := t.connectPeer(ctx, addr, Hello{Purpose: forStream})
	return conn, err
}
