package peer

import (
	"context"
	"time"

	"github.com/kvd/kvd/internal/base/budget"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
)

// catchUpTimeout bounds how long a message waits for the epoch that it names.
const catchUpTimeout = 3 * time.Second

// A Request is a message that awaits an answer.
type Request struct {
	Body   wire.Message
	from   ring.NodeID
	header wire.Header
	hub    *Hub
}

// A Deferred reply is one that a handler returns early. It is sent when Until has
// succeeded, and a refusal is sent if that fails.
type Deferred struct {
	wire.Message
	Until interface{ Then(func(error)) }
}

// Relay passes the duty to answer on to another node, keeping no state. If m
// cannot be sent, the origin gets what undelivered makes of the cause.
func (r Request) Relay(to ring.NodeID, m wire.Message, undelivered func(*wire.Refusal) wire.Message) {
	r.hub.send(to, wire.Header{ReplyTo: r.header.ReplyTo}, m, func(cause *wire.Refusal) { r.reply(undelivered(cause)) })
}

func (r Request) reply(m wire.Message) { r.replyHolding(m, nil) }

// replyHolding sends a reply, and releases memory, unless that is nil, once the reply has left.
//
// A full queue does not make a reply vanish. Most are tiny or have their memory reserved,
// and are let in regardless. The rest answer reads, so a refusal can safely take their place.
func (r Request) replyHolding(m wire.Message, memory *budget.Reservation) {
	h, to := r.hub, r.header.ReplyTo.Node
	header := h.stamp(wire.Header{Reply: true, ReplyTo: r.header.ReplyTo})
	h.tap(true, to, header, m)
	if to == h.cfg.Self {
		release(memory)
		h.accept(to, header, m, 0)
		return
	}
	lane, out := frame(header, m, wire.IsBulk(r.Body))
	if memory != nil {
		if out.Size() <= budget.Small {
			memory.Release()
		} else {
			out.Done = memory.Release
		}
	}
	out.Urgent = out.Done != nil || !wire.ReadOnly(m)
	if err := h.cfg.Transport.Enqueue(to, lane, out); err != nil {
		release(memory)
		if wire.ReadOnly(m) {
			r.reply(undeliveredRefusal(err))
		}
	}
}

func release(memory *budget.Reservation) {
	if memory != nil {
		memory.Release()
	}
}

func (h *Hub) acceptRequest(r Request, size int) {
	if found := h.answerAtOnce(r); found != nil {
		r.reply(found)
		return
	}
	quota := h.quotas.of(r.Body, size)
	if !quota.take(size) {
		r.reply(wire.Refuse(wire.Busy, "too many requests are in progress"))
		return
	}
	h.workers.Go(func(ctx context.Context) {
		memory, err := h.reserveReply(ctx, r)
		var reply wire.Message
		if err == nil {
			reply, err = h.serve(ctx, r)
		}
		finish := func(reply wire.Message, err error) {
			defer quota.give(size)
			if err != nil {
				reply = wire.AsRefusal(err)
			}
			// A node that is stopping says nothing, so that the sender turns elsewhere.
			if reply == nil || ctx.Err() != nil {
				release(memory)
				return
			}
			r.replyHolding(reply, memory)
		}
		if deferred, ok := reply.(Deferred); ok {
			deferred.Until.Then(func(err error) { finish(deferred.Message, err) })
		} else {
			finish(reply, err)
		}
	})
}

// answerAtOnce serves a small read on the goroutine that brought it, which spares the
// hand-over to a worker. It returns nil if serve would have to wait, or would refuse.
func (h *Hub) answerAtOnce(r Request) *wire.Found {
	read, ok := r.Body.(*wire.Read)
	if !ok || wire.MaxReply(read) > budget.Small || h.behind(r.header.Epoch) {
		return nil
	}
	if doubted, _ := h.cfg.Clock.Doubt(); doubted || h.checkSender(r.from, r.header, wire.Data) != nil {
		return nil
	}
	return h.cfg.ReadCached(read)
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
