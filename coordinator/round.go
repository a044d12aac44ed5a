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
	contacts      []*contact
	nodes, owners int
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

func (r *round) start(s *env) {
	r.tag, r.epoch, r.partition = s.newTag(), s.state.Epoch(), s.state.Locate(r.key.Hash())
	r.message, r.sets, r.owners, r.fallbacks = r.request(r.epoch), nil, make([]*contact, 0, usualOwners), nil
	placement := s.state.Placement(r.partition)
	for _, ids := range [][]ring.NodeID{placement.Owners, placement.Next} {
		if len(ids) == 0 {
			continue
		}
		set, fresh := ownerSet{contacts: make([]*contact, 0, len(ids))}, make([]contact, len(ids))
		for i, id := range byPreference(s, ids, int(r.id[0])) {
			c := find(r.owners, id)
			if c == nil {
				c = &fresh[i]
				c.id, r.owners = id, append(r.owners, c)
			}
			set.contacts = append(set.contacts, c)
		}
		set.owners = r.want.Owners.of(len(ids), len(set.contacts))
		set.nodes = max(1, set.owners, r.want.Nodes.of(len(ids), len(set.contacts)))
		if !r.want.Sloppy {
			set.owners = set.nodes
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

func (r *round) step(s *env, reply peer.Reply) bool {
	if r.tag == 0 {
		r.start(s)
	}
	if reply.Tag == r.tag {
		find(r.contacts(), reply.From).take(reply.Body)
	}
	if r.met(s) {
		r.askFallbacks(s)
		return true
	}
	if !s.expired() {
		if s.state.Placement(r.partition).Since > r.epoch {
			r.start(s)
		}
		r.askOwners(s)
		r.askFallbacks(s)
		r.resend(s)
		if slices.ContainsFunc(r.contacts(), func(c *contact) bool { return c.waiting() || r.willRetry(c) }) {
			return false
		}
	}
	r.failure = r.explain(s)
	return true
}

// shortfall is how many answers fallbacks may give for a set: only what the
// owners that are not lost cannot.
func (set ownerSet) shortfall(s *env) int {
	reachable := count(set.contacts, func(c *contact) bool { return !c.lost(s) })
	if reachable < set.owners {
		return 0
	}
	return max(0, set.nodes-reachable)
}

// outOfReach reports whether the owners that are not lost are too few for the round.
func (r *round) outOfReach(s *env) bool {
	return slices.ContainsFunc(r.sets, func(set ownerSet) bool {
		return count(set.contacts, func(c *contact) bool { return !c.lost(s) }) < set.owners
	})
}

func (r *round) met(s *env) bool {
	sloppy := false
	for _, set := range r.sets {
		owners := count(set.contacts, answered)
		if owners < set.owners || owners+min(count(r.fallbacks, answered), set.shortfall(s)) < set.nodes {
			return false
		}
		sloppy = sloppy || owners < set.nodes
	}
	r.sloppy = sloppy
	return true
}

func (r *round) ask(s *env, c *contact) {
	c.ask(s)
	s.send(c.id, r.tag, r.message)
}

func (r *round) askOwners(s *env) {
	expected := func(c *contact) bool {
		patience := hedgeAfter
		if r.largeReplies && !s.down(c.id) {
			patience += min(r.allowance, s.limit/3)
		}
		return answered(c) || c.asks > 0 && c.refusal == nil && s.now-c.first < patience
	}
	for _, set := range r.sets {
		for _, c := range set.contacts {
			if c.asks == 0 && (r.fanout != askEnough || count(set.contacts, expected) < set.nodes) {
				if slices.ContainsFunc(set.contacts, func(c *contact) bool { return c.waiting() && !expected(c) }) {
					s.counts.Hedges++
				}
				r.ask(s, c)
			}
		}
	}
}

func (r *round) askFallbacks(s *env) {
	wanted := 0
	for _, set := range r.sets {
		wanted = max(wanted, set.shortfall(s))
	}
	if r.fanout == askAllAndHint {
		wanted = max(wanted, count(r.owners, func(c *contact) bool { return c.lost(s) || !answered(c) && s.down(c.id) }))
	}
	wanted -= count(r.fallbacks, func(c *contact) bool { return answered(c) || c.waiting() && !c.lost(s) })
	if wanted <= 0 {
		return
	}
	for _, id := range s.state.Fallbacks(r.partition) {
		if wanted > 0 && !s.down(id) && find(r.contacts(), id) == nil {
			r.fallbacks = append(r.fallbacks, &contact{id: id})
			r.ask(s, r.fallbacks[len(r.fallbacks)-1])
			wanted--
		}
	}
}

func (r *round) resend(s *env) {
	for _, c := range r.contacts() {
		switch {
		case r.willRetry(c) && s.now-c.last >= hedgeAfter+r.allowance/2:
			c.refusal = nil
			r.ask(s, c)
		case r.largeReplies:
			// An owner that called the request stale is not working on it.
			if c.refusal != nil && c.overdue(s, 0) {
				c.refusal = nil
				r.ask(s, c)
			}
		case c.overdue(s, r.allowance):
			r.ask(s, c)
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
		n += set.nodes
	}
	return min(n, len(r.owners))
}

// explain says which owners did not answer, and why.
func (r *round) explain(s *env) *wire.Refusal {
	short := r.sets[max(0, slices.IndexFunc(r.sets, func(set ownerSet) bool { return count(set.contacts, answered) < set.nodes }))]
	failure := summarizeFailures(s, short.contacts)
	if r.largeReplies && s.expired() && failure.Code == wire.Failed {
		failure.Code = wire.Busy // large replies wait their turn at the replicas
	}
	failure.Cause = fmt.Sprintf("%d of the %d owners needed answered (%s)", count(short.contacts, answered), short.nodes, failure.Cause)
	return failure
}

// summarizeFailures lists what went wrong with each node that was asked in vain. Its code is
// one that tells the client what to do, if any node gave one.
func summarizeFailures(s *env, contacts []*contact) *wire.Refusal {
	failure := &wire.Refusal{}
	var causes []string
	for _, c := range contacts {
		switch {
		case c.asks == 0 || answered(c):
		case c.refusal == nil:
			causes = append(causes, s.name(c.id)+": no answer in time")
		default:
			causes = append(causes, s.name(c.id)+": "+c.refusal.Cause)
			if code := c.refusal.Code; code == wire.Busy || code == wire.DiskFull {
				failure.Code = max(failure.Code, code)
			}
		}
	}
	failure.Cause = strings.Join(causes, "; ")
	return failure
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
