package remote

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/kvd/kvd/client/failover"
)

// probeTimeout is how long a node has to say whether it is ready. It takes up to 1.5 s to find that it is not.
const probeTimeout = 2 * time.Second

// A Node is the HTTP API at the first of some URLs that works. It keeps to that one for
// as long as it answers. With several URLs it is not safe for concurrent use.
type Node struct {
	http *http.Client
	all  []*endpoint
	// The endpoint is where the last call went.
	*endpoint
	// chosen says that the next call goes there too.
	chosen bool
}

// An endpoint is one URL.
type endpoint struct {
	redacted string
	pool     *failover.Pool
}

// String returns the URL, without any password.
func (e *endpoint) String() string { return e.redacted }

// At returns the node at a URL, or at a bare HOST:PORT. Nothing is sent yet.
func At(address string, access failover.Access) (*Node, error) {
	return Among([]string{address}, access)
}

// Among is At for one or more nodes of a cluster.
func Among(addresses []string, access failover.Access) (*Node, error) {
	n := &Node{http: access.HTTPClient()}
	for _, address := range addresses {
		base, err := access.Locate(address)
		if err != nil {
			return nil, err
		}
		// A pool of one, with a single try for each call: only call knows what may be sent twice.
		pool, err := failover.New(failover.Config{URLs: []string{address}, HTTP: n.http, Access: access, Patience: changeTimeout})
		if err != nil {
			return nil, err
		}
		n.all = append(n.all, &endpoint{base.Redacted(), pool})
	}
	n.endpoint = n.all[0]
	return n, nil
}

// Close releases the connections.
func (n *Node) Close() { n.http.CloseIdleConnections() }

// call turns to another node if one is down or cannot serve, unless a change may have been made.
func call[T any](ctx context.Context, n *Node, timeout time.Duration, method, path string, body []byte) (answer T, err error) {
	if len(n.all) == 1 {
		return callOne[T](ctx, n.endpoint, timeout, method, path, body)
	}
	var failures []error
	for left := slices.Clone(n.all); len(left) > 0 && ctx.Err() == nil; {
		if !n.chosen {
			best, silences := choose(ctx, left)
			if best == nil {
				failures = append(failures, silences...)
				break
			}
			n.endpoint = best
		}
		answer, err = callOne[T](ctx, n.endpoint, timeout, method, path, body)
		failed, _ := errors.AsType[Error](err)
		n.chosen = err == nil || failed.Status != 0 && !failover.Transient(failed.Status)
		if n.chosen || method != http.MethodGet && !failed.Refused {
			return answer, err
		}
		if failed.Status != 0 {
			err = fmt.Errorf("%s: %w", n.endpoint, err)
		}
		failures = append(failures, err)
		left = slices.DeleteFunc(left, func(e *endpoint) bool { return e == n.endpoint })
	}
	return answer, Error{error: errors.Join(append(failures, context.Cause(ctx))...), Refused: true}
}

// choose returns the first node that is ready, or else the first that answers at all, since
// it can say what is wrong. All are asked at once, so that frozen ones cost one wait together.
func choose(ctx context.Context, nodes []*endpoint) (best *endpoint, silences []error) {
	ctx, cancel := context.WithTimeoutCause(ctx, probeTimeout, fmt.Errorf("it was silent for %s", probeTimeout))
	var probing sync.WaitGroup
	defer probing.Wait()
	defer cancel()
	answers := make([]chan failover.Answer, len(nodes))
	for i, e := range nodes {
		answers[i] = make(chan failover.Answer, 1)
		probing.Go(func() {
			answers[i] <- e.pool.Begin().Try(ctx, failover.Request{Method: http.MethodGet, Path: "/readyz"})
		})
	}
	for i, e := range nodes {
		switch a := <-answers[i]; {
		case a.Err != nil:
			silences = append(silences, a.Err)
		case a.Status == http.StatusOK:
			return e, nil
		case best == nil:
			best = e
		}
	}
	return best, silences
}
