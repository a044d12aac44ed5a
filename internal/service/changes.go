package service

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/kvd/kvd/coordinator"
	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
)

const (
	// MaxWait is the longest that one call waits for a change.
	MaxWait = 5 * time.Minute
	// SinceNow takes the place of a cursor, to begin with the next change.
	SinceNow = "now"

	defaultChanges = 1000
	// stuckPause is how long a reader rests while a member is not ready for it.
	stuckPause = 20 * time.Millisecond
)

// A Follow asks for a bucket's next changes.
type Follow struct {
	Type, Bucket string
	// Prefix narrows the feed to the keys that start with it.
	Prefix string
	// Since is a cursor, SinceNow, or empty to begin with every key that exists.
	Since string
	// Wait is how long to wait if there is no change.
	Wait time.Duration
	// MaxResults bounds the changes of the answer, which may have fewer. 0 asks for the default.
	MaxResults int
}

// A Change is a key's present state. It has no Values if the key is deleted or has expired.
type Change struct {
	Key string
	Found
}

// Changes is one answer of a feed. It has each key once.
type Changes struct {
	Changes []Change
	Cursor  string
	// CaughtUp says that nothing more was waiting.
	CaughtUp bool
	// AsOf is a time before which the reader now has every change that a majority acknowledged. It is zero until it first catches up.
	AsOf time.Time
}

// Changes returns as soon as there is a change, and otherwise once it has waited, or the node stops taking requests.
// It fails with Gone if the reader may have missed one.
func (r *Request) Changes(ctx context.Context, f Follow) (Changes, error) {
	follow, err := r.prepareFollow(f)
	if err != nil {
		return Changes{}, err
	}
	s, deadline := r.service, time.Now().Add(f.Wait)
	ctx, cancel := context.WithDeadline(ctx, deadline.Add(2*follow.Timeout))
	defer cancel()
	for {
		follow.Wait, follow.Interrupt = time.Until(deadline), s.cfg.Gate.Closing()
		stopped := s.cfg.Cluster.Ready()
		var step coordinator.Step
		if stopped == nil {
			step, err = callCoordinator(ctx, s, Watch, follow.ID, s.cfg.Coordinator.Changes, follow)
			if err != nil {
				return Changes{}, AsError(err)
			}
			follow.From, follow.FromNow = step.Next, follow.FromNow && step.Next.Epoch == 0
		}
		if f.Since == "" { // the reader has nothing to delete
			step.Changes = slices.DeleteFunc(step.Changes, func(c coordinator.Change) bool { return len(c.Values) == 0 })
		}
		overdue := time.Since(deadline) >= follow.Timeout || ctx.Err() != nil
		switch {
		case len(step.Changes) > 0 || step.CaughtUp && !time.Now().Before(deadline):
		case stopped != nil && follow.From.Epoch == 0:
			return Changes{}, NotReady(stopped)
		case overdue && (step.Stuck || follow.From.Epoch == 0):
			return Changes{}, refuse(Unavailable, "too few members are ready to serve the feed; try again shortly")
		case stopped == nil && !overdue:
			if step.Stuck {
				tasks.Sleep(ctx, stuckPause, nil)
			}
			continue
		}
		return r.answer(follow, step)
	}
}

// prepareFollow makes the checks of a feed's reader.
func (r *Request) prepareFollow(f Follow) (follow coordinator.Follow, err error) {
	key := KeyOf(f.Type, f.Bucket, cmp.Or(f.Prefix, "-"))
	if err := key.Validate(); err != nil {
		return follow, badInput("%v", err)
	}
	if err := r.caller.Authorize(ReadHere, key); err != nil {
		return follow, err
	}
	switch {
	case f.MaxResults < 0:
		return follow, badInput("the parameter max_results is %d; it must be a positive integer", f.MaxResults)
	case f.Wait < 0 || f.Wait > MaxWait:
		return follow, badInput("the parameter wait must be from 0 to %.0f seconds", MaxWait.Seconds())
	}
	follow = coordinator.Follow{
		Bucket: key.Scope(), Prefix: f.Prefix, FromNow: f.Since == SinceNow, ID: r.takeID(), Limit: min(cmp.Or(f.MaxResults, defaultChanges), wire.MaxChanges),
	}
	if err := r.service.CheckType(key.Type); err != nil {
		return follow, err
	}
	follow.Newest = func() bool {
		p, _ := r.service.props(key.Type, key.Bucket) // types are never deleted
		return p.settings().lastWriteWins
	}
	follow.Timeout, err = CheckTimeout(0)
	if err == nil && f.Since != "" && !follow.FromNow {
		follow.From, err = parseCursor(f.Since, follow.Bucket, f.Prefix)
	}
	return follow, err
}

func (r *Request) answer(f coordinator.Follow, step coordinator.Step) (Changes, error) {
	answer := Changes{Changes: make([]Change, len(step.Changes)), Cursor: cursor(f.From, f.Bucket, f.Prefix), CaughtUp: step.CaughtUp}
	if f.From.AsOf != 0 {
		answer.AsOf = f.From.AsOf.Wall()
	}
	size := 0
	for i, c := range step.Changes {
		answer.Changes[i] = Change{c.Key.Name, foundOf(c.Key, c.Result)}
		size += len(c.Key.Name) + object.Object{Siblings: c.Values}.Size()
	}
	if err := r.Hold(int64(size)); err != nil {
		return Changes{}, err
	}
	return answer, nil
}
