// Package coordinator runs clients' reads and writes against a key's replicas.
//
// The decisions are made by machines (get, put, ownerPut, conditionalPut, proposer, the quorum
// round that they share, and scan), which take events and return effects. This file is the loop that
// drives them.
package coordinator

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kvd/kvd/internal/base/budget"
	"github.com/kvd/kvd/internal/cluster/clock"
	"github.com/kvd/kvd/internal/cluster/peer"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/vclock"
)

const (
	// tickEvery is how often a machine is shown the time and the cluster state, once
	// it has met a refusal or waited for long enough to hedge.
	tickEvery = 10 * time.Millisecond
	// A request's mailbox holds mailboxRoom replies, plus one for each member of the cluster,
	// since a scan asks them all. That is more than a request can have unread at once.
	mailboxRoom = 32
)

// Config is what a Coordinator runs on.
type Config struct {
	// Name is this node's, for chains.
	Name  string
	Hub   *peer.Hub
	Clock *clock.Clock
	// Random draws the actors with which the node mints as a fallback, and the pauses and winners of proposers.
	Random *rand.Rand
	// Fits reports whether a write that turns old into next is within the limits on siblings.
	Fits func(old, next object.Object) bool
	// Mint gives a write its dot at the local replica, unless the key's record has more than maxBytes.
	Mint func(ctx context.Context, w *wire.Write, maxBytes int) (wire.Copy, error)
}

// A Coordinator serves the requests that reach one node. The node must be in a cluster.
type Coordinator struct {
	cfg                            Config
	baseEnv                        env
	memory                         *budget.Budget
	queues                         queues
	contended                      contended
	hedges, writeBacks, duplicates atomic.Int64
	timers                         sync.Pool // of *time.Timer, stopped
}

// Counts says how often requests have left the usual path.
type Counts struct {
	// Hedges counts the extra owners that were asked because another was slow.
	Hedges     int64
	WriteBacks int64
	// Duplicates counts the retries that a first read found to have had their effect.
	Duplicates int64
}

// Counts returns the totals since the node started.
func (c *Coordinator) Counts() Counts {
	return Counts{Hedges: c.hedges.Load(), WriteBacks: c.writeBacks.Load(), Duplicates: c.duplicates.Load()}
}

// New returns a coordinator. Each request runs on its caller's goroutine.
func New(cfg Config) *Coordinator {
	return &Coordinator{
		cfg: cfg, memory: budget.New(mediumMemory, largeMemory), queues: queues{byKey: map[object.Key]*queue{}},
		baseEnv: env{self: wire.Hop{ID: cfg.Hub.Self(), Name: cfg.Name}, down: cfg.Hub.Down, clock: cfg.Clock.Now},
	}
}

// Get reads a key.
func (c *Coordinator) Get(ctx context.Context, r Read) (Result, error) {
	if r.Memory != nil {
		r.Memory.Release()
	}
	deadline := time.Now().Add(r.Timeout)
	began, err := c.begin(ctx, deadline)
	if err != nil {
		return Result{}, err
	}
	defer c.cfg.Clock.End(began)
	e := c.newEnv(time.Until(deadline))
	defer e.memory.Release()
	g := newGet(wire.Read{Key: r.Key, Request: r.ID, MaxBytes: c.memory.Allow(&e.memory), Bulk: r.Bulk}, began, r.Quorums)
	c.drive(ctx, e, g)
	if g.failure != nil {
		failure := errorOf(g.failure)
		failure.Sloppy = g.onlyFallbacks
		return Result{}, failure
	}
	now := c.cfg.Clock.Now()
	result := g.result(r.Newest, now)
	if g.mayBeRestamped() {
		result.Context.Timestamp = max(result.Context.Timestamp, now)
	}
	if r.Memory != nil && len(result.Values) > 0 {
		g.keep(e, r.Memory)
	}
	return result, nil
}

