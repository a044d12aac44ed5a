package vnode

import (
	"context"
	"encoding/binary"
	"errors"
	"time"

	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/storage"
)

// A partition is uncounted if its directory was written by a kvd that kept no counts, or if it has lost an object
// or a count row. Changes then leave its count rows alone, other owners are asked instead, and KeepCounts counts it
// anew while it serves. A row on the disk marks it until that is done, so a crash only starts that partition again.

const (
	// countBatchRows is how many count rows go in one batch. With the longest names they take half of what it holds.
	countBatchRows = 2000
	// countingStint is how long counting goes on before it rests for as long.
	countingStint = 20 * time.Millisecond
	// countingRetry is the wait after a failure.
	countingRetry = 5 * time.Second
)

// A recount holds the counts of a partition's first leaves, and follows the changes to those.
type recount struct {
	leaves int
	counts map[string]wire.Count // by the keys of their rows
}

func (r *recount) add(key []byte, n wire.Count) {
	r.counts[string(key)] = r.counts[string(key)].Plus(n)
}

// counted reports whether the partition's count rows are right.
func (v *vnode) counted() bool { return v.countings.Load()%2 == 0 }

// uncount needs the lock, and the partition's mark must have been submitted.
func (v *vnode) uncount() {
	v.countings.Or(1)
	v.recount = nil
	v.uncounted.Notify()
}

// followCounts is called once the change has been submitted.
func (c *change) followCounts() {
	if c.spoilsCounts {
		c.v.uncount()
	}
	for _, d := range c.counts {
		if r := c.v.recount; r != nil && int(d.leaf) < r.leaves {
			r.add(d.key, d.by)
		}
	}
}

// spoilCounts has the partition counted anew. It needs the lock.
func (v *vnode) spoilCounts() error {
	if !v.counted() {
		return nil
	}
	v.cfg.Log.Warn("found damaged counts of buckets; they will be made anew", "partition", v.partition)
	c := v.change()
	c.spoilsCounts = true
	_, err := c.submit()
	return err
}

// loadUncounted finds the partitions that are marked. In a directory that has no counts, it marks all that have objects.
func (h *Host) loadUncounted(ctx context.Context) error {
	keepsCounts := false
	err := h.cfg.DB.Scan([]byte{uncountedPrefix}, nil, func(stored storage.Row) bool {
		if len(stored.Key) == partitionPrefixSize {
			h.vnode(ring.Partition(binary.BigEndian.Uint16(stored.Key[1:]))).uncount()
		}
		keepsCounts = keepsCounts || len(stored.Key) == 1
		return true
	})
	if err != nil || keepsCounts {
		return err
	}
	var b storage.Batch
	b.Set([]byte{uncountedPrefix}, nil)
	for _, v := range h.all() {
		if v.tree.totals()[wire.Objects].Rows > 0 {
			b.Set(partitionPrefix(uncountedPrefix, v.partition), nil)
			v.uncount()
		}
	}
	return h.cfg.DB.Write(ctx, &b)
}

// checkCounts finds a count row that is corrupt or has gone missing. It needs the lock.
func (v *vnode) checkCounts(ctx context.Context) error {
	if err := v.sync(ctx); err != nil {
		return err
	}
	var sum wire.Count
	intact := true
	err := v.cfg.DB.Scan(partitionPrefix(countPrefix, v.partition), nil, func(stored storage.Row) bool {
		n, ok := decodeCount(stored.Value)
		sum, intact = sum.Plus(n), ok
		return intact
	})
	if err != nil || intact && sum == v.tree.totals()[wire.Objects].count() {
		return err
	}
	return v.spoilCounts()
}

// KeepCounts counts each partition that is or becomes uncounted, until ctx ends. Only one call may run.
func (h *Host) KeepCounts(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-h.uncounted:
		}
		if err := h.countAnew(ctx); err != nil && ctx.Err() == nil {
			h.cfg.Log.Warn("cannot count the buckets of a partition", "err", err)
			tasks.Sleep(ctx, countingRetry, nil)
			h.uncounted.Notify()
		}
	}
}

// countAnew counts the partitions that are uncounted, and takes at most half of a core for that.
func (h *Host) countAnew(ctx context.Context) (failure error) {
	began := time.Now()
	for _, v := range h.all() {
		for !v.counted() {
			if err := v.retryWhileBusy(ctx, func() error { return v.countMore(ctx) }); err != nil {
				failure = err
				break
			}
			if worked := time.Since(began); worked > countingStint {
				tasks.Sleep(ctx, min(worked, time.Second), nil)
				began = time.Now()
			}
			if err := ctx.Err(); err != nil {
				return err
			}
		}
	}
	return failure
}

// countMore counts the next leaf that has rows or, after the last, stores the counts. It needs the lock.
func (v *vnode) countMore(ctx context.Context) error {
	if err := v.sync(ctx); err != nil {
		return err
	}
	if v.recount == nil {
		v.recount = &recount{counts: map[string]wire.Count{}}
	}
	r := v.recount
	for ; r.leaves < wire.LeafCount; r.leaves++ {
		if id := (leafID{wire.Objects, byte(r.leaves)}); v.tree.leaf(id) != (summary{}) {
			return v.countLeaf(ctx, id, r)
		}
	}
	return v.storeCounts(ctx, r)
}

func (v *vnode) countLeaf(ctx context.Context, id leafID, r *recount) error {
	var actual summary
	leaf := recount{counts: map[string]wire.Count{}}
	corrupt, err := v.scan(id, func(found row) bool {
		s := found.summary()
		actual = actual.plus(s)
		leaf.add(v.countKey(&found), s.count())
		return true
	})
	if err != nil {
		return err
	}
	if len(corrupt) > 0 || actual != v.tree.leaf(id) {
		// Setting this leaf right leaves the earlier ones as they were counted.
		defer func() { v.recount = r }()
		return v.rebuild(ctx, id)
	}
	for key, n := range leaf.counts {
		r.add([]byte(key), n)
	}
	r.leaves++
	return nil
}

// storeCounts replaces the partition's count rows, and then takes away its mark.
func (v *vnode) storeCounts(ctx context.Context, r *recount) error {
	err := v.cfg.DB.Scan(partitionPrefix(countPrefix, v.partition), nil, func(stored storage.Row) bool {
		r.add(stored.Key, wire.Count{}) // so that it is deleted, unless it has a count
		return true
	})
	b := new(storage.Batch)
	for key, n := range r.counts {
		if setCount(b, []byte(key), n); b.Len() == countBatchRows {
			err, b = errors.Join(err, v.cfg.DB.Write(ctx, b)), new(storage.Batch)
		}
	}
	if err != nil {
		return err
	}
	// From its submission on, a crash may find the mark gone, so changes must keep the rows right at once.
	b.Delete(partitionPrefix(uncountedPrefix, v.partition))
	if _, err := v.submit(b); err != nil {
		return err
	}
	v.recount = nil
	v.countings.Add(1)
	return nil
}
