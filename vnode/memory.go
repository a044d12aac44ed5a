package vnode

import (
	"context"
	"errors"
	"time"

	"github.com/kvd/kvd/internal/base/budget"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/storage"
)

const (
	// The memory that a node may use to merge large copies from other nodes into its own.
	mediumMergeMemory = 16 << 20
	largeMergeMemory  = 104 << 20
	// maxMergeWait bounds a merge's wait for memory, during which its message takes memory too.
	maxMergeWait = 10 * time.Second
)

// writeLimits says what one write may use. The zero value sets no limit.
type writeLimits struct {
	// maxBytes bounds the stored record that the write may read.
	maxBytes int
	// bulk makes the write give way to single small ones in the disk's queue.
	bulk bool
}

func (l writeLimits) large() bool { return l.maxBytes > budget.Small }

// settle returns the commit that a write's answer must wait for. A large write keeps its memory
// until it is synced, so it waits here, and has none left.
func (l writeLimits) settle(ctx context.Context, commit *storage.Commit) (*storage.Commit, error) {
	if l.large() {
		return nil, commit.Wait(ctx)
	}
	return commit, nil
}

// withMemory runs a write of about size bytes. If that or the stored record is large,
// it reserves memory first. The record's size shows only when the write refuses to read it,
// and the write is then run again. It never waits for memory while it holds a vnode's lock.
func (h *Host) withMemory(ctx context.Context, size int, bulk bool, write func(writeLimits) error) error {
	var memory budget.Reservation
	defer memory.Release()
	for {
		limits := writeLimits{maxBytes: budget.Small, bulk: bulk || size > budget.Small}
		if size > budget.Small {
			if err := ctx.Err(); err != nil {
				return err
			}
			limits.maxBytes = budget.WithSlack(size)
			waiting, cancel := context.WithTimeout(ctx, maxMergeWait)
			err := h.memory.Reserve(waiting, &memory, budget.WriteCopies*limits.maxBytes)
			cancel()
			if err != nil {
				return wire.Refuse(wire.Busy, "%v", err)
			}
		}
		err := write(limits)
		if err == nil || wire.AsRefusal(err).Code != wire.TooLarge {
			return err
		}
		size = wire.AsRefusal(err).Size
	}
}

// locked runs f under the vnode's lock. Bulk work waits while the disk's queue has no room for it.
func (v *vnode) locked(ctx context.Context, limits writeLimits, f func() error) error {
	if limits.bulk {
		return v.retryWhileBusy(ctx, f)
	}
	return v.lock.Do(ctx, f)
}

// refuseIfTooLarge puts storage's refusal to read a record into the protocol's terms.
func refuseIfTooLarge(err error) error {
	if over, ok := errors.AsType[*storage.SizeError](err); ok {
		return &wire.Refusal{Code: wire.TooLarge, Cause: over.Error(), Size: over.Size}
	}
	return err
}
