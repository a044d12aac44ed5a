package coordinator

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/vclock"
)

const (
	// maxVerdicts is how many requests one proposal decides.
	maxVerdicts = 64
	// maxOutbidPause bounds the pause of a proposer that has been outbid.
	maxOutbidPause = 250 * time.Millisecond
	// maxGatherPause bounds the wait for contenders, which is otherwise twice as long as the last ballot took.
	maxGatherPause = 20 * time.Millisecond
	// That wait is for fewRivals, and every gatherAllEvery times for all.
	fewRivals      = 2
	gatherAllEvery = 6
)

// queues holds a queue for each key that this node is proposing for. They only spare the node
// duels with itself, and let it decide many requests at once: any node may propose at any time.
type queues struct {
	mu    sync.Mutex
	byKey map[object.Key]*queue
}

// A queue holds the requests for a key that no ballot has taken up yet.
type queue struct {
	waiting []*waiter
	arrived tasks.Signal
}

// A waiter is a conditional write that waits for its verdict.
type waiter struct {
	*wire.Propose
	deadline time.Time
	answer   func(*wire.Decision)

	// left is the time that it had when the present ballot began.
	left time.Duration
	// proposed says that its write has been in a proposal, and so may take effect.
	proposed bool
	// decided is the dot in its receipt, once a majority has that.
	decided *vclock.Dot
	// dropped, if set, says why a drop of the bucket has ended it.
	dropped *wire.Refusal
}

func (w *waiter) id() object.RequestID { return w.Write.Sibling.Stamp.Request }

func (w *waiter) refused() bool {
	return w.decided != nil && object.VerdictOf(*w.decided) > object.Passed
}

// add queues a request, and reports whether the caller must start to serve its key.
func (qs *queues) add(w *waiter) (first bool) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	q, served := qs.byKey[w.Write.Key]
	if !served {
		q = &queue{arrived: tasks.NewSignal()}
		qs.byKey[w.Write.Key] = q
	}
	q.waiting = append(q.waiting, w)
	q.arrived.Notify()
	return !served
}

// take moves a key's queue to the end of waiting. It also returns what signals the next arrival.
func (qs *queues) take(key object.Key, waiting []*waiter) ([]*waiter, tasks.Signal) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	q := qs.byKey[key]
	waiting, q.waiting = append(waiting, q.waiting...), nil
	return waiting, q.arrived
}

// closeIfEmpty ends the serving of a key, unless a request has arrived. It reports whether it did.
func (qs *queues) closeIfEmpty(key object.Key) bool {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	empty := len(qs.byKey[key].waiting) == 0
	if empty {
		delete(qs.byKey, key)
	}
	return empty
}

// Propose has a conditional write decided for its origin, and calls answer unless the node stops first.
// The caller that finds no queue for the key serves that queue, for as long as it lasts.
func (c *Coordinator) Propose(ctx context.Context, m *wire.Propose, answer func(*wire.Decision)) {
	first := c.queues.add(&waiter{Propose: m, deadline: time.Now().Add(min(m.Left, maxLeft)), answer: answer})
	if first {
		c.serveKey(ctx, m.Write.Key)
	}
}

