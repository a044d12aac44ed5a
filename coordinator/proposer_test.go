package coordinator

import (
	"testing"
	"time"

	"github.com/kvd/kvd/internal/cluster/clock"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/vclock"
)

var ifAbsent = &object.Condition{NoneMatch: []string{object.AnyTag}}

// proposing has owner a prepare a ballot for last-write-wins puts, whose IDs are 1, 2 and so on.
func proposing(t *testing.T, ballot vclock.Time, conditions ...*object.Condition) (*script, *proposer) {
	p := &proposer{self: a, key: testKey, ballot: ballot, fits: func(_, _ object.Object) bool { return true }}
	for i, condition := range conditions {
		put := newConditionalPut(Write{Key: testKey, ID: object.RequestID{15: byte(i + 1)}, Content: content, Condition: condition, LastWriteWins: true}, began)
		p.requests = append(p.requests, &waiter{Propose: &put.ask, left: timeout})
	}
	s := play(t, a, p)
	s.at(0).want("PrepareKey a", "PrepareKey b")
	return s, p
}

func (s *script) proposalTo(id ring.NodeID) wire.Slot { return s.last[id].send.(*wire.AcceptKey).Slot }

func (s *script) chooses(id ring.NodeID) bool { return s.last[id].send.(*wire.AcceptKey).Chooses }

// agree has a accept the proposal that it has just been sent, b choose it, and a apply it too.
func (s *script) agree() {
	s.t.Helper()
	s.want("AcceptKey a")
	s.check(!s.chooses(a), "the first vote applies the proposal")
	s.from(a, stored).want("AcceptKey b", "AcceptKey c")
	s.from(b, stored).want("AcceptKey a")
	s.check(s.chooses(a) && s.chooses(b) && s.chooses(c), "an owner does not apply the proposal")
	s.from(a, stored).want("done")
}

func TestNoVoteAppliesAProposalDuringAMoveOrWhileAnOwnerIsDown(t *testing.T) {
	for _, unsettle := range []func(*script){func(s *script) { s.moving() }, func(s *script) { s.dead = []ring.NodeID{c} }} {
		s, _ := proposing(t, began, ifAbsent)
		s.from(a, &wire.KeyPromise{})
		unsettle(s)
		s.from(b, &wire.KeyPromise{}).want("AcceptKey a", "AcceptKey b")
		s.check(!s.chooses(a) && !s.chooses(b), "a vote applies the proposal")
		s.from(a, stored).want()
		s.from(b, stored)
		s.check(s.storeTo(b).Purpose == wire.Agreed, "the chosen proposal is not applied")
	}
}

func TestAVoteOfFormerOwnersChoosesNothing(t *testing.T) {
	s, p := proposing(t, began, ifAbsent)
	s.from(a, &wire.KeyPromise{}).from(b, &wire.KeyPromise{}).want("AcceptKey a")
	s.from(a, stored).want("AcceptKey b", "AcceptKey c")
	s.moving().at(tickEvery).want("done")
	s.check(p.failureOf(p.requests[0]) == nil && p.requests[0].decided == nil, "the request does not wait for another ballot: %v", p.failure)
}

func TestAnOwnerProposesItsOwnWriteUntilItMeetsARival(t *testing.T) {
	p := newConditionalPut(Write{Key: testKey, Content: content, Condition: ifAbsent}, began)
	order := proposers(play(t, d, p).env, testKey)
	s := play(t, order[1], p)
	yields := func(i int) bool { return s.last[order[i]].send.(*wire.Propose).Yields }
	s.at(0).want("Propose " + hopAt(order[1]).Name)
	s.check(yields(1), "it would compete with the first owner")
	s.from(order[1], &wire.Decision{Refusal: wire.Refuse(wire.Outbid, "outbid")}).want("Propose " + hopAt(order[0]).Name)
	s.from(order[0], unreachable).want("Propose " + hopAt(order[1]).Name)
	s.check(!yields(0) && !yields(1), "an owner yields in its turn")
}

func TestOneProposalPassesOneWriteAndRefusesItsRivals(t *testing.T) {
	s, p := proposing(t, began, ifAbsent, ifAbsent, &object.Condition{Match: []string{object.AnyTag}}, ifAbsent)
	p.requests = append(p.requests, &waiter{Propose: p.requests[0].Propose, left: timeout}) // a second try of the first
	s.from(a, &wire.KeyPromise{}).want()
	s.from(b, &wire.KeyPromise{}).agree()

	for i, want := range []object.Verdict{object.Passed, object.Matched, 0, object.Matched, object.Passed} {
		var got object.Verdict
		if dot := p.requests[i].decided; dot != nil {
			got = object.VerdictOf(*dot)
		}
		s.check(got == want, "request %d has the verdict %d, want %d", i, got, want)
	}
}

