package coordinator

import (
	"slices"
	"time"

	"github.com/kvd/kvd/internal/cluster/peer"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/vclock"
)

// A put is the origin's part in a write. It gives the write its timestamp, reads the
// key first if it must, and finds an owner to coordinate: this node, or another to
// which it forwards the write. If that owner is slow or refuses, it tries the next.
//
// Only the origin starts attempts, so it knows about all of them. It reports a write
// as not applied only if every attempt was refused before a dot was minted. For
// example, if A refuses and B stays silent, the outcome is unknown: B may have minted.
type put struct {
	write wire.Write
	want  Quorums
	// condition is nil if the write has none.
	condition func(Result) bool
	// needsContext marks a delete without a context, which replaces what the lookup finds.
	needsContext bool
	// fallbackActor is a new actor, used only if this node has to mint as a fallback.
	fallbackActor vclock.Actor

	// mayBeProvisional says that the write goes on if too few owners can be asked for receipts.
	mayBeProvisional bool
	readQuorums      Quorums

	lookup *get      // a read that must come first, if any
	local  *ownerPut // set while this node coordinates
	owners []*contact
	// attempts holds the owner of each forward that has not been answered, by tag.
	attempts map[uint32]*contact
	forwards int
	// hedgeAt is the earliest time for another attempt.
	hedgeAt time.Duration
	// minted says that some attempt has given the write a dot, so that it may take effect.
	minted bool
	chain  []wire.Hop

	// The outcome is ack if err is nil.
	ack Ack
	err *Error
}

// newPut stamps the write with the time at which it began, before any lookup.
//
// The order matters for retries. A retry's lookup can miss the receipt of the first try
// only if it runs before that try has reached a majority. The retry's stamp is then
// older than that of any write made after the first try was acknowledged, so the
// retry cannot overwrite such a write, however late it arrives.
func newPut(w Write, began vclock.Time, fallbackActor vclock.Actor) *put {
	p := &put{want: w.Quorums, readQuorums: w.ReadQuorums, fallbackActor: fallbackActor, write: wire.Write{Key: w.Key, Began: began, Bulk: w.Bulk, Sibling: object.Sibling{
		Stamp: object.Stamp{Time: began, Request: w.ID}, Repeatable: w.Keyed, Keyed: w.Keyed, LastWriteWins: w.LastWriteWins, Content: w.Content,
	}}}
	// A keyed write asks a majority of the owners, because only a majority is sure to
	// include one that has the receipt of an earlier try.
	ask := wire.Read{Key: w.Key, Request: w.ID, WantReceipts: w.Keyed, Bulk: w.Bulk}
	p.condition, p.needsContext = w.Condition, w.Content == nil && w.Context == nil
	switch reads := p.needsContext || p.condition != nil; {
	case reads && w.Keyed:
		p.lookup = newGet(ask, began, Quorums{Nodes: w.ReadQuorums.Nodes, Owners: Majority})
	case reads:
		p.lookup = newGet(ask, began, w.ReadQuorums)
	case w.Keyed && w.LastWriteWins:
		ask.Probe = true
		p.lookup = newGet(ask, began, ownersMajority)
	}
	// A conditional write is never provisional: without receipts, a retry would test its
	// condition against its own first try. Nor is one whose pw asks for a majority or all
	// of the owners, since it could not succeed where the lookup has failed.
	p.mayBeProvisional = w.Keyed && w.LastWriteWins && w.Condition == nil && w.Quorums.Sloppy && w.Quorums.Owners >= 0
	if w.Context != nil {
		p.replace(*w.Context)
	}
	if w.Content != nil && w.TTL > 0 {
		content := *w.Content
		content.Expires = object.Expiry(began.Add(w.TTL))
		p.write.Sibling.Content = &content
	}
	return p
}

// replace makes the write supersede all that a context covers, by clock and by timestamp.
func (p *put) replace(seen vclock.Context) {
	p.write.Seen = seen.Clock
	p.write.Sibling.Stamp.Time = max(p.write.Sibling.Stamp.Time, seen.Timestamp+1)
}

