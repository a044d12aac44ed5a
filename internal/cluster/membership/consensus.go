// Package membership keeps a node's copy of the cluster state, and has the
// cluster agree on each next one.
package membership

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/internal/cluster/peer"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/storage"
)

// callTimeout is how long one message of this package waits for its reply.
const callTimeout = time.Second

// Config connects a Consensus to the rest of its node.
type Config struct {
	DB     *storage.DB
	Hub    *peer.Hub
	Tasks  *tasks.Group
	Random *rand.Rand
	// Behind returns an error while the node must not vote, because it may have lost votes.
	Behind func() error
	// PrepareForState prepares the node for next, before that is stored or seen. Prev may be
	// nil. An error keeps next from being installed.
	PrepareForState func(ctx context.Context, prev, next *ring.State) error
	// Learn takes an address that a peer has passed on.
	Learn func(ring.NodeID, string)
	// Stop stops the node, because its cluster has gone on to a feature level that it cannot honour.
	Stop func(error)
}

// A Consensus holds the latest cluster state that its node has durably stored.
type Consensus struct {
	cfg     Config
	current atomic.Pointer[snapshot]
	// storing orders the writes of the state and of the acceptor.
	storing   tasks.Mutex
	acceptor  acceptor
	proposing tasks.Mutex
	// paging is held while a state of several pages is downloaded.
	paging tasks.Mutex
	voted  tasks.Signal

	mu       sync.Mutex
	fetching map[ring.NodeID]chan struct{} // closed when that fetch has ended
}

type snapshot struct {
	state      *ring.State
	superseded chan struct{}
}

// Open loads the node's votes. The state must be what Load has returned.
func Open(cfg Config, state *ring.State) (*Consensus, error) {
	acceptor, err := loadAcceptor(cfg.DB)
	if err != nil {
		return nil, err
	}
	c := &Consensus{
		cfg: cfg, acceptor: acceptor, voted: tasks.NewSignal(),
		storing: tasks.NewMutex(), proposing: tasks.NewMutex(), paging: tasks.NewMutex(),
		fetching: map[ring.NodeID]chan struct{}{},
	}
	c.current.Store(&snapshot{state, make(chan struct{})})
	return c, nil
}

// State returns the current state; nil while the node is in no cluster.
func (c *Consensus) State() *ring.State { return c.current.Load().state }

// Watch returns the current state, and a channel that is closed when it has been superseded.
func (c *Consensus) Watch() (*ring.State, <-chan struct{}) {
	s := c.current.Load()
	return s.state, s.superseded
}

