package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"strings"
	"time"

	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/internal/backend"
)

const (
	defaultHeartbeat = time.Minute
	maxHeartbeat     = 5 * time.Minute // the longest that a node lets a poll wait
)

// SinceNow takes the place of a cursor, to begin a watch with the next change.
const SinceNow = api.SinceNow

// ErrGone says that the feed can no longer tell what has changed since a cursor (Error.Status is 410).
// Discard what was built from the feed, and watch again without a cursor.
//
// Of a write it says, beside ErrUnknown, that an earlier try was dropped with its bucket. To repeat the write is no use.
var ErrGone = errors.New("the cursor is gone")

// ErrLostWrites says, beside ErrGone, that the cluster may no longer have all that the feed has
// told of: a member was removed by force, or most went back to old copies. The reader's copy may be the only one.
var ErrLostWrites = errors.New(api.LostWrites)

// ErrStalled says that a watch has got nowhere for Config.RetryFor. It goes on trying if its loop goes on.
var ErrStalled = errors.New("the watch has stalled")

// WatchOptions say where a watch begins, and what it yields.
type WatchOptions struct {
	// Since is the Cursor of earlier Changes, or SinceNow. Without it the watch begins with every key that exists.
	Since string
	// Prefix keeps only the keys that start with it.
	Prefix string
	// PageSize is the most events in one Changes; 0 leaves that to the node.
	PageSize int
	// Heartbeat (default 1m, at most 5m) is how often an idle watch yields Changes without events, for
	// their Cursor and AsOf. Each costs a request to every node. Events never wait for it.
	Heartbeat time.Duration
}

// Changes are some events, and the place in the feed that they lead to.
type Changes struct {
	Events []Event
	// Cursor is text from which a watch can go on, through any node. Store it only after applying Events.
	Cursor string
	// CaughtUp says that nothing more was waiting.
	CaughtUp bool
	// AsOf says that the watch has now yielded every change that was acknowledged before
	// it, by the nodes' clocks. It is zero until the watch first catches up.
	AsOf time.Time
}

// An Event is the present state of a key that has changed.
type Event struct {
	// Object is what Get would return.
	Object
	// Data is what Fetch would return, less the Context, if the key holds a data type. Otherwise it is zero.
	Data Data
}

// Deleted reports whether the key has no value: it was deleted, or has expired.
func (e Event) Deleted() bool { return len(e.Values) == 0 }

// Watch follows a bucket that has the property "changes". Applying the events in order gives an exact
// copy of it. A key never goes back in time, but may skip a state or come twice with the same one.
// Expiry need not bring an event, so a reader must heed [Value.Expires] itself.
//
// The first Changes come at once, even if they have no events. When a node fails, the watch goes on
// through another. An error is the last thing that it yields, unless that matches ErrStalled.
// It fetches nothing while the body of the loop runs, so a slow loop costs the nodes nothing.
func (c *Client) Watch(ctx context.Context, bucket Bucket, options WatchOptions) iter.Seq2[Changes, error] {
	action := "watch " + bucket.String()
	return func(yield func(Changes, error) bool) {
		if err := options.check(bucket); err != nil {
			yield(Changes{}, &Error{action: action, cause: err})
			return
		}
		// The first poll does not wait. With SinceNow, one that broke off would lose the changes made meanwhile.
		follow := backend.Follow{Scope: bucket.scope(), Since: options.Since, Prefix: options.Prefix, PageSize: options.PageSize}
		call := c.backend.Begin()
		for {
			page, failure := call.Changes(ctx, follow)
			if failure == nil {
				if !yield(decodeChanges(bucket, page), nil) {
					return
				}
				call.Progress()
				follow.Since, follow.Wait = page.Cursor, api.NextWait(page.CaughtUp, cmp.Or(options.Heartbeat, defaultHeartbeat))
				failure = interruption(ctx)
			}
			if failure == nil {
				continue
			}
			follow.Wait = 0 // or a wait in good health would count as part of the failure
			if failure.Transient && call.Retry(ctx) {
				continue
			}
			err := watchError(ctx, action, *failure)
			if !yield(Changes{}, err) || !errors.Is(err, ErrStalled) {
				return
			}
			call.Progress()
		}
	}
}

func (o WatchOptions) check(bucket Bucket) error {
	switch {
	case bucket.Name == "":
		return errNoBucket
	case o.PageSize < 0 || o.Heartbeat < 0:
		return errors.New("neither PageSize nor Heartbeat may be negative")
	case o.Heartbeat > maxHeartbeat:
		return fmt.Errorf("the Heartbeat is %v; it may be at most %v", o.Heartbeat, maxHeartbeat)
	}
	return nil
}

// interruption is nil until ctx has ended. A node in the same process may answer even then.
func interruption(ctx context.Context) *backend.Failure {
	if ctx.Err() == nil {
		return nil
	}
	return &backend.Failure{Cause: ctx.Err()}
}

func watchError(ctx context.Context, action string, f backend.Failure) error {
	switch {
	case f.Status == http.StatusGone:
		if rest, lost := strings.CutPrefix(f.Cause.Error(), api.LostWrites); lost {
			f.Cause = fmt.Errorf("%w%s", ErrLostWrites, rest)
		}
		f.Cause = fmt.Errorf("%w: %w", ErrGone, f.Cause)
	case f.Transient && ctx.Err() == nil:
		f.Cause = fmt.Errorf("%w: %w", ErrStalled, f.Cause)
	}
	h := history{last: f}
	h.interrupt(ctx.Err())
	return h.err(action, false)
}

func decodeChanges(bucket Bucket, page api.Changes) Changes {
	changes := Changes{Cursor: page.Cursor, CaughtUp: page.CaughtUp, AsOf: page.AsOf}
	for _, e := range page.Changes {
		event := Event{Object: Object{Key: bucket.Key(string(e.Key)), Context: e.Context, ETag: e.ETag}}
		for _, s := range e.Siblings {
			event.Values = append(event.Values, decodeValue(s))
		}
		if e.Data != nil {
			event.Data = decodeData(event.Key, api.Result{Data: e.Data})
		}
		changes.Events = append(changes.Events, event)
	}
	return changes
}
