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
	// needsContext marks a delete without a context, which replaces what the lookup finds.
	needsContext bool
	// fallbackActor is a new actor, used only if this node has to mint as a fallback.
	fallbackActor vclock.Actor

	// mayBeProvisional says that the write goes on if too few owners can be asked for receipts.
	mayBeProvisional bool
	readQuorums      Quorums
	// maySkipLookup says as much of a write that keeps siblings, which need not become provisional.
	maySkipLookup bool

	lookup *get      // a read that must come first, if any
	local  *ownerPut // set while this node coordinates
	owners []*contact
	// attempts holds the owner of each forward that has not been answered, by tag.
	attempts map[uint32]*contact
	forwards int
	// hedgeAt is the earliest time for another attempt.
	hedgeAt time.Duration
	// mayApply says that some attempt has given the write a dot, or that its stamp has been announced.
	mayApply bool
	chain    []wire.Hop

	// Once done is set, the outcome is err, or ack if that is nil.
	done bool
	ack  Ack
	err  *Error
}

// newPut stamps the write with the time at which it began, before any lookup.
//
// The order matters for retries. A retry's lookup can miss the receipt of the first try
// only if it runs before that try has reached a majority. The retry's stamp is then
// older than that of any write made after the first try was acknowledged, so the
// retry cannot overwrite such a write, however late it arrives.
func newPut(w Write, began vclock.Time, fallbackActor vclock.Actor) *put {
	p := &put{want: w.Quorums, readQuorums: w.ReadQuorums, fallbackActor: fallbackActor, write: wire.Write{Key: w.Key, Began: began, Bulk: w.Bulk, Generation: w.generation, Sibling: object.Sibling{
		Stamp: object.Stamp{Time: began, Request: w.ID}, Repeatable: w.Keyed, Keyed: w.Keyed, LastWriteWins: w.LastWriteWins, Content: w.contentAt(began),
	}}}
	// A keyed write asks a majority of the owners, because only a majority is sure to
	// include one that has the receipt of an earlier try.
	ask := wire.Read{Key: w.Key, Request: w.ID, WantReceipts: w.Keyed, Bulk: w.Bulk}
	if w.Context != nil {
		p.replace(*w.Context)
	}
	if p.write.Sibling.Restampable() {
		ask.Stamp = p.write.Sibling.Stamp.Time
	}
	p.needsContext = w.Content == nil && w.Context == nil
	switch {
	case p.needsContext && w.Keyed:
		p.lookup = newGet(ask, began, Quorums{Answers: w.ReadQuorums.Answers, FromOwners: Majority})
	case p.needsContext:
		p.lookup = newGet(ask, began, w.ReadQuorums)
	case w.Keyed && (w.LastWriteWins || w.generation > 0):
		// Among siblings a twin dies with the write that it repeats, but not across a drop: see refuseRetry.
		ask.Probe = true
		p.lookup = newGet(ask, began, ownersMajority)
		p.maySkipLookup = !w.LastWriteWins && w.Quorums.FromOwners >= 0 && (w.Quorums.Sloppy || w.Quorums.Answers == 1)
	}
	// A write whose pw asks for a majority or all of the owners is never
	// provisional, since it could not succeed where the lookup has failed.
	p.mayBeProvisional = w.Keyed && w.LastWriteWins && w.Quorums.Sloppy && w.Quorums.FromOwners >= 0
	return p
}

// replace makes the write supersede all that a context covers, by clock and by timestamp.
func (p *put) replace(seen vclock.Context) {
	p.write.Seen = seen.Clock
	p.write.Sibling.Stamp.Time = max(p.write.Sibling.Stamp.Time, seen.Timestamp+1)
}

func (p *put) step(e *env, reply peer.Reply) bool {
	if p.chain == nil {
		p.chain = []wire.Hop{e.self}
	}
	if p.lookup != nil {
		p.stepLookup(e, reply)
	}
	if p.lookup != nil || p.done {
		return p.done
	}
	if owner := p.attempts[reply.Tag]; owner != nil {
		delete(p.attempts, reply.Tag)
		p.takeAnswer(e, owner, asAnswer(reply.Body))
	}
	if !p.done && p.local == nil {
		p.startNextAttempt(e)
	}
	if !p.done && p.local != nil {
		p.stepLocal(e, reply)
	}
	return p.done
}

// stepLocal advances the attempt that this node coordinates. If this node's
// replica refuses to mint, the put turns to the next owner at once.
func (p *put) stepLocal(e *env, reply peer.Reply) {
	ended := p.local.step(e, reply)
	if !ended {
		return
	}
	answer := p.local.answer
	p.local = nil
	if answer.Minted {
		p.finish(answer)
		return
	}
	p.takeAnswer(e, p.owner(e.self.ID), answer)
	if !p.done {
		p.step(e, peer.Reply{})
	}
}

