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
	// changed holds the entries whose ops ordered has yet to get, and so many void ones.
	changed []*entry
	void    int
	ordered orderedOps
}

// An entry's New says that nothing below the overlay has a row for its key. A delete then leaves no op at all.
type entry struct {
	kv.Op
	// changed says that the entry is in the overlay's list of that name, and taken that it has been before.
	changed, taken bool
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
			op.New = e.New
		}
		if !e.changed {
			o.changed = append(o.changed, e)
		}
		e.Op, e.changed = op, true
		if cancels(op) {
			o.cancel(e)
		} else {
			o.bytes += kv.Weigh(op).Bytes
		}
	}
}

// cancels reports whether an op deletes a row that only its own overlay has had.
func cancels(op kv.Op) bool { return op.Delete && op.New }

// isVoid reports whether nothing need ever hear of the entry.
func (e *entry) isVoid() bool { return cancels(e.Op) && !e.taken }

// cancel forgets an entry. Those that are void are not in bytes, so they must not pile up.
func (o *overlay) cancel(e *entry) {
	delete(o.entries, string(e.Key))
	if e.isVoid() {
		o.void++
	}
	if 2*o.void > len(o.changed) {
		o.changed, o.void = slices.DeleteFunc(o.changed, (*entry).isVoid), 0
	}
}

// takeChanges returns the ops that the caller must now give to ordered.
func (o *overlay) takeChanges() []kv.Op {
	ops := make([]kv.Op, 0, min(len(o.changed), len(o.entries)))
	for _, e := range o.changed {
		if !e.isVoid() {
			ops = append(ops, e.Op)
		}
		e.changed, e.taken = false, true
	}
	clear(o.changed)
	o.changed, o.void = o.changed[:0], 0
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
