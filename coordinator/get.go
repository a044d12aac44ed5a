package coordinator

import (
	"cmp"
	"slices"

	"github.com/kvd/kvd/internal/base/budget"
	"github.com/kvd/kvd/internal/cluster/peer"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/vclock"
)

// A get reads a key from a quorum of its replicas and merges their answers.
//
// Its invariant is that a later read never sees less than an earlier one showed.
// If the answers differ, the get therefore writes the merge back, and finishes only
// when a quorum has stored it. For example, a write has reached only owner A of A, B
// and C. A read of A and B shows it. Without the write-back, a later read of B and C
// would not.
type get struct {
	ask   wire.Read
	began vclock.Time
	want  Quorums

	// peeks makes the get look for this node's own copy first. If that is in memory it
	// becomes own, and the other owners send theirs only if they differ from it.
	peeks bool
	own   *wire.Found

	read, writeBack *round
	// reserveTag is set while the get waits for memory.
	reserveTag uint32
	// reserved says that the get has been given memory, for which it may have waited.
	reserved bool

	// found is the merge of the answers. It includes the receipts of the request, if ask wants them.
	found wire.Copy
	// rival is the latest of the answers' Rival.
	rival   vclock.Time
	sloppy  bool
	failure *wire.Refusal
	// onlyFallbacks says that the read had its quorum, and failed only because all
	// the answers came from fallbacks that hold nothing for the key.
	onlyFallbacks bool
}

func newGet(ask wire.Read, began vclock.Time, want Quorums) *get {
	g := &get{ask: ask, began: began, want: want}
	g.startRead()
	return g
}

func (g *get) startRead() {
	g.read = &round{
		key: g.ask.Key, id: g.ask.Request, want: g.want, fanout: askEnough,
		request: func(epoch ring.Epoch) wire.Message {
			read := g.ask
			read.Epoch = epoch
			return &read
		},
	}
	if g.ask.MaxBytes > budget.Small {
		g.read.allowance, g.read.largeReplies = transferTime(g.ask.MaxBytes), true
	}
}

// stepRead advances the read, and reports whether it has ended.
//
// A read says how large a record it has memory for. If a replica holds a larger one, the
// get reserves memory for a quorum of answers of that size, and then starts the read again.
func (g *get) stepRead(e *env, reply peer.Reply) bool {
	refusal, refused := reply.Body.(*wire.Refusal)
	switch {
	case g.reserveTag != 0 && reply.Tag != g.reserveTag:
		return false // a reservation is always answered, even after the time is up
	case g.reserveTag != 0 && refused:
		g.read.failure = refusal
		return true
	case g.reserveTag != 0:
		g.reserveTag, g.reserved = 0, true
	case refused && refusal.Code == wire.TooLarge && reply.Tag == g.read.tag:
		g.ask.MaxBytes, g.reserveTag = budget.WithSlack(refusal.Size), e.newTag()
		e.effects = append(e.effects, effect{tag: g.reserveTag, reserve: g.read.needed() * g.ask.MaxBytes})
		including := g.read.including
		g.startRead()
		g.read.including = including
		return false
	}
	return g.read.step(e, reply)
}

// stepPeek reports whether the read may go on, with that reply.
func (g *get) stepPeek(e *env, reply *peer.Reply) bool {
	if g.read.tag == 0 {
		g.read.start(e)
		if find(g.read.owners, e.self.ID) != nil {
			e.effects = append(e.effects, effect{tag: g.read.tag, peek: g.read.message.(*wire.Read)})
			return false
		}
	}
	g.peeks = false
	own, cached := reply.Body.(*wire.Found)
	if !cached {
		*reply = peer.Reply{}
		return true
	}
	g.own, g.ask.Have = own, own.Copy.Object.Digest()
	g.read.message = g.read.request(g.read.epoch)
	find(g.read.owners, e.self.ID).ask(e)
	return true
}

func (g *get) step(e *env, reply peer.Reply) bool {
	if g.peeks && !g.stepPeek(e, &reply) {
		return false
	}
	done := g.stepRounds(e, reply)
	// A get of a large record waits its turn, here and at the replicas. If its time
	// runs out, the cause is load, and the client should be told to try again.
	if g.reserved && e.expired() && g.failure != nil && g.failure.Code == wire.Failed {
		g.failure.Code = wire.Busy
	}
	return done
}