func (p *put) coordinate(e *env) *ownerPut {
	p.local = &ownerPut{write: &p.write, want: p.want, chain: []wire.Hop{e.self}}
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

// takeAnswer records the answer to one attempt, which may end the put.
func (p *put) takeAnswer(e *env, owner *contact, a *wire.Answer) {
	if a.Refusal == nil || isAboutTheKey(a.Refusal.Code) {
		p.finish(a)
		return
	}
	if a.Chain != nil {
		p.chain = a.Chain
	}
	owner.refusal, p.mayApply, p.hedgeAt = a.Refusal, p.mayApply || a.Minted, e.elapsed
}

// isAboutTheKey reports whether the other owners would refuse a write for the same reason.
func isAboutTheKey(code wire.Code) bool {
	return code == wire.TooManySiblings || code == wire.Backlog || code == wire.OverLimit || code == wire.Typed
}

func (p *put) owner(id ring.NodeID) *contact {
	c := find(p.owners, id)
	if c == nil {
		c = &contact{id: id}
		p.owners = append(p.owners, c)
	}
	return c
}

// startNextAttempt asks another owner to coordinate, if that is due. It gives up
// when the time is up, or when every owner has refused.
func (p *put) startNextAttempt(e *env) {
	if e.expired() {
		p.giveUp(e)
		return
	}
	if e.elapsed < p.hedgeAt {
		return
	}
	if e.dropped(p.write.Key) {
		p.finish(&wire.Answer{Refusal: refuseDropped()})
		return
	}
	owners := make([]*contact, 0, usualOwners)
	for _, id := range coordinators(e, p.write.Key, int(p.write.Sibling.Stamp.Request[0])) {
		owners = append(owners, p.owner(id))
	}
	allowance := transferTime(p.write.Sibling.Content.Size())
	next := slices.IndexFunc(owners, func(c *contact) bool { return c.asks == 0 })
	if next < 0 && p.mayMintAsFallback(e, owners) {
		p.mintAsFallback(e)
		return
	}
	if next < 0 {
		next = slices.IndexFunc(owners, func(c *contact) bool { return c.overdue(e, allowance) })
	}
	switch {
	case next >= 0:
		p.attempt(e, owners[next], allowance)
	case len(p.attempts) == 0 && !slices.ContainsFunc(owners, (*contact).waiting):
		p.giveUp(e)
	}
}

// attempt asks one owner to coordinate the write.
func (p *put) attempt(e *env, owner *contact, allowance time.Duration) {
	owner.ask(e)
	if len(p.attempts) > 0 {
		e.counts.Hedges++
	}
	if owner.id == e.self.ID && p.forwards == 0 {
		p.coordinate(e)
		return
	}
	// Once it is forwarded, the request may reach more than one owner, so replicas must keep its receipts.
	p.write.Sibling.Repeatable = true
	tag := e.newTag()
	if p.attempts == nil {
		p.attempts = map[uint32]*contact{}
	}
	p.attempts[tag] = owner
	p.forwards++
	p.hedgeAt = e.elapsed + (hedgeAfter+allowance)*time.Duration(p.forwards)
	e.send(owner.id, tag, &wire.Forward{
		Write: p.write, Answers: int(p.want.Answers), FromOwners: int(p.want.FromOwners), Sloppy: p.want.Sloppy, Chain: []wire.Hop{e.self},
		Left: (e.limit - e.elapsed) * 9 / 10, // so that the cause of a failure gets back in time
	})
}

// mayMintAsFallback reports whether every owner is lost, the write can do without
// them, and there is a fallback to keep it.
func (p *put) mayMintAsFallback(e *env, owners []*contact) bool {
	allLost := count(owners, func(c *contact) bool { return c.lost(e) }) == len(owners)
	return allLost && p.want.Sloppy && p.want.FromOwners == 0 && len(e.state.Fallbacks(e.state.Locate(p.write.Key.Hash()))) > 0
}

// mintAsFallback gives the write its dot on this node, because no owner can be reached.
//
// A dot covers all earlier dots of its actor, and this node has no copy of the key. If it
// used one actor twice, the second write would cover the first without having seen it,
// and destroy it. The actor is therefore new, and is never used again.
func (p *put) mintAsFallback(e *env) {
	sibling := p.write.Sibling
	p.mayApply = true
	sibling.Dot = vclock.Dot{Actor: p.fallbackActor, Time: max(p.write.Began, p.write.Seen.Latest()) + 1}
	p.coordinate(e).replicateCopy(wire.Copy{
		Object:   object.Object{Generation: p.write.Generation}.Write(sibling, p.write.Seen),
		Receipts: []wire.Receipt{{Request: sibling.Stamp.Request, Dot: sibling.Dot}},
	})
}

func (p *put) giveUp(e *env) {
	failure := summarizeFailures(e, p.owners)
	failure.Cause = "no owner could complete the write (" + failure.Cause + ")"
	p.finish(&wire.Answer{Refusal: failure})
}

func (p *put) finish(a *wire.Answer) {
	p.done = true
	if a.Chain != nil {
		p.chain = a.Chain
	}
	if a.Refusal == nil {
		p.ack = Ack{Chain: names(p.chain), Sloppy: p.ack.Sloppy || a.Sloppy}
		return
	}
	p.err = errorOf(a.Refusal)
	p.err.Chain, p.err.MayHaveApplied = names(p.chain), p.err.MayHaveApplied || p.mayApply || a.Minted || len(p.attempts) > 0
}

// coordinators lists the owners that may coordinate a write, best first. During a
// move the old ones come before the new, which may lack the key's receipts.
func coordinators(e *env, key object.Key, start int) []ring.NodeID {
	placement := e.state.Placement(e.state.Locate(key.Hash()))
	ids := byPreference(e, placement.Owners, start)
	for _, id := range byPreference(e, placement.Next, start) {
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
