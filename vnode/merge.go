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

// A ledger holds the dots that are known for some requests on one key.
type ledger map[object.RequestID][]vclock.Dot

func (l ledger) add(request object.RequestID, d vclock.Dot) {
	if i, found := slices.BinarySearchFunc(l[request], d, vclock.Dot.Compare); !found {
		l[request] = slices.Insert(slices.Clip(l[request]), i, d)
	}
}

// replaced is the twin rule: it reports whether s is the live twin of a write
// that o has seen die. A last-write-wins twin may itself be what killed the other,
// by its cut, so it dies only beside a later write, made after a change of mode.
// A provisional twin has no cut, and is no such later write: it may yet die itself.
func (l ledger) replaced(s object.Sibling, o object.Object) bool {
	later := func(t object.Sibling) bool {
		return !t.Provisional && t.Stamp.Request != s.Stamp.Request && t.Stamp.Compare(s.Stamp) > 0
	}
	return s.Repeatable && (!s.LastWriteWins || s.Provisional || slices.ContainsFunc(o.Siblings, later)) && slices.ContainsFunc(l[s.Stamp.Request], o.Dead)
}

// repeatable yields the siblings of a and b whose requests can repeat.
func repeatable(a, b object.Object) iter.Seq[object.Sibling] {
	return func(yield func(object.Sibling) bool) {
		for _, side := range [...][]object.Sibling{a.Siblings, b.Siblings} {
			for _, s := range side {
				if s.Repeatable && !yield(s) {
					return
				}
			}
		}
	}
}

// absorb merges in into old, and records in l the receipts that this calls for.
// A live sibling is its own receipt, so only the dots that are not live go there.
func (l ledger) absorb(old object.Object, in wire.Copy) object.Object {
	receipts := slices.Clip(in.Receipts)
	for s := range repeatable(old, in.Object) {
		receipts = append(receipts, wire.Receipt{Request: s.Stamp.Request, Dot: s.Dot})
	}
	record := func(o object.Object) {
		for _, r := range receipts {
			if o.Dead(r.Dot) || !o.Clock.Covers(r.Dot) {
				l.add(r.Request, r.Dot)
			}
		}
	}
	merged := old.Merge(in.Object)
	record(merged)
	next := merged.Without(func(s object.Sibling) bool { return l.replaced(s, merged) })
	record(next)
	return next
}

// maxReceiptsInBatch keeps a batch within storage's limits. Any more are stored
// ahead of their object, where they mean nothing until it arrives.
const maxReceiptsInBatch = 200

// merged is what a merge left in the vnode.
type merged struct {
	row    row
	ledger ledger
	commit *storage.Commit
}

// merge submits the merge of in with old, the key's latest row. It needs the lock.
func (v *vnode) merge(ctx context.Context, old row, in wire.Copy) (merged, error) {
	stored, err := v.receiptRows(ctx, old, in)
	if err != nil {
		return merged{}, err
	}
	l := ledger{}
	for _, r := range stored {
		l[r.request] = r.Dots
	}
	next := old.with(record{Object: l.absorb(old.Object, in), Damaged: old.Damaged})

	// A peer that has yet to forget something must not teach it to this node again.
	horizon := vclock.Time(v.cfg.State().Horizon())
	c := v.change()
	put := func(old, next row) {
		if old.exists() || !next.forgettable(horizon) {
			c.put(old, next.record)
		}
	}
	for _, r := range stored {
		if c.batch.Len() == maxReceiptsInBatch {
			if _, err := c.submit(); err != nil {
				return merged{}, err
			}
			c = v.change()
		}
		if dots := l[r.request]; len(dots) > len(r.Dots) {
			put(r, r.with(record{Dots: dots}))
		}
	}
	if !next.Object.Equal(old.Object) {
		put(old, next)
	}
	commit, err := c.submit()
	return merged{next, l, commit}, err
}

// receiptRows loads the row of every request that a merge may look up or add to.
func (v *vnode) receiptRows(ctx context.Context, old row, in wire.Copy) ([]row, error) {
	var requests []object.RequestID
	for _, r := range in.Receipts {
		requests = append(requests, r.Request)
	}
	for s := range repeatable(old.Object, in.Object) {
		requests = append(requests, s.Stamp.Request)
	}
	slices.SortFunc(requests, func(a, b object.RequestID) int { return bytes.Compare(a[:], b[:]) })
	var rows []row
	for _, request := range slices.Compact(requests) {
		r, err := v.latest(ctx, receiptRow(old.key, request))
		if err != nil {
			return nil, err
		}
		rows = append(rows, r)
	}
	return rows, nil
}

// receiptsIn lists a request's receipts, given the dots in its row. A receipt
// counts only if o has seen its dot: an exchange may bring it ahead of the object.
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

// admit merges a copy from another node, if the vnode may take it. It needs the lock.
func (v *vnode) admit(ctx context.Context, key object.Key, in wire.Copy, began vclock.Time) (merged, error) {
	if !v.held() {
		return merged{}, v.notHeld()
	}
	if err := v.checkBegan(began); err != nil {
		return merged{}, err
	}
	old, err := v.latest(ctx, objectRow(key))
	if err != nil {
		return merged{}, err
	}
	return v.merge(ctx, old, in)
}
