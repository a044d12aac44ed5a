package client

import (
	"context"
	"errors"
	"net/http"
	"time"
)

// A changeFunc computes a key's next value from those that it has.
type changeFunc = func(values []Value) (Value, error)

// Update reads a key, calls change with its values (none if it is not found), and
// replaces them with the result. No concurrent Update is lost. If change returns an
// error, Update writes nothing and returns that error.
//
// It may read again and call change again, so change should have no other effect than
// its result. At most one result is stored: that of the last call.
//
// In a last-write-wins bucket the write is a compare-and-swap, which needs a majority of
// the key's owners. Update starts again whenever another write has come first, until it
// succeeds or ctx ends. Calls for one key through one Client take turns.
//
// In a bucket with allow_mult, concurrent updates become siblings, which the next change
// is given to merge. Update starts again only if the key has too many of them.
func (c *Client) Update(ctx context.Context, key Key, change func(siblings []Value) (Value, error)) error {
	props, err := c.Props(ctx, key.Bucket)
	if err != nil {
		return notApplied(err)
	}
	if props["allow_mult"] == true && props["last_write_wins"] != true {
		return c.replaceAll(ctx, key, change)
	}
	turn := shortestTurn
	return c.untilFirst(ctx, func() attempt {
		end, err := c.turns.take(ctx, key.canonical(), turn)
		if err != nil {
			return attempt{err: &Error{action: "update " + key.String(), cause: err, outcome: ErrNotApplied}}
		}
		defer end()
		began := time.Now()
		a := c.readAndWrite(ctx, key, change, c.swap)
		turn = max(turn, 2*time.Since(began)) // so that a slow change gets a turn that it can finish in
		return a
	})
}

// swap stores a value only if the key is still as a read found it.
func (c *Client) swap(ctx context.Context, read Object, value Value) (err error) {
	if len(read.Values) == 0 {
		_, err = c.Create(ctx, read.Key, value)
	} else {
		_, err = c.CompareAndSwap(ctx, read.Key, read.ETag, value)
	}
	return err
}

// replaceAll reads a key, and replaces what it has found by a write with no condition.
func (c *Client) replaceAll(ctx context.Context, key Key, change changeFunc) error {
	return c.untilFirst(ctx, func() attempt { return c.readAndWrite(ctx, key, change, c.Replace) })
}

// An attempt is one read, and the write that was based on it.
type attempt struct {
	// context is that of the read.
	context string
	err     error
	// overtaken says that the write certainly had no effect, because of writes that the read had not seen.
	overtaken bool
}

func (c *Client) readAndWrite(ctx context.Context, key Key, change changeFunc, write func(context.Context, Object, Value) error) attempt {
	read, err := c.Get(ctx, key)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return attempt{err: notApplied(err)}
	}
	value, err := change(read.Values)
	if err != nil {
		return attempt{err: err}
	}
	err = write(ctx, read, value)
	e, failed := errors.AsType[*Error](err)
	tooManySiblings := failed && e.Status == http.StatusConflict && errors.Is(err, ErrNotApplied)
	return attempt{context: read.Context, err: err, overtaken: tooManySiblings || errors.Is(err, ErrConflict)}
}

// untilFirst makes attempts until one is not overtaken.
//
// It does not pause while the key is changing. The losers of a race hear of it together with
// the winner, and so start the next race level, whereas a pause would leave the key to the winner.
// Reads that keep finding the same are stale, as those with a low quorum can be. They are
// paced like any other failure, and given up as soon.
func (c *Client) untilFirst(ctx context.Context, try func() attempt) error {
	pacing, a := c.backend.Begin(), try()
	for a.overtaken {
		before := a
		a = try()
		switch {
		case !a.overtaken:
		case a.context != before.context:
			pacing.Progress()
		case !pacing.Retry(ctx):
			return a.err
		}
	}
	return a.err
}
