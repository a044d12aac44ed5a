package coordinator

import (
	"cmp"
	"slices"

	"github.com/kvd/kvd/internal/cluster/peer"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/vclock"
)

// A get reads a quorum and merges the answers. If they differ it writes the merge
// back before it finishes, so that no later read can see less.
type get struct {
	ask   wire.Read
	began vclock.Time
	want  Quorums

	read, writeBack *round

	// The outcome. found has the receipts of ask's request, if it wanted them.
	found  wire.Copy
	sloppy bool
	// unknowing says that the failure is only that no owner was among the answers.
	unknowing bool
	failure   *wire.Refusal
}

func newGet(ask wire.Read, began vclock.Time, want Quorums) *get {
	return &get{ask: ask, began: began, want: want, read: &round{
		key: ask.Key, id: ask.Request, want: want, reach: askEnough,
		request: func(epoch ring.Epoch) wire.Message {
			read := ask
			read.Epoch = epoch
			return &read
		},
	}}
}

func (g *get) step(s *env, reply peer.Reply) bool {
	if g.writeBack == nil {
		if !g.read.step(s, reply) {
			return false
		}
		// Hints alone are not written back: passed among fallbacks, they could outlive every sweep.
		if agreed := g.merge(); agreed || g.failure != nil || g.ask.Probe || count(g.read.owners, answered) == 0 {
			return true
		}
		s.counts.WriteBacks++
		g.writeBack = storeRound(wire.Store{
			Key: g.ask.Key, Request: g.ask.Request, Began: g.began, Purpose: wire.WriteBack,
			Copy: wire.Copy{Object: g.found.Object},
		}, g.want)
	}
	if !g.writeBack.step(s, reply) {
		return false
	}
	g.failure, g.sloppy = g.writeBack.failure, g.sloppy || g.writeBack.sloppy
	for _, stored := range answersOf[*wire.Stored](g.writeBack) {
		g.found.Object = g.found.Object.Without(func(s object.Sibling) bool { return slices.Contains(stored.Twins, s.Dot) })
		// The read's answers came at different moments. One may show a write that
		// followed an earlier try of this request, and yet none have that try's receipt.
		g.found.Receipts = append(g.found.Receipts, stored.Receipts...)
	}
	return true
}

// lacksOwners reports whether the get has failed, or is waiting for owners that are lost.
func (g *get) lacksOwners(s *env, done bool) bool {
	if done {
		return g.failure != nil
	}
	return cmp.Or(g.writeBack, g.read).outOfReach(s)
}

// merge takes the outcome of the read, and reports whether all answers were the same.
func (g *get) merge() (agreed bool) {
	g.failure, g.sloppy = g.read.failure, g.read.sloppy
	answers := answersOf[*wire.Found](g.read)
	for _, a := range answers {
		g.found.Object = g.found.Object.Merge(a.Copy.Object)
		g.found.Receipts = append(g.found.Receipts, a.Copy.Receipts...)
	}
	if g.failure == nil && g.found.Object.Absent() && count(g.read.sets[0].contacts, answered) == 0 {
		g.failure = wire.Refuse(wire.Failed, "no owner answered, and the fallbacks cannot tell whether the key exists")
		g.unknowing = true
	}
	return !slices.ContainsFunc(answers, func(a *wire.Found) bool { return !a.Copy.Object.Equal(g.found.Object) })
}

// result returns what a client is shown. An expired value uncovers no older one.
func (g *get) result(newest bool, now vclock.Time) Result {
	values := g.found.Object.Values()
	if newest {
		values = values[max(0, len(values)-1):]
	}
	values = slices.DeleteFunc(values, func(s object.Sibling) bool { return s.Expired(now) })
	return Result{Values: values, Context: g.found.Object.ClientContext(), UnchangedSince: g.found.Object.UnchangedSince(now), Sloppy: g.sloppy}
}

// mayBeRestamped reports whether a retry that missed the receipt of a write found
// here may yet spread, with a later timestamp. Such a retry has asked one of the
// owners that answered, so whatever the wall clocks say, the hybrid time after
// this read is later still. What replaces the write must be stamped by that.
func (g *get) mayBeRestamped() bool {
	return slices.ContainsFunc(g.found.Object.Siblings, func(s object.Sibling) bool { return s.Keyed && s.LastWriteWins })
}

// storeRound sends a copy to all of a key's owners.
func storeRound(m wire.Store, want Quorums) *round {
	r := &round{
		key: m.Key, id: m.Request, want: want, reach: askAllAndHint, allowance: transferTime(m.Copy.Object.Size()),
		request: func(epoch ring.Epoch) wire.Message {
			store := m
			store.Epoch = epoch
			return &store
		},
	}
	if m.Purpose == wire.WriteBack {
		r.reach = askAll
	}
	return r
}
