package vnode

import (
	"bytes"
	"context"
	"iter"
	"slices"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/storage"
	"github.com/kvd/kvd/vclock"
)

// A receiptSet holds, for some requests on one key, the dots that each is known to
// have been given. A request has several if more than one owner minted for it. Those
// writes are twins.
type receiptSet map[object.RequestID][]vclock.Dot

func (l receiptSet) add(request object.RequestID, d vclock.Dot) {
	if i, found := slices.BinarySearchFunc(l[request], d, vclock.Dot.Compare); !found {
		l[request] = slices.Insert(slices.Clip(l[request]), i, d)
	}
}

// replaced reports whether the live sibling s must be dropped from o because a twin of
// it has been replaced. Twins are one write to the client, so they must die together.
//
// For example, owners A and B both mint for request r, giving the dots a1 and b1. A client
// reads a1 and overwrites it. When b1 arrives, no clock covers it, and the old value would
// come back. But the receipts say that r also had a1, which is dead, so b1 is dropped.
//
// Last-write-wins twins are an exception. The later twin's cut kills the earlier one, and
// if that death counted, both would go and the write would be lost. Such a twin is dropped
// only if o also holds a later write by another request, which can happen once the bucket
// has changed to keeping siblings. A provisional write raises no cut, so the exception does
// not apply to it. Nor does it count as that later write, since it may yet be dropped itself.
func (l receiptSet) replaced(s object.Sibling, o object.Object) bool {
	later := func(t object.Sibling) bool {
		return !t.Provisional && t.Stamp.Request != s.Stamp.Request && t.Stamp.Compare(s.Stamp) > 0
	}
	return s.Repeatable && (!s.LastWriteWins || s.Provisional || slices.ContainsFunc(o.Siblings, later)) && slices.ContainsFunc(l[s.Stamp.Request], o.Dead)
}

// allReceipts yields those that come with a copy, and those that the repeatable siblings of either side are.
func allReceipts(old object.Object, in wire.Copy) iter.Seq[wire.Receipt] {
	return func(yield func(wire.Receipt) bool) {
		for _, r := range in.Receipts {
			if !yield(r) {
				return
			}
		}
		for _, side := range [...][]object.Sibling{old.Siblings, in.Object.Siblings} {
			for _, s := range side {
				if s.Repeatable && !yield(wire.Receipt{Request: s.Stamp.Request, Dot: s.Dot}) {
					return
				}
			}
		}
	}
}

// merge returns merged, the plain merge of old and in, without the twins of replaced writes, and adds
// to l the receipts that must be stored with it.
//
// The invariant is that a replica which has seen a repeatable write can always tell so.
// While the sibling lives, it is its own receipt. When it dies, its dot goes into l. That
// is done twice: before dropping twins, since the deaths in this very merge decide which
// are dropped, and afterwards, for the twins themselves.
func (l receiptSet) merge(old object.Object, in wire.Copy, merged object.Object) object.Object {
	record := func(o object.Object) {
		for r := range allReceipts(old, in) {
			if !o.Live(r.Dot) {
				l.add(r.Request, r.Dot)
			}
		}
	}
	record(merged)
	next := merged.Without(func(s object.Sibling) bool { return l.replaced(s, merged) })
	record(next)
	return next
}

// maxReceiptsInBatch keeps a batch within storage's limits. Further receipts go in
// earlier batches. A crash between those is harmless: see receiptsIn.
const maxReceiptsInBatch = 200

// makeRoom submits a change that is full of receipts, and starts it afresh.
func (c *change) makeRoom() error {
	if c.batch.Len() < maxReceiptsInBatch {
		return nil
	}
	_, err := c.submit()
	*c = *c.v.change()
	return err
}

// A mergeResult is what a merge left in the vnode.
type mergeResult struct {
	row      row
	receipts receiptSet
	commit   *storage.Commit
}

