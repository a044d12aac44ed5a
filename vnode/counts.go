package vnode

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"maps"
	"slices"

	"github.com/kvd/kvd/internal/base/codec"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/object/index"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/storage"
)

// A vnode keeps a count row for each bucket that has objects in its partition. The row commits with the
// objects, so a crash cannot part them, and a partition's count rows add up to the root of its tree of objects.
// They are kept for each partition, because the cluster's figure takes each from just one of its owners.
// None is kept in memory, since there may be as many as there are keys.

// generationSize is the length of the end of a count row's key.
const generationSize = 8

// countKey includes the row's generation, so that a dropped bucket's rows, while they are purged, are no part of the new one's count.
func (v *vnode) countKey(r *row) []byte {
	key := make([]byte, 0, partitionPrefixSize+2+len(r.key.Type)+len(r.key.Bucket)+generationSize)
	key = append(key, partitionPrefix(countPrefix, v.partition)...)
	key = append(key, r.name[:len(r.name)-len(r.key.Name)]...)
	return binary.BigEndian.AppendUint64(key, uint64(r.Object.Generation))
}

func (s summary) count() wire.Count {
	return wire.Count{Keys: s.Rows - s.Tombstones, Bytes: s.Bytes, Expiring: s.Expiring, Tombstones: s.Tombstones}
}

func plausible(n wire.Count) bool { return min(n.Keys, n.Bytes, n.Expiring, n.Tombstones) >= 0 }

func decodeCount(value []byte) (n wire.Count, ok bool) {
	ok = codec.Decode(value, &n) == nil
	return n, ok && plausible(n)
}

func setCount(b *storage.Batch, key []byte, n wire.Count) {
	if n == (wire.Count{}) {
		b.Delete(key)
	} else {
		codec.WithEncoding(&n, 0, func(value []byte) { b.Set(key, value) })
	}
}

// A countDelta is by how much the objects of one leaf change a count row.
type countDelta struct {
	key  []byte
	leaf byte
	by   wire.Count
}

// count notes how a bucket's count changes when a row is replaced. It takes the summaries of both.
func (c *change) count(old, next *row, was, is summary) {
	if old.Object.Generation == next.Object.Generation {
		c.countBy(next, is.minus(was))
		return
	}
	c.countBy(old, summary{}.minus(was))
	c.countBy(next, is)
}

func (c *change) countBy(r *row, delta summary) {
	if by := delta.count(); r.section == wire.Objects && by != (wire.Count{}) {
		c.counts = append(c.counts, countDelta{c.v.countKey(r), r.leaf().index, by})
	}
}

// addCounts puts the count rows in the batch. One that is damaged does not fail the change, but has the partition counted anew.
func (c *change) addCounts() error {
	slices.SortFunc(c.counts, func(a, b countDelta) int { return bytes.Compare(a.key, b.key) })
	for left := c.counts; len(left) > 0 && c.v.counted() && !c.spoilsCounts; {
		key := left[0].key
		n, intact := wire.Count{}, true
		switch value, err := c.v.cfg.DB.Latest(key); {
		case err == nil:
			n, intact = decodeCount(value)
		case errors.Is(err, storage.ErrCorrupt):
			intact = false
		case !errors.Is(err, storage.ErrNotFound):
			return err
		}
		for ; len(left) > 0 && bytes.Equal(left[0].key, key); left = left[1:] {
			n = n.Plus(left[0].by)
		}
		c.spoilsCounts = !intact || !plausible(n)
		setCount(&c.batch, key, n)
	}
	if c.spoilsCounts {
		c.batch.Set(partitionPrefix(uncountedPrefix, c.v.partition), nil)
	}
	return nil
}

// Holdings sums up each partition that the node holds, without reading the disk.
func (h *Host) Holdings() *wire.Holdings {
	state := h.cfg.State()
	reply := &wire.Holdings{Epoch: state.Epoch(), Partitions: map[ring.Partition]wire.Holding{}}
	for _, p := range state.Held(h.cfg.Self) {
		v := h.vnode(p)
		root := v.tree.totals()[wire.Objects]
		reply.Partitions[p] = wire.Holding{
			Digest: root.Digest, Rows: root.Rows, Tombstones: root.Tombstones,
			Counting: !v.counted(), Doubtful: v.doubtful(),
		}
	}
	return reply
}

// Counts adds up the count rows of some partitions. It fails unless it can vouch for all of them.
func (h *Host) Counts(ctx context.Context, m *wire.GetCounts) (*wire.Counts, error) {
	var checks []func() error
	for _, p := range m.Partitions {
		v := h.vnode(p)
		run, countings := v.run.Load(), v.countings.Load()
		checks = append(checks, func() error {
			if !v.held() {
				return v.notHeld()
			}
			if !v.counted() || v.countings.Load() != countings || v.run.Load() != run {
				return wire.Refuse(wire.CannotTell, "it is counting partition %d anew", p)
			}
			return nil
		})
	}
	if err := h.sync(ctx); err != nil {
		return nil, err
	}
	sum := countSum{state: h.cfg.State(), left: m.Range, buckets: map[string]wire.Count{}}
	// It goes on after a refusal, to find all the damage at once.
	var refusal error
	for i, p := range m.Partitions {
		if err := cmp.Or(h.vnode(p).addTo(ctx, &sum), ctx.Err()); err != nil {
			return nil, err
		}
		// Checked afterwards, so that rows that were being deleted are not taken for all that there are.
		refusal = cmp.Or(refusal, checks[i]())
	}
	if refusal != nil {
		return nil, refusal
	}
	reply := &wire.Counts{}
	for _, position := range sum.trim() {
		reply.Buckets = append(reply.Buckets, wire.BucketCount{Position: []byte(position), Count: sum.buckets[position]})
	}
	reply.Through = sum.left.To
	return reply, nil
}

// A countSum holds the first buckets of a range. As it fills up, the end of the range moves in.
type countSum struct {
	state   *ring.State
	left    index.Range
	buckets map[string]wire.Count
}

// trim keeps as many buckets as one answer holds, and returns their positions in order.
func (s *countSum) trim() []string {
	positions := slices.Sorted(maps.Keys(s.buckets))
	if len(positions) <= wire.MaxCounts {
		return positions
	}
	s.left.To = []byte(positions[wire.MaxCounts])
	for _, position := range positions[wire.MaxCounts:] {
		delete(s.buckets, position)
	}
	return positions[:wire.MaxCounts]
}

func (v *vnode) addTo(ctx context.Context, sum *countSum) error {
	prefix, intact := partitionPrefix(countPrefix, v.partition), true
	err := v.cfg.DB.Scan(prefix, slices.Concat(prefix, sum.left.From), func(stored storage.Row) bool {
		position := stored.Key[len(prefix):max(len(prefix), len(stored.Key)-generationSize)]
		if bytes.Compare(position, sum.left.To) >= 0 {
			return false
		}
		n, ok := decodeCount(stored.Value)
		bucket, malformed := object.SplitKey(position)
		if intact = ok && malformed == nil; !intact {
			return false
		}
		generation := ring.Generation(binary.BigEndian.Uint64(stored.Key[len(stored.Key)-generationSize:]))
		if generation < sum.state.Generation(ring.Scope{Type: bucket.Type, Bucket: bucket.Bucket}) {
			return true
		}
		sum.buckets[string(position)] = sum.buckets[string(position)].Plus(n)
		if len(sum.buckets) > wire.MaxCounts*3/2 {
			sum.trim()
		}
		return true
	})
	if err == nil && !intact {
		return v.retryWhileBusy(ctx, v.spoilCounts)
	}
	return err
}