// serveKey runs one ballot after another, for as long as requests wait for a key.
func (c *Coordinator) serveKey(ctx context.Context, key object.Key) {
	var waiting []*waiter
	var settled vclock.Time
	var pause time.Duration
	var gathers, crowd int
	for ctx.Err() == nil {
		waiting, _ = c.queues.take(key, waiting)
		if len(waiting) == 0 {
			closed := c.queues.closeIfEmpty(key)
			if closed {
				return
			}
			continue
		}
		p := &proposer{self: c.baseEnv.self.ID, key: key, settled: settled, wasOutbid: pause > 0, fits: c.cfg.Fits, requests: slices.Clone(waiting[:min(len(waiting), maxVerdicts)])}
		c.cfg.Random.Shuffle(len(p.requests), func(i, j int) { p.requests[i], p.requests[j] = p.requests[j], p.requests[i] })
		start := time.Now()
		c.runBallot(ctx, p)
		took := time.Since(start)
		settled = p.settled
		if p.foldDue && p.failure == nil {
			c.foldSoon(key)
		}

		meanwhile, _ := c.queues.take(key, nil)
		contenders := len(waiting) + len(meanwhile)
		waiting = append(slices.DeleteFunc(waiting, func(w *waiter) bool { return w.conclude(p.failureOf(w), time.Now()) }), meanwhile...)
		if p.failure != nil && p.failure.Code == wire.Outbid {
			// Two proposers that went on at once could outbid each other for ever.
			pause = min(2*max(pause, took, time.Millisecond), maxOutbidPause)
			tasks.Sleep(ctx, time.Duration(c.cfg.Random.Int64N(int64(pause))), nil)
			continue
		}
		pause = 0
		if slices.ContainsFunc(p.requests, (*waiter).refused) {
			want := min(contenders, len(waiting)+fewRivals)
			if gathers, crowd = gathers+1, max(crowd, contenders); gathers%gatherAllEvery == 0 {
				want, crowd = crowd, 0
			}
			waiting = c.gather(ctx, key, waiting, min(want, maxVerdicts), min(2*took, maxGatherPause))
		}
	}
}

// gather waits a moment for clients that have been refused to try again, until so many requests wait.
//
// Otherwise one client would win every time. Its swap would have a ballot to itself, and the
// others' would be refused in the next, during which it would read and be first in line again.
// Waiting for a few keeps the key busy, and waiting now and then for all gives the slower ones a chance.
func (c *Coordinator) gather(ctx context.Context, key object.Key, waiting []*waiter, want int, limit time.Duration) []*waiter {
	for deadline := time.Now().Add(limit); ; {
		var arrived tasks.Signal
		waiting, arrived = c.queues.take(key, waiting)
		if len(waiting) >= want || !time.Now().Before(deadline) || ctx.Err() != nil {
			return waiting
		}
		tasks.Sleep(ctx, time.Until(deadline), arrived)
	}
}

// runBallot draws a ballot, and drives the proposer until it ends or its last request has no time left.
func (c *Coordinator) runBallot(ctx context.Context, p *proposer) {
	deadline := slices.MaxFunc(p.requests, func(a, b *waiter) int { return a.deadline.Compare(b.deadline) }).deadline
	var err error
	p.ballot, err = c.begin(ctx, deadline)
	if err != nil {
		p.failure = wire.AsRefusal(err)
		return
	}
	defer c.cfg.Clock.End(p.ballot)
	e := c.newEnvFor(p.key, deadline)
	defer e.memory.Release()

	// A sweep has spread every proposal up to its mark that was ever applied. The others are void.
	p.swept = vclock.Time(e.state.Swept())
	p.settled, p.maxBytes = max(p.settled, p.swept), c.memory.Allow(&e.memory)
	for _, w := range p.requests {
		w.left = time.Until(w.deadline)
		if w.Write.Generation != e.generation {
			w.dropped = refuseDropped()
		}
		if w.Write.Began <= p.swept {
			w.left, w.deadline = 0, time.Time{} // its origin has given up, and its receipt may have been forgotten
		}
	}
	c.drive(ctx, e, p)
}

// conclude answers a request after a ballot, unless it should wait for another. It reports whether it did.
func (w *waiter) conclude(failure *wire.Refusal, now time.Time) bool {
	switch {
	case w.decided != nil:
		// A receipt of format version 1 has an ordinary dot.
		w.answer(&wire.Decision{Verdict: cmp.Or(object.VerdictOf(*w.decided), object.Passed), Fence: w.decided.Time})
	case w.dropped != nil:
		w.answer(&wire.Decision{Refusal: w.dropped, Proposed: w.proposed || w.dropped.Code == wire.Dropped})
	case failure != nil:
		w.answer(&wire.Decision{Refusal: failure, Proposed: w.proposed})
	case !now.Before(w.deadline):
		w.answer(&wire.Decision{Refusal: wire.Refuse(wire.Busy, "too many conditional writes compete for the key"), Proposed: w.proposed})
	default:
		return false
	}
	return true
}
