package vnode

import (
	"context"
	"slices"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/vclock"
)

// This file is a replica's part in dropping a bucket. Every row has the generation in which it was
// written, and one of an earlier generation than its bucket's reads as empty. Requests belong to
// one generation too, and are refused in any other.
//
// All that outlives a generation is the knowledge that a request had reached it. That is a receipt
// row of an earlier generation, which is exchanged and forgotten like any other.

func (h *Host) generation(key object.Key) ring.Generation {
	return h.cfg.State().Generation(key.Scope())
}

// errOtherGeneration has the code that makes whichever side is behind catch up.
func errOtherGeneration() error {
	return wire.Refuse(wire.Stale, "the bucket was dropped while the request was under way")
}

// checkGeneration refuses a request that was planned before the key's bucket was last dropped.
// If it passes, all rows that were read for the request before it are of the request's generation.
func (h *Host) checkGeneration(key object.Key, epoch ring.Epoch) error {
	if ring.Generation(epoch) < h.generation(key) {
		return errOtherGeneration()
	}
	return nil
}

// in returns a stored row as it reads in a generation. Damage goes too: see markLost.
func (r row) in(g ring.Generation) row {
	if r.Object.Generation >= g {
		return r
	}
	if r.exists() {
		r.dropped = new(r.record)
	}
	r.record = record{Object: object.Object{Generation: g}}
	return r
}

// stored reverses in.
func (r row) stored() row {
	if r.dropped != nil {
		r.record, r.dropped = *r.dropped, nil
	}
	return r
}

// retire deletes an object of an earlier generation, and returns the row that takes its place. It needs the lock.
func (v *vnode) retire(ctx context.Context, r row, bulk bool) (row, error) {
	old, c := r.stored(), v.change()
	c.batch.Bulk = bulk
	if v.held() {
		if err := c.keepDropped(ctx, r.key, old.Object.Generation, retryable(old.Object)); err != nil {
			return r, err
		}
	}
	// The slot has refused lower ballots, and so made each fence greater than those before.
	v.forgotPromises = max(v.forgotPromises, old.Slot.AcceptedAt())
	c.put(old, r.record)
	_, err := c.submit()
	return r.with(r.record), err
}

// retryable lists the receipts that o's siblings stand for, as far as a client may repeat their requests.
func retryable(o object.Object) (receipts []wire.Receipt) {
	for _, s := range o.Siblings {
		if s.Keyed || object.VerdictOf(s.Dot) == object.Passed {
			receipts = append(receipts, wire.Receipt{Request: s.Stamp.Request, Dot: s.Dot})
		}
	}
	return receipts
}

// remains returns all of a copy that outlives its generation.
func remains(c wire.Copy) wire.Copy {
	return wire.Copy{Object: object.Object{Generation: c.Object.Generation}, Receipts: slices.Concat(c.Receipts, retryable(c.Object))}
}

// keepDropped adds receipts of a generation that has been dropped. A request's row of a later generation wins.
func (c *change) keepDropped(ctx context.Context, key object.Key, g ring.Generation, receipts []wire.Receipt) error {
	given := receiptSet{}
	for _, r := range receipts {
		given.add(r.Request, r.Dot)
	}
	for request := range given {
		found, err := c.v.latest(ctx, receiptRow(key, request))
		if err != nil {
			return err
		}
		old := found.stored()
		if !old.exists() {
			old = receiptRow(key, request) // which has no generation yet
		} else if old.Object.Generation > g {
			continue
		}
		known := old.in(g).Dots
		for _, d := range known {
			given.add(request, d)
		}
		next := record{Object: object.Object{Generation: g}, Dots: given[request]}
		if len(next.Dots) == len(known) || !old.exists() && old.with(next).forgettable(c.v.cfg.State()) {
			continue
		}
		if err := c.makeRoom(); err != nil {
			return err
		}
		c.put(old, next)
	}
	return nil
}

// mergeDropped takes in a copy of an earlier generation that an exchange has brought. It needs the lock.
func (v *vnode) mergeDropped(ctx context.Context, key object.Key, in wire.Copy, began vclock.Time) error {
	if !v.held() {
		return v.notHeld()
	}
	if err := v.checkFence(began); err != nil {
		return err
	}
	c := v.change()
	c.batch.Bulk = true
	if err := c.keepDropped(ctx, key, in.Object.Generation, remains(in).Receipts); err != nil {
		return err
	}
	_, err := c.submit()
	return err
}

// reachedDropped reports whether a request had reached an earlier generation. It takes the key's row and the request's.
func reachedDropped(objects, receipts row) bool {
	return receipts.dropped != nil || objects.dropped != nil &&
		slices.ContainsFunc(retryable(objects.dropped.Object), func(r wire.Receipt) bool { return r.Request == receipts.request })
}