// Put writes or deletes a key.
func (c *Coordinator) Put(ctx context.Context, w Write) (Ack, error) {
	deadline := time.Now().Add(w.Timeout)
	// Stamped by a clock that is behind, such a write would be acknowledged and never seen.
	if doubted, _ := c.cfg.Clock.Doubt(); doubted && (w.LastWriteWins || w.TTL > 0) {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline)
		defer cancel()
		if err := c.cfg.Clock.AwaitTrust(ctx); err != nil {
			return Ack{}, &Error{Reason: Unavailable, Cause: "cannot stamp the write: " + err.Error()}
		}
	}
	began, err := c.begin(ctx, deadline)
	if err != nil {
		return Ack{}, err
	}
	defer c.cfg.Clock.End(began)
	if w.Context != nil {
		if err := c.cfg.Clock.Observe(w.Context.Latest()); err != nil {
			return Ack{}, &Error{Reason: BadContext, Cause: "the context is from the future: " + err.Error()}
		}
	}
	if w.Condition != nil {
		return c.putIf(ctx, w, began, deadline)
	}
	p := newPut(w, began, vclock.Actor(c.cfg.Random.Uint64()))
	e := c.newEnv(time.Until(deadline))
	defer e.memory.Release()
	if p.lookup != nil {
		p.lookup.ask.MaxBytes = c.memory.Allow(&e.memory)
	}
	c.drive(ctx, e, p)
	if p.err != nil {
		return Ack{}, p.err
	}
	return p.ack, nil
}

// begin returns the hybrid time at which a request begins. It may have to wait for the
// disk or for peers, and the request's machine then has only what is left until the deadline.
func (c *Coordinator) begin(ctx context.Context, deadline time.Time) (vclock.Time, error) {
	if began, ok := c.cfg.Clock.TryBegin(); ok {
		return began, nil
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	began, err := c.cfg.Clock.Begin(ctx)
	if doubted, _ := c.cfg.Clock.Doubt(); !doubted && errors.Is(err, context.DeadlineExceeded) {
		return 0, &Error{Reason: Overloaded, Cause: "cannot begin the request: the disk is too busy to record the time"}
	}
	if err != nil {
		return 0, &Error{Reason: Unavailable, Cause: "cannot begin the request: " + err.Error()}
	}
	return began, nil
}

func (c *Coordinator) newEnv(limit time.Duration) *env {
	e := c.baseEnv
	e.state, e.limit, e.effects = c.cfg.Hub.State(), limit, make([]effect, 0, usualOwners)
	return &e
}

// drive runs m to its end. When ctx ends, the request's time is up.
func (c *Coordinator) drive(ctx context.Context, e *env, m machine) {
	start := time.Now()
	box := c.cfg.Hub.Open(mailboxRoom + e.state.Size())
	defer box.Close()
	tick := c.timer(min(hedgeAfter, e.limit))
	defer c.timers.Put(tick)
	defer tick.Stop()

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
			case <-tick.C:
				tick.Reset(min(tickEvery, e.limit-time.Since(start)))
			case <-ctx.Done():
			}
		}
		e.state, e.elapsed = c.cfg.Hub.State(), time.Since(start)
		if refused(reply.Body) && e.elapsed+tickEvery < min(hedgeAfter, e.limit) {
			tick.Reset(tickEvery)
		}
		if ctx.Err() != nil {
			e.elapsed = max(e.elapsed, e.limit)
		}
	}
}

func (c *Coordinator) timer(d time.Duration) *time.Timer {
	t, ok := c.timers.Get().(*time.Timer)
	if !ok {
		return time.NewTimer(d)
	}
	t.Reset(d)
	return t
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
	for _, todo := range e.effects {
		switch {
		case todo.mint != nil:
			reply = peer.Reply{Tag: todo.tag, Body: c.mint(ctx, e, todo.mint)}
		case todo.reserve > 0:
			reply = peer.Reply{Tag: todo.tag, Body: c.reserve(ctx, e, todo.reserve)}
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
	ctx, cancel := context.WithTimeout(ctx, e.limit-e.elapsed)
	defer cancel()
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
		minted, err := c.cfg.Mint(ctx, w, maxBytes)
		if err == nil {
			return &wire.Found{Copy: minted}
		}
		refusal := wire.AsRefusal(err)
		if refusal.Code != wire.TooLarge {
			return refusal
		}
		size = refusal.Size
	}
}

func errorOf(r *wire.Refusal) *Error {
	err := &Error{Reason: Unavailable, Cause: r.Cause}
	switch r.Code {
	case wire.Busy:
		err.Reason = Overloaded
	case wire.DiskFull:
		err.Reason = DiskFull
	case wire.TooManySiblings:
		err.Reason = TooManySiblings
	}
	return err
}