// merge submits the merge of in with old, the key's latest row. It needs the lock.
func (v *vnode) merge(ctx context.Context, old row, in wire.Copy, bulk bool) (mergeResult, error) {
	if in.Slot != nil && in.Slot.Applied {
		// A replica that has a proposal as applied must have its verdicts too.
		in.Receipts = slices.Concat(in.Receipts, in.Slot.Receipts)
	}
	merged := old.Object.Merge(in.Object)
	stored, err := v.receiptRows(ctx, old, in, merged)
	if err != nil {
		return mergeResult{}, err
	}
	l := receiptSet{}
	for _, r := range stored {
		l[r.request] = r.Dots
	}
	next := old.with(record{Object: l.merge(old.Object, in, merged), Damaged: old.Damaged, Slot: v.mergeSlot(old.Slot, in.Slot)})

	// A row that sweeps allow to be forgotten is not created. Otherwise a peer that has
	// yet to purge an old tombstone would give it back to a node that already has.
	state := v.cfg.State()
	c := v.change()
	put := func(old, next row) {
		if old.stored().exists() || !next.forgettable(state) {
			c.put(old, next.record)
		}
	}
	for _, r := range stored {
		if err := c.makeRoom(); err != nil {
			return mergeResult{}, err
		}
		if dots := l[r.request]; len(dots) > len(r.Dots) {
			put(r, r.with(record{Dots: dots}))
		}
	}
	if !next.Object.Equal(old.Object) || next.Slot != old.Slot {
		put(old, next)
	}
	c.batch.Bulk = bulk
	commit, err := c.submit()
	result := mergeResult{next, l, commit}
	if err == nil {
		v.endTries(result)
	}
	return result, err
}

// receiptRows loads the row of every request that a merge may look up or add to. It takes the plain merge of the two objects.
func (v *vnode) receiptRows(ctx context.Context, old row, in wire.Copy, merged object.Object) ([]row, error) {
	var requests []object.RequestID
	for r := range allReceipts(old.Object, in) {
		// An agreed write has no twin, so its row matters only once it has died.
		if object.VerdictOf(r.Dot) != object.Passed || !merged.Live(r.Dot) {
			requests = append(requests, r.Request)
		}
	}
	slices.SortFunc(requests, func(a, b object.RequestID) int { return bytes.Compare(a[:], b[:]) })
	var rows []row
	for _, request := range slices.Compact(requests) {
		r, err := v.latest(ctx, receiptRow(old.key, request))
		if err != nil {
			return nil, err
		}
		if r.Object.Generation != old.Object.Generation {
			return nil, errOtherGeneration()
		}
		rows = append(rows, r)
	}
	return rows, nil
}

// receiptsIn lists a request's receipts: its live siblings in o, and the dots from its
// receipt row. A dot counts only if o has seen it. An exchange may bring a receipt before
// its object, and a retry that trusted it would be acknowledged with a copy that lacks the write.
func receiptsIn(o object.Object, request object.RequestID, dots []vclock.Dot) []wire.Receipt {
	var receipts []wire.Receipt
	for _, d := range dots {
		if o.Dead(d) {
			receipts = append(receipts, wire.Receipt{Request: request, Dot: d})
		}
	}
	for _, s := range o.Siblings {
		if s.Stamp.Request == request {
			receipts = append(receipts, wire.Receipt{Request: request, Dot: s.Dot})
		}
	}
	return receipts
}

// mergeCopy merges a copy from another node, if the vnode may take it. It needs the lock.
func (v *vnode) mergeCopy(ctx context.Context, key object.Key, in wire.Copy, began vclock.Time, limits writeLimits) (mergeResult, error) {
	if !v.held() {
		return mergeResult{}, v.notHeld()
	}
	if err := v.checkFence(began); err != nil {
		return mergeResult{}, err
	}
	old, err := v.latest(ctx, objectRow(key).upTo(limits.maxBytes))
	if err != nil {
		return mergeResult{}, err
	}
	if in.Object.Generation != old.Object.Generation {
		return mergeResult{}, errOtherGeneration()
	}
	return v.merge(ctx, old, in, limits.bulk)
}
