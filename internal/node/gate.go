package node

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/kvd/kvd/coordinator"
	"github.com/kvd/kvd/internal/base/tasks"
)

// drainPoll is how often a closed gate counts the requests that are still inside.
const drainPoll = time.Millisecond

var (
	errStarting = errors.New("the node is starting, or waiting to join its cluster")
	errJoining  = errors.New("the node is joining another cluster")
)

// A gate admits clients' requests only while the node can serve its cluster's data.
type gate struct {
	closed, sealed atomic.Pointer[error]
	inside         atomic.Int64
}

func (g *gate) open()           { g.closed.Store(nil) }
func (g *gate) close(why error) { g.closed.Store(&why) }

// seal closes the gate for good.
func (g *gate) seal(why error) { g.sealed.Store(&why) }

func (g *gate) err() error {
	if why := cmp.Or(g.sealed.Load(), g.closed.Load()); why != nil {
		return *why
	}
	return nil
}

// drain waits for the requests that entered before the gate closed.
func (g *gate) drain(ctx context.Context) error {
	for g.inside.Load() > 0 {
		if !tasks.Sleep(ctx, drainPoll, nil) {
			return ctx.Err()
		}
	}
	return nil
}

func through[Request, Result any](ctx context.Context, g *gate, serve func(context.Context, Request) (Result, error), r Request) (result Result, err error) {
	g.inside.Add(1)
	defer g.inside.Add(-1)
	if err := g.err(); err != nil {
		return result, &coordinator.Error{Reason: coordinator.Unavailable, Cause: err.Error()}
	}
	return serve(ctx, r)
}

// A gatedStore is the coordinator behind the gate, logged and measured.
type gatedStore struct{ node *Node }

func (s gatedStore) Get(ctx context.Context, r coordinator.Read) (coordinator.Result, error) {
	n, start := s.node, time.Now()
	n.trace(ctx, "get", r.ID)
	result, err := through(ctx, &n.gate, n.coordinator.Get, r)
	if n.record("get", &n.requests.reads, start, result.Sloppy, err); err == nil {
		n.metrics.Siblings(len(result.Values))
	}
	return result, err
}

func (s gatedStore) Put(ctx context.Context, w coordinator.Write) (coordinator.Ack, error) {
	n, start, op := s.node, time.Now(), "put"
	if w.Content == nil {
		op = "delete"
	}
	n.trace(ctx, op, w.ID)
	ack, err := through(ctx, &n.gate, n.coordinator.Put, w)
	if n.record(op, &n.requests.writes, start, ack.Sloppy, err); err == nil {
		n.metrics.Hops(len(ack.Chain) - 1)
	}
	return ack, err
}

func (s gatedStore) Query(ctx context.Context, q coordinator.Query) (coordinator.Page, error) {
	n, start := s.node, time.Now()
	n.trace(ctx, "query", q.ID)
	page, err := through(ctx, &n.gate, n.coordinator.Query, q)
	n.record("query", &n.requests.queries, start, false, err)
	return page, err
}

// Ready says why the node itself cannot take requests, if so. It does not depend on other members.
func (n *Node) Ready() error {
	if err := n.gate.err(); err != nil {
		return err
	}
	_, wrong := n.clock.Doubt()
	return wrong
}
