package pbapi

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/internal/service"
)

const (
	firstPause, longestPause = 20 * time.Millisecond, 500 * time.Millisecond
	// shortestTry keeps a try that has no chance from hiding why the earlier ones failed.
	shortestTry = 100 * time.Millisecond
)

// A repeat says when a call may be made again.
type repeat bool

const (
	// always is for a call that has no second effect: a read, a change of properties, or a write that keeps its ID.
	always repeat = true
	// ifNotApplied is for any other write.
	ifNotApplied repeat = false
)

// repeatOf returns when a write with such an idempotency key, which may be empty, may be made again.
func repeatOf(idempotencyKey string) repeat {
	if idempotencyKey == "" {
		return ifNotApplied
	}
	return always
}

// timeoutOf returns a request's time. Riak's clients may ask for more than the service allows, and then get that much.
func timeoutOf(milliseconds uint32) time.Duration {
	return min(cmp.Or(time.Duration(milliseconds)*time.Millisecond, defaultTimeout), service.MaxTimeout)
}

func isTransient(kind service.Kind) bool {
	return kind == service.Unavailable || kind == service.Overloaded
}

// persist makes a call, which is told the time that is left, until it has a lasting answer or the
// time is up. Several of Riak's clients meet any error frame by sending the request again, with
// nothing to mark it as a repeat. Here a repeat is known to be safe, so it is better made here.
func (c *conn) persist(timeout time.Duration, when repeat, call func(left time.Duration) error) error {
	deadline, backoff := time.Now().Add(timeout), tasks.Backoff{Min: firstPause, Max: longestPause}
	mayHaveApplied := false
	for left := timeout; ; left = max(time.Until(deadline), time.Millisecond) {
		err := call(left)
		e, ok := errors.AsType[*service.Error](err)
		if !ok {
			return err
		}
		// A verdict on a condition holds for all tries. Any other error speaks only for its own.
		if e.Kind == service.ConditionFailed || e.Kind == service.Modified {
			return e
		}
		mayHaveApplied = mayHaveApplied || e.MayHaveApplied
		last := new(*e) // other requests may share e
		last.MayHaveApplied = mayHaveApplied
		if !isTransient(e.Kind) {
			return last
		}
		pause := backoff.Next()
		pause -= rand.N(pause / 2)
		if time.Until(deadline) < pause+shortestTry {
			last.Cause = "timeout: " + last.Cause
			return last
		}
		if mayHaveApplied && when == ifNotApplied || !c.pause(pause, mayHaveApplied) {
			return last
		}
	}
}

// pause waits between tries, and reports whether another should follow. None does once the client
// has gone, since it may have sent the request elsewhere. A node that stops wants it to do just
// that, unless a try may have taken effect.
func (c *conn) pause(length time.Duration, mayHaveApplied bool) bool {
	stopping := c.accepting.Done()
	if mayHaveApplied {
		stopping = nil
	}
	select {
	case <-time.After(length):
		return true
	case <-c.whileConnected().Done():
	case <-stopping:
	}
	return false
}
