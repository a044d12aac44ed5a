package vnode

import (
	"context"
	"iter"
	"maps"
	"slices"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/vclock"
)

// verify re-reads a leaf, and durably sets right whatever is wrong with it.
func (v *vnode) verify(ctx context.Context, id leafID) error {
	if err := v.retryWhileBusy(ctx, func() error { return v.rebuild(ctx, id) }); err != nil {
		return err
	}
	return v.sync(ctx)
}

// rebuild makes a leaf's summary match its rows. A corrupt object becomes an
// empty one that is marked as damaged; a corrupt receipt goes, and exchanges
// bring it back. It needs the lock.
func (v *vnode) rebuild(ctx context.Context, id leafID) error {
	if err := v.sync(ctx); err != nil {
		return err
	}
	var actual summary
	corrupt, err := v.scan(id, func(r row) bool {
		actual = actual.plus(r.summary())
		return true
	})
	recorded := v.tree.leaf(id)
	if err != nil || len(corrupt) == 0 && actual == recorded {
		return err
	}
	v.restart()
	c := v.change()
	c.add(id, actual.minus(recorded))
	lost := map[object.Key]bool{}
	for _, key := range corrupt {
		c.batch.Delete(key)
		if r, err := parseRow(key); err == nil && r.section == wire.Objects && r.leaf() == id {
			c.put(r, record{Damaged: true})
			lost[r.key] = true
		}
	}
	if err := c.unindex(lost); err != nil {
		return err
	}
	if _, err := c.submit(); err != nil {
		return err
	}
	v.cfg.Log.Warn("found damaged records; peers will mend them", "partition", v.partition, "corrupt", len(corrupt),
		"keys", slices.Collect(maps.Keys(lost)))
	return nil
}

// Scrub re-reads all stored records, a leaf at a time, and yields the bytes that
// it read for each. The caller sets the pace. It starts at a point given by
// offset, so that a node that often restarts still covers everything.
func (h *Host) Scrub(ctx context.Context, offset uint) iter.Seq2[int64, error] {
	return func(yield func(int64, error) bool) {
		vnodes := h.all()
		for i := range uint(len(vnodes)) {
			v := vnodes[(offset+i)%uint(len(vnodes))]
			for _, id := range v.tree.find(anyLeaf) {
				if !yield(v.tree.leaf(id).Bytes, v.verify(ctx, id)) {
					return
				}
			}
		}
	}
}

// Damaged yields the keys whose records wait to be mended.
func (h *Host) Damaged() iter.Seq[object.Key] {
	return func(yield func(object.Key) bool) {
		more := true
		for _, v := range h.all() {
			for _, id := range v.tree.find(func(_ leafID, s summary) bool { return s.Damaged > 0 }) {
				_, err := v.scan(id, func(r row) bool {
					more = !r.Damaged || yield(r.key)
					return more
				})
				if err != nil || !more {
					return
				}
			}
		}
	}
}

// Mend calls fetch for what all other owners hold of a damaged key, merges that,
// and trusts the record again. Whole says that at least one of their records is
// undamaged; if none is, the key stays damaged until it has been written again.
func (h *Host) Mend(ctx context.Context, key object.Key, began vclock.Time, fetch func() (theirs object.Object, whole bool, err error)) error {
	v := h.vnodeOf(key)
	run := v.run.Load()
	theirs, whole, err := fetch()
	if err != nil {
		return err
	}
	err = v.retryWhileBusy(ctx, func() error {
		m, err := v.admit(ctx, key, wire.Copy{Object: theirs}, began)
		// After a new run the record may have been lost again, with writes newer than theirs.
		if err != nil || !m.row.Damaged || v.run.Load() != run || !whole && m.row.Object.Absent() {
			return err
		}
		c := v.change()
		c.put(m.row, record{Object: m.row.Object})
		_, err = c.submit()
		return err
	})
	if err != nil {
		return err
	}
	return h.sync(ctx)
}
