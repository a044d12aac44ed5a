package coordinator

import (
	"context"
	"maps"
	"time"

	"github.com/kvd/kvd/internal/cluster/peer"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/vclock"
)

const (
	// passEvery is how often a reader that has news makes a pass. Between those it hears only the members that have news.
	passEvery = time.Second
	// maxPollWait bounds the delay that an unnoticed loss of messages can cause. It is a reader's usual heartbeat, so it adds no round to that.
	maxPollWait = time.Minute
	// maxFeedSteps is how many passes, and how many steps' reads, run at once.
	maxFeedSteps = 16
)

// A Follow asks for one step of a feed.
type Follow struct {
	Bucket ring.Scope
	Prefix string
	From   Bookmark
	// FromNow has a new reader leap over all that exists. The step returns a zero Bookmark if it cannot do so yet.
	FromNow bool
	// Newest returns what Read.Newest now is for the bucket.
	Newest func() bool
	// Limit bounds the keys of the step, and must be positive.
	Limit int
	// Wait is how long the step may wait for news, unless Interrupt is closed.
	Wait      time.Duration
	Interrupt <-chan struct{}

	ID object.RequestID
	// Timeout bounds each exchange with the members.
	Timeout time.Duration
}

// A Step may have no changes, and yet not be CaughtUp.
type Step struct {
	Changes []Change
	Next    Bookmark
	// CaughtUp says that nothing more was waiting. Stuck says that something was, and could not be had yet.
	CaughtUp, Stuck bool
}

// A Change is a key's present state.
type Change struct {
	Key object.Key
	Result
}

// Changes takes one step. It fails with Gone if the reader may have missed a change.
func (c *Coordinator) Changes(ctx context.Context, f Follow) (Step, error) {
	state, superseded := c.cfg.Watch()
	from, err := c.resume(ctx, f, state)
	if err != nil || from.Epoch > state.Epoch() {
		return Step{Next: f.From, Stuck: true}, err
	}
	began, err := c.begin(ctx, time.Now().Add(f.Timeout))
	if err != nil {
		return Step{}, err
	}
	c.cfg.Clock.End(began) // a poll carries no object, and must not hold up a sweep
	p := &poll{places: from.Places, rewound: len(from.Rewound) > 0, turn: c.cfg.Random.IntN(state.Size()), ask: wire.GetChanges{
		Request: f.ID, Epoch: from.Epoch, Bucket: f.Bucket, Prefix: f.Prefix, Complete: from.Complete, Whole: from.Whole, Limit: f.Limit,
	}}
	limit := f.Timeout
	switch {
	case f.FromNow:
		p.ask.Limit = 0
	case f.Wait > 0 && began < from.AsOf.Add(passEvery):
		limit = min(f.Wait, maxPollWait)
		p.ask.Wait, p.ask.Ticket = limit+resendAfter, c.cfg.Random.Uint64()
	}
	e := c.newEnv(time.Now().Add(limit))
	e.state = state
	if !c.runPoll(ctx, e, p, f, superseded) {
		return Step{Next: f.From}, nil
	}
	if p.failure != nil {
		return Step{}, errorOf(p.failure)
	}
	if err := from.checkRewound(p); err != nil {
		return Step{}, err
	}
	step, passed, err := c.deliver(ctx, f, from, p)
	if err != nil {
		return Step{}, err
	}
	p.conclude(&step, passed, began)
	switch {
	case f.FromNow && !step.CaughtUp:
		return Step{Stuck: true}, nil
	case f.FromNow:
		step.Next.Skipped = c.cfg.Clock.Now()
	}
	return step, nil
}

// resume returns the reader's bookmark as of a state. If this node is behind that, it only tries to catch up.
func (c *Coordinator) resume(ctx context.Context, f Follow, state *ring.State) (Bookmark, error) {
	from, feed := f.From, state.Feed(f.Bucket)
	switch {
	case from.Epoch == 0 && !feed.On:
		return from, &Error{Reason: NoFeed, Cause: `the bucket has no change feed; set its property "changes" to true`}
	case from.Epoch == 0:
		from = Bookmark{Cluster: state.Cluster(), Complete: vclock.Time(state.Spread()), Newest: f.Newest()}
	case from.Cluster != state.Cluster():
		return from, &Error{Reason: NoFeed, Cause: "the cursor comes from another cluster"}
	case from.Epoch > state.Epoch():
		// Usually this node is behind, and a reply makes it fetch that epoch. But the whole cluster may have gone back.
		_, err := c.askIfRewound(ctx, state, from)
		return from, err
	case from.knowsStranger(state):
		return from, errRewound()
	case feed.LastLoss > from.Epoch:
		return from, errLost("a member has been removed by force")
	case !feed.On || feed.Since > from.Epoch:
		return from, c.errGap(ctx, state, from, "the bucket has been dropped, or its feed turned off, since the cursor was given")
	case from.Newest != f.Newest():
		return from, c.errGap(ctx, state, from, "the bucket's allow_mult or last_write_wins has changed since the cursor was given")
	case !feed.Continues(from.Epoch, int64(from.Complete)):
		return from, c.errGap(ctx, state, from, "the cursor is older than the bucket's changes_retention")
	}
	from.Epoch, from.Places = state.Epoch(), maps.Clone(from.Places)
	maps.DeleteFunc(from.Places, func(id ring.NodeID, _ wire.Place) bool {
		_, member := state.Member(id)
		return !member
	})
	return from, nil
}

// errGap has a reader discard its copy. So it first finds out whether that may be the only one.
func (c *Coordinator) errGap(ctx context.Context, state *ring.State, from Bookmark, cause string) error {
	switch heardMost, err := c.askIfRewound(ctx, state, from); {
	case err != nil:
		return err
	case !heardMost:
		return &Error{Reason: Unavailable, Cause: "too few members answer to tell what has become of the cursor; try again shortly"}
	}
	return &Error{Reason: Gone, Cause: cause + "; begin again without one"}
}

// runPoll is drive for a machine that mostly waits, and so must not tick. It reports whether the poll
// has ended by itself. If not, the step has to start again, as its premises or its messages may be lost.
func (c *Coordinator) runPoll(ctx context.Context, e *env, p *poll, f Follow, superseded <-chan struct{}) bool {
	var reconnected <-chan struct{}
	if p.waits() {
		reconnected = c.cfg.Hub.Reconnected()
	} else {
		if c.passes.Acquire(ctx, 1) != nil {
			return false
		}
		defer c.passes.Release(1)
	}
	box := c.cfg.Hub.Open(mailboxRoom + e.state.Size())
	defer box.Close()
	defer func() {
		p.giveUp(e)
		c.perform(ctx, e, box)
	}()
	for reply := (peer.Reply{}); !c.advance(ctx, e, p, box, reply); c.refresh(ctx, e) {
		box.WakeAfter(p.due(e) - e.elapsed)
		reply = peer.Reply{}
		select {
		case reply = <-box.Replies():
		case <-superseded:
			var state *ring.State
			state, superseded = c.cfg.Watch()
			if p.outdated(state) || f.From.Epoch != 0 && f.From.Newest != f.Newest() {
				return false
			}
		case <-reconnected:
			return false
		case <-f.Interrupt:
			return false
		case <-ctx.Done():
			return false
		}
	}
	return true
}
