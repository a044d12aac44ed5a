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

	// Until it is answered or relayed, it holds its size in a quota, and perhaps memory for its reply.
	size   int
	quota  *quota
	memory *budget.Reservation
}

// A Commit is a write on its way to the disk.
type Commit interface{ Then(func(error)) }

// Answer ends the request with a reply, or with the refusal that err stands for. It does not block.
func (r *Request) Answer(reply wire.Message, err error) {
	if err != nil {
		reply = wire.AsRefusal(err)
	}
	// A node that is stopping says nothing, so that the sender turns elsewhere.
	if r.hub.cfg.Tasks.Stopped() {
		release(r.memory)
	} else {
		r.replyHolding(reply, r.memory)
	}
	if r.quota != nil {
		r.quota.give(r.size)
	}
}

// AnswerAfter sends the reply once a commit has succeeded, and a refusal if that fails.
func (r *Request) AnswerAfter(commit Commit, reply wire.Message) {
	commit.Then(func(err error) { r.Answer(reply, err) })
}

// Relay passes the duty to answer on to another node, keeping no state. If m
// cannot be sent, the origin gets what undelivered makes of the cause.
func (r *Request) Relay(to ring.NodeID, m wire.Message, undelivered func(*wire.Refusal) wire.Message) {
	r.hub.send(to, wire.Header{ReplyTo: r.header.ReplyTo}, m, func(err error) { r.reply(undelivered(undeliveredRefusal(err))) })
	r.quota.give(r.size)
}

func (r *Request) reply(m wire.Message) { r.replyHolding(m, nil) }

// replyHolding sends a reply, and releases memory, unless that is nil, once the reply has left.
//
// A full queue does not make a reply vanish. Most are tiny or have their memory reserved,
// and are let in regardless. The rest answer reads, so a refusal can safely take their place.
func (r *Request) replyHolding(m wire.Message, memory *budget.Reservation) {
	h, to := r.hub, r.header.ReplyTo.Node
	header := h.stamp(wire.Header{Reply: true, ReplyTo: r.header.ReplyTo})
	h.tap(true, to, header, m)
	if to == h.cfg.Self {
		release(memory)
		h.acceptOwn(header, m)
		return
	}
	room := scratches.Get().(*scratch)
	defer scratches.Put(room)
	lane, out := room.frame(header, m, wire.IsBulk(r.Body))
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

func (r *Request) conclude(reply wire.Message, err error) {
	if reply != nil || err != nil {
		r.Answer(reply, err)
	}
}

func (h *Hub) serve(ctx context.Context, r *Request) (_ wire.Message, err error) {
	if r.memory, err = h.reserveReply(ctx, r); err != nil {
		return nil, err
	}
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
