package coordinator

import (
	"slices"
	"time"

	"github.com/kvd/kvd/internal/cluster/peer"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
)

// pollGrace is how long a poll that could end waits for the other members. A report that comes
// with those of the key's other owners costs no read, and a member that is never heard builds up a backlog.
// Once a member has been found rewound, a pass waits longer, since one more may mean a loss.
const pollGrace, rewoundGrace = 20 * time.Millisecond, 500 * time.Millisecond

// A poll asks every member for the next rows of its change log. If ask has no Wait it is a pass,
// which ends when the answers cover the ring. Otherwise it ends soon after a member has news.
type poll struct {
	survey
	ask    wire.GetChanges
	places map[ring.NodeID]wire.Place
	// turn picks the member whose news comes first. Were it always the same, a row that cannot be passed might fill every step.
	turn int

	// listed is what news has made of the answers so far, or nil.
	listed []*news

	// rewound says that some member has been found so, in this poll or by the reader before.
	rewound bool
	// enough says that the poll could end, and has since enoughAt.
	enough   bool
	enoughAt time.Duration
	failure  *wire.Refusal
}

func (p *poll) waits() bool { return p.ask.Wait > 0 }

// endsAt returns when the grace ends.
func (p *poll) endsAt() time.Duration {
	if p.rewound && !p.waits() {
		return p.enoughAt + rewoundGrace
	}
	return p.enoughAt + pollGrace
}

func (p *poll) step(e *env, reply peer.Reply) bool {
	if p.tag == 0 {
		p.survey = newSurvey(e)
	}
	p.take(reply)
	if a, ok := reply.Body.(*wire.Changes); ok {
		p.listed, p.rewound = nil, p.rewound || a.Rewound
	}
	if e.expired() && (p.waits() || p.enough) {
		return true
	}
	covered, failure := p.cover(e, p.counts)
	if failure != nil {
		p.failure = failure
		return true
	}
	awaited := false
	for _, m := range p.state.Members() {
		c := p.members[m.ID]
		if c.asks == 0 || c.overdue(e, 0) && (!p.waits() || c.refusal != nil) {
			ask := p.ask
			ask.After, c.refusal = p.places[c.id], nil
			c.ask(e)
			e.send(c.id, p.tag, &ask)
		}
		awaited = awaited || c.waiting() && c.refusal == nil && !e.down(c.id)
		if !p.enough && (covered || p.waits() && answered(c)) {
			p.enough, p.enoughAt = true, e.elapsed
		}
	}
	return p.enough && (!awaited || e.elapsed >= p.endsAt() || p.newsAgreed() || p.onlyLate())
}

// due returns when the poll next needs to be shown the time.
func (p *poll) due(e *env) time.Duration {
	due := e.limit
	if p.enough {
		due = min(due, p.endsAt())
	}
	for _, c := range p.members {
		if c.waiting() && (!p.waits() || c.refusal != nil) {
			due = min(due, c.last+resendAfter)
		}
	}
	return due
}

// outdated reports whether the poll has to start again under a later state. One that waits
// also does so after each sweep, so that an idle reader's bookmark keeps up with forgetting.
func (p *poll) outdated(state *ring.State) bool {
	return state.Cluster() != p.state.Cluster() || state.Layout() != p.state.Layout() || p.waits() && state.Swept() != p.state.Swept() ||
		!state.Feed(p.ask.Bucket).Continues(p.ask.Epoch, int64(p.ask.Complete))
}

// answer returns nil if the node has given none.
func (p *poll) answer(id ring.NodeID) (a *wire.Changes) {
	if c := p.members[id]; c != nil {
		a, _ = c.answer.(*wire.Changes)
	}
	return a
}

func (p *poll) counts(id ring.NodeID, partition ring.Partition) bool {
	a := p.answer(id)
	return a != nil && !slices.Contains(a.CannotTell, partition)
}

// onlyLate reports whether a poll that waits has had just one row, and that at once. It is most likely
// the last owner's report of the previous event. Until it is asked again, that owner cannot report the next.
func (p *poll) onlyLate() bool {
	rows := 0
	for id := range p.members {
		if a := p.answer(id); a != nil && a.Waited {
			return false
		} else if a != nil {
			rows += len(a.Rows)
		}
	}
	return p.waits() && rows == 1
}

// newsAgreed reports whether some members have been woken, and a majority has reported each key that woke one.
func (p *poll) newsAgreed() bool {
	woken := 0
	for id := range p.members {
		if a := p.answer(id); a != nil && a.Waited {
			woken++
		}
	}
	if woken == 0 {
		return false
	}
	return !slices.ContainsFunc(p.news(), func(n *news) bool { return n.woke && !p.agreed(n, 0) })
}

// giveUp tells the members that still hold the request that nobody waits for it.
func (p *poll) giveUp(e *env) {
	for _, m := range p.state.Members() {
		if c := p.members[m.ID]; p.waits() && c.waiting() && c.refusal == nil {
			e.send(c.id, 0, &wire.StopWaiting{Ticket: p.ask.Ticket})
		}
	}
}