func (p *put) step(s *env, reply peer.Reply) bool {
	if p.chain == nil {
		p.chain = []wire.Hop{s.self}
	}
	if p.lookup != nil {
		done := p.lookup.step(s, reply)
		if p.mayBeProvisional && !s.expired() && p.lookup.lacksOwners(s, done) {
			p.becomeProvisional()
			return p.step(s, peer.Reply{})
		}
		if !done {
			return false
		}
		if p.finishLookup(s) {
			return true
		}
	}
	if owner := p.attempts[reply.Tag]; owner != nil {
		delete(p.attempts, reply.Tag)
		if p.takeAnswer(s, owner, asAnswer(reply.Body)) {
			return true
		}
	}
	if p.local == nil && p.route(s) {
		return true
	}
	if p.local == nil || !p.local.step(s, reply) {
		return false
	}
	answer := p.local.answer
	p.local = nil
	if answer.Minted {
		return p.finish(answer)
	}
	return p.takeAnswer(s, p.owner(s.self.ID), answer) || p.step(s, peer.Reply{})
}

// becomeProvisional lets a sloppy write go on without knowing whether it is a retry.
// A provisional write only hides the siblings that its context does not cover. If it
// was a retry, an owner with the first try's receipt later drops it, and what it hid
// shows again: see object.Sibling.Provisional.
func (p *put) becomeProvisional() {
	ask := p.lookup.ask
	p.lookup, p.mayBeProvisional = nil, false
	p.write.Sibling.Provisional, p.ack.Sloppy = true, true
	if p.needsContext {
		p.lookup = newGet(ask, p.write.Began, p.readQuorums)
	}
}

// finishLookup acts on the first read, and reports whether that ends the put.
func (p *put) finishLookup(s *env) bool {
	g := p.lookup
	p.lookup, p.ack.Sloppy = nil, p.ack.Sloppy || g.sloppy
	switch found := g.result(p.write.Sibling.LastWriteWins, g.began); {
	case g.failure != nil:
		return p.finish(&wire.Answer{Refusal: g.failure})
	case g.ask.WantReceipts && len(g.found.Receipts) > 0:
		// An earlier try has been applied, but perhaps not by a quorum. Replicate it, and mint nothing.
		s.counts.Duplicates++
		p.coordinate(s).replicateCopy(g.found)
	case p.condition != nil && !p.condition(found):
		p.err = &Error{Reason: ConditionFailed, Cause: "the condition does not hold", Chain: names(p.chain)}
	case p.needsContext && len(found.Values) == 0:
		p.err = &Error{Reason: NotFound, Cause: "not found", Chain: names(p.chain)}
	case p.needsContext && p.write.Sibling.Provisional:
		// This may be a retry, and the value found may have been written after the first
		// try. The tombstone gets no clock, so it hides the value and does not destroy it.
		p.replace(vclock.Context{Timestamp: found.Context.Timestamp})
	case p.needsContext:
		// The tombstone must beat a late retry of the value: see mayBeRestamped. A keyed delete
		// may be a retry itself, so it keeps the stamp from before its lookup: see newPut.
		if g.mayBeRestamped() && !p.write.Sibling.Keyed {
			found.Context.Timestamp = max(found.Context.Timestamp, s.clock())
		}
		p.replace(found.Context)
	}
	return p.err != nil
}

func (p *put) coordinate(s *env) *ownerPut {
	p.local = &ownerPut{write: &p.write, want: p.want, chain: []wire.Hop{s.self}}
	return p.local
}

func asAnswer(m wire.Message) *wire.Answer {
	switch m := m.(type) {
	case *wire.Answer:
		return m
	case *wire.Refusal:
		return &wire.Answer{Refusal: m}
	}
	return &wire.Answer{Refusal: wire.Refuse(wire.Failed, "unexpected reply %T", m), Minted: true}
}

// takeAnswer records the answer to one attempt, and reports whether that ends the put.
func (p *put) takeAnswer(s *env, owner *contact, a *wire.Answer) bool {
	if a.Refusal == nil || a.Refusal.Code == wire.TooManySiblings {
		return p.finish(a)
	}
	if a.Chain != nil {
		p.chain = a.Chain
	}
	owner.refusal, p.minted, p.hedgeAt = a.Refusal, p.minted || a.Minted, s.now
	return false
}

func (p *put) owner(id ring.NodeID) *contact {
	c := find(p.owners, id)
	if c == nil {
		c = &contact{id: id}
		p.owners = append(p.owners, c)
	}
	return c
}

