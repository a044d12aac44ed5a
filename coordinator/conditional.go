package coordinator

import (
	"context"
	"slices"
	"time"

	"github.com/kvd/kvd/internal/base/budget"
	"github.com/kvd/kvd/internal/cluster/peer"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/vclock"
)

// pingPatience is how long a silent proposer has to show that it is alive.
const pingPatience = hedgeAfter / 2

// A conditionalPut is the origin's part in a write with a condition. An origin that owns the key
// proposes the write itself, unless others compete for the key. Otherwise it hands the write to the
// key's first owner that seems up, so that the key has one proposer, and to the next if that one fails.
//
// A proposer may be silent only because its queue is long, and a second proposer would make
// both slower. So the origin first pings a silent one, and waits longer if that is answered.
type conditionalPut struct {
	ask  wire.Propose
	want Quorums
	// contended says that other writes compete for the key.
	contended bool

	owners []*contact
	// attempts holds the owner of each Propose that has not been answered, by tag.
	attempts map[uint32]*contact
	// latest is the owner of the last attempt. It is pinged or passed over at nextAt.
	latest *contact
	nextAt time.Duration
	// pingTag is set while a ping has not been answered.
	pingTag uint32
	// proposed says that the write of some attempt may take effect.
	proposed bool
	// spread, if the write asks for more than a majority, sees it through to those nodes.
	spread *get

	// Once the put is done, its outcome is ack if err is nil.
	done bool
	ack  Ack
	err  *Error
}

// putAgreed is a conditional write whose condition always holds.
func (c *Coordinator) putAgreed(ctx context.Context, w Write, began vclock.Time, deadline time.Time) (Ack, error) {
	w.Condition = &object.Condition{}
	ack, err := c.putIf(ctx, newConditionalPut(w, began), deadline)
	ack.Fence = 0
	return ack, err
}

func (c *Coordinator) putIf(ctx context.Context, p *conditionalPut, deadline time.Time) (Ack, error) {
	w, began := &p.ask.Write, p.ask.Write.Began
	e := c.newEnvFor(w.Key, deadline)
	w.Generation = e.generation
	defer e.memory.Release()
	known := p.ask.Fold || c.contended.has(w.Key, began)
	p.contended = known
	c.drive(ctx, e, p)
	if p.contended && (!known || p.err != nil) {
		c.NoteRival(w.Key)
	}
	if e.startsAgain(w.Key, p.err) {
		*p = conditionalPut{ask: p.ask, want: p.want, attempts: map[uint32]*contact{}}
		return c.putIf(ctx, p, deadline)
	}
	if p.err != nil {
		return Ack{}, p.err
	}
	return p.ack, nil
}

func newConditionalPut(w Write, began vclock.Time) *conditionalPut {
	p := &conditionalPut{want: w.Quorums, attempts: map[uint32]*contact{}, ask: wire.Propose{
		Condition: *w.Condition, HasContext: w.Context != nil,
		Write: wire.Write{Key: w.Key, Began: began, Bulk: w.Bulk, Sibling: object.Sibling{
			Stamp: object.Stamp{Request: w.ID}, Repeatable: true, LastWriteWins: w.LastWriteWins, Content: w.contentAt(began),
		}},
	}}
	if w.Context != nil {
		p.ask.Write.Seen, p.ask.Write.Sibling.Stamp.Time = w.Context.Clock, w.Context.Timestamp
	}
	return p
}

func (p *conditionalPut) step(e *env, reply peer.Reply) bool {
	if p.spread == nil {
		p.takeReply(e, reply)
	}
	switch {
	case p.done:
	case p.spread != nil:
		p.stepSpread(e, reply)
	case e.expired():
		p.giveUp(e)
	case e.elapsed >= p.nextAt && e.dropped(p.ask.Write.Key):
		p.fail(e, refuseDropped())
	case e.elapsed >= p.nextAt:
		p.route(e)
	}
	return p.done
}

func (p *conditionalPut) takeReply(e *env, reply peer.Reply) {
	if _, alive := reply.Body.(*wire.OK); alive && reply.Tag == p.pingTag && p.latest != nil {
		p.pingTag, p.nextAt = 0, e.elapsed+hedgeAfter
	}
	owner := p.attempts[reply.Tag]
	if owner == nil {
		return
	}
	delete(p.attempts, reply.Tag)
	decision := asDecision(reply.Body)
	if decision.Refusal == nil {
		p.takeVerdict(e, owner, decision)
		return
	}
	owner.refusal, p.proposed = decision.Refusal, p.proposed || decision.Proposed
	if decision.Refusal.Code == wire.Dropped {
		p.fail(e, decision.Refusal)
	}
	if decision.Refusal.Code == wire.Outbid {
		p.contended, *owner = true, contact{id: owner.id} // it has only yielded, and may be asked again in its turn
	}
	if owner == p.latest {
		p.latest, p.nextAt = nil, e.elapsed
	}
}

func asDecision(m wire.Message) *wire.Decision {
	switch m := m.(type) {
	case *wire.Decision:
		return m
	case *wire.Refusal:
		return &wire.Decision{Refusal: m}
	}
	return &wire.Decision{Refusal: wire.Refuse(wire.Failed, "unexpected reply %T", m), Proposed: true}
}

