package audit

import (
	"slices"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/test/internal/history"
	"github.com/kvd/kvd/vclock"
)

// The rules that keep the tries of a keyed last-write-wins write from undoing a later write.

// A try is minted only once a majority has had no receipt under its very stamp, and no rival with
// a later one. Unless that majority knew of no rival at all, it has also stored the stamp.
func triesAskFirst(a *auditor, fail report) {
	type lookup struct {
		stamp    object.Stamp
		announce bool
	}
	cleared := map[lookup][]vote[*wire.Found]{}
	onReply(a, func(c call, m *wire.Read, r *wire.Found) {
		if m.WantReceipts && len(r.Copy.Receipts) == 0 && (r.Rival == 0 || m.Announce && r.Rival <= m.Stamp) {
			l := lookup{object.Stamp{Time: m.Stamp, Request: m.Request}, m.Announce}
			cleared[l] = append(cleared[l], vote[*wire.Found]{c.peer, m.Epoch, r})
		}
	})
	a.onBirth.add(func(b birth) {
		if !b.Keyed || !b.LastWriteWins || b.Provisional {
			return
		}
		if !hasQuorum(a, b.key, cleared[lookup{b.Stamp, false}]) && !hasQuorum(a, b.key, cleared[lookup{b.Stamp, true}]) {
			fail(b.process, b.key, "minted request %.8s with the stamp %v, which no majority had cleared", b.Stamp.Request, b.Stamp.Time)
		}
	})
}

// An owner that may have lost a try since the last sweep, by a restart, by damage or
// by being new to the partition, names a rival that is no earlier to every other.
func forgottenTriesAreRivals(a *auditor, fail report) {
	type share struct {
		disk      *disk
		partition ring.Partition
	}
	heard, forgotten := table[share, watermark]{}, table[place, watermark]{}
	a.onStart.add(func(p *process) {
		for s, stamps := range heard {
			if s.disk == p.disk {
				forgotten.at(place{p, s.partition}).raise(a.seq, stamps.before(a.seq))
			}
		}
	})
	a.onLoss.add(func(l loss) {
		if !l.ofOldCopy {
			forgotten.at(l.place).raise(a.seq, heard.at(share{l.process.disk, l.partition}).before(l.notBefore))
		}
	})
	onRefilled(a, func(pl place, r refill) {
		// Of the owners that it may have asked, it must have asked those that depart.
		state := pl.process.state
		for _, source := range others(state, pl.partition, pl.process.id) {
			if !slices.Contains(state.Placement(pl.partition).Next, source) {
				forgotten.at(pl).raise(a.seq, r.tried[source])
			}
		}
	})
	onAnswer(a, func(c call, m *wire.Read, r *wire.Found) {
		if m.Stamp == 0 || !c.servedAsOwner(m.Key) {
			return
		}
		pl := c.locate(m.Key)
		if lost := forgotten.at(pl).before(c.arrival.seq); lost > vclock.Time(c.state.Swept()) && r.Rival < lost {
			fail(c.process, m.Key, "named the rival %v, though it may have lost a try stamped %v", r.Rival, lost)
		}
		heard.at(share{c.disk, pl.partition}).raise(a.seq, min(m.Stamp, c.header.Time))
	})
}

// An owner reports only the retries that an origin has announced. Any other would push a conditional write past plain ones for nothing.
func retriesAreAnnouncedByOrigins(a *auditor, fail report) {
	announced := map[vclock.Time]bool{}
	onSend(a, func(_ call, m *wire.Read) { announced[m.Stamp] = announced[m.Stamp] || m.Announce })
	check := func(c call, key object.Key, retried vclock.Time) {
		if retried != 0 && !announced[retried] {
			fail(c.process, key, "reported a retry stamped %v", retried)
		}
	}
	onAnswer(a, func(c call, m *wire.PrepareKey, r *wire.KeyPromise) { check(c, m.Key, r.Retried) })
	onAnswer(a, func(c call, m *wire.Store, r *wire.Stored) { check(c, m.Key, r.Retried) })
}

// A try that has announced its stamp has had an effect, so it is not called not applied.
func announcementsAreEffects(a *auditor, fail report) {
	writes, tries := map[object.RequestID]string{}, map[string][]history.Op{}
	for _, op := range a.history.Ops {
		if op.Kind != history.Get {
			writes[parseID(op.RequestID)], tries[op.Write] = op.Write, append(tries[op.Write], op)
		}
	}
	onSend(a, func(c call, m *wire.Read) {
		write, known := writes[m.Request]
		if m.Announce && known && !slices.ContainsFunc(tries[write], func(try history.Op) bool {
			return try.Start <= a.now && (try.Outcome == history.Unanswered || try.Outcome != history.NotApplied && a.now <= try.End)
		}) {
			fail(c.process, m.Key, "announced a try of %q that is called not applied", write)
		}
	})
}
