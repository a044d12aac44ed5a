package vnode

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/storage"
	"github.com/kvd/kvd/vclock"
)

// This file is an owner's part in the agreement on a key's conditional writes. The
// proposer, in package coordinator, explains the protocol.
//
// An accepted proposal is the slot in the key's own row. It therefore commits, moves, is
// repaired and is mended together with the object. A promise is only kept in memory. That is
// safe because a ballot is a time: a vnode that may have forgotten a promise refuses all
// ballots up to the time at which it forgot. See remembersFrom.

// maxPromises bounds the promises that a vnode keeps. Most last only until their proposal is accepted.
const maxPromises = 1024

// A promise is the highest ballot that has been promised for a key, and to whom.
type promise struct {
	ballot   vclock.Time
	proposer ring.NodeID
}

// remembersFrom returns a time that is later than every ballot whose promise the
// vnode may lack: because it has restarted, has lost a slot, or is new to the partition.
func (v *vnode) remembersFrom() vclock.Time {
	return max(v.run.Load().began, v.forgotPromises)
}

// checkAgrees refuses a ballot that the vnode may not take part in. It needs the lock.
func (v *vnode) checkAgrees(epoch ring.Epoch, ballot vclock.Time) error {
	if !v.held() {
		return v.notHeld()
	}
	return errors.Join(v.checkEpoch(epoch), v.checkCaughtUp(), v.checkFence(ballot), v.checkWhole())
}

// slotRow returns the latest row of a key, unless a ballot is lower than one that
// the vnode may have promised or accepted for it. It needs the lock.
func (v *vnode) slotRow(ctx context.Context, key object.Key, ballot vclock.Time, maxBytes int) (row, error) {
	r, err := v.latest(ctx, objectRow(key).upTo(maxBytes))
	switch {
	case err != nil:
		return r, err
	case r.Damaged:
		return r, errCannotTell()
	case ballot < v.promises[key].ballot || ballot < r.Slot.AcceptedAt() || ballot <= v.remembersFrom():
		return r, errOutbid()
	}
	return r, nil
}

func errOutbid() error {
	return wire.Refuse(wire.Outbid, "another conditional write to the key came between")
}

// Prepare promises a ballot, and answers with the key's durable copy and slot.
func (h *Host) Prepare(ctx context.Context, m *wire.PrepareKey) (*wire.KeyPromise, error) {
	h.served.Add(1)
	// After this, the next start is at a later time than the ballot, and so refuses lower ones.
	if err := h.cfg.Clock.Reserve(ctx, m.Ballot); err != nil {
		return nil, err
	}
	v := h.vnodeOf(m.Key)
	var answer *wire.KeyPromise
	var unsynced *storage.Commit
	err := v.lock.Do(ctx, func() (err error) {
		answer, err = v.prepare(ctx, m)
		unsynced = h.cfg.DB.Pending(objectRow(m.Key).storageKey(v.partition))
		return err
	})
	if err == nil && unsynced != nil {
		err = unsynced.Wait(ctx)
	}
	return answer, err
}

func (v *vnode) prepare(ctx context.Context, m *wire.PrepareKey) (*wire.KeyPromise, error) {
	// Retiring a dropped object leaves receipts.
	if v.generation(m.Key) > 0 {
		if _, err := v.latest(ctx, objectRow(m.Key).upTo(m.MaxBytes)); err != nil {
			return nil, err
		}
	}
	// The receipts are read first, as reading may find that some have been lost.
	stored := make([]row, len(m.Requests))
	for i, request := range m.Requests {
		var err error
		stored[i], err = v.latest(ctx, receiptRow(m.Key, request))
		if err != nil {
			return nil, err
		}
	}
	if err := v.checkAgrees(m.Epoch, m.Ballot); err != nil {
		return nil, err
	}
	r, err := v.slotRow(ctx, m.Key, m.Ballot, m.MaxBytes)
	if err != nil {
		return nil, err
	}
	retried, err := v.retried(ctx, m.Key, r.Object, v.latest)
	if err != nil {
		return nil, err
	}
	if err := v.checkGeneration(m.Key, m.Epoch); err != nil {
		return nil, err
	}
	// Two nodes may draw the same time. Only one of them must get a majority for it.
	if last := v.promises[m.Key]; last.ballot == m.Ballot && last.proposer != m.Proposer || r.Slot.AcceptedAt() == m.Ballot {
		return nil, errOutbid()
	}
	if len(v.promises) >= maxPromises {
		v.promises, v.forgotPromises = nil, v.cfg.Clock.Now()
	}
	if v.promises == nil {
		v.promises = map[object.Key]promise{}
	}
	v.promises[m.Key] = promise{m.Ballot, m.Proposer}

	answer := &wire.KeyPromise{Copy: wire.Copy{Object: r.Object, Slot: r.Slot}, Retried: retried}
	for _, s := range stored {
		refusals := slices.DeleteFunc(s.receipts(), func(r wire.Receipt) bool { return object.VerdictOf(r.Dot) <= object.Passed })
		answer.Copy.Receipts = slices.Concat(answer.Copy.Receipts, refusals, receiptsIn(r.Object, s.request, s.Dots))
		if reachedDropped(r, s) {
			answer.Dropped = append(answer.Dropped, s.request)
		}
	}
	return answer, nil
}

