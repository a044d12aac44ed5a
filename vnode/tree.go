package vnode

import (
	"context"
	"encoding/binary"
	"errors"
	"math"
	"sync"

	"github.com/kvd/kvd/internal/base/codec"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/storage"
)

// A summary describes a set of rows. Rows can be added and taken out in any order.
type summary struct {
	Digest     uint64
	Rows       int64
	Bytes      int64
	Tombstones int64
	Damaged    int64
	// Expiring counts the objects whose values all expire.
	Expiring int64
	Slots    int64
}

// Code implements codec.Coded.
func (s *summary) Code(c *codec.Coder) {
	c.Struct(7, func() {
		codec.Int(c, &s.Digest)
		for _, count := range []*int64{&s.Rows, &s.Bytes, &s.Tombstones, &s.Damaged, &s.Expiring, &s.Slots} {
			codec.Int(c, count)
		}
	})
}

func (r *row) summary() summary {
	if !r.exists() {
		return summary{}
	}
	s := summary{Digest: r.digest(), Rows: 1, Bytes: int64(len(r.key.Name) + r.size())}
	if r.Slot != nil {
		s.Slots = 1
	}
	switch {
	case r.Damaged:
		s.Damaged = 1
	case r.Object.Deleted(), r.Slot != nil && r.Object.Absent():
		s.Tombstones = 1
	case r.Object.Spent(math.MaxInt64):
		s.Expiring = 1
	}
	return s
}

func (s summary) plus(o summary) summary {
	return summary{s.Digest ^ o.Digest, s.Rows + o.Rows, s.Bytes + o.Bytes, s.Tombstones + o.Tombstones, s.Damaged + o.Damaged, s.Expiring + o.Expiring, s.Slots + o.Slots}
}

func (s summary) minus(o summary) summary {
	return s.plus(summary{o.Digest, -o.Rows, -o.Bytes, -o.Tombstones, -o.Damaged, -o.Expiring, -o.Slots})
}

type leafSummary struct {
	id leafID
	summary
}

// A tree holds the summaries of a partition's leaves and of its two sections. It
// includes batches that are still syncing.
type tree struct {
	mu     sync.Mutex
	leaves [wire.Sections]*[wire.LeafCount]summary // nil until the section has had a row
	roots  [wire.Sections]summary
}

func (t *tree) leaf(id leafID) summary {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.leaves[id.section] == nil {
		return summary{}
	}
	return t.leaves[id.section][id.index]
}

// update changes the leaves together, so that no root shows half a batch.
func (t *tree) update(leaves ...leafSummary) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, l := range leaves {
		section := l.id.section
		if t.leaves[section] == nil {
			t.leaves[section] = new([wire.LeafCount]summary)
		}
		leaf := &t.leaves[section][l.id.index]
		t.roots[section], *leaf = t.roots[section].minus(*leaf).plus(l.summary), l.summary
	}
}

func (t *tree) totals() [wire.Sections]summary {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.roots
}

// find lists the leaves that have rows and match, in order.
func (t *tree) find(match func(leafID, summary) bool) []leafID {
	t.mu.Lock()
	defer t.mu.Unlock()
	var ids []leafID
	for section, leaves := range t.leaves {
		for i := 0; leaves != nil && i < len(leaves); i++ {
			if id := (leafID{wire.Section(section), byte(i)}); leaves[i] != (summary{}) && match(id, leaves[i]) {
				ids = append(ids, id)
			}
		}
	}
	return ids
}

func anyLeaf(leafID, summary) bool { return true }

func (h *Host) loadTrees(ctx context.Context) error {
	var rebuilds error
	err := h.cfg.DB.Scan([]byte{treePrefix}, nil, func(stored storage.Row) bool {
		if len(stored.Key) != leafPrefixSize || stored.Key[3] >= wire.Sections {
			return true
		}
		v := h.vnode(ring.Partition(binary.BigEndian.Uint16(stored.Key[1:])))
		id := leafID{wire.Section(stored.Key[3]), stored.Key[4]}
		var s summary
		malformed := codec.Decode(stored.Value, &s)
		if stored.Corrupt || malformed != nil {
			rebuilds = v.verify(ctx, id)
		} else {
			v.tree.update(leafSummary{id, s})
		}
		return rebuilds == nil
	})
	return errors.Join(err, rebuilds)
}

// Usage is how much a node holds.
type Usage struct {
	// Keys counts the objects that hold a value, and Bytes their size.
	Keys, Bytes          int64
	Tombstones, Receipts int64
	// Damaged counts the keys that wait to be mended.
	Damaged int64
	Hints   int64
	// HintsFull says that the last hint offered was refused for lack of room.
	HintsFull bool
}

// Usage sums up all partitions, without reading the disk.
func (h *Host) Usage() Usage {
	u := Usage{Hints: h.hints.count.Load(), HintsFull: h.hints.full.Load()}
	for _, v := range h.all() {
		totals := v.tree.totals()
		objects := totals[wire.Objects]
		u.Keys += objects.Rows - objects.Tombstones
		u.Bytes += objects.Bytes
		u.Tombstones += objects.Tombstones
		u.Damaged += objects.Damaged
		u.Receipts += totals[wire.Receipts].Rows
	}
	return u
}

// Sizes returns the bytes held of each partition.
func (h *Host) Sizes() *wire.Sizes {
	sizes := &wire.Sizes{Bytes: map[ring.Partition]int64{}}
	for _, v := range h.all() {
		sizes.Bytes[v.partition] = v.tree.totals()[wire.Objects].Bytes
	}
	return sizes
}
