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
)

// queues holds, for each key that this node is proposing for, the requests that have
// arrived since its present ballot began. They only spare the node duels with itself,
// and let it decide many requests at once: any node may propose at any time.
type queues struct {
	mu      sync.Mutex
	waiting map[object.Key][]*waiter
}

// A waiter is a conditional write that waits for its verdict.
type waiter struct {
	*wire.Propose
	deadline time.Time
	answer   chan *wire.Decision

	// left is the time that it had when the present ballot began.
	left time.Duration
	// proposed says that its write has been in a proposal, and so may take effect.
	proposed bool
	// decided is the dot in its receipt, once a majority has that.
	decided *vclock.Dot
}

func (w *waiter) id() object.RequestID { return w.Write.Sibling.Stamp.Request }

// add queues a request, and reports whether the caller must start to serve its key.
func (q *queues) add(w *waiter) (first bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	waiting, served := q.waiting[w.Write.Key]
	q.waiting[w.Write.Key] = append(waiting, w)
	return !served
}

// take adds a key's queue to the requests that are still undecided. If that leaves none, the key is no longer served.
func (q *queues) take(key object.Key, undecided []*waiter) []*waiter {
	q.mu.Lock()
	defer q.mu.Unlock()
	undecided, q.waiting[key] = append(undecided, q.waiting[key]...), nil
	if len(undecided) == 0 {
		delete(q.waiting, key)
	}
	return undecided
}

// Propose has a conditional write decided, for its origin. It returns nil if the node stops first.
func (c *Coordinator) Propose(ctx context.Context, m *wire.Propose) wire.Message {
	w := &waiter{Propose: m, deadline: time.Now().Add(min(m.Left, maxLeft)), answer: make(chan *wire.Decision, 1)}
	first := c.queues.add(w)
	if first {
		c.cfg.Tasks.Go(func(ctx context.Context) { c.serveKey(ctx, m.Write.Key) })
	}
	select {
	case decision := <-w.answer:
		return decision
	case <-ctx.Done():
		return nil
	}
}

// serveKey runs one ballot after another, for as long as requests wait for a key.
func (c *Coordinator) serveKey(ctx context.Context, key object.Key) {
	var settled vclock.Time
	var pause time.Duration
	for waiting := c.queues.take(key, nil); len(waiting) > 0 && ctx.Err() == nil; waiting = c.queues.take(key, waiting) {
		start := time.Now()
		p := &proposer{self: c.baseEnv.self.ID, key: key, settled: settled, fits: c.cfg.Fits, requests: slices.Clone(waiting[:min(len(waiting), maxVerdicts)])}
		c.runBallot(ctx, p)
		settled = p.settled
		waiting = slices.DeleteFunc(waiting, func(w *waiter) bool { return w.conclude(p.failure, time.Now()) })
		if p.failure == nil || p.failure.Code != wire.Outbid {
			pause = 0
			continue
		}
		// Two proposers that went on at once could outbid each other for ever.
		pause = min(2*max(pause, time.Since(start), time.Millisecond), maxOutbidPause)
		tasks.Sleep(ctx, time.Duration(c.cfg.Random.Int64N(int64(pause))), nil)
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
	e := c.newEnv(time.Until(deadline))
	defer e.memory.Release()

	// A sweep has spread every proposal up to its mark that was ever applied. The others are void.
	swept := vclock.Time(e.state.Swept())
	p.settled, p.maxBytes = max(p.settled, swept), c.memory.Allow(&e.memory)
	for _, w := range p.requests {
		w.left = time.Until(w.deadline)
		if w.Write.Began <= swept {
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
		w.answer <- &wire.Decision{Verdict: cmp.Or(object.VerdictOf(*w.decided), object.Passed), Fence: w.decided.Time}
	case failure != nil && failure.Code != wire.Outbid:
		w.answer <- &wire.Decision{Refusal: failure, Proposed: w.proposed}
	case !now.Before(w.deadline):
		w.answer <- &wire.Decision{Refusal: wire.Refuse(wire.Busy, "too many conditional writes compete for the key"), Proposed: w.proposed}
	default:
		return false
	}
	return true
}
