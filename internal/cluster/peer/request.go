package peer

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
)

const (
	// maxHandlers and maxHandlerBytes bound the requests of one class that are
	// being handled. One request may pass the byte bound when it is alone.
	maxHandlers     = 8192
	maxHandlerBytes = 256 << 20
	// catchUpTimeout bounds how long a message waits for the epoch that it names.
	catchUpTimeout = 3 * time.Second
)

type budget struct{ count, bytes atomic.Int64 }

func (b *budget) take(size int) bool {
	count, bytes := b.count.Add(1), b.bytes.Add(int64(size))
	if count > maxHandlers || bytes > maxHandlerBytes && bytes > int64(size) {
		b.give(size)
		return false
	}
	return true
}

func (b *budget) give(size int) {
	b.count.Add(-1)
	b.bytes.Add(-int64(size))
}

// A Request is a message that awaits an answer.
type Request struct {
	Body   wire.Message
	from   ring.NodeID
	header wire.Header
	hub    *Hub
}

// Relay passes the duty to answer on to another node, keeping no state. If m
// cannot be sent, the origin gets what undelivered makes of the cause.
func (r Request) Relay(to ring.NodeID, m wire.Message, undelivered func(*wire.Refusal) wire.Message) {
	r.hub.send(to, wire.Header{ReplyTo: r.header.ReplyTo}, m, func(cause *wire.Refusal) { r.reply(undelivered(cause)) })
}

func (r Request) reply(m wire.Message) {
	r.hub.send(r.header.ReplyTo.Node, wire.Header{Reply: true, ReplyTo: r.header.ReplyTo}, m, nil)
}

func (h *Hub) acceptRequest(r Request, size int) {
	budget := &h.budgets[wire.ClassOf(r.Body)]
	if !budget.take(size) {
		r.reply(wire.Refuse(wire.Busy, "too many requests are in progress"))
		return
	}
	h.cfg.Tasks.Go(func(ctx context.Context) {
		defer budget.give(size)
		reply, err := h.serve(ctx, r)
		switch {
		case ctx.Err() != nil:
			// A node that is stopping says nothing, so that the sender turns elsewhere.
		case err != nil:
			r.reply(wire.AsRefusal(err))
		case reply != nil:
			r.reply(reply)
		}
	})
}

func (h *Hub) serve(ctx context.Context, r Request) (wire.Message, error) {
	if _, asksEpoch := r.Body.(*wire.GetEpoch); asksEpoch {
		if err := h.catchUp(ctx, r.from, r.header.Epoch); err != nil {
			return nil, err
		}
	}
	if class := wire.ClassOf(r.Body); class != wire.Basic {
		_ = h.cfg.Clock.Await(ctx) // a node with a wrong clock still serves as a replica
		if err := h.catchUp(ctx, r.from, r.header.Epoch); err != nil {
			return nil, wire.Refuse(wire.Stale, "cannot catch up with epoch %d: %v", r.header.Epoch, err)
		}
		// Even a node that has been removed may learn that this one has its epoch.
		if _, ping := r.Body.(*wire.Ping); ping && h.State() != nil && h.State().Fate(r.from) == ring.Removed {
			return &wire.OK{}, nil
		}
		if err := h.checkSender(r.from, r.header, class); err != nil {
			return nil, err
		}
	}
	return h.cfg.Handle(ctx, r)
}

func (h *Hub) behind(epoch ring.Epoch) bool {
	state := h.State()
	return state != nil && state.Epoch() < epoch
}

func (h *Hub) catchUp(ctx context.Context, from ring.NodeID, epoch ring.Epoch) error {
	if !h.behind(epoch) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, catchUpTimeout)
	defer cancel()
	return h.cfg.CatchUp(ctx, from, epoch)
}
