package coordinator

import (
	"context"
	"errors"
	"sync"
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
	// Jobs that share a mailbox have room for so many replies each, from every owner.
	repliesPerOwner = 3
	// The bits of a tag from jobShift up say whose it is.
	jobShift = 20
)

// drive runs m to its end. When ctx ends, the request's time is up.
func (c *Coordinator) drive(ctx context.Context, e *env, m machine) {
	box := c.cfg.Hub.Open(mailboxRoom + e.state.Size())
	defer box.Close()
	alarm := alarm{box: box}
	for reply := (peer.Reply{}); !c.advance(ctx, e, m, box, reply); {
		alarm.set(e)
		reply = alarm.await(ctx)
		c.refresh(ctx, e)
	}
}

// A job is a machine for driveAll, and what to call when it has finished.
type job struct {
	env     *env
	machine machine
	ended   func()
}

// driveAll is drive for many machines, with one goroutine and one mailbox. A machine
// that would hold up the others leaves them, and goes on in a goroutine of apart.
func (c *Coordinator) driveAll(ctx context.Context, jobs []job, apart *sync.WaitGroup) {
	if len(jobs) == 0 {
		return
	}
	box := c.cfg.Hub.Open(mailboxRoom + len(jobs)*repliesPerOwner*jobs[0].env.state.Replicas())
	defer box.Close()
	alarm, running := alarm{box: box}, len(jobs)
	advance := func(j *job, reply peer.Reply) {
		if j.machine == nil {
			return
		}
		c.refresh(ctx, j.env)
		switch {
		case c.advance(ctx, j.env, j.machine, box, reply):
			j.ended()
		case len(j.env.effects) > 0:
			// It awaits only its mint or its reservation, so it needs no reply that may yet come to this mailbox.
			own := *j
			own.env.hurried = false
			apart.Go(func() {
				c.drive(ctx, own.env, own.machine)
				own.ended()
			})
		default:
			alarm.set(j.env)
			return
		}
		j.machine = nil
		running--
	}
	for i := range jobs {
		jobs[i].env.lastTag, jobs[i].env.hurried = uint32(i)<<jobShift, true
	}
	for reply := (peer.Reply{}); ; reply = alarm.await(ctx) {
		if reply.Body == nil {
			for i := range jobs {
				advance(&jobs[i], reply)
			}
		} else if i := int(reply.Tag >> jobShift); i < len(jobs) {
			advance(&jobs[i], reply)
		}
		if running == 0 {
			return
		}
	}
}

// advance gives a machine a reply, and then those that its effects bring at once. It reports whether the machine has finished.
func (c *Coordinator) advance(ctx context.Context, e *env, m machine, box *peer.Mailbox, reply peer.Reply) bool {
	for {
		e.metRefusal = e.metRefusal || refused(reply.Body)
		done := m.step(e, reply)
		reply = c.perform(ctx, e, box)
		if done && e.counts != (Counts{}) {
			c.hedges.Add(e.counts.Hedges)
			c.writeBacks.Add(e.counts.WriteBacks)
			c.duplicates.Add(e.counts.Duplicates)
		}
		if done || reply.Body == nil {
			return done
		}
		c.refresh(ctx, e)
	}
}

// refresh shows an env the present time and cluster state.
func (c *Coordinator) refresh(ctx context.Context, e *env) {
	e.state, e.elapsed = c.cfg.Hub.State(), e.limit-time.Until(e.deadline)
	if ctx.Err() != nil {
		e.elapsed = max(e.elapsed, e.limit)
	}
}

// An alarm wakes a mailbox when the first of its machines is due to be shown the time.
type alarm struct {
	box *peer.Mailbox
	// due is zero from when the alarm has rung, however early, until it is set again.
	due time.Time
}

// await returns the next reply. If that is empty, the alarm has rung or ctx has ended, and every machine must set it again.
func (a *alarm) await(ctx context.Context) (reply peer.Reply) {
	select {
	case reply = <-a.box.Replies():
	case <-ctx.Done():
	}
	if reply.Body == nil {
		a.due = time.Time{}
	}
	return reply
}

// set takes an env whose machine waits.
func (a *alarm) set(e *env) {
	after := hedgeAfter - e.elapsed
	if after <= 0 || e.metRefusal {
		after = tickEvery
	}
	after = min(after, e.limit-e.elapsed)
	if due := e.deadline.Add(e.elapsed + after - e.limit); a.due.IsZero() || due.Before(a.due) {
		a.due = due
		a.box.WakeAfter(after)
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

// perform carries out a step's effects, and returns the reply to its peek, mint or reservation, if it had one.
// In an env that is hurried it stops at an effect that would have to wait, and leaves that and the rest undone.
// The mailbox hands a message for another node to the transport, and one for this node straight to its hub.
func (c *Coordinator) perform(ctx context.Context, e *env, box *peer.Mailbox) (reply peer.Reply) {
	minted := e.minted
	e.minted = vnode.Minted{}
	for i, todo := range e.effects {
		store, _ := todo.send.(*wire.Store)
		switch {
		case todo.peek != nil:
			reply = peer.Reply{From: e.self.ID, Tag: todo.tag, Body: &wire.OK{}}
			if found := box.ReadOwn(todo.tag, todo.peek); found != nil {
				reply.Body = found
			}
		case todo.mint != nil || todo.reserve > 0:
			reply = peer.Reply{Tag: todo.tag}
			if todo.mint != nil {
				reply.Body = c.mint(ctx, e, todo.mint)
			} else {
				reply.Body = c.reserve(ctx, e, todo.reserve)
			}
			if reply.Body == nil {
				e.effects = e.effects[i:]
				return reply
			}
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
// It returns nil if the env is hurried and that would take a wait.
func (c *Coordinator) mint(ctx context.Context, e *env, w *wire.Write) wire.Message {
	e.memory.Release()
	for size := w.Sibling.Content.Size(); ; {
		maxBytes := budget.Small
		if size > budget.Small {
			maxBytes = budget.WithSlack(size)
			reply := c.reserve(ctx, e, budget.WriteCopies*maxBytes)
			if reply == nil || refused(reply) {
				return reply
			}
		}
		// Few mints wait, so the first try goes without a timer.
		minted, err := c.cfg.Mint(tasks.Impatient, w, maxBytes)
		if errors.Is(err, context.Canceled) {
			if e.hurried {
				return nil
			}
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