// stepRounds advances the read and then any write-back, and reports whether both have ended.
func (g *get) stepRounds(e *env, reply peer.Reply) bool {
	if g.writeBack == nil {
		ended := g.stepRead(e, reply)
		if !ended {
			return false
		}
		// If only fallbacks answered, nothing is written back. Hints that were copied from
		// one fallback to the next could outlive every sweep, and bring back a deleted value.
		agreed := g.merge()
		if agreed || g.failure != nil || g.ask.Probe || count(g.read.owners, answered) == 0 {
			return true
		}
		e.counts.WriteBacks++
		g.writeBack = storeRound(wire.Store{
			Key: g.ask.Key, Request: g.ask.Request, Began: g.began, Purpose: wire.WriteBack,
			Copy: wire.Copy{Object: g.found.Object}, Bulk: g.ask.Bulk,
		}, g.want)
	}
	ended := g.writeBack.step(e, reply)
	if !ended {
		return false
	}
	g.failure, g.sloppy = g.writeBack.failure, g.sloppy || g.writeBack.sloppy
	for _, stored := range answersOf[*wire.Stored](g.writeBack) {
		// A replica's receipts may prove that a sibling is the twin of a write that has
		// been replaced. The replica has dropped it, so the client must not see it either.
		g.found.Object = g.found.Object.Without(func(s object.Sibling) bool { return slices.Contains(stored.Twins, s.Dot) })
		// The receipts are collected again, because the read's answers came at different
		// moments. Say that A answers, then an earlier try of this request reaches A and C,
		// and then a newer write reaches B, which answers. The read has the newer write and
		// no receipt, so a retried delete would remove that write. By now A has the receipt.
		g.found.Receipts = append(g.found.Receipts, stored.Receipts...)
	}
	return true
}

// lacksOwners reports whether the get has failed, or is waiting for owners that are lost.
func (g *get) lacksOwners(e *env, done bool) bool {
	if done {
		return g.failure != nil && g.failure.Code != wire.Dropped
	}
	return cmp.Or(g.writeBack, g.read).outOfReach(e)
}

// merge combines the read's answers into found, and reports whether they were all the same.
func (g *get) merge() (agreed bool) {
	g.failure, g.sloppy = g.read.failure, g.read.sloppy
	answers := answersOf[*wire.Found](g.read)
	for i, a := range answers {
		if a.Same {
			a, answers[i] = g.own, g.own
		}
		g.found.Object = g.found.Object.Merge(a.Copy.Object)
		g.found.Receipts, g.rival = append(g.found.Receipts, a.Copy.Receipts...), max(g.rival, a.Rival)
	}
	if g.failure == nil && g.found.Object.Absent() && count(g.read.sets[0].contacts, answered) == 0 {
		g.failure = wire.Refuse(wire.Failed, "no owner answered, and the fallbacks cannot tell whether the key exists")
		g.onlyFallbacks = true
	}
	if g.failure == nil && len(g.found.Receipts) == 0 && slices.ContainsFunc(answers, func(a *wire.Found) bool { return a.Dropped }) {
		g.failure = refuseRetry()
	}
	return !slices.ContainsFunc(answers, func(a *wire.Found) bool { return !a.Copy.Object.Equal(g.found.Object) })
}

// objectOf returns the version that an answer stands for.
func (g *get) objectOf(a *wire.Found) object.Object {
	if a.Same {
		a = g.own
	}
	return a.Copy.Object
}

// result returns what a client is shown.
func (g *get) result(newest bool, now vclock.Time) Result {
	o := g.found.Object
	return Result{Values: collapsed(o).Shown(newest, now), Context: o.ClientContext(), UnchangedSince: o.UnchangedSince(now), Sloppy: g.sloppy}
}

// mayBeRestamped reports whether a write that the read found may yet reappear with a
// later timestamp. That can happen to a last-write-wins write with an idempotency key.
//
// For example, a client's first try is stamped 10. Its retry, stamped 20, asks for
// receipts before the first try has arrived, finds none, and is then delayed. A reader
// sees the first try, and replaces it with a write stamped 15 by a slow clock. When the
// retry arrives, it would beat that write.
//
// The retry asked a majority of the owners, so it raised the hybrid time of one that
// answered this read, and the answer raised this node's. The caller therefore puts
// this node's present time into the context, and the replacement is stamped after 20.
func (g *get) mayBeRestamped() bool {
	return slices.ContainsFunc(g.found.Object.Siblings, object.Sibling.Restampable)
}

// storeRound sends a copy to all of a key's owners.
func storeRound(m wire.Store, want Quorums) *round {
	size := m.Copy.Object.Size()
	r := &round{
		key: m.Key, id: m.Request, want: want, fanout: askAllAndHint,
		allowance: transferTime(size), waitsIfBusy: m.Bulk || size > budget.Small,
		request: func(epoch ring.Epoch) wire.Message {
			store := m
			store.Epoch = epoch
			return &store
		},
	}
	if m.Purpose == wire.WriteBack || m.Purpose == wire.Agreed && m.Copy.Object.Absent() {
		r.fanout = askAll
	}
	return r
}
