package witness

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/kvd/kvd/ring"
)

var (
	errUnconfirmed = errors.New("it is starting")
	errBehind      = errors.New("it was started from an old copy of its data, and has yet to catch up with all the other owners")
)

// A Lag is how far a node is with making up for what its disk has lost. It is
// not stored: after a restart the work is done again, and finds little to do.
type Lag struct {
	// Witness is the peer that showed the loss, if one did and it may still have to be consulted.
	Witness ring.NodeID

	partitions [ring.MaxPartitions]atomic.Bool
	votes      atomic.Bool
}

// HasPartition reports whether the node has caught up with a partition's other owners.
func (lag *Lag) HasPartition(p ring.Partition) bool { return lag.partitions[p].Load() }

// GotPartition says that it has.
func (lag *Lag) GotPartition(p ring.Partition) { lag.partitions[p].Store(true) }

// HasVotes reports whether the node has learnt from the other voters what it may have voted for.
func (lag *Lag) HasVotes() bool { return lag.votes.Load() }

// GotVotes says that it has.
func (lag *Lag) GotVotes() { lag.votes.Store(true) }

// Lag returns nil unless the node has something to make up for.
func (l *Log) Lag() *Lag { return l.lag.Load() }

// Consulted says that the node has the state of a lag's witness, and needs that peer no more.
// Unless the lag has been replaced, one without a witness takes its place.
func (l *Log) Consulted(ctx context.Context, lag *Lag) error {
	return l.storing.Do(ctx, func() error {
		l.lag.CompareAndSwap(lag, new(Lag))
		return l.store(ctx)
	})
}

// CaughtUp ends a lag, unless it has been replaced.
func (l *Log) CaughtUp(ctx context.Context, lag *Lag) error {
	return l.storing.Do(ctx, func() error {
		l.lag.CompareAndSwap(lag, nil)
		return l.store(ctx)
	})
}

// Confirm says that every member in reach has had the chance to show its heartbeat
// of this node. Until then the node does not count.
func (l *Log) Confirm() { l.confirmed.Store(true) }

// Behind says why the node must not count as an owner of a partition, if so.
func (l *Log) Behind(p ring.Partition) error {
	return l.unless(func(lag *Lag) bool { return lag.HasPartition(p) })
}

// BehindAsVoter says why the node must not vote, if so.
func (l *Log) BehindAsVoter() error { return l.unless((*Lag).HasVotes) }

func (l *Log) unless(madeUp func(*Lag) bool) error {
	if !l.confirmed.Load() {
		return errUnconfirmed
	}
	if lag := l.lag.Load(); lag != nil && !madeUp(lag) {
		return errBehind
	}
	return nil
}
