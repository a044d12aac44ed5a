package vnode

import (
	"context"
	"errors"
	"fmt"

	"github.com/kvd/kvd/internal/cluster/wire"
)

// errRegained stops the dropping of a partition that is this node's again.
var errRegained = errors.New("the partition has been regained")

// Forget deletes the tombstones, expired values, receipts and slots that sweeps have proved needless.
func (h *Host) Forget(ctx context.Context) error {
	state := h.cfg.State()
	for _, v := range h.all() {
		for _, id := range v.tree.find(func(id leafID, s summary) bool {
			return id.section == wire.Receipts || s.Tombstones+s.Expiring+s.Slots > 0
		}) {
			if err := v.purge(ctx, id, func(r row) (record, bool) { return r.needed(state) }, func() error { return nil }); err != nil {
				return err
			}
		}
		if err := v.refilter(ctx); err != nil {
			return err
		}
	}
	return h.sync(ctx)
}

// Drop deletes the copies that the node no longer owns, and returns when that is durable.
func (h *Host) Drop(ctx context.Context) error {
	for _, v := range h.all() {
		if err := v.drop(ctx); err != nil && !errors.Is(err, errRegained) {
			return err
		}
	}
	return h.sync(ctx)
}

func (v *vnode) drop(ctx context.Context) error {
	// Checked for every row, as the partition may come back at any moment.
	unowned := func() error {
		if v.held() {
			return errRegained
		}
		v.restart()
		return nil
	}
	if err := v.lock.Do(ctx, unowned); err != nil {
		return err
	}
	leaves := v.tree.find(anyLeaf)
	if len(leaves) == 0 {
		return nil
	}
	if err := v.sync(ctx); err != nil {
		return err
	}
	for _, id := range leaves {
		// A leaf's summary may be wrong, or its rows unreadable, until it has been verified.
		for tries := 0; v.tree.leaf(id) != (summary{}); tries++ {
			before := v.tree.leaf(id)
			err := v.lock.Do(ctx, unowned)
			if err == nil && tries > 0 {
				err = v.verify(ctx, id)
			}
			if err == nil {
				err = v.purge(ctx, id, func(r row) (record, bool) { return record{}, r.exists() }, unowned)
			}
			if err != nil {
				return err
			}
			if tries > 0 && v.tree.leaf(id) == before {
				return fmt.Errorf("cannot drop partition %d: %d of its rows cannot be deleted", v.partition, before.Rows)
			}
		}
	}
	return nil
}

// purge cuts the rows of a leaf down to what trim keeps of them, for as long as allowed says so.
func (v *vnode) purge(ctx context.Context, id leafID, trim func(row) (kept record, less bool), allowed func() error) error {
	var failure error
	_, err := v.scan(id, func(found row) bool {
		if _, less := trim(found); !less {
			return true
		}
		failure = v.retryWhileBusy(ctx, func() error {
			if err := allowed(); err != nil {
				return err
			}
			r, err := v.latest(ctx, found)
			kept, less := trim(r.stored())
			if err != nil || !less {
				return err
			}
			c := v.change()
			c.put(r.stored(), kept)
			_, err = c.submit()
			return err
		})
		return failure == nil
	})
	return errors.Join(err, failure)
}
