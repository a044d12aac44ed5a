package membership

import (
	"context"
	"time"

	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/ring"
)

// concludeAfter is how long a voter waits, at least, to hear what came of a state that it accepted.
const concludeAfter = 3 * time.Second

// Conclude finishes the rounds that their proposers have left open, until ctx ends. A
// state may have been chosen that no member knows of: its proposer may have crashed,
// or be the very node that it removes.
func (k *Keeper) Conclude(ctx context.Context) {
	for ctx.Err() == nil {
		state, superseded := k.Watch()
		if !k.hasAccepted(ctx, state) {
			select {
			case <-k.voted:
			case <-ctx.Done():
			}
		} else if tasks.Sleep(ctx, concludeAfter+k.upTo(concludeAfter), superseded) && k.State() == state {
			try, cancel := context.WithTimeout(ctx, concludeAfter)
			_, err := k.Propose(try, func(now *ring.State) (*ring.State, error) { return now, nil })
			cancel()
			if err == nil && k.State() == state {
				// A majority has accepted nothing, so nothing has been chosen.
				tasks.Sleep(ctx, time.Hour, k.voted)
			}
		}
	}
}

// hasAccepted reports whether this node has voted for a successor of state.
func (k *Keeper) hasAccepted(ctx context.Context, state *ring.State) (accepted bool) {
	_ = k.storing.Do(ctx, func() error { // fails only with ctx
		accepted = k.acceptor.acceptedAfter(state)
		return nil
	})
	return accepted
}
