package coordinator

import (
	"slices"

	"github.com/kvd/kvd/internal/base/budget"
	"github.com/kvd/kvd/internal/cluster/peer"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/vclock"
)

// A proposer tries, under one ballot, to decide some conditional writes to one key. It is
// Paxos, run again and again on the key's slot. Each round needs a majority of the owners.
//
//  1. Prepare. The owners promise to accept nothing below the ballot, and answer with their
//     copies, their slots, and their receipts for the requests.
//  2. If the latest proposal among the slots is not known to be settled, finish that one
//     instead, and leave the requests to the next ballot.
//  3. If the copies differ, write their merge back, as a get does.
//  4. Judge the requests on the merge. That gives a proposal: a verdict for each, and the
//     object after the write of the one that passed, if any did.
//  5. Accept. The owners store the proposal in their slots, where no read sees it. Once a
//     majority has, it is chosen: every later ballot will find it in step 2.
//  6. Apply. The owners merge the object and the verdicts' receipts, like any other copy.
//     Only then are the requests answered.
//
// Steps 5 and 6 usually overlap. The proposer stops one vote short of a majority, and tells the other
// owners so. Each that accepts the proposal has thereby chosen it, and applies it in the same write.
//
// A proposal is settled once it has been applied on a majority. The invariant is that
// nothing is judged until the latest proposal is settled, and then only on copies that were
// read afterwards. Those copies thus show every agreed write and every verdict so far.
//
// Plain writes take no part. One that was acknowledged before step 1 is in the merge. One that
// comes later merges with the agreed write as if it had come second: see stampAfter.
type proposer struct {
	self     ring.NodeID
	key      object.Key
	ballot   vclock.Time
	requests []*waiter
	// settled is a ballot up to which all proposals were settled, or void, before this one began.
	settled vclock.Time
	// swept is the mark of the last sweep that had finished by then. A later one will not do,
	// as it may be after a plain write that the owners' answers were too early to show.
	swept vclock.Time
	// wasOutbid says that the ballot before was. This one then asks every owner, and so shows itself to its rival.
	wasOutbid bool
	// maxBytes is the largest record for which there is memory.
	maxBytes int
	// fits reports whether a write keeps the key within the limits on siblings.
	fits func(old, next object.Object) bool

	// round is the one under way, and then takes its answers.
	round *round
	then  func(*env)
	// reserveTag is set while the proposer waits for memory.
	reserveTag uint32

	// found is the merge of the owners' answers, and retried the latest of their Retried.
	found   wire.Copy
	retried vclock.Time
	// dropped lists the requests that have reached an earlier generation.
	dropped []object.RequestID
	// newValue is the request, if any, whose value this ballot is the first to propose.
	newValue *waiter
	// foldDue says that the ballot has judged an update after which the key should be folded.
	foldDue bool

	// The outcome is in settled, in the requests that have got a verdict, and in failure.
	failure *wire.Refusal
}

func (p *proposer) step(e *env, reply peer.Reply) bool {
	if p.round == nil {
		p.prepare()
	}
	refusal, refused := reply.Body.(*wire.Refusal)
	switch {
	case p.reserveTag != 0 && reply.Tag != p.reserveTag:
		return false // a reservation is always answered, even after the time is up
	case p.reserveTag != 0 && refused:
		p.failure = refusal
		return true
	case p.reserveTag != 0:
		p.reserveTag = 0
	case refused && reply.Tag == p.round.tag && refusal.Code == wire.TooLarge:
		p.maxBytes, p.reserveTag = budget.WithSlack(refusal.Size), e.newTag()
		e.effects = append(e.effects, effect{tag: p.reserveTag, reserve: p.round.needed() * p.maxBytes})
		p.prepare()
		return false
	case refused && reply.Tag == p.round.tag && refusal.Code == wire.Outbid:
		// The other owners might still make a majority, but one of them may be frozen.
		p.failure = refusal
		return true
	}
	for {
		ended := p.round.step(e, reply)
		if !ended {
			return false
		}
		then := p.then
		p.then, p.failure = nil, p.round.failure
		if p.failure == nil {
			then(e)
		}
		if p.then == nil {
			return true
		}
		reply = peer.Reply{}
	}
}

