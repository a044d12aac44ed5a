package handoff

import (
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/internal/cluster/peer"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/vclock"
)

const (
	// maxHintsInFlight lets deliveries share their syncs.
	maxHintsInFlight = 32
	// largeHint is the size from which a hint is sent alone, to bound memory.
	largeHint = 1 << 20
	// hintTimeout is how long owners have to store a hint, plus as much for each largeHint bytes.
	hintTimeout = 2 * time.Second
	// hintDelay is how long after its write a hint is expected to have been stored.
	hintDelay = 5 * time.Second
)

func (s *Service) handOffHints(ctx context.Context) {
	// A pass reads every hint, so it grows rare while an owner stays away. The owner's return cuts the wait short.
	backoff := tasks.Backoff{Min: time.Second, Max: 8 * time.Second}
	var offeredUpTo vclock.Time
	for tasks.Sleep(ctx, backoff.Next(), s.hintsDue) {
		if s.ownersChanged.Swap(false) {
			offeredUpTo = 0
		}
		if s.cfg.Host.Usage().Hints == 0 {
			backoff.Reset()
			continue
		}
		d := delivery{Service: s, offeredUpTo: offeredUpTo}
		if err := d.run(ctx); err != nil {
			s.cfg.Log.Debug("hints remain", "err", err)
		}
		if d.finished && len(d.failed) == 0 {
			offeredUpTo = d.began.Add(-hintDelay)
		}
	}
}

// wakeHints says that owners may be in reach that have not been offered the hints.
func (s *Service) wakeHints() {
	s.ownersChanged.Store(true)
	s.hintsDue.Notify()
}

// deliverHints returns nil if every current owner has durably taken each hint
// that the node held when it began.
func (s *Service) deliverHints(ctx context.Context) error {
	return (&delivery{Service: s, offeredUpTo: math.MaxInt64}).run(ctx)
}

// A delivery is one pass over the hints. A hint that cannot reach all its owners
// is kept, but still goes to the others, whose reads would otherwise miss it.
type delivery struct {
	*Service
	// offeredUpTo is the age from which those others have had a hint already.
	offeredUpTo, began vclock.Time
	finished           bool

	mu     sync.Mutex
	failed map[ring.NodeID]error // owners that seem up, and are not to be waited for again
}

func (d *delivery) run(ctx context.Context) (err error) {
	d.began, err = d.cfg.Clock.Begin(ctx)
	if err != nil {
		return err
	}
	defer d.cfg.Clock.End(d.began)
	d.failed = map[ring.NodeID]error{}
	var group errgroup.Group
	group.SetLimit(maxHintsInFlight)
	for hint, err := range d.cfg.Host.Hints(ctx) {
		if err := errors.Join(err, ctx.Err()); err != nil {
			return errors.Join(err, group.Wait())
		}
		group.Go(func() error { return d.deliver(ctx, hint) })
		if hint.Size() >= largeHint {
			_ = group.Wait() // the last Wait reports the same error
		}
	}
	d.finished = true
	return group.Wait()
}

func (d *delivery) deliver(ctx context.Context, hint wire.Row) error {
	state := d.cfg.Hub.State()
	if hint.Copy.Object.Generation < state.Generation(hint.Key.Scope()) {
		return d.cfg.Host.DropHint(ctx, hint)
	}
	owners, failure := d.inReach(replicas(state, state.Locate(hint.Key.Hash())))
	if failure != nil && hint.Copy.Object.Clock.Latest() < d.offeredUpTo {
		return failure
	}
	store := &wire.Store{Key: hint.Key, Epoch: state.Epoch(), Began: d.began, Purpose: wire.Hint, Copy: hint.Copy}
	timeout := hintTimeout * time.Duration(1+hint.Size()/largeHint)
	peer.Gather(ctx, d.cfg.Hub, owners, store, timeout, func(owner ring.NodeID, _ *wire.Stored, err error) bool {
		if err != nil {
			failure = d.about(owner, err)
			d.mu.Lock()
			defer d.mu.Unlock()
			d.failed[owner] = failure
		}
		return true
	})
	if failure != nil {
		return failure
	}
	d.delivered.Add(1)
	return d.cfg.Host.DropHint(ctx, hint)
}

// inReach returns the owners that are worth asking, and why one is not, if so.
func (d *delivery) inReach(owners []ring.NodeID) (reachable []ring.NodeID, obstacle error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, owner := range owners {
		switch {
		case d.cfg.Hub.Down(owner):
			obstacle = d.about(owner, errDown)
		case d.failed[owner] != nil:
			obstacle = d.failed[owner]
		default:
			reachable = append(reachable, owner)
		}
	}
	return reachable, obstacle
}
