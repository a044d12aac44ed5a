package coordinator

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kvd/kvd/internal/cluster/peer"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
)

// A fanout says whom a round asks.
type fanout uint8

const (
	// askEnough asks a quorum of owners, and another as soon as one is slow.
	askEnough fanout = iota
	// askAll asks every owner.
	askAll
	// askAllAndHint also asks a fallback for each owner that seems down, needed or not.
	askAllAndHint
)

// A round puts one request to a key's replicas until a quorum has answered: of
// both sets of owners while the partition moves. When the owners change, it
// starts afresh with the new ones.
type round struct {
	key     object.Key
	id      object.RequestID
	want    Quorums
	fanout  fanout
	request func(ring.Epoch) wire.Message
	// allowance is the extra time that the request's size calls for.
	allowance time.Duration
	// largeReplies keeps the round from multiplying its work. It gives an owner the allowance
	// before it asks another, and never repeats a request that may still be answered.
	largeReplies bool
	// waitsIfBusy makes the round ask a busy node again. Replicas turn bulk writes away
	// first, and one that has been minted should wait for its turn rather than fail.
	waitsIfBusy bool
	// plannedIn, unless it is 0, is an epoch whose owners the request relies on. The round fails if they change.
	plannedIn ring.Epoch
	// askLater holds owners that are asked only once another has answered.
	askLater []ring.NodeID
	// including holds owners that are asked, and waited for until they are slow, even if the quorum does not need them.
	including []ring.NodeID

	tag       uint32
	partition ring.Partition
	epoch     ring.Epoch
	message   wire.Message
	sets      []ownerSet
	owners    []*contact // of all sets, once each
	fallbacks []*contact

	// The outcome.
	sloppy  bool
	failure *wire.Refusal
}

// An ownerSet is one set of owners and what the round needs from it.
type ownerSet struct {
	contacts            []*contact
	answers, fromOwners int
}

// of resolves a quorum for a set with so many places, of which some may belong to removed nodes.
func (q Quorum) of(places, present int) int {
	switch q {
	case Majority:
		return places/2 + 1
	case All:
		return present
	}
	return min(int(q), present)
}

func (r *round) start(e *env) {
	r.tag, r.epoch, r.partition = e.newTag(), e.state.Epoch(), e.state.Locate(r.key.Hash())
	r.message, r.sets, r.owners, r.fallbacks = r.request(r.epoch), nil, make([]*contact, 0, usualOwners), nil
	placement := e.state.Placement(r.partition)
	for _, ids := range [][]ring.NodeID{placement.Owners, placement.Next} {
		if len(ids) == 0 {
			continue
		}
		set, fresh := ownerSet{contacts: make([]*contact, 0, len(ids))}, make([]contact, len(ids))
		for i, id := range byPreference(e, ids, int(r.id[0])) {
			c := find(r.owners, id)
			if c == nil {
				c = &fresh[i]
				c.id, r.owners = id, append(r.owners, c)
			}
			set.contacts = append(set.contacts, c)
		}
		set.fromOwners = r.want.FromOwners.of(len(ids), len(set.contacts))
		set.answers = max(1, set.fromOwners, r.want.Answers.of(len(ids), len(set.contacts)))
		if !r.want.Sloppy {
			set.fromOwners = set.answers
		}
		r.sets = append(r.sets, set)
	}
}

func find(contacts []*contact, id ring.NodeID) *contact {
	if i := slices.IndexFunc(contacts, func(c *contact) bool { return c.id == id }); i >= 0 {
		return contacts[i]
	}
	return nil
}

func count(contacts []*contact, match func(*contact) bool) int {
	n := 0
	for _, c := range contacts {
		if match(c) {
			n++
		}
	}
	return n
}

func answered(c *contact) bool { return c.answer != nil }

func (r *round) contacts() []*contact {
	if r.fallbacks == nil {
		return r.owners
	}
	return slices.Concat(r.owners, r.fallbacks)
}

func (r *round) step(e *env, reply peer.Reply) bool {
	if r.tag == 0 {
		r.start(e)
	}
	if e.dropped(r.key) {
		r.failure = refuseDropped()
		return true
	}
	if r.plannedIn != 0 && e.state.Placement(r.partition).Since > r.plannedIn {
		r.failure = wire.Refuse(wire.Outbid, "the key's owners have changed")
		return true
	}
	if reply.Tag == r.tag {
		find(r.contacts(), reply.From).take(reply.Body)
	}
	if met, sloppy := r.met(e); met && !r.awaitsIncluded(e) {
		r.sloppy = sloppy
		r.askFallbacks(e)
		return true
	}
	if !e.expired() {
		if e.state.Placement(r.partition).Since > r.epoch {
			r.start(e)
		}
		r.awaitsIncluded(e)
		r.askOwners(e)
		r.askFallbacks(e)
		r.resend(e)
		if slices.ContainsFunc(r.contacts(), func(c *contact) bool { return c.waiting() || r.willRetry(c) }) {
			return false
		}
	}
	r.failure = r.explain(e)
	return true
}

// awaitsIncluded asks the owners that the round includes, and reports whether to wait for one.
func (r *round) awaitsIncluded(e *env) (awaits bool) {
	for _, id := range r.including {
		c := find(r.owners, id)
		if c != nil && c.asks == 0 {
			r.ask(e, c)
		}
		awaits = awaits || c != nil && c.waiting() && c.refusal == nil && e.elapsed-c.first < resendAfter+r.allowance
	}
	return awaits && !e.expired()
}

