package handoff

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kvd/kvd/internal/peer"
	"github.com/kvd/kvd/internal/tasks"
	"github.com/kvd/kvd/internal/wire"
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
)

func (s *Service) handOffHints(ctx context.Context) {
	// A pass reads every hint, so it grows rare while an owner stays away. The owner's return cuts the wait short.
	backoff := tasks.Backoff{Min: time.Second, Max: 8 * time.Second}
	for tasks.Sleep(ctx, backoff.Next(), s.hintsDue) {
		if s.cfg.Host.Usage().Hints == 0 {
			backoff.Reset()
		} else if err := s.deliverHints(ctx); err != nil {
			s.cfg.Log.Debug("hints remain", "err", err)
		}
	}
}

// deliverHints returns nil if every current owner has durably taken each hint
// that the node held when it began.
func (s *Service) deliverHints(ctx context.Context) error {
	began, err := s.cfg.Clock.Begin(ctx)
	if err != nil {
		return err
	}
	defer s.cfg.Clock.End(began)
	d := delivery{Service: s, began: began, failed: map[ring.NodeID]error{}}
	var group errgroup.Group
	group.SetLimit(maxHintsInFlight)
	for hint, err := range s.cfg.Host.Hints(ctx) {
		if err := errors.Join(err, ctx.Err()); err != nil {
			return errors.Join(err, group.Wait())
		}
		group.Go(func() error { return d.deliver(ctx, hint) })
		if hint.Size() >= largeHint {
			_ = group.Wait() // the last Wait reports the same error
		}
	}
	return group.Wait()
}

// A delivery is one pass over the hints.
type delivery struct {
	*Service
	began vclock.Time

	mu     sync.Mutex
	failed map[ring.NodeID]error // owners not to wait for again
}

func (d *delivery) deliver(ctx context.Context, hint wire.Row) error {
	state := d.cfg.Hub.State()
	owners := replicas(state, state.Locate(hint.Key.Hash()))
	if err := d.obstacle(owners); err != nil {
		return err
	}
	var failure error
	store := &wire.Store{Key: hint.Key, Epoch: state.Epoch(), Began: d.began, Purpose: wire.Hint, Copy: hint.Copy}
	timeout := hintTimeout * time.Duration(1+hint.Size()/largeHint)
	peer.Gather(ctx, d.cfg.Hub, owners, store, timeout, func(owner ring.NodeID, _ *wire.Stored, err error) bool {
		if err != nil {
			failure = d.about(owner, err)
			d.mu.Lock()
			defer d.mu.Unlock()
			d.failed[owner] = failure
		}
		return err == nil
	})
	if failure != nil {
		return failure
	}
	return d.cfg.Host.DropHint(ctx, hint)
}

func (d *delivery) obstacle(owners []ring.NodeID) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, owner := range owners {
		if d.cfg.Hub.Down(owner) {
			return d.about(owner, errDown)
		}
		if err := d.failed[owner]; err != nil {
			return err
		}
	}
	return nil
}
