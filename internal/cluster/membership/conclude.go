package membership

import (
	"context"
	"time"

	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/ring"
)

// concludeAfter is how long a voter waits, at least, to hear whether a change that it accepted was chosen.
const concludeAfter = 3 * time.Second

// Conclude finishes the rounds that their proposers have left open, until ctx ends. A
// state may have been chosen that no member knows of: its proposer may have crashed,
// or be the very node that it removes.
func (c *Consensus) Conclude(ctx context.Context) {
	for ctx.Err() == nil {
		state, superseded := c.Watch()
		if !c.hasAccepted(ctx, state) {
			select {
			case <-c.voted:
			case <-ctx.Done():
			}
		} else if tasks.Sleep(ctx, concludeAfter+c.upTo(concludeAfter), superseded) && c.State() == state {
			try, cancel := context.WithTimeout(ctx, concludeAfter)
			_, err := c.Propose(try, func(now *ring.State) (*ring.State, error) { return now, nil })
			cancel()
			if err == nil && c.State() == state {
				// A majority has accepted nothing, so nothing has been chosen.
				tasks.Sleep(ctx, time.Hour, c.voted)
			}
		}
	}
}

// hasAccepted reports whether this node has voted for a successor of state.
func (c *Consensus) hasAccepted(ctx context.Context, state *ring.State) (accepted bool) {
	_ = c.storing.Do(ctx, func() error { // fails only with ctx
		accepted = c.acceptor.acceptedAfter(state)
		return nil
	})
	return accepted
}
