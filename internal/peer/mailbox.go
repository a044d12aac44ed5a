package peer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kvd/kvd/internal/wire"
	"github.com/kvd/kvd/ring"
)

// ErrSilent is the failure of a node that did not answer in time.
var ErrSilent = errors.New("no answer in time")

// A Reply answers the request that was sent with Tag.
type Reply struct {
	From ring.NodeID
	Tag  uint32
	Body wire.Message
}

// A Mailbox receives the replies to one operation's requests. Like the network,
// it may lose one: it drops what it has no room for.
type Mailbox struct {
	hub     *Hub
	id      uint64
	replies chan Reply
}

// Open returns a mailbox with room for so many unread replies. Close must follow.
func (h *Hub) Open(room int) *Mailbox {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.lastMailbox++
	m := &Mailbox{hub: h, id: h.lastMailbox, replies: make(chan Reply, room)}
	h.mailboxes[m.id] = m
	return m
}

// Close discards any further replies.
func (m *Mailbox) Close() {
	m.hub.mu.Lock()
	defer m.hub.mu.Unlock()
	delete(m.hub.mailboxes, m.id)
}

// Replies returns the replies as they arrive.
func (m *Mailbox) Replies() <-chan Reply { return m.replies }

// Send sends a request, once, without blocking. If it cannot leave, a Refusal is its reply.
func (m *Mailbox) Send(to ring.NodeID, tag uint32, request wire.Message) {
	header := wire.Header{ReplyTo: wire.Address{Node: m.hub.cfg.Self, Mailbox: m.id, Tag: tag}}
	m.hub.send(to, header, request, func(r *wire.Refusal) { m.put(Reply{to, tag, r}) })
}

func (m *Mailbox) put(r Reply) {
	select {
	case m.replies <- r:
	default:
	}
}

func (h *Hub) acceptReply(from ring.NodeID, header wire.Header, body wire.Message) {
	class := wire.ClassOf(body)
	if class != wire.Basic && h.behind(header.Epoch) {
		h.cfg.Heard(from, header.Epoch)
	}
	// A reply that fails is dropped. A refusal in its place would claim that nothing was done.
	if err := h.vet(from, header, class); err != nil {
		h.cfg.Log.Debug("dropped a reply", "from", from, "err", err)
		return
	}
	h.mu.Lock()
	m := h.mailboxes[header.ReplyTo.Mailbox]
	h.mu.Unlock()
	if m != nil {
		m.put(Reply{from, header.ReplyTo.Tag, body})
	}
}

// Gather sends a request to each node, and passes each one's reply or failure
// to take until that returns false. Silence for the whole timeout is a failure.
func Gather[R wire.Message](ctx context.Context, h *Hub, nodes []ring.NodeID, request wire.Message,
	timeout time.Duration, take func(from ring.NodeID, reply R, err error) bool,
) {
	box := h.Open(2 * len(nodes))
	defer box.Close()
	for _, to := range nodes {
		box.Send(to, 0, request)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, ErrSilent)
	defer cancel()
	for silent := slices.Clone(nodes); len(silent) > 0; {
		var reply R
		var err error
		i := 0
		select {
		case r := <-box.replies:
			if i = slices.Index(silent, r.From); i < 0 {
				continue
			}
			reply, err = expect[R](r.Body)
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
		if !take(silent[i], reply, err) {
			return
		}
		silent = slices.Delete(silent, i, i+1)
	}
}

func expect[R wire.Message](body wire.Message) (R, error) {
	reply, ok := body.(R)
	if refusal, refused := body.(*wire.Refusal); refused {
		return reply, refusal
	}
	if !ok {
		return reply, fmt.Errorf("unexpected reply %T", body)
	}
	return reply, nil
}

// Call sends one request and waits for its reply.
func Call[R wire.Message](ctx context.Context, h *Hub, to ring.NodeID, request wire.Message, timeout time.Duration) (reply R, err error) {
	Gather(ctx, h, []ring.NodeID{to}, request, timeout, func(_ ring.NodeID, r R, e error) bool {
		reply, err = r, e
		return false
	})
	return reply, err
}
