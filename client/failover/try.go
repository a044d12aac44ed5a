package failover

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptrace"
	"slices"
	"sync/atomic"
	"time"

	"github.com/kvd/kvd/httpapi/api"
)

// longestSilence ends a try even if the node answers pings: a single connection can die unnoticed.
// A node gives up on a request well before this.
const longestSilence = 20 * time.Second

// maxCauseBytes cuts short the body of a failure, in which a proxy may send anything.
const maxCauseBytes = 1 << 10

// maxTrustedLength is the most room that is made for a body before it arrives.
const maxTrustedLength = 64 << 20

// maxUnwatchedBytes is the largest body whose progress is not watched, since it is read all at once.
// net/http sends a body in one write with the headers only if it knows the type of its reader.
const maxUnwatchedBytes = 4 << 10

// ErrNoAnswer is wrapped by the Err of every Answer.
var ErrNoAnswer = errors.New("no answer")

var errFrozen = errors.New("it does not answer a ping either")

// A Request can be sent any number of times.
type Request struct {
	Method string
	// Path is already escaped, and has the query.
	Path   string
	Header http.Header
	Body   []byte
	// Stream, if set, is given the body of a 200 as it arrives. Its owner bounds
	// the wait, since such an answer may be silent for long.
	Stream func(io.Reader) error
}

// An Answer is what came of one try.
type Answer struct {
	// Node is the URL that was tried.
	Node string
	// Err says why there is no whole response.
	Err    error
	Status int
	Header http.Header
	Body   []byte
	// Unheard says that a copy of the request may have reached the node without its answer being
	// heard. That can be so beside a response, since net/http repeats some requests by itself.
	Unheard bool
	// Untried says that the call has failed fewer times than there are nodes, so another is worth asking.
	Untried bool
}

// Try sends the request to one node, and gives up on it if it is frozen.
//
// A node that is cut off from its peers still answers pings. While there is another to turn to, it is asked
// to give up by itself, so that its answer still says what became of a write, and no two tries overlap.
func (c *Call) Try(ctx context.Context, r Request) Answer {
	c.last = c.pick()
	impatient := c.untried() && !c.overtime && r.Stream == nil && c.pool.hasOther(c.last)
	return c.tryLast(ctx, r, &watchdog{impatient: impatient})
}

// untried reports whether some node will not have had a try even if the present one fails.
func (c *Call) untried() bool { return c.failures+1 < len(c.pool.nodes) }

// tryLast is Try, for the node c.last. It completes the watchdog.
func (c *Call) tryLast(ctx context.Context, r Request, w *watchdog) Answer {
	began := time.Now()
	c.hurried = slices.DeleteFunc(c.hurried, func(n *node) bool { return n == c.last })
	ctx, cancel := context.WithCancelCause(ctx)
	w.pool, w.node = c.pool, c.last
	w.markActive()
	awaitWatchdog := func() {}
	if r.Stream == nil {
		awaitWatchdog = w.start(ctx, c.patience, cancel)
	}

	var dialed atomic.Bool
	var connections atomic.Int32
	a := w.send(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) { dialed.Store(true) },
		GotConn: func(httptrace.GotConnInfo) { connections.Add(1) },
	}), r)
	cause := context.Cause(ctx)
	cancel(nil)
	awaitWatchdog()

	a.Node, a.Unheard, a.Untried = c.last.redacted, connections.Load() > 1, c.untried()
	if a.Err != nil {
		// A request that got no connection was never sent. But a custom transport may
		// report no events at all, so that counts as proof only if it reported dialing.
		a.Unheard = connections.Load() > 0 || !dialed.Load()
		a.Err = fmt.Errorf("%w from %s: %w", ErrNoAnswer, a.Node, cmp.Or(cause, a.Err))
	}
	if w.impatient && a.Err == nil && time.Since(began) >= c.pool.cfg.Patience {
		c.hurried = append(c.hurried, c.last)
	}
	if errors.Is(cause, errFrozen) {
		c.patience = min(2*c.patience, longestSilence) // all nodes may be slow, rather than this one frozen
	}
	return a
}

