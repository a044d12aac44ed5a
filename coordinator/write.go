package coordinator

import (
	"context"
	"sync"
	"time"

	"github.com/kvd/kvd/vclock"
)

// Put writes or deletes a key.
func (c *Coordinator) Put(ctx context.Context, w Write) (Ack, error) {
	deadline := time.Now().Add(w.Timeout)
	began, err := c.beginWrite(ctx, &w, deadline)
	if err != nil {
		return Ack{}, err
	}
	defer c.cfg.Clock.End(began)
	if err := c.observeContext(&w); err != nil {
		return Ack{}, err
	}
	if w.Condition != nil {
		return c.putIf(ctx, newConditionalPut(w, began), deadline)
	}
	if w.Agreed {
		return c.putAgreed(ctx, w, began, deadline)
	}
	e, p := c.startPut(w, began, deadline)
	c.drive(ctx, e, p)
	return c.endPut(ctx, &w, e, p)
}

// PutAll is a concurrent Put of each write, whose outcome goes to done, from any goroutine. The
// writes share the caller's goroutine, except those that need agreement or have to wait for this node.
func (c *Coordinator) PutAll(ctx context.Context, writes []Write, done func(i int, ack Ack, err error)) {
	var apart sync.WaitGroup
	defer apart.Wait()
	start, jobs := time.Now(), make([]job, 0, len(writes))
	for i := range writes {
		w := &writes[i]
		began, ok := c.tryBeginPlain(w)
		if !ok {
			apart.Go(func() {
				ack, err := c.Put(ctx, *w)
				done(i, ack, err)
			})
			continue
		}
		e, p := c.startPut(*w, began, start.Add(w.Timeout))
		end := func() {
			ack, err := c.endPut(ctx, w, e, p)
			c.cfg.Clock.End(began)
			done(i, ack, err)
		}
		jobs = append(jobs, job{e, p, func() {
			if p.needsAgreement() || e.startsAgain(w.Key, p.err) {
				apart.Go(end)
			} else {
				end()
			}
		}})
	}
	c.driveAll(ctx, jobs, &apart)
}

// tryBeginPlain begins a write, unless it needs agreement, or Put would wait or fail before it started a machine.
func (c *Coordinator) tryBeginPlain(w *Write) (began vclock.Time, ok bool) {
	if w.Condition != nil || w.Agreed {
		return 0, false
	}
	if began, ok = c.cfg.Clock.TryBegin(); ok && c.observeContext(w) != nil {
		c.cfg.Clock.End(began)
		return 0, false
	}
	return began, ok
}

// beginWrite is begin, with the trust in the clock that a write needs.
func (c *Coordinator) beginWrite(ctx context.Context, w *Write, deadline time.Time) (vclock.Time, error) {
	// Stamped by a clock that is behind, such a write would be acknowledged and never seen.
	if doubted, _ := c.cfg.Clock.Doubt(); doubted && (w.LastWriteWins || w.TTL > 0) {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline)
		defer cancel()
		if err := c.cfg.Clock.AwaitTrust(ctx); err != nil {
			return 0, &Error{Reason: Unavailable, Cause: "cannot stamp the write: " + err.Error()}
		}
	}
	return c.begin(ctx, deadline)
}

func (c *Coordinator) observeContext(w *Write) error {
	if w.Context == nil {
		return nil
	}
	if err := c.cfg.Clock.Observe(w.Context.Latest()); err != nil {
		return &Error{Reason: BadContext, Cause: "the context is from the future: " + err.Error()}
	}
	return nil
}

// startPut returns the machine of a plain write, which must be driven and then given to endPut.
func (c *Coordinator) startPut(w Write, began vclock.Time, deadline time.Time) (*env, *put) {
	e := c.newEnvFor(w.Key, deadline)
	w.generation = e.generation
	p := newPut(w, began, vclock.Actor(c.cfg.Random.Uint64()))
	if p.lookup != nil {
		p.lookup.ask.MaxBytes = c.memory.Allow(&e.memory)
	}
	return e, p
}

func (c *Coordinator) endPut(ctx context.Context, w *Write, e *env, p *put) (Ack, error) {
	e.memory.Release()
	switch {
	case p.err == nil:
		return p.ack, nil
	case p.needsAgreement():
		return c.putAgreed(ctx, *w, p.write.Began, e.deadline)
	case e.startsAgain(w.Key, p.err):
		e, p = c.startPut(*w, p.write.Began, e.deadline)
		c.drive(ctx, e, p)
		return c.endPut(ctx, w, e, p)
	}
	return Ack{}, p.err
}

// needsAgreement reports whether a finished put has met a data type's value, and changed nothing.
func (p *put) needsAgreement() bool {
	return p.err != nil && p.err.Reason == needsAgreement && !p.err.MayHaveApplied
}
