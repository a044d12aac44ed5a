package handoff

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/internal/cluster/membership"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/internal/cluster/witness"
	"github.com/kvd/kvd/ring"
)

// FellBehind says that the node has been found to run on an old copy of its data.
func (s *Service) FellBehind() { s.catchUpDue.Notify() }

// CatchUpStall returns why the last try at catching up failed, if it did.
func (s *Service) CatchUpStall() error {
	if stall := s.catchUpStall.Load(); stall != nil {
		return *stall
	}
	return nil
}

// catchUp makes up for what the node's disk has lost by going back in time.
func (s *Service) catchUp(ctx context.Context, state *ring.State) {
	backoff := tasks.Backoff{Min: 20 * time.Millisecond, Max: time.Second}
	for ctx.Err() == nil {
		lag := s.cfg.Witness.Lag()
		if lag == nil {
			backoff.Reset()
			tasks.Sleep(ctx, time.Hour, s.catchUpDue)
			continue
		}
		err := s.consultWitness(ctx, state, lag)
		if err == nil {
			// The votes come first, as recalling them proves that no later layout has been chosen.
			err = errors.Join(s.recallVotes(ctx, lag), s.refill(ctx, state, lag))
		}
		if err == nil && sameLayout(state, s.cfg.Hub.State()) {
			err = s.cfg.Witness.CaughtUp(ctx, lag)
		}
		s.catchUpStall.Store(&err)
		if s.cfg.Witness.Lag() == nil {
			s.cfg.Log.Info("this node has caught up, and counts again")
		} else {
			tasks.Sleep(ctx, backoff.Next(), s.catchUpDue)
		}
	}
}

// consultWitness fetches the state of a witness that this node has never heard of. The
// copy is then from before that one joined, and the members that it knows may be too few to ask.
// Once is enough, and it must be: the witness may be a guest that gives up joining, and never returns.
func (s *Service) consultWitness(ctx context.Context, state *ring.State, lag *witness.Lag) error {
	if _, member := state.Member(lag.Witness); member || lag.Witness == 0 || state.Fate(lag.Witness) != 0 {
		return nil
	}
	err := s.cfg.Consensus.Fetch(ctx, lag.Witness)
	if errors.Is(err, membership.ErrForked) {
		s.cfg.Forked()
	}
	if err != nil {
		return s.about(lag.Witness, err)
	}
	return s.cfg.Witness.Consulted(ctx, lag)
}

func (s *Service) recallVotes(ctx context.Context, lag *witness.Lag) error {
	if lag.HasVotes() {
		return nil
	}
	if err := s.cfg.Consensus.RecallVotes(ctx); err != nil {
		return err
	}
	lag.GotVotes()
	return nil
}

// refill exchanges each partition with all its other owners, of both sets: any one
// of them may be the only other holder of a write that this node acknowledged.
//
// A source that is behind itself will do. Were it not so, a cluster that is started
// from snapshots of different ages could never count again. Nor does it wait for a source's damaged
// record, which may be waiting for this node. That key becomes damaged here too: the two may have
// been the only holders of a write, and this node must not take the key for absent.
func (s *Service) refill(ctx context.Context, state *ring.State, lag *witness.Lag) error {
	pending := slices.DeleteFunc(state.Held(s.self), lag.HasPartition)
	shared := map[ring.NodeID][]ring.Partition{}
	for _, p := range pending {
		for _, id := range replicas(state, p) {
			if id != s.self {
				shared[id] = append(shared[id], p)
			}
		}
	}
	var failures []error
	eachOwner := func(do func(owner ring.NodeID) error) {
		for owner, partitions := range shared {
			if err := do(owner); err != nil {
				failures = append(failures, err)
				pending = slices.DeleteFunc(pending, func(p ring.Partition) bool { return slices.Contains(partitions, p) })
				delete(shared, owner)
			}
		}
	}
	eachOwner(func(owner ring.NodeID) error { return s.greet(ctx, owner) })
	eachOwner(func(owner ring.NodeID) error {
		err := s.exchange(ctx, owner, s.afterLoss(shared[owner]), inheritDamage, s.countRepaired)
		if errors.Is(err, errBehind) {
			return nil
		}
		return err
	})
	// Under a later layout, other nodes may have taken writes that these sources never saw.
	if sameLayout(state, s.cfg.Hub.State()) {
		for _, p := range pending {
			if err := s.cfg.Host.Refilled(ctx, p); err != nil {
				return err
			}
			s.cfg.Host.MissedTries(p, s.cfg.Clock.Now())
			lag.GotPartition(p)
		}
	}
	return errors.Join(failures...)
}

// greet learns an owner's time and its cluster state.
func (s *Service) greet(ctx context.Context, owner ring.NodeID) error {
	// If this process has taken the member's place from another, the owner can now show that one what it has missed.
	_, err := ask[*wire.OK](ctx, s.cfg.Hub, owner, &wire.Advance{}, firstTimeout)
	if err == nil {
		err = s.cfg.Consensus.Fetch(ctx, owner)
	}
	return s.about(owner, err)
}