// Owner a answers. Then a write under a lower ballot is applied on a and c, and a refusal is
// accepted after it. Then b answers. Neither answer shows the write, so neither may be judged.
func TestAnswersFromBeforeTheLatestProposalAreNotJudged(t *testing.T) {
	refusal := []wire.Receipt{{Request: object.RequestID{9}, Dot: object.Matched.Dot(50)}}
	for _, applied := range []bool{false, true} {
		s, p := proposing(t, began, ifAbsent)
		s.from(a, &wire.KeyPromise{}).want()
		s.from(b, &wire.KeyPromise{Copy: wire.Copy{Slot: &wire.Slot{Ballot: 50, Receipts: refusal, Applied: applied}}})
		if applied {
			s.want("Store a", "Store b", "Store c")
			s.from(a, stored).want()
			s.from(b, stored).want("done")
		} else {
			s.agree()
		}
		s.check(p.failure == nil && p.settled >= 50 && !p.requests[0].proposed && p.requests[0].decided == nil, "%+v", p)
	}
}

func TestAnAgreedWriteIsStampedJustAfterAllThatItMustBeat(t *testing.T) {
	const ballot = vclock.Time(time.Hour)
	value := ballot.Add(-time.Second)
	for name, c := range map[string]struct{ stamp, retried, swept, want vclock.Time }{
		"the value":             {stamp: value, want: value + 1},
		"its retry":             {stamp: value, retried: value + 7, want: value + 8},
		"a forgotten tombstone": {stamp: value, swept: value + 5, want: value + 6},
		"a very old write":      {stamp: 1, want: ballot.Add(-clock.MaxSkew) + 1},
	} {
		s, p := proposing(t, ballot, &object.Condition{Match: []string{object.AnyTag}})
		p.swept = c.swept
		promise := &wire.KeyPromise{Copy: found(c.stamp).Copy, Retried: c.retried}
		s.from(a, promise).from(b, promise).want("AcceptKey a")
		written := s.proposalTo(a).Object.Siblings
		s.check(len(written) == 1 && written[0].Stamp.Time == c.want && written[0].Modified() == ballot, "%s: wrote %+v, want the stamp %d", name, written, c.want)
	}
}

func TestAnOutbidProposerDoesNotWaitForASilentOwner(t *testing.T) {
	s, p := proposing(t, began, ifAbsent)
	s.from(a, &wire.KeyPromise{}).want()
	s.from(b, wire.Refuse(wire.Outbid, "outbid")).want("done")
	s.check(p.failure.Code == wire.Outbid, "%v", p.failure)
}

func TestAnOriginWaitsForABusyProposerButNotForAFrozenOne(t *testing.T) {
	p := newConditionalPut(Write{Key: testKey, Content: content, Condition: ifAbsent}, began)
	s := play(t, d, p)
	order := proposers(s.env, testKey)
	to := func(kind string, i int) string { return kind + " " + hopAt(order[i]).Name }
	s.at(0).want(to("Propose", 0))
	s.at(hedgeAfter).want(to("Ping", 0))
	s.from(order[0], &wire.OK{}).want()
	s.at(hedgeAfter + pingPatience).want()
	s.at(2 * hedgeAfter).want(to("Ping", 0))
	s.at(2*hedgeAfter + pingPatience).want(to("Propose", 1))
	s.from(order[1], &wire.Decision{Refusal: unreachable}).want(to("Propose", 2))
	s.from(order[2], &wire.Decision{Refusal: unreachable}).want()
	s.at(timeout).want("done")
	s.check(p.err.Reason == Unavailable && p.err.MayHaveApplied, "the first owner may yet propose the write, but the error is %+v", p.err)
}

// A plain write carries its key's agreed writes without their slot, so an owner may show one that is later than its promise.
func TestAProposerThatFindsALaterAgreedWriteIsOutbid(t *testing.T) {
	s, p := proposing(t, began, &object.Condition{Match: []string{object.AnyTag}})
	later := &wire.KeyPromise{Copy: wire.Copy{Object: object.Object{}.Write(object.Sibling{Dot: object.Passed.Dot(began + 1), Content: content}, vclock.Clock{})}}
	s.from(a, later).from(b, later).want("done")
	s.check(p.failure != nil && p.failure.Code == wire.Outbid, "%v", p.failure)
}
