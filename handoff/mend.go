package handoff

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
)

const (
	// mendEvery is how often a node looks whether it has records to mend.
	mendEvery = time.Second

	// The scrub first runs scrubDelay after a start, and rests for scrubRest between
	// passes. It pauses after each leaf, and reads at most scrubRate bytes per second.
	scrubDelay = time.Minute
	scrubRest  = time.Hour
	scrubPause = 250 * time.Millisecond
	scrubRate  = 4 << 20
)

// mend restores damaged records from the other owners.
func (s *Service) mend(ctx context.Context) {
	failures := trouble{log: s.cfg.Log, message: "cannot mend a damaged record yet"}
	for tasks.Sleep(ctx, mendEvery, nil) {
		var first error
		for key, err := range s.cfg.Host.Damaged() {
			if err == nil {
				err = s.mendKey(ctx, key)
			}
			if ctx.Err() != nil {
				return
			}
			first = cmp.Or(first, err)
		}
		for _, p := range s.cfg.Host.Gaps() {
			first = cmp.Or(first, s.cfg.Host.FillGap(ctx, p, func() error { return s.exchangeWithAll(ctx, p) }))
		}
		failures.note(first)
	}
}

// exchangeWithAll fetches what every other owner holds of a partition. An owner that has
// lost rows itself will do, or two of them would wait for each other for ever.
func (s *Service) exchangeWithAll(ctx context.Context, p ring.Partition) error {
	state := s.cfg.Hub.State()
	if !state.Placement(p).Has(s.self) {
		return nil
	}
	others := slices.DeleteFunc(replicas(state, p), func(id ring.NodeID) bool { return id == s.self })
	for _, owner := range others {
		if _, err := ask[*wire.OK](ctx, s.cfg.Hub, owner, &wire.Ping{}, firstTimeout); err != nil {
			return s.about(owner, err)
		}
	}
	compare := s.afterLoss([]ring.Partition{p})
	for _, owner := range others {
		err := s.exchange(ctx, owner, compare, awaitMending, s.countRepaired)
		if err != nil && !errors.Is(err, errBehind) && !errors.Is(err, errDamaged) {
			return err
		}
	}
	return nil
}

// mendKey asks all the other owners: any one of them may be the only other
// holder of a write that this node helped to acknowledge.
func (s *Service) mendKey(ctx context.Context, key object.Key) error {
	began, err := s.cfg.Clock.Begin(ctx)
	if err != nil {
		return err
	}
	defer s.cfg.Clock.End(began)
	return s.cfg.Host.Mend(ctx, key, began, func() (theirs object.Object, whole bool, err error) {
		state := s.cfg.Hub.State()
		p := state.Locate(key.Hash())
		for _, owner := range replicas(state, p) {
			if owner == s.self {
				continue
			}
			found, err := ask[*wire.Found](ctx, s.cfg.Hub, owner, &wire.Inspect{Key: key}, lastTimeout)
			if err != nil {
				return theirs, false, s.about(owner, err)
			}
			theirs = theirs.Merge(found.Copy.Object)
			// A new owner's copy may be unfinished, so its having nothing proves nothing.
			whole = whole || !found.Damaged && slices.Contains(state.Placement(p).Owners, owner)
		}
		return theirs, whole, nil
	})
}

// scrub finds rot that no client's read has met.
func (s *Service) scrub(ctx context.Context) {
	for rest := scrubDelay; tasks.Sleep(ctx, rest, nil); rest = scrubRest {
		for bytes, err := range s.cfg.Host.Scrub(ctx, s.cfg.Random.Uint()) {
			if !tasks.Sleep(ctx, scrubPause+time.Duration(bytes)*(time.Second/scrubRate), nil) {
				return
			}
			if err != nil {
				s.cfg.Log.Warn("the scrub cannot read a part of the data", "err", err)
			}
		}
	}
}
