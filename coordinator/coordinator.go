// Package coordinator runs clients' reads and writes against a key's replicas.
//
// The decisions are made by machines (get, put, ownerPut, the quorum round that they
// share, and scan), which take events and return effects. This file is the loop that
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
	"github.com/kvd/kvd/vclock"
)

const (
	// tickEvery is how often a machine is shown the time and the cluster state, once
	// it has met a refusal or waited for long enough to hedge.
	tickEvery = 10 * time.Millisecond
	// mailboxRoom, and one for each member, is more than the replies that one request can have unread.
	mailboxRoom = 32
)

// Config is what a Coordinator runs on.
type Config struct {
	// Name is this node's, for chains.
	Name  string
	Hub   *peer.Hub
	Clock *clock.Clock
	// Random draws the actors with which the node mints as a fallback.
	Random *rand.Rand
	// Mint gives a write its dot at the local replica, unless the key's record has more than maxBytes.
	Mint func(ctx context.Context, w *wire.Write, maxBytes int) (wire.Copy, error)
}

// A Coordinator serves the requests that reach one node. The node must be in a cluster.
type Coordinator struct {
	cfg                            Config
	baseEnv                        env
	memory                         *budget.Budget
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

// New returns a coordinator. It has no goroutines: each request runs on its caller's.
func New(cfg Config) *Coordinator {
	return &Coordinator{
		cfg: cfg, memory: budget.New(mediumMemory, largeMemory),
		baseEnv: env{self: wire.Hop{ID: cfg.Hub.Self(), Name: cfg.Name}, down: cfg.Hub.Down, clock: cfg.Clock.Now},
	}
}

// Get reads a key.
func (c *Coordinator) Get(ctx context.Context, r Read) (Result, error) {
	if r.Memory != nil {
		r.Memory.Release()
	}
	began, err := c.begin(ctx, r.Timeout)
	if err != nil {
		return Result{}, err
	}
	defer c.cfg.Clock.End(began)
	s := c.newEnv(r.Timeout)
	defer s.memory.Release()
	g := newGet(wire.Read{Key: r.Key, Request: r.ID, MaxBytes: c.memory.Allow(&s.memory), Bulk: r.Bulk}, began, r.Quorums)
	c.drive(ctx, s, g)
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
		g.keep(s, r.Memory)
	}
	return result, nil
}

// Put writes or deletes a key.
func (c *Coordinator) Put(ctx context.Context, w Write) (Ack, error) {
	// Stamped by a clock that is behind, such a write would be acknowledged and never seen.
	if doubted, _ := c.cfg.Clock.Doubt(); doubted && (w.LastWriteWins || w.TTL > 0) {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, w.Timeout)
		defer cancel()
		if err := c.cfg.Clock.AwaitTrust(ctx); err != nil {
			return Ack{}, &Error{Reason: Unavailable, Cause: "cannot stamp the write: " + err.Error()}
		}
	}
	began, err := c.begin(ctx, w.Timeout)
	if err != nil {
		return Ack{}, err
	}
	defer c.cfg.Clock.End(began)
	if w.Context != nil {
		if err := c.cfg.Clock.Observe(w.Context.Latest()); err != nil {
			return Ack{}, &Error{Reason: BadContext, Cause: "the context is from the future: " + err.Error()}
		}
	}
	p := newPut(w, began, vclock.Actor(c.cfg.Random.Uint64()))
	s := c.newEnv(w.Timeout)
	defer s.memory.Release()
	if p.lookup != nil {
		p.lookup.ask.MaxBytes = c.memory.Allow(&s.memory)
	}
	c.drive(ctx, s, p)
	if p.err != nil {
		return Ack{}, p.err
	}
	return p.ack, nil
}

func (c *Coordinator) begin(ctx context.Context, timeout time.Duration) (vclock.Time, error) {
	if began, ok := c.cfg.Clock.TryBegin(); ok {
		return began, nil
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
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
	s := c.baseEnv
	s.state, s.limit, s.effects = c.cfg.Hub.State(), limit, make([]effect, 0, usualOwners)
	return &s
}

// drive runs m to its end. When ctx ends, the request's time is up.
func (c *Coordinator) drive(ctx context.Context, s *env, m machine) {
	start := time.Now()
	box := c.cfg.Hub.Open(mailboxRoom + s.state.Size())
	defer box.Close()
	tick := c.timer(min(hedgeAfter, s.limit))
	defer c.timers.Put(tick)
	defer tick.Stop()

	var reply peer.Reply
	for {
		done := m.step(s, reply)
		reply = c.perform(ctx, s, box)
		if done {
			if s.counts != (Counts{}) {
				c.hedges.Add(s.counts.Hedges)
				c.writeBacks.Add(s.counts.WriteBacks)
				c.duplicates.Add(s.counts.Duplicates)
			}
			return
		}
		if reply.Body == nil {
			select {
			case reply = <-box.Replies():
			case <-tick.C:
				tick.Reset(min(tickEvery, s.limit-time.Since(start)))
			case <-ctx.Done():
			}
		}
		s.state, s.now = c.cfg.Hub.State(), time.Since(start)
		if refused(reply.Body) && s.now+tickEvery < min(hedgeAfter, s.limit) {
			tick.Reset(tickEvery)
		}
		if ctx.Err() != nil {
			s.now = max(s.now, s.limit)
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
	}
	return false
}

// perform carries out a step's effects, and returns the reply to its mint or reservation, if it had one.
func (c *Coordinator) perform(ctx context.Context, s *env, box *peer.Mailbox) (reply peer.Reply) {
	for _, e := range s.effects {
		switch {
		case e.mint != nil:
			reply = peer.Reply{Tag: e.tag, Body: c.mint(ctx, s, e.mint)}
		case e.reserve > 0:
			reply = peer.Reply{Tag: e.tag, Body: c.reserve(ctx, s, e.reserve)}
		default:
			if _, forward := e.send.(*wire.Forward); forward {
				// The owner may wait for its own coordinator's memory. Two nodes that held
				// theirs while they forwarded to each other would wait for one another.
				s.memory.Release()
			}
			box.Send(e.to, e.tag, e.send)
		}
	}
	s.effects = s.effects[:0]
	return reply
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