// shortfall is how many answers fallbacks may give for a set: only what the
// owners that are not lost cannot.
func (set ownerSet) shortfall(e *env) int {
	reachable := count(set.contacts, func(c *contact) bool { return !c.lost(e) })
	if reachable < set.fromOwners {
		return 0
	}
	return max(0, set.answers-reachable)
}

// outOfReach reports whether the owners that are not lost are too few for the round.
func (r *round) outOfReach(e *env) bool {
	return slices.ContainsFunc(r.sets, func(set ownerSet) bool {
		return count(set.contacts, func(c *contact) bool { return !c.lost(e) }) < set.fromOwners
	})
}

// met reports whether every set has its quorum, and whether a fallback counts toward one.
func (r *round) met(e *env) (met, sloppy bool) {
	for _, set := range r.sets {
		owners := count(set.contacts, answered)
		if owners < set.fromOwners || owners+min(count(r.fallbacks, answered), set.shortfall(e)) < set.answers {
			return false, false
		}
		sloppy = sloppy || owners < set.answers
	}
	return true, sloppy
}

func (r *round) ask(e *env, c *contact) {
	c.ask(e)
	e.send(c.id, r.tag, r.message)
}

func (r *round) askOwners(e *env) {
	expected := func(c *contact) bool {
		patience := hedgeAfter
		if r.largeReplies && !e.down(c.id) {
			patience += min(r.allowance, e.limit/3)
		}
		return answered(c) || c.asks > 0 && c.refusal == nil && e.elapsed-c.first < patience
	}
	for _, set := range r.sets {
		for _, c := range set.contacts {
			early := slices.Contains(r.askLater, c.id) && !slices.ContainsFunc(r.owners, answered)
			if c.asks == 0 && !early && (r.fanout != askEnough || count(set.contacts, expected) < set.answers) {
				if slices.ContainsFunc(set.contacts, func(c *contact) bool { return c.waiting() && !expected(c) }) {
					e.counts.Hedges++
				}
				r.ask(e, c)
			}
		}
	}
}

func (r *round) askFallbacks(e *env) {
	wanted := 0
	for _, set := range r.sets {
		wanted = max(wanted, set.shortfall(e))
	}
	if r.fanout == askAllAndHint {
		wanted = max(wanted, count(r.owners, func(c *contact) bool { return c.lost(e) || !answered(c) && e.down(c.id) }))
	}
	wanted -= count(r.fallbacks, func(c *contact) bool { return answered(c) || c.waiting() && !c.lost(e) })
	if wanted <= 0 {
		return
	}
	for _, id := range e.state.Fallbacks(r.partition) {
		if wanted > 0 && !e.down(id) && find(r.contacts(), id) == nil {
			r.fallbacks = append(r.fallbacks, &contact{id: id})
			r.ask(e, r.fallbacks[len(r.fallbacks)-1])
			wanted--
		}
	}
}

func (r *round) resend(e *env) {
	for _, c := range r.contacts() {
		switch {
		case r.willRetry(c) && e.elapsed-c.last >= hedgeAfter+r.allowance/2:
			c.refusal = nil
			r.ask(e, c)
		case r.largeReplies:
			// An owner that called the request stale is not working on it.
			if c.refusal != nil && c.overdue(e, 0) {
				c.refusal = nil
				r.ask(e, c)
			}
		case c.overdue(e, r.allowance):
			r.ask(e, c)
		}
	}
}

func (r *round) willRetry(c *contact) bool {
	return r.waitsIfBusy && c.refusal != nil && c.refusal.Code == wire.Busy
}

// needed returns how many answers a round that has started may have to hold at once.
func (r *round) needed() int {
	n := 0
	for _, set := range r.sets {
		n += set.answers
	}
	return min(n, len(r.owners))
}

// explain says which owners did not answer, and why.
func (r *round) explain(e *env) *wire.Refusal {
	short := r.sets[max(0, slices.IndexFunc(r.sets, func(set ownerSet) bool { return count(set.contacts, answered) < set.answers }))]
	failure := summarizeFailures(e, short.contacts)
	failure.Cause = fmt.Sprintf("%d of the %d owners needed answered (%s)", count(short.contacts, answered), short.answers, failure.Cause)
	return failure
}

// summarizeFailures lists what went wrong with each node that was asked in vain. Its code is
// one that tells the client what to do, if any node gave one.
func summarizeFailures(e *env, contacts []*contact) *wire.Refusal {
	failure := &wire.Refusal{}
	var causes []string
	for _, c := range contacts {
		switch {
		case c.asks == 0 || answered(c):
		case c.refusal == nil:
			causes = append(causes, e.name(c.id)+": no answer in time")
		default:
			causes = append(causes, e.name(c.id)+": "+c.refusal.Cause)
			if code := c.refusal.Code; code == wire.Busy || code == wire.DiskFull {
				failure.Code = max(failure.Code, code)
			}
		}
	}
	failure.Cause = strings.Join(causes, "; ")
	return failure
}

// answerers lists the owners that have answered.
func (r *round) answerers() (ids []ring.NodeID) {
	for _, c := range r.owners {
		if answered(c) {
			ids = append(ids, c.id)
		}
	}
	return ids
}

// answersOf lists the answers that a finished round got.
func answersOf[M wire.Message](r *round) []M {
	answers := make([]M, 0, usualOwners)
	for _, c := range r.contacts() {
		if m, ok := c.answer.(M); ok {
			answers = append(answers, m)
		}
	}
	return answers
}