// A watchdog tells a node that is busy with a request from one that is frozen.
type watchdog struct {
	pool       *Pool
	node       *node
	lastActive atomic.Int64  // when bytes last moved, by Pool.now
	wait       time.Duration // of a long poll; otherwise 0
	// impatient asks the node to fail the request if it is cut off.
	impatient bool
}

func (w *watchdog) markActive() { w.lastActive.Store(w.pool.now()) }

func (w *watchdog) silence() time.Duration { return time.Duration(w.pool.now() - w.lastActive.Load()) }

// start calls giveUp if there is reason to. Most tries end before that takes a goroutine.
// Once ctx has ended, await must be called.
func (w *watchdog) start(ctx context.Context, patience time.Duration, giveUp func(error)) (await func()) {
	done := make(chan struct{})
	timer := time.AfterFunc(patience, func() {
		defer close(done)
		if w.wait > patience {
			giveUp(w.runPoll(ctx, patience))
			return
		}
		giveUp(w.run(ctx, patience))
	})
	return func() {
		if !timer.Stop() {
			<-done
		}
	}
}

// run returns the reason to give up, or nil once ctx has ended.
func (w *watchdog) run(ctx context.Context, patience time.Duration) error {
	for {
		switch {
		case w.silence() >= max(longestSilence, patience):
			return fmt.Errorf("it was silent for %s", w.silence().Round(time.Second))
		case w.silence() >= patience && len(w.pool.nodes) > 1 && w.frozen(ctx, patience) && w.silence() >= patience:
			return errFrozen
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(patience):
		}
	}
}

// frozen reports whether a ping goes unanswered. A refused ping does not count, because
// a node that is stopping refuses connections while it finishes its last requests.
func (w *watchdog) frozen(ctx context.Context, patience time.Duration) bool {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, errFrozen)
	defer cancel()
	pinger := watchdog{pool: w.pool, node: w.node}
	return pinger.send(ctx, Request{Method: http.MethodGet, Path: "/ping"}).Err != nil && errors.Is(context.Cause(ctx), errFrozen)
}

func (w *watchdog) send(ctx context.Context, r Request) Answer {
	req, err := http.NewRequestWithContext(ctx, r.Method, w.node.base+r.Path, nil)
	if err != nil {
		return Answer{Err: err}
	}
	maps.Copy(req.Header, r.Header)
	w.pool.cfg.Access.Sign(req.Header)
	if w.impatient {
		req.Header[api.PatienceHeader] = []string{w.pool.patienceHeader}
	}
	if len(r.Body) > 0 {
		body := func() io.ReadCloser {
			if len(r.Body) <= maxUnwatchedBytes {
				return io.NopCloser(bytes.NewReader(r.Body))
			}
			return io.NopCloser(activityReader{bytes.NewReader(r.Body), w})
		}
		req.Body, req.ContentLength = body(), int64(len(r.Body))
		req.GetBody = func() (io.ReadCloser, error) { return body(), nil }
	}
	resp, err := w.pool.cfg.HTTP.Do(req)
	if err != nil {
		return Answer{Err: cmp.Or(errors.Unwrap(err), err)}
	}
	defer func() { _ = resp.Body.Close() }()
	a := Answer{Status: resp.StatusCode, Header: resp.Header}
	switch {
	case r.Stream != nil && a.Status == http.StatusOK:
		a.Err = r.Stream(resp.Body)
	case a.Status > http.StatusMultipleChoices:
		a.Body, a.Err = io.ReadAll(io.LimitReader(resp.Body, maxCauseBytes))
	default:
		body := bytes.NewBuffer(make([]byte, 0, min(max(resp.ContentLength, 0), maxTrustedLength)+bytes.MinRead))
		_, a.Err = body.ReadFrom(activityReader{resp.Body, w})
		a.Body = body.Bytes()
	}
	if NeedsHTTPS(a.Status, a.Body) {
		a.Err = nil // net/http hangs up with the request unread, which may reset the connection
	}
	return a
}

type activityReader struct {
	from     io.Reader
	watchdog *watchdog
}

func (r activityReader) Read(p []byte) (int, error) {
	defer r.watchdog.markActive()
	return r.from.Read(p)
}
