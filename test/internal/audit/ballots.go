package audit

import (
	"slices"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/vclock"
)

// A ballot is what one proposer has been told under one ballot.
type ballot struct {
	*process
	key  object.Key
	time vclock.Time
	// asks holds its requests, each by the latest try that has reached the proposer.
	asks map[object.RequestID]*wire.Propose
	// The ballot began when the last sweep's mark was from sweptLeast to sweptMost.
	sweptLeast, sweptMost vclock.Time

	promises  []vote[*wire.KeyPromise]
	wroteBack []vote[*wire.Stored]
	proposed  bool
}

type proposerRequest struct {
	proposer *process
	request  object.RequestID
}

type ballotID struct {
	proposer *process
	key      object.Key
	time     vclock.Time
}

// onProposal hears of each ballot when it first asks an owner to accept something.
func onProposal(a *auditor, f func(*ballot, *wire.Slot)) {
	asks, ballots := map[proposerRequest]*wire.Propose{}, table[ballotID, ballot]{}
	onArrival(a, func(c call, m *wire.Propose) {
		id := proposerRequest{c.process, m.Write.Sibling.Stamp.Request}
		if other := asks[id]; other == nil || m.Write.Began > other.Write.Began {
			asks[id] = m
		}
	})
	onSend(a, func(c call, m *wire.PrepareKey) {
		b := ballots.at(ballotID{c.process, m.Key, m.Ballot})
		if b.process != nil {
			return
		}
		*b = ballot{
			process: c.process, key: m.Key, time: m.Ballot, asks: map[object.RequestID]*wire.Propose{},
			sweptLeast: a.surelySwept(c.process), sweptMost: vclock.Time(c.state.Swept()),
		}
		for _, request := range m.Requests {
			b.asks[request] = asks[proposerRequest{c.process, request}]
		}
	})
	onReply(a, func(c call, m *wire.PrepareKey, r *wire.KeyPromise) {
		b := ballots.at(ballotID{c.process, m.Key, m.Ballot})
		b.promises = append(b.promises, vote[*wire.KeyPromise]{c.peer, m.Epoch, r})
	})
	onReply(a, func(c call, m *wire.Store, r *wire.Stored) {
		if b := ballots[ballotID{c.process, m.Key, m.Began}]; b != nil && m.Purpose == wire.WriteBack {
			b.wroteBack = append(b.wroteBack, vote[*wire.Stored]{c.peer, m.Epoch, r})
		}
	})
	onSend(a, func(c call, m *wire.AcceptKey) {
		if b := ballots.at(ballotID{c.process, m.Key, m.Slot.Ballot}); !b.proposed {
			b.proposed = true
			f(b, &m.Slot)
		}
	})
}

// isNew reports whether a proposal was judged under its own ballot, and not taken over from an earlier one.
func isNew(proposal *wire.Slot) bool {
	return slices.ContainsFunc(proposal.Receipts, func(r wire.Receipt) bool { return r.Dot.Time == proposal.Ballot })
}

func passed(r wire.Receipt) bool { return object.VerdictOf(r.Dot) == object.Passed }
