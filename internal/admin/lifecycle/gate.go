package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/kvd/kvd/internal/base/tasks"
)

// drainPoll is how often a closed gate counts the requests that are still inside.
const drainPoll = time.Millisecond

var (
	errStarting = errors.New("the node is starting, or waiting to join its cluster")
	errJoining  = errors.New("the node is joining another cluster")
)

// A Gate admits clients' requests only while the node can serve its cluster's data.
type Gate struct {
	closed, ending, sealed atomic.Pointer[error]
	inside                 atomic.Int64
	closing                tasks.Broadcast
}

// Open lets requests in.
func (g *Gate) Open() { g.closed.Store(nil) }

func (g *Gate) close(why error) { g.shut(&g.closed, why) }

func (g *Gate) shut(cause *atomic.Pointer[error], why error) {
	cause.Store(&why)
	g.closing.Notify()
}

// Closing returns a channel that is closed when the gate next turns new requests away.
func (g *Gate) Closing() <-chan struct{} { return g.closing.Next() }

// Finish turns new requests away for good. Until Seal, those in progress may still Enter for their next steps.
func (g *Gate) Finish(why error) { g.shut(&g.ending, why) }

// Seal closes the gate for good.
func (g *Gate) Seal(why error) { g.shut(&g.sealed, why) }

// Err says why the gate is closed to new requests, if it is.
func (g *Gate) Err() error { return firstCause(g.sealed.Load(), g.ending.Load(), g.closed.Load()) }

func firstCause(causes ...*error) error {
	if why := cmp.Or(causes...); why != nil {
		return *why
	}
	return nil
}

// Drain waits for the requests that entered before the gate closed.
func (g *Gate) Drain(ctx context.Context) error {
	for g.inside.Load() > 0 {
		if !tasks.Sleep(ctx, drainPoll, nil) {
			return ctx.Err()
		}
	}
	return nil
}

// Enter counts a request in, unless the gate is closed. It counts before it looks,
// so that Drain cannot miss a request that saw the gate open.
func (g *Gate) Enter() error {
	g.inside.Add(1)
	err := firstCause(g.sealed.Load(), g.closed.Load())
	if err != nil {
		g.Leave()
	}
	return err
}

// Leave counts a request out.
func (g *Gate) Leave() { g.inside.Add(-1) }

// Ready says why the node itself cannot take requests, if so. It does not depend on other members.
func (m *Member) Ready() error {
	if err := m.Gate.Err(); err != nil {
		return err
	}
	_, wrong := m.Clock.Doubt()
	return wrong
}
