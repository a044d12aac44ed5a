package audit

import (
	"slices"
	"time"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/test/internal/history"
	"github.com/kvd/kvd/vclock"
)

// The rules for the node that a client's write has reached.

// A write gets its ID and stamp once, from its origin, which is also where its answer goes.
func writesKeepTheirOrigin(a *auditor, fail report) {
	type operation struct {
		origin ring.NodeID
		began  vclock.Time
	}
	forwarded := map[operation]object.Stamp{}
	// A keyed request may have several origins, so it is left out of this.
	unkeyed := map[object.RequestID]vclock.Time{}
	onSend(a, func(c call, m *wire.Forward) {
		op, s := operation{m.Chain[0].ID, m.Write.Began}, m.Write.Sibling
		if c.header.ReplyTo.Node != op.origin {
			fail(c.process, m.Write.Key, "relayed request %.8s, so that its answer would not go to %s", s.Stamp.Request, m.Chain[0].Name)
		}
		if first, again := forwarded[op]; again && first != s.Stamp {
			fail(c.process, m.Write.Key, "forwarded one write both as %s and as %s", first.Request, s.Stamp.Request)
		}
		forwarded[op] = s.Stamp
		if !s.Keyed {
			unkeyed[s.Stamp.Request] = s.Stamp.Time
		}
	})
	a.onBirth.add(func(b birth) {
		if stamp, ok := unkeyed[b.Stamp.Request]; ok && stamp != b.Stamp.Time {
			fail(b.process, b.key, "minted request %.8s with the stamp %v, not its origin's %v", b.Stamp.Request, b.Stamp.Time, stamp)
		}
	})
}

// A plain write is stamped after each value that came with its context, whatever the clocks say.
func stampsFollowContexts(a *auditor, fail report) {
	shown := map[int][]string{}
	births := map[string][]birth{}
	a.onBirth.add(func(b birth) { births[b.Stamp.Request.String()] = append(births[b.Stamp.Request.String()], b) })
	a.onOp.add(func(op history.Op) {
		shown[op.ID] = op.Values
		for _, b := range births[op.RequestID] {
			for _, value := range shown[op.Basis] {
				if !slices.ContainsFunc(a.values[value], func(twin object.Sibling) bool { return twin.Stamp.Time < b.Stamp.Time }) {
					fail(b.process, b.key, "has minted %q with the stamp %v, which is not after that of %q", op.Write, b.Stamp.Time, value)
				}
			}
		}
	})
}

// A delete without a context is stamped after what it finds. If it has to go past its own
// beginning for that, it does not take the very next stamp, which a conditional write would.
func deletesFollowWhatTheyFind(a *auditor, fail report) {
	found := map[object.RequestID][]vclock.Time{}
	onReply(a, func(_ call, m *wire.Read, r *wire.Found) {
		found[m.Request] = append(found[m.Request], r.Copy.Object.Context().Timestamp)
	})
	a.onBirth.add(func(b birth) {
		stamps := found[b.Stamp.Request]
		switch {
		case b.Keyed || len(stamps) == 0 || !carriesWrite(b.store) || b.store.Request != b.Stamp.Request:
		case b.Stamp.Time <= slices.Min(stamps):
			fail(b.process, b.key, "minted a delete with the stamp %v, though it had found a value of %v", b.Stamp.Time, slices.Min(stamps))
		case b.Stamp.Time > b.store.Began && slices.Contains(stamps, b.Stamp.Time-1):
			fail(b.process, b.key, "minted a delete with the stamp %v, right after that of the value which it found", b.Stamp.Time)
		}
	})
}

// A plain write of which every try was called not applied has never been minted.
func refusedWritesHaveNoDot(a *auditor, fail report) {
	mayHaveApplied := map[string]bool{}
	for _, op := range a.history.Ops {
		mayHaveApplied[op.Write] = mayHaveApplied[op.Write] || op.Outcome != history.NotApplied
	}
	a.onBirth.add(func(b birth) {
		if b.Content == nil {
			return
		}
		if may, known := mayHaveApplied[nameOf(b.Sibling)]; known && !may {
			fail(b.process, b.key, "minted %q", nameOf(b.Sibling))
		}
	})
}

// An agreed write was last modified when it was agreed, however early its stamp is.
func agreedWritesAreDatedByTheirFence(a *auditor, fail report) {
	a.onOp.add(func(op history.Op) {
		if len(op.Values) != 1 {
			return
		}
		for _, s := range a.values[op.Values[0]] {
			if agreed(s.Dot) && op.Modified.Before(s.Dot.Time.Wall().Truncate(time.Second)) {
				fail(nil, object.Key{}, "dated %q to %s, before its fence at %v", op.Values[0], op.Modified.Format(time.TimeOnly), s.Dot.Time)
			}
		}
	})
}