// Await returns the first state that satisfies ok.
func (c *Consensus) Await(ctx context.Context, ok func(*ring.State) bool) (*ring.State, error) {
	for {
		state, superseded := c.Watch()
		if state != nil && ok(state) {
			return state, nil
		}
		select {
		case <-superseded:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// Enter makes state the node's first in a cluster. It replaces old, which is nil or
// the state of another cluster. It fails if the node has accepted a successor of old:
// that may have been chosen, and may name a joiner that would be left without a voter.
func (c *Consensus) Enter(ctx context.Context, old, state *ring.State) error {
	unchanged := false
	err := c.store(ctx, state, func(prev *ring.State) bool {
		unchanged = prev == old && !c.acceptor.acceptedAfter(old)
		return unchanged
	})
	if err == nil && !unchanged {
		return errors.New("the node's own cluster changed meanwhile; try again")
	}
	return err
}

// install stores a state that has been chosen, unless the node has that epoch or a later one.
func (c *Consensus) install(ctx context.Context, state *ring.State) error {
	return c.store(ctx, state, func(prev *ring.State) bool {
		return prev != nil && prev.Cluster() == state.Cluster() && prev.Epoch() < state.Epoch()
	})
}

func (c *Consensus) store(ctx context.Context, next *ring.State, replaces func(prev *ring.State) bool) error {
	if err := c.storing.Lock(ctx); err != nil {
		return err
	}
	defer c.storing.Unlock()
	prev := c.current.Load()
	if !replaces(prev.state) {
		return nil
	}
	if err := c.cfg.PrepareForState(ctx, prev.state, next); err != nil {
		return err
	}
	// Once submitted, the write must be waited for, or memory would fall behind the disk.
	if err := saveAfter(context.WithoutCancel(ctx), c.cfg.DB, prev.state, next); err != nil {
		return err
	}
	c.current.Store(&snapshot{next, make(chan struct{})})
	close(prev.superseded)
	return nil
}

// Heard starts to fetch the state from a peer that says it has a newer epoch.
func (c *Consensus) Heard(from ring.NodeID, epoch ring.Epoch) {
	if state := c.State(); state != nil && state.Epoch() < epoch {
		c.fetch(from)
	}
}

// CatchUp returns once the node has stored at least the epoch that a peer has.
func (c *Consensus) CatchUp(ctx context.Context, from ring.NodeID, epoch ring.Epoch) error {
	backoff := tasks.Backoff{Min: time.Millisecond, Max: 100 * time.Millisecond}
	for {
		state, superseded := c.Watch()
		if state.Epoch() >= epoch {
			return nil
		}
		select {
		case <-superseded:
		case <-c.fetch(from):
			tasks.Sleep(ctx, backoff.Next(), superseded)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// ErrForked says that a peer's state and this node's cannot both have been agreed on.
// That takes an old copy from a time when the cluster was so small that the copy alone was a majority.
var ErrForked = errors.New("it has a cluster state from another history")

// Fetch asks a peer for its state, and stores that if it is newer.
func (c *Consensus) Fetch(ctx context.Context, from ring.NodeID) error {
	for {
		err := c.fetchAfter(ctx, from, c.State())
		if _, tooNew := errors.AsType[*ring.LevelError](err); tooNew {
			c.cfg.Stop(err)
		}
		if !errors.Is(err, errOvertaken) {
			return err
		}
	}
}

// fetchAfter is one try at Fetch. A node that is far behind hears so from all its peers
// at once, so only one download at a time goes beyond its first page. The others
// then find that base is no longer current, and return errOvertaken.
func (c *Consensus) fetchAfter(ctx context.Context, from ring.NodeID, base *ring.State) error {
	var addrs map[ring.NodeID]string
	locked := false
	defer func() {
		if locked {
			c.paging.Unlock()
		}
	}()
	state, err := downloadSince(func(request *wire.GetState) (*wire.State, error) {
		if request.Start != (ring.Key{}) && !locked {
			if err := c.paging.Lock(ctx); err != nil {
				return nil, err
			}
			locked = true
			if c.State() != base {
				return nil, errOvertaken
			}
		}
		reply, err := peer.Call[*wire.State](ctx, c.cfg.Hub, from, request, callTimeout)
		if err == nil {
			addrs = reply.Addrs
		}
		return reply, err
	}, base)
	if err != nil {
		return err
	}
	earlier, later := c.State(), state
	if later.Epoch() < earlier.Epoch() {
		earlier, later = later, earlier
	}
	if later.Cluster() == earlier.Cluster() && !later.MayFollow(earlier) {
		return ErrForked
	}
	for id, addr := range addrs {
		if _, member := state.Member(id); member {
			c.cfg.Learn(id, addr)
		}
	}
	if state.Epoch() <= base.Epoch() {
		return nil
	}
	return c.install(ctx, state)
}

// fetch asks a peer for its state, unless that is already under way.
func (c *Consensus) fetch(from ring.NodeID) <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	if done := c.fetching[from]; done != nil {
		return done
	}
	done := make(chan struct{})
	c.fetching[from] = done
	c.cfg.Tasks.Go(func(ctx context.Context) {
		_ = c.Fetch(ctx, from) // Whoever needs the state asks again.
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.fetching, from)
		close(done)
	})
	return done
}

// Announce tells nodes of the current epoch, and returns those that have stored
// it. It waits for the ones that seem up, and only briefly.
func (c *Consensus) Announce(ctx context.Context, nodes []ring.NodeID) (stored []ring.NodeID) {
	awaited := slices.DeleteFunc(slices.Clone(nodes), c.cfg.Hub.Down)
	peer.Gather(ctx, c.cfg.Hub, nodes, &wire.Ping{}, callTimeout, func(from ring.NodeID, _ *wire.OK, err error) bool {
		if err == nil {
			stored = append(stored, from)
		}
		awaited = slices.DeleteFunc(awaited, func(id ring.NodeID) bool { return id == from })
		return len(awaited) > 0
	})
	return stored
}

// Farewell returns once a majority of the voters has stored the current epoch. A
// node that has left or been removed needs that before it exits: its vote may be
// the only way for the others to learn what was chosen.
func (c *Consensus) Farewell(ctx context.Context) error {
	backoff := tasks.Backoff{Min: 10 * time.Millisecond, Max: time.Second}
	for {
		voters, stored := c.State().Voters(), 0
		peer.Gather(ctx, c.cfg.Hub, voters, &wire.Ping{}, callTimeout, func(_ ring.NodeID, _ *wire.OK, err error) bool {
			if err == nil {
				stored++
			}
			return stored <= len(voters)/2
		})
		if stored > len(voters)/2 {
			return nil
		}
		if !tasks.Sleep(ctx, backoff.Next(), nil) {
			return fmt.Errorf("most remaining members have yet to hear that this node has left: %w", ctx.Err())
		}
	}
}
