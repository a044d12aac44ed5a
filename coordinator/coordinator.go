// Package coordinator runs clients' reads and writes against a key's replicas.
//
// The decisions are made by machines (get, put, ownerPut, conditionalPut, proposer, the quorum
// round that they share, scan and poll), which take events and return effects. The loops in drive.go run them.
package coordinator

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/kvd/kvd/internal/base/budget"
	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/internal/cluster/clock"
	"github.com/kvd/kvd/internal/cluster/peer"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/vclock"
	"github.com/kvd/kvd/vnode"
)

// Config is what a Coordinator runs on.
type Config struct {
	// Name is this node's, for chains.
	Name  string
	Hub   *peer.Hub
	Clock *clock.Clock
	// Random draws the actors with which the node mints as a fallback, and the pauses and winners of proposers.
	Random *rand.Rand
	// Tasks runs the folds of data types.
	Tasks *tasks.Group
	// Fits reports whether a write that turns old into next is within the limits on siblings.
	Fits func(old, next object.Object) bool
	// Mint gives a write its dot at the local replica, unless the key's record has more than maxBytes.
	Mint func(ctx context.Context, w *wire.Write, maxBytes int) (vnode.Minted, error)
	// Read answers a read at the local replica.
	Read func(context.Context, *wire.Read) (*wire.Found, error)
	// Unsynced returns the version of a key that the local replica has yet to sync, if it has one of at most maxBytes.
	Unsynced func(key object.Key, maxBytes int) (object.Object, bool)
	// Watch returns the cluster state, and a channel that is closed when that has been superseded.
	Watch func() (*ring.State, <-chan struct{})
}

// A Coordinator serves the requests that reach one node. The node must be in a cluster.
type Coordinator struct {
	cfg                            Config
	baseEnv                        env
	memory                         *budget.Budget
	queues                         queues
	contended                      contended
	folds                          folds
	passes, deciding               *semaphore.Weighted
	hedges, writeBacks, duplicates atomic.Int64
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
		cfg: cfg, memory: budget.New(mediumMemory, largeMemory), queues: queues{byKey: map[object.Key]*queue{}}, folds: folds{again: map[object.Key]bool{}},
		passes: semaphore.NewWeighted(maxFeedSteps), deciding: semaphore.NewWeighted(maxFeedSteps),
		baseEnv: env{self: wire.Hop{ID: cfg.Hub.Self(), Name: cfg.Name}, down: cfg.Hub.Down, clock: cfg.Clock.Now},
	}
}

// Get reads a key.
func (c *Coordinator) Get(ctx context.Context, r Read) (Result, error) {
	result, _, err := c.get(ctx, r)
	return result, err
}

// get also returns the finished machine.
func (c *Coordinator) get(ctx context.Context, r Read) (Result, *get, error) {
	if r.Memory != nil {
		r.Memory.Release()
	}
	deadline := time.Now().Add(r.Timeout)
	began, err := c.begin(ctx, deadline)
	if err != nil {
		return Result{}, nil, err
	}
	defer c.cfg.Clock.End(began)
	return c.getBegun(ctx, r, began, deadline)
}

func (c *Coordinator) getBegun(ctx context.Context, r Read, began vclock.Time, deadline time.Time) (Result, *get, error) {
	e := c.newEnvFor(r.Key, deadline)
	defer e.memory.Release()
	g := newGet(wire.Read{Key: r.Key, Request: r.ID, WantReceipts: r.WantReceipt, MaxBytes: c.memory.Allow(&e.memory), Bulk: r.Bulk}, began, r.Quorums)
	g.peeks, g.read.including = !r.WantReceipt, r.including
	c.drive(ctx, e, g)
	if g.failure != nil {
		failure := errorOf(g.failure)
		if e.startsAgain(r.Key, failure) {
			e.memory.Release()
			return c.getBegun(ctx, r, began, deadline)
		}
		failure.Sloppy = g.onlyFallbacks
		return Result{}, nil, failure
	}
	result := c.resultOf(g, r)
	if r.Memory != nil && len(result.Values)+len(result.Object.Siblings) > 0 {
		g.keep(e, r.Memory)
	}
	return result, g, nil
}

// resultOf returns what a get has found, in the form that r asks for.
func (c *Coordinator) resultOf(g *get, r Read) Result {
	now := c.cfg.Clock.Now()
	result := Result{Object: g.found.Object, At: now, Applied: len(g.found.Receipts) > 0, Sloppy: g.sloppy}
	result.Replaced = slices.ContainsFunc(g.found.Receipts, func(r wire.Receipt) bool { return g.found.Object.Dead(r.Dot) })
	if !r.Raw {
		result = g.result(r.Newest, now)
	}
	if g.mayBeRestamped() {
		result.Context.Timestamp = max(result.Context.Timestamp, now)
	}
	return result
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

func (c *Coordinator) newEnv(deadline time.Time) *env {
	e := c.baseEnv
	e.state, e.deadline, e.limit = c.cfg.Hub.State(), deadline, time.Until(deadline)
	e.effects = e.firstEffects[:0]
	return &e
}

// newEnvFor is newEnv for a request on one key, which belongs to its bucket's present generation.
func (c *Coordinator) newEnvFor(key object.Key, deadline time.Time) *env {
	e := c.newEnv(deadline)
	e.generation = e.state.Generation(key.Scope())
	return e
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
	case wire.Backlog:
		err.Reason = Backlog
	case wire.OverLimit:
		err.Reason = OverLimit
	case wire.Typed:
		err.Reason = needsAgreement
	case wire.Dropped:
		err.Reason, err.MayHaveApplied = Dropped, true
	}
	return err
}
