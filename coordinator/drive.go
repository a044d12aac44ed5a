package coordinator

import (
	"context"
	"errors"
	"time"

	"github.com/kvd/kvd/internal/base/budget"
	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/internal/cluster/peer"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object/datatype"
	"github.com/kvd/kvd/vnode"
)

const (
	// tickEvery is how often a machine is shown the time and the cluster state, once
	// it has met a refusal or waited for long enough to hedge.
	tickEvery = 10 * time.Millisecond
	// A request's mailbox holds mailboxRoom replies, plus one for each member of the cluster,
	// since a scan asks them all. That is more than a request can have unread at once.
	mailboxRoom = 32
)

// drive runs m to its end. When ctx ends, the request's time is up.
func (c *Coordinator) drive(ctx context.Context, e *env, m machine) {
	start := e.deadline.Add(-e.limit)
	box := c.cfg.Hub.Open(mailboxRoom + e.state.Size())
	defer box.Close()
	box.WakeAfter(min(hedgeAfter, e.limit))

	var reply peer.Reply
	for {
		done := m.step(e, reply)
		reply = c.perform(ctx, e, box)
		if done {
			if e.counts != (Counts{}) {
				c.hedges.Add(e.counts.Hedges)
				c.writeBacks.Add(e.counts.WriteBacks)
				c.duplicates.Add(e.counts.Duplicates)
			}
			return
		}
		if reply.Body == nil {
			select {
			case reply = <-box.Replies():
			case <-ctx.Done():
			}
		}
		e.state, e.elapsed = c.cfg.Hub.State(), time.Since(start)
		if reply.Body == nil || refused(reply.Body) && e.elapsed+tickEvery < min(hedgeAfter, e.limit) {
			box.WakeAfter(min(tickEvery, e.limit-e.elapsed))
		}
		if ctx.Err() != nil {
			e.elapsed = max(e.elapsed, e.limit)
		}
	}
}

func refused(m wire.Message) bool {
	switch m := m.(type) {
	case *wire.Refusal:
		return true
	case *wire.Answer:
		return m.Refusal != nil
	case *wire.Decision:
		return m.Refusal != nil
	}
	return false
}

// perform carries out a step's effects, and returns the reply to its mint or reservation, if it had one.
// The mailbox hands a message for another node to the transport, and one for this node straight to its hub.
func (c *Coordinator) perform(ctx context.Context, e *env, box *peer.Mailbox) (reply peer.Reply) {
	minted := e.minted
	e.minted = vnode.Minted{}
	for _, todo := range e.effects {
		store, _ := todo.send.(*wire.Store)
		switch {
		case todo.mint != nil:
			reply = peer.Reply{Tag: todo.tag, Body: c.mint(ctx, e, todo.mint)}
		case todo.reserve > 0:
			reply = peer.Reply{Tag: todo.tag, Body: c.reserve(ctx, e, todo.reserve)}
		case store != nil && todo.to == e.self.ID && minted.Commit != nil && minted.Epoch == store.Epoch:
			box.SendServed(todo.tag, store, minted.Commit, &wire.Stored{})
		default:
			if _, forward := todo.send.(*wire.Forward); forward {
				// The owner may wait for its own coordinator's memory. Two nodes that held
				// theirs while they forwarded to each other would wait for one another.
				e.memory.Release()
			}
			box.Send(todo.to, todo.tag, todo.send)
		}
	}
	e.effects = e.effects[:0]
	return reply
}

// mint gives a write its dot at the local replica. If the value or the key's record is
// large, it first reserves memory, which the request holds until it has replicated the copy.
func (c *Coordinator) mint(ctx context.Context, e *env, w *wire.Write) wire.Message {
	e.memory.Release()
	for size := w.Sibling.Content.Size(); ; {
		maxBytes := budget.Small
		if size > budget.Small {
			maxBytes = budget.WithSlack(size)
			reply := c.reserve(ctx, e, budget.WriteCopies*maxBytes)
			if refused(reply) {
				return reply
			}
		}
		// Few mints wait, so the first try goes without a timer.
		minted, err := c.cfg.Mint(tasks.Impatient, w, maxBytes)
		if errors.Is(err, context.Canceled) {
			patient, cancel := context.WithDeadline(ctx, e.deadline)
			minted, err = c.cfg.Mint(patient, w, maxBytes)
			cancel()
		}
		if err == nil {
			e.minted = minted
			if w.Sibling.Typed() && datatype.FoldDue(minted.Object) {
				c.foldSoon(w.Key)
			}
			return &wire.Found{Copy: minted.Copy}
		}
		refusal := wire.AsRefusal(err)
		if refusal.Code == wire.Backlog {
			c.foldSoon(w.Key)
		}
		if refusal.Code != wire.TooLarge {
			return refusal
		}
		size = refusal.Size
	}
}
