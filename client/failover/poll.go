package failover

import (
	"context"
	"fmt"
	"time"
)

// A long poll looks at its node every so many patiences, and pings it if it has not been heard
// from for so many. Pings at the usual pace would be nearly all that an idle watch costs.
const pollLooksEvery, pollPingsAfter = 10, 30

// Poll is Try for a long poll, to which a node may rightly say nothing for as long as wait.
// A call's polls stay with one node until it fails, so that they share a connection.
func (c *Call) Poll(ctx context.Context, r Request, wait time.Duration) Answer {
	if c.last == nil || c.last.avoidUntil.Load() > c.pool.now() {
		c.last = c.pool.pick()
	}
	a := c.tryLast(ctx, r, &watchdog{wait: wait})
	if a.Err == nil {
		c.last.heard.Store(c.pool.now())
		c.patience = c.pool.cfg.Patience // or each frozen node, over the months of a watch, would double it for good
	}
	return a
}

// runPoll is run for a long poll. The polls that wait at one node share their pings.
func (w *watchdog) runPoll(ctx context.Context, patience time.Duration) error {
	for {
		pingDue := time.Duration(w.pool.now()-w.node.heard.Load()) >= pollPingsAfter*patience
		switch {
		case w.silence() >= w.wait+max(longestSilence, patience):
			return fmt.Errorf("it was silent for %s", w.silence().Round(time.Second))
		case !pingDue || len(w.pool.nodes) == 1:
		case w.frozen(ctx, patience) && w.silence() >= patience:
			return errFrozen
		case ctx.Err() == nil:
			w.node.heard.Store(w.pool.now())
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pollLooksEvery * patience):
		}
	}
}
