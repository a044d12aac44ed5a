package journal

import (
	"bytes"
	"encoding/binary"
	"iter"
	"slices"

	"github.com/google/btree"

	"github.com/kvd/kvd/storage/internal/kv"
)

const treeDegree = 16

// orderedOps holds one op for each key, in key order.
type orderedOps struct{ tree *btree.BTreeG[sortedOp] }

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

func newOrderedOps() orderedOps {
	return orderedOps{btree.NewG(treeDegree, func(a, b sortedOp) bool {
		return a.head < b.head || a.head == b.head && bytes.Compare(a.Key, b.Key) < 0
	})}
}

func (o orderedOps) apply(ops []kv.Op) {
	for _, op := range ops {
		if cancels(op) {
			o.tree.Delete(sorted(op))
		} else {
			o.tree.ReplaceOrInsert(sorted(op))
		}
	}
}

// snapshot costs little until the ops are next changed.
func (o orderedOps) snapshot() orderedOps { return orderedOps{o.tree.Clone()} }

// transactions cuts the ops into runs that fit one, and that are small
// enough not to hold up the journal's syncs for long.
func (o orderedOps) transactions() iter.Seq[[]kv.Op] {
	return func(yield func([]kv.Op) bool) {
		var run []kv.Op
		var total kv.Weight
		more := true
		o.tree.Ascend(func(op sortedOp) bool {
			w := kv.Weigh(op.Op)
			if next := total.Plus(w); len(run) > 0 && (!next.Fits() || next.Bytes > checkpointStepBytes || next.Ops > checkpointStepOps) {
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

// layers are stacked, the oldest first.
type layers []orderedOps

// seek returns the op that counts for the first key that has the prefix and is
// not before from. If there is none, its key is nil.
func (s layers) seek(prefix, from []byte) (first kv.Op) {
	for _, o := range s {
		o.tree.AscendGreaterOrEqual(sorted(kv.Op{Key: from}), func(op sortedOp) bool {
			if bytes.HasPrefix(op.Key, prefix) && (first.Key == nil || bytes.Compare(op.Key, first.Key) <= 0) {
				first = op.Op
			}
			return false
		})
	}
	return first
}

// seekBack is seek for the last key that is before to and not before from.
func (s layers) seekBack(from, to []byte) (last kv.Op) {
	for _, o := range s {
		o.tree.DescendLessOrEqual(sorted(kv.Op{Key: to}), func(op sortedOp) bool {
			if bytes.Equal(op.Key, to) {
				return true
			}
			if bytes.Compare(op.Key, from) >= 0 && bytes.Compare(op.Key, last.Key) >= 0 {
				last = op.Op
			}
			return false
		})
	}
	return last
}

// scan is the Scan of below with the ops laid over it.
func (s layers) scan(below kv.Snapshot, prefix, from []byte, visit kv.Visitor) error {
	return walk{
		first:   s.seek(prefix, from),
		after:   func(key []byte) kv.Op { return s.seek(prefix, append(slices.Clip(key), 0)) },
		compare: bytes.Compare,
	}.over(func(each kv.Visitor) error { return below.Scan(prefix, from, each) }, visit)
}

// scanBack is the ScanBack of below with the ops laid over it.
func (s layers) scanBack(below kv.Snapshot, from, to []byte, visit kv.Visitor) error {
	return walk{
		first:   s.seekBack(from, to),
		after:   func(key []byte) kv.Op { return s.seekBack(from, key) },
		compare: func(a, b []byte) int { return bytes.Compare(b, a) },
	}.over(func(each kv.Visitor) error { return below.ScanBack(from, to, each) }, visit)
}

// A walk goes through ops in the order of compare, until it comes to one with a nil key.
type walk struct {
	first   kv.Op
	after   func(key []byte) kv.Op
	compare func(a, b []byte) int
}

// over lays the ops over the rows that below visits, which have the same range and order.
func (w walk) over(below func(kv.Visitor) error, visit kv.Visitor) error {
	next, more := w.first, true
	pass := func() {
		more = next.Delete || visit(next.Key, next.Value)
		next = w.after(next.Key)
	}
	err := below(func(key, value []byte) bool {
		for more && next.Key != nil && w.compare(next.Key, key) < 0 {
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