// bulk reports whether all the requests are parts of batches.
func (p *proposer) bulk() bool {
	return !slices.ContainsFunc(p.requests, func(w *waiter) bool { return !w.Write.Bulk })
}

func (p *proposer) prepare() {
	ask := wire.PrepareKey{Key: p.key, Ballot: p.ballot, MaxBytes: p.maxBytes, Bulk: p.bulk()}
	for _, w := range p.requests {
		ask.Requests = append(ask.Requests, w.id())
	}
	p.then, p.round = p.takePromises, &round{
		key: p.key, id: ask.Requests[0], want: ownersMajority, fanout: askEnough,
		request: func(epoch ring.Epoch) wire.Message {
			m := ask
			m.Epoch, m.Proposer = epoch, p.self
			return &m
		},
	}
	if p.maxBytes > budget.Small {
		p.round.allowance, p.round.largeReplies = transferTime(p.maxBytes), true
	} else if p.wasOutbid || slices.ContainsFunc(p.requests, func(w *waiter) bool { return w.Hedged }) {
		p.round.fanout = askAll
	}
}

func (p *proposer) takePromises(e *env) {
	promises := answersOf[*wire.KeyPromise](p.round)
	for _, a := range promises {
		p.found.Object, p.found.Slot = p.found.Object.Merge(a.Copy.Object), p.found.Slot.Merge(a.Copy.Slot)
		p.found.Receipts, p.retried = append(p.found.Receipts, a.Copy.Receipts...), max(p.retried, a.Retried)
		p.dropped = append(p.dropped, a.Dropped...)
	}
	last := p.found.Slot
	lacksLast := func(a *wire.KeyPromise) bool { return a.Copy.Slot.Open() || a.Copy.Slot.AcceptedAt() != last.Ballot }
	switch unsettled := last.AcceptedAt() > p.settled && slices.ContainsFunc(promises, lacksLast); {
	case p.found.Object.Clock.Covers(object.Passed.Dot(p.ballot)):
		p.failure = wire.Refuse(wire.Outbid, "a later ballot has been chosen")
	case unsettled && last.Open():
		p.accept(e, wire.Slot{Ballot: p.ballot, Object: last.Object.TakenOver(p.ballot), Receipts: last.Receipts})
	case unsettled:
		p.apply(wire.Slot{Ballot: last.Ballot, Object: p.found.Object, Receipts: last.Receipts})
	case slices.ContainsFunc(promises, func(a *wire.KeyPromise) bool { return !a.Copy.Object.Equal(p.found.Object) }):
		e.counts.WriteBacks++
		p.store(wire.WriteBack, wire.Copy{Object: p.found.Object, Receipts: p.found.Receipts}, p.takeWriteBack)
	default:
		p.propose(e)
	}
}

func (p *proposer) takeWriteBack(e *env) {
	for _, stored := range answersOf[*wire.Stored](p.round) {
		p.found.Object = p.found.Object.Without(func(s object.Sibling) bool { return slices.Contains(stored.Twins, s.Dot) })
		p.retried = max(p.retried, stored.Retried)
	}
	p.propose(e)
}

// propose answers the requests that an earlier try has decided, and has the others agreed on.
func (p *proposer) propose(e *env) {
	// A provisional write told no majority of itself, so its retry was not announced. That did raise this node's time.
	if slices.ContainsFunc(p.found.Object.Siblings, func(s object.Sibling) bool { return s.Provisional }) {
		p.retried = e.clock()
	}
	e.counts.Duplicates += p.decide(p.found.Receipts)
	for _, w := range p.requests {
		if slices.Contains(p.dropped, w.id()) {
			w.dropped = refuseRetry()
		}
	}
	if proposal := p.judge(e); len(proposal.Receipts) > 0 {
		p.accept(e, proposal)
	}
}