// route makes another attempt if one is due, and reports whether it has given up.
func (p *put) route(s *env) bool {
	if s.expired() {
		return p.giveUp(s)
	}
	if s.now < p.hedgeAt {
		return false
	}
	owners := make([]*contact, 0, usualOwners)
	for _, id := range coordinators(s, p.write.Key, int(p.write.Sibling.Stamp.Request[0])) {
		owners = append(owners, p.owner(id))
	}
	allowance := transferTime(p.write.Sibling.Content.Size())
	next := slices.IndexFunc(owners, func(c *contact) bool { return c.asks == 0 })
	if next < 0 && p.want.Sloppy && p.want.Owners == 0 && count(owners, func(c *contact) bool { return c.lost(s) }) == len(owners) && p.mintAsFallback(s) {
		return false
	}
	if next < 0 {
		next = slices.IndexFunc(owners, func(c *contact) bool { return c.overdue(s, allowance) })
	}
	switch {
	case next >= 0:
		p.attempt(s, owners[next], allowance)
	case len(p.attempts) == 0 && !slices.ContainsFunc(owners, (*contact).waiting):
		return p.giveUp(s)
	}
	return false
}

// attempt asks one owner to coordinate the write.
func (p *put) attempt(s *env, owner *contact, allowance time.Duration) {
	owner.ask(s)
	if len(p.attempts) > 0 {
		s.counts.Hedges++
	}
	if owner.id == s.self.ID && p.forwards == 0 {
		p.coordinate(s)
		return
	}
	// Once it is forwarded, the request may reach more than one owner, so replicas must keep its receipts.
	p.write.Sibling.Repeatable = true
	tag := s.newTag()
	if p.attempts == nil {
		p.attempts = map[uint32]*contact{}
	}
	p.attempts[tag] = owner
	p.forwards++
	p.hedgeAt = s.now + (hedgeAfter+allowance)*time.Duration(p.forwards)
	s.send(owner.id, tag, &wire.Forward{
		Write: p.write, Nodes: int(p.want.Nodes), Owners: int(p.want.Owners), Sloppy: p.want.Sloppy, Chain: []wire.Hop{s.self},
		Left: (s.limit - s.now) * 9 / 10, // so that the cause of a failure gets back in time
	})
}

// mintAsFallback gives the write its dot on this node, because no owner can be reached.
// It reports false if there is no fallback to keep the write.
//
// A dot covers all earlier dots of its actor, and this node has no copy of the key. If it
// used one actor twice, the second write would cover the first without having seen it,
// and destroy it. The actor is therefore new, and is never used again.
func (p *put) mintAsFallback(s *env) bool {
	if len(s.state.Fallbacks(s.state.Locate(p.write.Key.Hash()))) == 0 {
		return false
	}
	sibling := p.write.Sibling
	p.minted = true
	sibling.Dot = vclock.Dot{Actor: p.fallbackActor, Time: max(p.write.Began, p.write.Seen.Latest()) + 1}
	p.coordinate(s).replicateCopy(wire.Copy{
		Object:   object.Object{}.Write(sibling, p.write.Seen),
		Receipts: []wire.Receipt{{Request: sibling.Stamp.Request, Dot: sibling.Dot}},
	})
	return true
}

func (p *put) giveUp(s *env) bool {
	failure := summarizeFailures(s, p.owners)
	failure.Cause = "no owner could complete the write (" + failure.Cause + ")"
	return p.finish(&wire.Answer{Refusal: failure})
}

func (p *put) finish(a *wire.Answer) bool {
	if a.Chain != nil {
		p.chain = a.Chain
	}
	if a.Refusal == nil {
		p.ack = Ack{Chain: names(p.chain), Sloppy: p.ack.Sloppy || a.Sloppy}
		return true
	}
	p.err = errorOf(a.Refusal)
	p.err.Chain, p.err.MayHaveApplied = names(p.chain), p.minted || a.Minted || len(p.attempts) > 0
	return true
}

// coordinators lists the owners that may coordinate a write, best first. During a
// move the old ones come before the new, which may lack the key's receipts.
func coordinators(s *env, key object.Key, start int) []ring.NodeID {
	placement := s.state.Placement(s.state.Locate(key.Hash()))
	ids := byPreference(s, placement.Owners, start)
	for _, id := range byPreference(s, placement.Next, start) {
		if !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	return ids
}

func names(chain []wire.Hop) []string {
	out := make([]string, len(chain))
	for i, hop := range chain {
		out[i] = hop.Name
	}
	return out
}
