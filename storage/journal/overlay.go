package journal

import (
	"bytes"
	"encoding/binary"
	"iter"
	"slices"

	"github.com/google/btree"

	"github.com/kvd/kvd/storage/internal/kv"
)

const overlayDegree = 16

// An overlay holds, in key order, the last op on each key in a journal file.
type overlay struct {
	ops   *btree.BTreeG[sortedOp]
	bytes int64
}

// A sortedOp has the start of its key at hand, which decides most comparisons
// without a miss of the processor's cache.
type sortedOp struct {
	head uint64
	kv.Op
}

func sorted(op kv.Op) sortedOp {
	var head [8]byte
	copy(head[:], op.Key)
	return sortedOp{binary.BigEndian.Uint64(head[:]), op}
}

func newOverlay() *overlay {
	return &overlay{ops: btree.NewG(overlayDegree, func(a, b sortedOp) bool {
		return a.head < b.head || a.head == b.head && bytes.Compare(a.Key, b.Key) < 0
	})}
}

func (o *overlay) apply(ops []kv.Op) {
	for _, op := range ops {
		if old, replaced := o.ops.ReplaceOrInsert(sorted(op)); replaced {
			o.bytes -= kv.Weigh(old.Op).Bytes
		}
		o.bytes += kv.Weigh(op).Bytes
	}
}

// transactions cuts the overlay into runs of ops that fit one, and that are small
// enough not to hold up the journal's syncs for long.
func (o *overlay) transactions() iter.Seq[[]kv.Op] {
	return func(yield func([]kv.Op) bool) {
		var run []kv.Op
		var total kv.Weight
		more := true
		o.ops.Ascend(func(op sortedOp) bool {
			w := kv.Weigh(op.Op)
			if next := total.Plus(w); len(run) > 0 && (!next.Fits() || next.Bytes > checkpointStepBytes) {
				more, run, total = yield(run), nil, kv.Weight{}
			}
			run, total = append(run, op.Op), total.Plus(w)
			return more
		})
		if more && len(run) > 0 {
			yield(run)
		}
	}
}

// overlays are stacked, the oldest first.
type overlays []*overlay

func (s overlays) get(key []byte) (kv.Op, bool) {
	wanted := sorted(kv.Op{Key: key})
	for _, o := range slices.Backward(s) {
		if op, found := o.ops.Get(wanted); found {
			return op.Op, true
		}
	}
	return kv.Op{}, false
}

// seek returns the op that counts for the first key that has the prefix and is
// not before from. If there is none, its key is nil.
func (s overlays) seek(prefix, from []byte) (first kv.Op) {
	for _, o := range s {
		o.ops.AscendGreaterOrEqual(sorted(kv.Op{Key: from}), func(op sortedOp) bool {
			if bytes.HasPrefix(op.Key, prefix) && (first.Key == nil || bytes.Compare(op.Key, first.Key) <= 0) {
				first = op.Op
			}
			return false
		})
	}
	return first
}

// snapshot costs little until an overlay is next changed.
func (s overlays) snapshot() overlays {
	copies := make(overlays, len(s))
	for i, o := range s {
		copies[i] = &overlay{ops: o.ops.Clone()}
	}
	return copies
}

// scan lays the ops over the rows that below visits, which have the same prefix and start.
func (s overlays) scan(prefix, from []byte, below func(kv.Visitor) error, visit kv.Visitor) error {
	next, more := s.seek(prefix, from), true
	pass := func() {
		more = next.Delete || visit(next.Key, next.Value)
		next = s.seek(prefix, append(slices.Clip(next.Key), 0))
	}
	err := below(func(key, value []byte) bool {
		for more && next.Key != nil && bytes.Compare(next.Key, key) < 0 {
			pass()
		}
		if more && bytes.Equal(next.Key, key) {
			pass()
		} else if more {
			more = visit(key, value)
		}
		return more
	})
	for err == nil && more && next.Key != nil {
		pass()
	}
	return err
}
