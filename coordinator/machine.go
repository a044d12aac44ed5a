package coordinator

import (
	"slices"
	"time"

	"github.com/kvd/kvd/internal/base/budget"
	"github.com/kvd/kvd/internal/cluster/peer"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/vclock"
	"github.com/kvd/kvd/vnode"
)

// A machine decides what one request does next. It has no goroutine, clock or
// socket: it reads the world from an env, and leaves its effects there.
type machine interface {
	// step takes a reply, or none when only time or the cluster state has moved
	// on. It reports whether the machine has finished. An env that has expired
	// must finish it.
	step(*env, peer.Reply) (done bool)
}

// An env is all that a machine knows, and all that it has asked for.
type env struct {
	self  wire.Hop
	state *ring.State
	down  func(ring.NodeID) bool
	clock func() vclock.Time
	// generation is that of the request's bucket when it began.
	generation ring.Generation
	// elapsed is the time since the machine started, and limit the time that it may take.
	elapsed, limit time.Duration

	lastTag uint32
	effects []effect
	counts  Counts

	// Only the loop that drives the machine uses the rest.
	deadline     time.Time
	firstEffects [usualOwners]effect
	// memory is what the request has reserved.
	memory budget.Reservation
	// hurried says that other machines share the goroutine, which therefore must not wait for this one.
	hurried    bool
	metRefusal bool
	// minted is what the last step's mint gave, if it had one.
	minted vnode.Minted
}

// An effect is a message to send, a peek at this node's own copy, a write to mint on this node, or
// bytes of memory to reserve. Each is answered by a reply with its tag: a mint by Found, a reservation
// by OK, and any of them by a Refusal. A peek is answered at once: by Found if the copy is in memory, and otherwise by OK.
type effect struct {
	to      ring.NodeID
	tag     uint32
	send    wire.Message
	peek    *wire.Read
	mint    *wire.Write
	reserve int
}

func (e *env) newTag() uint32 {
	e.lastTag++
	return e.lastTag
}

func (e *env) send(to ring.NodeID, tag uint32, m wire.Message) {
	e.effects = append(e.effects, effect{to: to, tag: tag, send: m})
}

func (e *env) expired() bool { return e.elapsed >= e.limit }

func (e *env) name(id ring.NodeID) string {
	if m, ok := e.state.Member(id); ok {
		return m.Name
	}
	return id.String()
}

const (
	// hedgeAfter is how long a node may be silent before another is asked too.
	hedgeAfter = 50 * time.Millisecond
	// resendAfter is how long before the same node is asked again, in case a message was lost.
	resendAfter = 500 * time.Millisecond
	// slowLink is the bytes per second for which both make allowance.
	slowLink = 20 << 20
	// usualOwners is the room that lists start with.
	usualOwners = 3
)

func transferTime(bytes int) time.Duration { return time.Duration(bytes) * time.Second / slowLink }

// A contact is what a request has heard from one node that it may ask.
type contact struct {
	id ring.NodeID
	// asks counts the messages sent; first and last are when.
	asks        int
	first, last time.Duration
	answer      wire.Message
	refusal     *wire.Refusal
}

func (c *contact) ask(e *env) {
	if c.asks == 0 {
		c.first = e.elapsed
	}
	c.asks++
	c.last = e.elapsed
}

// take records a reply. The contact is nil if that node was never asked.
func (c *contact) take(reply wire.Message) {
	if c == nil || c.answer != nil {
		return
	}
	if refusal, refused := reply.(*wire.Refusal); refused {
		c.refusal = refusal
	} else {
		c.answer, c.refusal = reply, nil
	}
}

// waiting reports whether the node may yet answer. One that called the request
// stale will, once either side has caught up.
func (c *contact) waiting() bool {
	return c.asks > 0 && c.answer == nil && (c.refusal == nil || c.refusal.Code == wire.Stale)
}

// overdue reports whether it is time to ask the node again.
func (c *contact) overdue(e *env, allowance time.Duration) bool {
	return c.waiting() && e.elapsed-c.last >= resendAfter+4*allowance
}

// lost reports whether the node counts as unreachable, so that a fallback may take its place.
// The failure detector's opinion only shortens the wait: the node is always asked first.
func (c *contact) lost(e *env) bool {
	switch {
	case c.asks == 0 || c.answer != nil:
		return false
	case c.refusal != nil && c.refusal.Code == wire.Unreachable:
		return true
	case e.down(c.id):
		return e.elapsed-c.first >= hedgeAfter || c.refusal != nil
	}
	// Half of the request's time, and not of the round's, so that a later round can still finish.
	return c.refusal == nil && e.elapsed >= e.limit/2 && e.elapsed-c.first >= e.limit/8
}

// byPreference orders nodes for asking: this one, then those that seem up, from
// a starting point that spreads the load.
func byPreference(e *env, ids []ring.NodeID, start int) []ring.NodeID {
	rank := func(id ring.NodeID) int {
		switch {
		case id == e.self.ID:
			return 0
		case e.down(id):
			return 2
		}
		return 1
	}
	ordered := make([]ring.NodeID, 0, len(ids))
	for i := range ids {
		if id := ids[(start+i)%len(ids)]; e.state.Fate(id) != ring.Removed {
			ordered = append(ordered, id)
		}
	}
	slices.SortStableFunc(ordered, func(a, b ring.NodeID) int { return rank(a) - rank(b) })
	return ordered
}