func (p *proposer) accept(e *env, proposal wire.Slot) {
	p.markProposed(proposal)
	ask := wire.AcceptKey{Key: p.key, Slot: proposal, NewValue: p.newValue != nil, Bulk: p.bulk()}
	p.round, p.then = p.acceptRound(ask, askEnough), func(*env) { p.apply(proposal) }
	// During a move one vote may not complete both majorities. And a hint, for an owner that is down, must hold a chosen write.
	placement := e.state.Placement(e.state.Locate(p.key.Hash()))
	if len(placement.Owners) > 1 && len(placement.Next) == 0 && !slices.ContainsFunc(placement.Owners, e.down) {
		p.round.want, p.round.plannedIn = Quorums{Answers: Quorum(len(placement.Owners) / 2)}, e.state.Epoch()
		p.then = func(*env) { p.choose(ask) }
	}
}

// choose offers a proposal that lacks one vote to the other owners. Those that have voted apply it after one of these has.
func (p *proposer) choose(ask wire.AcceptKey) {
	votes := p.round
	ask.Chooses = true
	p.round, p.then = p.acceptRound(ask, askAll), func(*env) { p.settle(ask.Slot) }
	p.round.plannedIn, p.round.askLater = votes.plannedIn, votes.answerers()
}

func (p *proposer) acceptRound(ask wire.AcceptKey, whom fanout) *round {
	size := ask.Slot.Size()
	return &round{
		key: p.key, id: p.requests[0].id(), want: ownersMajority, fanout: whom,
		allowance: transferTime(size), waitsIfBusy: ask.Bulk || size > budget.Small,
		request: func(epoch ring.Epoch) wire.Message {
			m := ask
			m.Epoch = epoch
			return &m
		},
	}
}

func (p *proposer) settle(chosen wire.Slot) {
	p.settled = chosen.Ballot
	p.decide(chosen.Receipts)
}

// apply settles a proposal that has been chosen.
func (p *proposer) apply(chosen wire.Slot) {
	p.markProposed(chosen)
	p.store(wire.Agreed, chosen.Application(), func(*env) { p.settle(chosen) })
}

func (p *proposer) store(purpose wire.Purpose, c wire.Copy, then func(*env)) {
	m := wire.Store{Key: p.key, Request: p.requests[0].id(), Began: p.ballot, Purpose: purpose, Copy: c, Bulk: p.bulk(), WantRetried: purpose == wire.WriteBack}
	p.then, p.round = then, storeRound(m, ownersMajority)
}

// decide gives the requests the verdicts of receipts that a majority has, and counts those that got one.
func (p *proposer) decide(receipts []wire.Receipt) (decided int64) {
	for _, w := range p.requests {
		if i := slices.IndexFunc(receipts, func(r wire.Receipt) bool { return r.Request == w.id() }); i >= 0 && w.decided == nil {
			w.decided = &receipts[i].Dot
			decided++
		}
	}
	return decided
}

// markProposed notes that the write of a proposal may take effect, also if it is that of an earlier try.
func (p *proposer) markProposed(proposal wire.Slot) {
	for _, w := range p.requests {
		w.proposed = w.proposed || slices.ContainsFunc(proposal.Receipts, func(r wire.Receipt) bool {
			return r.Request == w.id() && object.VerdictOf(r.Dot) == object.Passed
		})
	}
}

// failureOf returns the ballot's failure if that ends a request, and nil if the request should wait for another ballot.
func (p *proposer) failureOf(w *waiter) *wire.Refusal {
	switch {
	case p.failure == nil, p.failure.Code == wire.Outbid && !w.Yields, !slices.Contains(p.requests, w):
		return nil
	case p.failure.Code == wire.DiskFull && p.newValue != nil && p.newValue != w:
		return nil // without that value, the disks take a proposal
	}
	return p.failure
}
