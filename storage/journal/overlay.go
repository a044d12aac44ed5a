package journal

import (
	"slices"

	"github.com/kvd/kvd/storage/internal/kv"
)

// An overlay holds the last op on each key in a journal file. Most are only ever looked up,
// and replaced before long, so they are put in order only when a scan or a checkpoint needs that.
type overlay struct {
	entries map[string]*entry
	bytes   int64
	// changed holds the entries whose ops ordered has yet to get.
	changed []*entry
	ordered orderedOps
}

type entry struct {
	kv.Op
	changed bool
}

func newOverlay(room int) *overlay {
	return &overlay{entries: make(map[string]*entry, room), ordered: newOrderedOps()}
}

func (o *overlay) apply(ops []kv.Op) {
	for _, op := range ops {
		e := o.entries[string(op.Key)]
		if e == nil {
			e = new(entry)
			o.entries[string(op.Key)] = e
		} else {
			o.bytes -= kv.Weigh(e.Op).Bytes
		}
		if !e.changed {
			o.changed = append(o.changed, e)
		}
		*e = entry{op, true}
		o.bytes += kv.Weigh(op).Bytes
	}
}

// takeChanges returns the ops that the caller must now give to ordered.
func (o *overlay) takeChanges() []kv.Op {
	ops := make([]kv.Op, len(o.changed))
	for i, e := range o.changed {
		ops[i], e.changed = e.Op, false
	}
	o.changed = o.changed[:0]
	return ops
}

// overlays are stacked, the oldest first.
type overlays []*overlay

func (s overlays) get(key []byte) (kv.Op, bool) {
	for _, o := range slices.Backward(s) {
		if e := o.entries[string(key)]; e != nil {
			return e.Op, true
		}
	}
	return kv.Op{}, false
}
