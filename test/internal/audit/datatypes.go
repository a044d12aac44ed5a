package audit

import (
	"bytes"
	"slices"

	"github.com/kvd/kvd/internal/base/codec"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/object/datatype"
	"github.com/kvd/kvd/vclock"
)

// The rules for the values of data types.

// A reading is all that an origin has been told of a keyed request, by the reads that find it a context.
type reading struct {
	copies []object.Object
	dots   []vclock.Dot
	// missed says that some answer had no receipt, and twinned that a write-back has met a dead twin.
	missed, twinned bool
}

func (r *reading) note(receipts []wire.Receipt) {
	for _, receipt := range receipts {
		r.dots = append(r.dots, receipt.Dot)
	}
}

// shows reports whether some answer had a try with the content of this one.
func (r *reading) shows(try object.Sibling) bool {
	return slices.ContainsFunc(r.copies, func(o object.Object) bool {
		return slices.ContainsFunc(o.Siblings, func(s object.Sibling) bool {
			return s.Stamp.Request == try.Stamp.Request && s.Content != nil && bytes.Equal(s.Content.Value, try.Content.Value)
		})
	})
}

func (r *reading) showsReplaced() bool {
	var merged object.Object
	for _, o := range r.copies {
		merged = merged.Merge(o)
	}
	return r.twinned || slices.ContainsFunc(r.dots, merged.Dead)
}

// The tries of a keyed removal without a context each read for themselves, so they are agreed unless they are sloppy.
// A sloppy one that finds an earlier try repeats that. It removes nothing only if that try has been folded or replaced.
func retriedRemovalsRepeatTheFirst(a *auditor, fail report) {
	readings := table[proposerRequest, reading]{}
	onReply(a, func(c call, m *wire.Read, found *wire.Found) {
		if m.WantReceipts && !m.Probe {
			r := readings.at(proposerRequest{c.process, m.Request})
			r.copies, r.missed = append(r.copies, found.Copy.Object), r.missed || len(found.Copy.Receipts) == 0
			r.note(found.Copy.Receipts)
		}
	})
	onReply(a, func(c call, m *wire.Store, stored *wire.Stored) {
		if r := readings[proposerRequest{c.process, m.Request}]; r != nil {
			r.twinned = r.twinned || len(stored.Twins) > 0
			r.note(stored.Receipts)
		}
	})
	onSend(a, func(c call, m *wire.Forward) {
		try := m.Write.Sibling
		r := readings[proposerRequest{c.process, try.Stamp.Request}]
		if r == nil || len(m.Chain) > 1 || try.Part() != object.Operation {
			return
		}
		switch void := removesNothing(try.Content); {
		case !m.Sloppy:
			fail(c.process, m.Write.Key, "forwarded request %.8s, though its tries must be agreed", try.Stamp.Request)
		case r.shows(try):
		case void && len(r.dots) > 0 && !r.showsReplaced():
			fail(c.process, m.Write.Key, "left request %.8s to an earlier try, which may yet be lost", try.Stamp.Request)
		case !void && !r.missed:
			fail(c.process, m.Write.Key, "gave request %.8s a new context, though it had found an earlier try", try.Stamp.Request)
		}
	})
}

// removesNothing reports whether an update has an empty context.
func removesNothing(c *object.Content) bool {
	var u datatype.Update
	if codec.Decode(c.Value, &u) != nil {
		return false
	}
	u.With(datatype.Context{})
	return bytes.Equal(u.Content().Value, c.Value)
}

// No plain write destroys a value of a data type that its owner or its context has seen: a fold under way would bring that back.
func plainWritesSpareDataTypes(a *auditor, fail report) {
	// all holds the merge of every version of each key that has had such a value.
	all := map[object.Key]object.Object{}
	note := func(key object.Key, o object.Object) {
		if merged, typed := all[key]; typed || o.Typed() {
			all[key] = merged.Merge(o)
		}
	}
	a.onBirth.add(func(b birth) {
		if !b.copy.Typed() && slices.ContainsFunc(all[b.key].Siblings, func(s object.Sibling) bool { return s.Typed() && b.copy.Dead(s.Dot) }) {
			fail(b.process, b.key, "minted request %.8s, which destroys the value", b.Stamp.Request)
		}
	})
	a.onCopy.add(func(s sighting) { note(s.key, s.copy) })
	onSend(a, func(_ call, m *wire.AcceptKey) { note(m.Key, m.Slot.Object) })
}
