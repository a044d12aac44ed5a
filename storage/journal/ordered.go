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
		o.tree.ReplaceOrInsert(sorted(op))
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

// scan lays the ops over the rows that below visits, which have the same prefix and start.
func (s layers) scan(prefix, from []byte, below func(kv.Visitor) error, visit kv.Visitor) error {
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
