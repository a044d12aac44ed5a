package vnode

import (
	"context"
	"errors"
	"slices"

	"github.com/kvd/kvd/internal/base/budget"
	"github.com/kvd/kvd/internal/base/codec"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/storage"
)

// fetch fills in r's record through get, as it reads in its bucket's present generation. It fails with storage.ErrCorrupt.
func (v *vnode) fetch(r row, get func(key []byte, maxBytes int) ([]byte, error)) (row, error) {
	r.record, r.dropped = record{}, nil
	r, err := v.fetchStored(r, get)
	return r.in(v.generation(r.key)), err
}

func (v *vnode) fetchStored(r row, get func(key []byte, maxBytes int) ([]byte, error)) (row, error) {
	if r.section == wire.Receipts && v.filter.Load().lacks(r.name) {
		return r, nil
	}
	value, err := get(r.storageKey(v.partition), r.maxBytes)
	if errors.Is(err, storage.ErrNotFound) {
		return r, nil
	}
	if err != nil {
		return r, refuseIfTooLarge(err)
	}
	r.record, err = decodeRecord(value)
	if err != nil {
		return r.with(record{}), storage.ErrCorrupt
	}
	return r, nil
}

// latest returns r as the batches submitted so far leave it. An object that has been dropped is deleted first. It needs the lock.
func (v *vnode) latest(ctx context.Context, r row) (row, error) {
	found, err := v.fetch(r, v.cfg.DB.LatestUpTo)
	if errors.Is(err, storage.ErrCorrupt) {
		if err := v.rebuild(ctx, r.leaf()); err != nil {
			return r, err
		}
		found, err = v.fetch(r, v.cfg.DB.LatestUpTo)
	}
	if err == nil && found.dropped != nil && found.section == wire.Objects {
		return v.retire(ctx, found, false)
	}
	return found, err
}

// durable returns r as it is on disk. It must not have the lock.
func (v *vnode) durable(ctx context.Context, r row) (row, error) {
	found, err := v.fetch(r, v.cfg.DB.GetUpTo)
	if !errors.Is(err, storage.ErrCorrupt) {
		return found, err
	}
	if err := v.verify(ctx, r.leaf()); err != nil {
		return r, err
	}
	return v.fetch(r, v.cfg.DB.GetUpTo)
}

func parseStored(stored storage.Row) (r row, ok bool) {
	if stored.Corrupt {
		return r, false
	}
	r, err := parseRow(stored.Key)
	if err == nil {
		r.record, err = decodeRecord(stored.Value)
	}
	return r, err == nil
}

// scan visits a leaf's durable rows, until visit returns false. It passes over
// corrupt ones, and returns their storage keys.
func (v *vnode) scan(id leafID, visit func(row) bool) (corrupt [][]byte, err error) {
	err = v.cfg.DB.Scan(id.prefix(dataPrefix, v.partition), nil, func(stored storage.Row) bool {
		r, ok := parseStored(stored)
		if !ok {
			corrupt = append(corrupt, stored.Key)
		}
		return !ok || visit(r)
	})
	return corrupt, err
}

// A change is a batch of rows, with all that must stay in step with them. It
// needs the lock from start to submit.
type change struct {
	v        *vnode
	batch    storage.Batch
	edits    []indexEdit
	logEdits []logEdit
	deltas   []leafSummary
	counts   []countDelta
	// spoilsCounts says that the partition must be counted anew: see recount.go.
	spoilsCounts bool
}

func (v *vnode) change() *change { return &change{v: v} }

// add notes by how much a leaf's summary changes.
func (c *change) add(id leafID, delta summary) {
	if i := slices.IndexFunc(c.deltas, func(l leafSummary) bool { return l.id == id }); i >= 0 {
		c.deltas[i].summary = c.deltas[i].plus(delta)
	} else {
		c.deltas = append(c.deltas, leafSummary{id, delta})
	}
}

// put replaces old, which must be the latest version of its row.
func (c *change) put(old row, rec record) {
	next := old.with(rec)
	old = old.stored()
	if next.section == wire.Receipts && next.exists() {
		c.v.filter.Load().add(next.name)
		c.v.nextFilter.Load().add(next.name)
	}
	if !c.relog(old, &next) {
		c.write(next)
	}
	was, is := old.summary(), next.summary()
	c.add(old.leaf(), is.minus(was))
	c.count(&old, &next, was, is)
	c.reindex(old.key, old.Object, next.Object)
}

// write adds a row's own change to the batch.
func (c *change) write(next row) {
	switch key, rec := next.storageKey(c.v.partition), next.record; {
	case rec.size() > budget.Small:
		// A large record is copied only once, straight into the batch.
		first, rest := codec.AppendParts(nil, &rec)
		c.batch.SetParts(key, append([][]byte{first}, rest...))
	case next.exists():
		codec.WithEncoding(&rec, 256+rec.size(), func(value []byte) { c.batch.Set(key, value) })
	default:
		c.batch.Delete(key)
	}
}

// submit queues the change, once. If that is empty, the commit still waits for the
// earlier batches that hold the state which made it so.
func (c *change) submit() (*storage.Commit, error) {
	if err := c.addCounts(); err != nil {
		return nil, err
	}
	leaves := c.deltas
	for i := range leaves {
		l := &leaves[i]
		l.summary = c.v.tree.leaf(l.id).plus(l.summary)
		if key := l.id.prefix(treePrefix, c.v.partition); l.summary == (summary{}) {
			c.batch.Delete(key)
		} else {
			codec.WithEncoding(&l.summary, 0, func(value []byte) { c.batch.Set(key, value) })
		}
	}
	commit, err := c.submitIndexed()
	if err == nil {
		c.v.tree.update(leaves...)
		c.followCounts()
	}
	return commit, err
}
