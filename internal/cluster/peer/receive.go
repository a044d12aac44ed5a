package peer

import (
	"context"
	"errors"

	"github.com/kvd/kvd/internal/base/budget"
	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/internal/cluster/transport"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
)

// A burst is the messages that have arrived together from one node. Under load it has those of many
// keys. They share one check of their sender, and their stores share one worker.
type burst struct {
	hub  *Hub
	from ring.NodeID
	// cleared is a header that has passed every check for a message of the class Data, unless its Time is 0.
	cleared wire.Header
	// replied says that the hub has noted a reply from a sender that is not lagging.
	replied bool
	stores  []*Request
}

// Receive takes frames from the transport. It never blocks.
func (h *Hub) Receive(from ring.NodeID, _ transport.Lane, frames ...[]byte) {
	b := burst{hub: h, from: from}
	// The last frame nearly always has the latest time, so its check covers the others.
	if last, err := wire.DecodeHeader(frames[len(frames)-1]); err == nil && len(frames) > 1 {
		b.clears(last)
	}
	for _, frame := range frames {
		header, m, err := wire.Decode(frame)
		if err != nil {
			h.cfg.Log.Warn("dropped a frame", "from", from, "err", err)
			continue
		}
		h.cfg.Witness.Saw(from, header.Heartbeat)
		b.accept(header, m, len(frame))
	}
	b.serveStores()
}

// acceptOwn takes a message that the node sends to itself.
func (h *Hub) acceptOwn(header wire.Header, m wire.Message) {
	b := burst{hub: h, from: h.cfg.Self}
	b.accept(header, m, 0)
	b.serveStores()
}

// clears reports whether a request of the class Data with this header may be served now, with no further check.
func (b *burst) clears(header wire.Header) bool {
	if b.covers(header) {
		return true
	}
	h := b.hub
	if doubted, _ := h.cfg.Clock.Doubt(); doubted || h.behind(header.Epoch) || h.checkSender(b.from, header, wire.Data) != nil {
		return false
	}
	b.cleared = header
	return true
}

// covers reports whether the checks that cleared has passed hold for this header too.
func (b *burst) covers(header wire.Header) bool {
	return b.cleared.Time != 0 && header.Time <= b.cleared.Time && header.Epoch <= b.cleared.Epoch && header.Fenced >= b.cleared.Fenced
}

func (b *burst) accept(header wire.Header, m wire.Message, size int) {
	h := b.hub
	h.tap(false, b.from, header, m)
	if header.Reply {
		b.acceptReply(header, m)
		return
	}
	if stop, ok := m.(*wire.StopWaiting); ok {
		h.withdraw(stop.Ticket)
		return
	}
	r := Request{Body: m, from: b.from, header: header, hub: h, size: size}
	// A small read is served on the goroutine that brought it, if its record is in memory.
	if read, ok := m.(*wire.Read); ok && wire.MaxReply(read) <= budget.Small && b.clears(header) {
		if found := h.cfg.ReadCached(read); found != nil {
			r.reply(found)
			return
		}
	}
	b.acceptRequest(new(r))
}

func (b *burst) acceptReply(header wire.Header, body wire.Message) {
	h := b.hub
	if class := wire.ClassOf(body); class != wire.Data || !b.covers(header) {
		if class != wire.Basic && h.behind(header.Epoch) {
			h.cfg.Heard(b.from, header.Epoch)
		}
		// A reply that fails is dropped. A refusal in its place would claim that nothing was done.
		if err := h.checkSender(b.from, header, class); err != nil {
			h.cfg.Log.Debug("dropped a reply", "from", b.from, "err", err)
			return
		}
	}
	if b.from != h.cfg.Self && (!b.replied || header.Lagging) {
		b.replied = !header.Lagging
		h.noteReply(b.from, header)
	}
	h.deliver(header.ReplyTo.Mailbox, Reply{b.from, header.ReplyTo.Tag, body})
}

func (b *burst) acceptRequest(r *Request) {
	h := b.hub
	r.quota = h.quotas.of(r.Body, r.size)
	switch poll := waitingPoll(r.Body); {
	case !r.quota.take(r.size):
		r.reply(wire.Refuse(wire.Busy, "too many requests are in progress"))
	case poll != nil:
		h.serveUntilWithdrawn(r, poll.Ticket)
	case isPlainStore(r) && b.clears(r.header):
		b.stores = append(b.stores, r)
	case r.from == h.cfg.Self && isVote(r.Body):
		// A proposer has a goroutine to spare for its own node's votes.
		h.serveUnlessSlow(r, h.serve)
	default:
		h.serveApart(r)
	}
}

// serveStores gives the stores to one worker. Their answers are sent when their commits succeed.
func (b *burst) serveStores() {
	if h, stores := b.hub, b.stores; stores != nil {
		h.workers.Go(func(context.Context) {
			for _, r := range stores {
				h.serveUnlessSlow(r, h.cfg.Handle)
			}
		})
	}
}

// serveUnlessSlow serves a request that may be repeated. If that would have to wait, it starts again on a worker of its own.
func (h *Hub) serveUnlessSlow(r *Request, serve func(context.Context, *Request) (wire.Message, error)) {
	if reply, err := serve(tasks.Impatient, r); errors.Is(err, context.Canceled) {
		h.serveApart(r)
	} else {
		r.conclude(reply, err)
	}
}

func (h *Hub) serveApart(r *Request) {
	h.workers.Go(func(ctx context.Context) { r.conclude(h.serve(ctx, r)) })
}

func isPlainStore(r *Request) bool {
	m, ok := r.Body.(*wire.Store)
	return ok && r.size <= transport.MaxCopied && (m.Purpose == wire.NewValue || m.Purpose == wire.Delete)
}

func isVote(m wire.Message) bool {
	switch m.(type) {
	case *wire.PrepareKey, *wire.AcceptKey:
		return !wire.IsBulk(m)
	}
	return false
}
