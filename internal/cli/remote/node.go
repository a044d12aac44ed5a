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

// patience is how long a node is waited for if another has answered. It takes one up to 1.5 s to find that it is not ready.
const patience = 2 * time.Second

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
	ctx, cancel := context.WithTimeoutCause(ctx, readTimeout, fmt.Errorf("it was silent for %s", readTimeout))
	var probing sync.WaitGroup
	defer probing.Wait()
	defer cancel()
	answers, answered := make([]failover.Answer, len(nodes)), make(chan int, len(nodes))
	for i, e := range nodes {
		probing.Go(func() {
			answers[i] = e.pool.Begin().Try(ctx, failover.Request{Method: http.MethodGet, Path: "/readyz"})
			answered <- i
		})
	}
	states, expiry := make([]probeState, len(nodes)), time.After(patience)
	for patient := true; ; {
		select {
		case <-expiry:
			patient = false
		case i := <-answered:
			switch a := answers[i]; {
			case a.Err != nil:
				states[i], silences = down, append(silences, a.Err)
			case a.Status == http.StatusOK:
				states[i] = ready
			default:
				states[i] = unready
			}
		}
		firstAwaited, firstReady, firstUnready := slices.Index(states, awaited), slices.Index(states, ready), slices.Index(states, unready)
		switch waiting := patient && firstAwaited >= 0; {
		case firstReady >= 0 && (!waiting || firstReady < firstAwaited):
			return nodes[firstReady], nil
		case firstUnready >= 0 && !waiting:
			return nodes[firstUnready], nil
		case firstAwaited < 0:
			return nil, silences
		}
	}
}

// A probeState is what is known of a node that has been asked whether it is ready.
type probeState uint8

const (
	awaited probeState = iota
	down
	unready
	ready
)