// route pings the latest proposer or turns to another.
func (p *conditionalPut) route(e *env) {
	allowance := transferTime(p.ask.Write.Sibling.Content.Size())
	if p.latest != nil && p.pingTag == 0 && e.elapsed-p.latest.last < min(resendAfter+4*allowance, e.limit/3) {
		p.pingTag, p.nextAt = e.newTag(), e.elapsed+pingPatience
		e.send(p.latest.id, p.pingTag, &wire.Ping{})
		return
	}
	var owners []*contact
	for _, id := range proposers(e, p.ask.Write.Key) {
		if find(p.owners, id) == nil {
			p.owners = append(p.owners, &contact{id: id})
		}
		owners = append(owners, find(p.owners, id))
	}
	next := slices.IndexFunc(owners, func(c *contact) bool { return c.asks == 0 })
	own := slices.IndexFunc(owners, func(c *contact) bool { return c.id == e.self.ID && c.asks == 0 })
	outOfTurn := next == 0 && own > 0 && !p.contended
	if outOfTurn {
		next = own
	} else if next < 0 {
		next = slices.IndexFunc(owners, func(c *contact) bool { return c.overdue(e, allowance) })
	}
	if next < 0 {
		if len(p.attempts) == 0 && !slices.ContainsFunc(owners, (*contact).waiting) {
			p.giveUp(e)
		}
		return
	}
	if len(p.attempts) > 0 {
		e.counts.Hedges++
	}
	p.latest, p.pingTag, p.nextAt = owners[next], 0, e.elapsed+hedgeAfter+allowance
	p.latest.ask(e)
	ask, tag := p.ask, e.newTag()
	ask.Yields, ask.Hedged = outOfTurn, len(p.attempts) > 0
	ask.Left = (e.limit - e.elapsed) * 9 / 10 // so that the cause of a failure gets back in time
	p.attempts[tag] = p.latest
	e.send(p.latest.id, tag, &ask)
}

// proposers lists a key's owners in the order that all origins share, but for those that seem down.
func proposers(e *env, key object.Key) []ring.NodeID {
	var up, down []ring.NodeID
	placement := e.state.Placement(e.state.Locate(key.Hash()))
	for i := range placement.Owners {
		// Each key has its own first owner, which spreads the load.
		switch id := placement.Owners[(int(uint16(key.Hash()))+i)%len(placement.Owners)]; {
		case e.state.Fate(id) == ring.Removed:
		case e.down(id):
			down = append(down, id)
		default:
			up = append(up, id)
		}
	}
	return append(up, down...)
}

func (p *conditionalPut) giveUp(e *env) {
	failure := summarizeFailures(e, p.owners)
	failure.Cause = "no owner could have the condition decided (" + failure.Cause + ")"
	p.fail(e, failure)
}

func (p *conditionalPut) fail(e *env, failure *wire.Refusal) {
	p.err = errorOf(failure)
	p.err.Chain, p.err.MayHaveApplied = []string{e.self.Name}, p.proposed || len(p.attempts) > 0
	p.done = true
}

// takeVerdict takes a verdict, which is final: the attempts that are still under way will find its receipt.
func (p *conditionalPut) takeVerdict(e *env, proposer *contact, d *wire.Decision) {
	p.ack = Ack{Chain: slices.Compact([]string{e.self.Name, e.name(proposer.id)}), Fence: d.Fence}
	if d.Verdict != object.Passed {
		p.err = RefusedAs(d.Verdict)
		if p.ask.Write.Sibling.Part() == object.Operation {
			p.err = &Error{Reason: OverLimit, Cause: "the update would take the value past the limit on its members, its bytes or a counter's range"}
		}
		p.err.Chain = p.ack.Chain
		p.done, p.contended = true, true
		return
	}
	w := &p.ask.Write
	copies := len(e.state.Placement(e.state.Locate(w.Key.Hash())).Owners)
	if max(p.want.Answers.of(copies, copies), p.want.FromOwners.of(copies, copies)) <= Majority.of(copies, copies) {
		p.done = true
		return
	}
	// A get leaves all that it finds on as many nodes as its quorum.
	p.spread = newGet(wire.Read{Key: w.Key, Request: w.Sibling.Stamp.Request, MaxBytes: budget.Small, Bulk: w.Bulk}, w.Began, p.want)
}

func (p *conditionalPut) stepSpread(e *env, reply peer.Reply) {
	p.done = p.spread.step(e, reply)
	if !p.done {
		return
	}
	p.ack.Sloppy = p.spread.sloppy
	if failure := p.spread.failure; failure != nil {
		p.err = errorOf(wire.Refuse(failure.Code, "a majority of the owners has the write, but not its quorum: %s", failure.Cause))
		p.err.Chain, p.err.MayHaveApplied = p.ack.Chain, true
	}
}

// RefusedAs returns the error of a conditional write that has got a verdict other than Passed.
func RefusedAs(verdict object.Verdict) *Error {
	switch verdict {
	case object.NoMatch:
		return &Error{Reason: ConditionFailed, Cause: "If-Match does not hold: the key has no value, or another ETag"}
	case object.Matched:
		return &Error{Reason: ConditionFailed, Cause: "If-None-Match does not hold: the key has such a value"}
	case object.ModifiedSince:
		return &Error{Reason: ConditionFailed, Cause: "If-Unmodified-Since does not hold: the key changed later, or perhaps more than once in that second; If-Match names one version"}
	case object.OtherVersion:
		return &Error{Reason: Modified, Cause: "X-Riak-If-Not-Modified does not hold: the key has no value, or has changed"}
	case object.NothingToDelete:
		return &Error{Reason: NotFound, Cause: "not found"}
	}
	return &Error{Reason: TooManySiblings, Cause: "the write would take the key past the limits on siblings; read it, and write back with its context to resolve them"}
}
