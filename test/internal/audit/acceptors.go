package audit

import (
	"slices"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/vclock"
)

// The rules for an owner's part in the agreement on conditional writes.

// onVote hears of each promise and each acceptance.
func onVote(a *auditor, f func(c call, key object.Key, epoch ring.Epoch, ballot vclock.Time)) {
	onAnswer(a, func(c call, m *wire.PrepareKey, _ *wire.KeyPromise) { f(c, m.Key, m.Epoch, m.Ballot) })
	onAnswer(a, func(c call, m *wire.AcceptKey, _ *wire.Stored) { f(c, m.Key, m.Epoch, m.Slot.Ballot) })
}

// An owner votes for no ballot below one that it has voted for, restarts included, and promises each ballot to one proposer.
func promisesHold(a *auditor, fail report) {
	type acceptor struct {
		disk *disk
		key  object.Key
	}
	voted := table[acceptor, watermark]{}
	onVote(a, func(c call, key object.Key, _ ring.Epoch, ballot vclock.Time) {
		highest := voted.at(acceptor{c.disk, key})
		if before := highest.before(c.arrival.seq); ballot < before {
			fail(c.process, key, "served a %T of ballot %v after one of %v", c.request, ballot, before)
		}
		highest.raise(a.seq, ballot)
	})

	type promise struct {
		acceptor
		ballot vclock.Time
	}
	proposers := map[promise]ring.NodeID{}
	onAnswer(a, func(c call, m *wire.PrepareKey, _ *wire.KeyPromise) {
		p := promise{acceptor{c.disk, m.Key}, m.Ballot}
		if first, again := proposers[p]; again && first != c.peer {
			fail(c.process, m.Key, "promised ballot %v to two proposers", m.Ballot)
		}
		proposers[p] = c.peer
	})
}

// An owner neither votes for nor applies a ballot from before its start, before it was given
// the partition, or before the time up to which another owner may have lost its votes.
func forgottenBallotsAreRefused(a *auditor, fail report) {
	refused := table[place, watermark]{}
	onRefilled(a, func(pl place, r refill) { refused.at(pl).raise(a.seq, r.began) })
	onAnswer(a, func(c call, m *wire.Compare, _ *wire.Roots) {
		for _, p := range m.Partitions {
			refused.at(place{c.process, p}).raise(a.seq, m.Forgot)
		}
	})
	check := func(c call, key object.Key, _ ring.Epoch, ballot vclock.Time) {
		if upTo := max(c.started, refused.at(c.locate(key)).before(c.arrival.seq)); ballot <= upTo {
			fail(c.process, key, "served a %T of ballot %v, though votes up to %v may have been lost", c.request, ballot, upTo)
		}
	}
	onVote(a, check)
	onAnswer(a, func(c call, m *wire.Store, _ *wire.Stored) {
		if m.Purpose == wire.Agreed && c.servedAsOwner(m.Key) {
			check(c, m.Key, m.Epoch, m.Began)
		}
	})
}

// An owner that has lost something neither votes, denies a receipt nor vouches for a twin until it has told all the
// other owners, restarts included. Nor does it vote on a key that is still damaged.
func lossesEndVoting(a *auditor, fail report) {
	type share struct {
		disk      *disk
		partition ring.Partition
	}
	type gap struct {
		// The loss was found after the event notBefore, in epoch or later, and was on record by the event seq.
		notBefore, seq int
		epoch          ring.Epoch
	}
	type telling struct {
		share
		whom ring.NodeID
	}
	gaps, told := map[share]gap{}, map[telling]int{}
	a.onLoss.add(func(l loss) { gaps[share{l.process.disk, l.partition}] = gap{l.notBefore, a.seq, l.process.epoch()} })
	onReply(a, func(c call, m *wire.Compare, _ *wire.Roots) {
		for _, p := range m.Partitions {
			if m.Forgot != 0 {
				told[telling{share{c.disk, p}, c.peer}] = a.seq
			}
		}
	})
	check := func(c call, key object.Key) {
		s := share{c.disk, c.locate(key).partition}
		g, open := gaps[s]
		if !open || g.seq > c.arrival.seq {
			return
		}
		untold := func(id ring.NodeID) bool { return told[telling{s, id}] < g.notBefore }
		filled := func(state *ring.State) bool {
			return !state.Placement(s.partition).Has(c.id) || !slices.ContainsFunc(others(state, s.partition, c.id), untold)
		}
		if !a.inSomeEpoch(g.epoch, filled) {
			fail(c.process, key, "served a %T before it had exchanged with all the other owners", c.request)
		}
		delete(gaps, s)
	}
	onVote(a, func(c call, key object.Key, _ ring.Epoch, ballot vclock.Time) {
		if r := c.objects[key]; r.damaged && r.seq < c.arrival.seq {
			fail(c.process, key, "voted for ballot %v on a damaged record", ballot)
		}
		check(c, key)
	})
	mayBeDeadTwin := func(s object.Sibling) bool { return s.Repeatable && (!s.LastWriteWins || s.Provisional) }
	onAnswer(a, func(c call, m *wire.Read, r *wire.Found) {
		denies, vouches := m.WantReceipts && len(r.Copy.Receipts) == 0, !m.Probe && slices.ContainsFunc(r.Copy.Object.Siblings, mayBeDeadTwin)
		if (denies || vouches) && c.servedAsOwner(m.Key) {
			check(c, m.Key)
		}
	})
	onAnswer(a, func(c call, m *wire.Store, _ *wire.Stored) {
		kept := func(s object.Sibling) bool { return mayBeDeadTwin(s) && c.objects[m.Key].object.Live(s.Dot) }
		if m.Purpose == wire.WriteBack && slices.ContainsFunc(m.Copy.Object.Siblings, kept) && c.servedAsOwner(m.Key) {
			check(c, m.Key)
		}
	})
}