// Accept makes a proposal the key's slot, and applies it if that vote chooses it. If it returns a
// commit, the answer may be sent only once that has succeeded. Otherwise the vote is durable.
func (h *Host) Accept(ctx context.Context, m *wire.AcceptKey) (pending *storage.Commit, err error) {
	h.served.Add(1)
	v := h.vnodeOf(m.Key)
	err = h.withMemory(ctx, m.Slot.Size(), m.Bulk, func(limits writeLimits) error {
		var commit *storage.Commit
		err := v.locked(ctx, limits, func() (err error) {
			commit, err = v.accept(ctx, m, limits)
			return err
		})
		if err == nil {
			pending, err = limits.settle(ctx, commit)
		}
		return err
	})
	return pending, err
}

func (v *vnode) accept(ctx context.Context, m *wire.AcceptKey, limits writeLimits) (*storage.Commit, error) {
	if err := v.checkAgrees(m.Epoch, m.Slot.Ballot); err != nil {
		return nil, err
	}
	old, err := v.slotRow(ctx, m.Key, m.Slot.Ballot, limits.maxBytes)
	if err != nil {
		return nil, err
	}
	if m.Slot.Object.Generation != old.Object.Generation {
		return nil, errOtherGeneration()
	}
	if m.NewValue && old.Slot.AcceptedAt() != m.Slot.Ballot && v.cfg.DB.NearlyFull() {
		return nil, errDiskFull()
	}
	commit, err := v.vote(ctx, old, m, limits.bulk)
	if err == nil {
		delete(v.promises, m.Key) // the slot now refuses all that the promise did
	}
	return commit, err
}

func (v *vnode) vote(ctx context.Context, old row, m *wire.AcceptKey, bulk bool) (*storage.Commit, error) {
	if m.Chooses {
		result, err := v.merge(ctx, old, m.Slot.Application(), bulk)
		return result.commit, err
	}
	c := v.change()
	c.batch.Bulk = bulk
	c.put(old, record{Object: old.Object, Slot: old.Slot.Merge(&m.Slot)})
	return c.submit()
}

// mergeSlot returns the slot that a row has after a merge. One that sweeps allow to be
// forgotten is not taken, or a peer that has yet to forget it would give it back.
func (v *vnode) mergeSlot(old, in *wire.Slot) *wire.Slot {
	if in == nil || int64(in.Ballot) < v.cfg.State().Horizon() {
		return old
	}
	return old.Merge(in)
}

// appendSlot appends what tells a slot from all others of its key. Nil appends nothing.
func appendSlot(b []byte, s *wire.Slot) []byte {
	if s == nil {
		return b
	}
	b = binary.BigEndian.AppendUint64(b, uint64(s.Ballot))
	if s.Applied {
		return append(b, 1)
	}
	return append(b, 0)
}

// Refilled tells the vnode of a partition that exchanges have just given it what the other
// owners hold. Promises do not travel in exchanges, but the owners' clocks do, so
// the present time is later than all of those that this vnode never saw or has lost.
func (h *Host) Refilled(ctx context.Context, p ring.Partition) error {
	v, now := h.vnode(p), h.cfg.Clock.Now()
	if err := h.cfg.Clock.Reserve(ctx, now); err != nil {
		return err
	}
	return v.lock.Do(ctx, func() error {
		v.forgotPromises = max(v.forgotPromises, now)
		return nil
	})
}
