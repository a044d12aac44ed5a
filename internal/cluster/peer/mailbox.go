package peer

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/kvd/kvd/internal/cluster/wire"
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
	alarm   *time.Timer
}

// Open returns a mailbox with room for at least so many unread replies. Close must follow.
func (h *Hub) Open(room int) *Mailbox {
	m, ok := h.idle.Get().(*Mailbox)
	if !ok || cap(m.replies) < room {
		m = &Mailbox{hub: h, replies: make(chan Reply, room)}
		m.alarm = time.AfterFunc(math.MaxInt64, m.wake)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.lastMailbox++
	m.id = h.lastMailbox
	h.mailboxes[m.id] = m
	return m
}

// Close discards any further replies. It is the mailbox's last use.
func (m *Mailbox) Close() {
	m.alarm.Stop()
	m.hub.mu.Lock()
	delete(m.hub.mailboxes, m.id)
	m.hub.mu.Unlock()
	for len(m.replies) > 0 {
		<-m.replies
	}
	m.hub.idle.Put(m)
}

// Abandon keeps all further replies from the operations that are under way, which therefore time out.
func (h *Hub) Abandon() {
	h.mu.Lock()
	defer h.mu.Unlock()
	clear(h.mailboxes)
}

// Replies returns the replies as they arrive.
func (m *Mailbox) Replies() <-chan Reply { return m.replies }

// WakeAfter has a Reply without a body arrive after d, in place of any that was ordered before.
// Such a reply may also come unasked.
func (m *Mailbox) WakeAfter(d time.Duration) { m.alarm.Reset(d) }

func (m *Mailbox) wake() {
	select {
	case m.replies <- Reply{}:
	default:
		m.alarm.Reset(time.Millisecond)
	}
}

// Send sends a request, once, without blocking. If it cannot leave, a Refusal is its reply.
func (m *Mailbox) Send(to ring.NodeID, tag uint32, request wire.Message) {
	h, id := m.hub, m.id
	h.send(to, wire.Header{ReplyTo: m.address(tag)}, request, func(err error) { h.deliver(id, Reply{to, tag, undeliveredRefusal(err)}) })
}

// errNotCached is how a tap sees a ReadOwn that has failed.
var errNotCached = wire.Refuse(wire.Busy, "the record is not in memory")

// ReadOwn is Send to this node, for a read of a record that is in memory. It returns the reply, or else nil.
func (m *Mailbox) ReadOwn(tag uint32, read *wire.Read) *wire.Found {
	h := m.hub
	h.tapOwn(wire.Header{ReplyTo: m.address(tag)}, read)
	found := h.cfg.ReadCached(read)
	if reply := (wire.Header{Reply: true, ReplyTo: m.address(tag)}); found != nil {
		h.tapOwn(reply, found)
	} else {
		h.tapOwn(reply, errNotCached)
	}
	return found
}

// SendServed is Send to this node, for a request that it has carried out already but for a commit.
func (m *Mailbox) SendServed(tag uint32, request wire.Message, commit Commit, reply wire.Message) {
	r := &Request{Body: request, from: m.hub.cfg.Self, hub: m.hub, header: wire.Header{ReplyTo: m.address(tag)}}
	m.hub.tapOwn(r.header, request)
	r.AnswerAfter(commit, reply)
}

func (m *Mailbox) address(tag uint32) wire.Address {
	return wire.Address{Node: m.hub.cfg.Self, Mailbox: m.id, Tag: tag}
}

// deliver holds the lock throughout, so that no reply lands in a mailbox that has been reused.
func (h *Hub) deliver(mailbox uint64, r Reply) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if m := h.mailboxes[mailbox]; m != nil {
		select {
		case m.replies <- r:
		default:
		}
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
			i = slices.Index(silent, r.From)
			if i < 0 {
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
