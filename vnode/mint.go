package vnode

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/kvd/kvd/internal/base/budget"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/object/datatype"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/storage"
	"github.com/kvd/kvd/vclock"
)

// Minted is a copy in which a write has its dot.
type Minted struct {
	wire.Copy
	// Commit, unless it is nil, stands for a Store of the copy at this replica that was planned in Epoch.
	Commit *storage.Commit
	Epoch  ring.Epoch
}

// Mint gives a write its dot, unless a receipt shows that it has one, and returns the
// copy to replicate. It does not wait for the disk. After an error nothing has been minted.
//
// The caller has memory for a record of maxBytes, or of any size if that is 0.
func (h *Host) Mint(ctx context.Context, w *wire.Write, maxBytes int) (minted Minted, err error) {
	v, limits := h.vnodeOf(w.Key), writeLimits{maxBytes: maxBytes, bulk: w.Bulk || maxBytes > budget.Small}
	err = v.locked(ctx, limits, func() error {
		minted, err = v.mint(ctx, w, limits)
		return err
	})
	return minted, err
}

// Duplicates returns how many writes a receipt has kept from being minted again.
func (h *Host) Duplicates() int64 { return h.duplicates.Load() }

func (v *vnode) mint(ctx context.Context, w *wire.Write, limits writeLimits) (Minted, error) {
	epoch := v.cfg.State().Epoch()
	if !v.held() {
		return Minted{}, v.notHeld()
	}
	if err := v.checkCaughtUp(); err != nil {
		return Minted{}, err
	}
	if err := v.checkFence(w.Began); err != nil {
		return Minted{}, err
	}
	old, err := v.latest(ctx, objectRow(w.Key).upTo(limits.maxBytes))
	if err != nil {
		return Minted{}, err
	}
	if w.Generation != old.Object.Generation {
		return Minted{}, errOtherGeneration()
	}
	s, request := w.Sibling, w.Sibling.Stamp.Request
	if s.Repeatable {
		stored, err := v.latest(ctx, receiptRow(w.Key, request))
		if err != nil {
			return Minted{}, err
		}
		if receipts := receiptsIn(old.Object, request, stored.Dots); len(receipts) > 0 {
			v.duplicates.Add(1)
			return Minted{Copy: wire.Copy{Object: old.Object, Receipts: receipts}}, nil
		}
	}

	// A fold that ran at the same time would bring back what the cut had killed.
	if s.LastWriteWins && old.Object.Typed() {
		return Minted{}, wire.Refuse(wire.Typed, "the key holds a counter")
	}

	run := v.run.Load()
	v.cfg.Clock.Raise(max(old.Object.Clock.Latest(), w.Seen.Latest(), s.Stamp.Time))
	s.Dot = vclock.Dot{Actor: run.actor, Time: v.cfg.Clock.Now()}
	s.FirstInSecond = old.Object.QuietInSecond(s.Stamp.Time)
	in := wire.Copy{Object: old.Object.Write(s, w.Seen)}
	in.Object.Clock = in.Object.Clock.WithFloor(v.floor(run, old))
	if s.Content != nil {
		if err := v.checkRoom(s, old.Object, in.Object); err != nil {
			return Minted{}, err
		}
	}
	if s.Repeatable {
		in.Receipts = []wire.Receipt{{Request: request, Dot: s.Dot}}
	}
	m, err := v.merge(ctx, old, in, limits.bulk)
	return Minted{Commit: m.commit, Epoch: epoch, Copy: wire.Copy{Object: m.row.Object, Receipts: in.Receipts}}, err
}

// floor returns the time below which the vnode has seen every write to the key:
// the mark of a finished sweep, if the run has lasted since before it.
func (v *vnode) floor(run *run, old row) vclock.Time {
	if mark := vclock.Time(v.cfg.State().Swept()); run.began < mark && !old.Object.Absent() && !old.Damaged && !mayLackAgreedWrite(old.Slot, mark) {
		return mark
	}
	return 0
}

// mayLackAgreedWrite reports whether a row with this slot may have yet to get an agreed write whose
// dot is before a sweep's mark, and which a floor would therefore kill.
//
// Such a write was still a proposal during the sweep, which put it in every owner's slot. It is either
// still there, or a later proposal has taken its place. A later write brings it along, but a refusal does not.
func mayLackAgreedWrite(s *wire.Slot, mark vclock.Time) bool {
	wrote := func(r wire.Receipt) bool { return object.VerdictOf(r.Dot) == object.Passed }
	return s.Open() || s.AcceptedAt() > mark && !slices.ContainsFunc(s.Receipts, wrote)
}

// checkRoom refuses a new value for which the key or the disk has no room.
func (h *Host) checkRoom(s object.Sibling, old, next object.Object) error {
	if !s.Typed() {
		return cmp.Or(h.checkSiblingLimits(old, next), h.checkSpace())
	}
	switch err := datatype.CheckUpdate(old, next); {
	case errors.Is(err, datatype.ErrBacklog):
		return wire.Refuse(wire.Backlog, "%v", err)
	case err != nil:
		return wire.Refuse(wire.OverLimit, "%v", err)
	}
	return h.checkSpace()
}

// Fits reports whether a write that turns old into next is within the limits on siblings.
func (h *Host) Fits(old, next object.Object) bool { return h.checkSiblingLimits(old, next) == nil }

// checkSiblingLimits refuses a write that takes the key past a limit, but never one that resolves siblings.
func (h *Host) checkSiblingLimits(old, next object.Object) error {
	old, next = old.Without(object.Sibling.Typed), next.Without(object.Sibling.Typed)
	before, after := len(old.Values())+old.Hidden(), len(next.Values())+next.Hidden()
	limits := object.SiblingLimits{Count: h.cfg.MaxSiblings, Bytes: h.cfg.MaxSiblingBytes}
	switch {
	case after > before && limits.TooMany(after):
		return wire.Refuse(wire.TooManySiblings,
			"the key has %d siblings, and the limit is %d; read it, and write back with its context to resolve them",
			before, h.cfg.MaxSiblings)
	case after >= before && next.Size() > old.Size() && limits.TooLarge(after, next.Size()):
		return wire.Refuse(wire.TooManySiblings,
			"the key's siblings would have %d bytes, and the limit is %d; read it, and write back with its context to resolve them",
			next.Size(), h.cfg.MaxSiblingBytes)
	}
	return nil
}
