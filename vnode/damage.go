package vnode

import (
	"context"
	"encoding/binary"
	"errors"
	"iter"
	"maps"
	"slices"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/object/index"
	"github.com/kvd/kvd/storage"
	"github.com/kvd/kvd/vclock"
)

// verify re-reads a leaf, and durably sets right whatever is wrong with it.
func (v *vnode) verify(ctx context.Context, id leafID) error {
	if err := v.retryWhileBusy(ctx, func() error { return v.rebuild(ctx, id) }); err != nil {
		return err
	}
	return v.sync(ctx)
}

// rebuild makes a leaf's summary match its rows. An object that is corrupt or has gone
// missing becomes an empty one that is marked as damaged; such a receipt goes, and
// exchanges bring it back. It needs the lock.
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
	v.harmed.Store(true)
	v.restart()
	c := v.change()
	c.add(id, actual.minus(recorded))
	c.spoilsCounts = id.section == wire.Objects // the summary cannot say whose rows have gone
	lost := map[object.Key]bool{}
	for _, key := range corrupt {
		c.batch.Delete(key)
		if r, err := parseRow(key); err == nil && r.section == wire.Objects && r.leaf() == id {
			c.markLost(r)
			lost[r.key] = true
		}
	}
	if id.section == wire.Objects && actual != recorded {
		missing, err := v.missingFrom(id)
		if err != nil {
			return err
		}
		for _, key := range missing {
			c.markLost(objectRow(key))
			lost[key] = true
		}
	}
	if onlySummary := len(corrupt)+len(lost) == 0 && recorded.Rows == 0; !onlySummary {
		c.markGap()
		v.tries.forget(v.cfg.Clock.Now())
	}
	if err := errors.Join(c.unindex(lost), c.unlog(id)); err != nil {
		return err
	}
	if _, err := c.submit(); err != nil {
		return err
	}
	v.cfg.Log.Warn("found damaged records; peers will mend them", "partition", v.partition, "corrupt", len(corrupt),
		"missing", max(0, recorded.Rows-actual.Rows-int64(len(corrupt))), "keys", slices.Collect(maps.Keys(lost)))
	return nil
}

// markLost marks an object as damaged in the present generation, the latest that it can have been of.
func (c *change) markLost(r row) {
	c.put(r, record{Object: object.Object{Generation: c.v.generation(r.key)}, Damaged: true})
}

// missingFrom names the objects that a leaf has lost without a trace. Its summary only
// shows that there are some; the listing rows, which commit with their objects, say which.
func (v *vnode) missingFrom(id leafID) (missing []object.Key, err error) {
	prefix := v.indexKey(nil, 0)
	err = v.cfg.DB.Scan(prefix, nil, func(stored storage.Row) bool {
		position, _ := parseIndexKey(stored.Key)
		listed, err := index.Parse(position)
		if r := objectRow(listed.Key); err == nil && listed.Term == (object.Pair{}) && r.leaf() == id {
			if _, err := v.cfg.DB.Get(r.storageKey(v.partition)); errors.Is(err, storage.ErrNotFound) {
				missing = append(missing, listed.Key)
			}
		}
		return true
	})
	return missing, err
}

// leavesToScrub lists the leaves that have a summary, and those that have lost it but have rows.
func (v *vnode) leavesToScrub() ([]leafID, error) {
	ids, prefix := v.tree.find(anyLeaf), partitionPrefix(dataPrefix, v.partition)
	for from := prefix; from != nil; {
		start := from
		from = nil
		err := v.cfg.DB.Scan(prefix, start, func(stored storage.Row) bool {
			if len(stored.Key) < leafPrefixSize || stored.Key[leafPrefixSize-2] >= wire.Sections {
				return true
			}
			id := leafID{wire.Section(stored.Key[leafPrefixSize-2]), stored.Key[leafPrefixSize-1]}
			if !slices.Contains(ids, id) {
				ids = append(ids, id)
			}
			// The section and the leaf together count as one number.
			from = binary.BigEndian.AppendUint16(slices.Clip(prefix), binary.BigEndian.Uint16(stored.Key[len(prefix):])+1)
			return false
		})
		if err != nil {
			return ids, err
		}
	}
	return ids, nil
}

// Scrub re-reads all stored records, a leaf at a time, and yields the bytes that
// it read for each. The caller sets the pace. It starts at a point given by
// offset, so that a node that often restarts still covers everything.
func (h *Host) Scrub(ctx context.Context, offset uint) iter.Seq2[int64, error] {
	return func(yield func(int64, error) bool) {
		for _, p := range h.cfg.State().Held(h.cfg.Self) {
			h.vnode(p) // it may have lost all its summaries
		}
		vnodes := h.all()
		for i := range uint(len(vnodes)) {
			v := vnodes[(offset+i)%uint(len(vnodes))]
			ids, err := v.leavesToScrub()
			if err != nil && !yield(0, err) {
				return
			}
			for _, id := range ids {
				if !yield(v.tree.leaf(id).Bytes, v.verify(ctx, id)) {
					return
				}
			}
			if err := v.retryWhileBusy(ctx, func() error { return v.checkCounts(ctx) }); err != nil && !yield(0, err) {
				return
			}
		}
	}
}

// Damaged yields the keys whose records wait to be mended, and any failure to list them.
func (h *Host) Damaged() iter.Seq2[object.Key, error] {
	return func(yield func(object.Key, error) bool) {
		more := true
		for _, v := range h.all() {
			if v.tree.totals()[wire.Objects].Damaged == 0 {
				continue
			}
			for _, id := range v.tree.find(func(_ leafID, s summary) bool { return s.Damaged > 0 }) {
				_, err := v.scan(id, func(r row) bool {
					more = !r.Damaged || yield(r.key, nil)
					return more
				})
				if !more || err != nil && !yield(object.Key{}, err) {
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
	theirs = theirs.Merge(object.Object{Generation: h.generation(key)})
	err = v.retryWhileBusy(ctx, func() error {
		m, err := v.mergeCopy(ctx, key, wire.Copy{Object: theirs}, began, writeLimits{bulk: true})
		// After a new run the record may have been lost again, with writes newer than theirs.
		if err != nil || !m.row.Damaged || v.run.Load() != run || !whole && m.row.Object.Absent() {
			return err
		}
		c := v.change()
		mended, err := v.latest(ctx, m.row)
		if err != nil {
			return err
		}
		c.put(mended, record{Object: mended.Object, Slot: mended.Slot})
		_, err = c.submit()
		return err
	})
	if err != nil {
		return err
	}
	return h.sync(ctx)
}
