package node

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

// Enter counts a request in, unless the gate is closed. It counts before it looks,
// so that drain cannot miss a request that saw the gate open.
func (g *gate) Enter() error {
	g.inside.Add(1)
	err := g.err()
	if err != nil {
		g.Leave()
	}
	return err
}

// Leave counts a request out.
func (g *gate) Leave() { g.inside.Add(-1) }

// Ready says why the node itself cannot take requests, if so. It does not depend on other members.
func (n *Node) Ready() error {
	if err := n.gate.err(); err != nil {
		return err
	}
	_, wrong := n.clock.Doubt()
	return wrong
}
