package audit

import (
	"slices"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/vclock"
)

// The rules for the buckets that are dropped, which hear of their messages through onExempt.

// generationOf returns the one that a request belongs to, if its sender has said so.
func generationOf(request wire.Message) (g ring.Generation, said bool) {
	switch m := request.(type) {
	case *wire.Store:
		return m.Copy.Object.Generation, true
	case *wire.AcceptKey:
		return m.Slot.Object.Generation, true
	}
	return 0, false
}

// A replica that knew of a drop when a copy or a proposal from before it first arrived refuses that.
func droppedRequestsAreRefused(a *auditor, fail report) {
	type asked struct {
		*process
		address wire.Address
	}
	// dropped holds the key of each such request, and the zero key for the others.
	dropped := map[asked]object.Key{}
	a.onExempt.add(func(m passage) {
		of := asked{m.process, m.Header.ReplyTo}
		key, known := dropped[of]
		if g, said := generationOf(m.Body); said && !m.Sent && !known {
			if key = keyOf(m.Body); m.state == nil || g >= m.state.Generation(key.Scope()) {
				key = object.Key{}
			}
			dropped[of] = key
		}
		if _, stored := m.Body.(*wire.Stored); stored && m.Sent && key != (object.Key{}) {
			fail(m.process, key, "stored what was from before a drop that it knew of")
		}
	})
}

// A proposer judges a request only in a generation for which an origin has asked it to.
func proposalsKeepTheirGeneration(a *auditor, fail report) {
	type asked struct {
		*process
		request    object.RequestID
		generation ring.Generation
	}
	proposed := map[asked]bool{}
	a.onExempt.add(func(m passage) {
		switch body := m.Body.(type) {
		case *wire.Propose:
			if !m.Sent {
				proposed[asked{m.process, body.Write.Sibling.Stamp.Request, body.Write.Generation}] = true
			}
		case *wire.AcceptKey:
			for _, r := range body.Slot.Receipts {
				if g := body.Slot.Object.Generation; m.Sent && r.Dot.Time == body.Slot.Ballot && !proposed[asked{m.process, r.Request, g}] {
					fail(m.process, body.Key, "judged request %.8s in generation %d, which is not its own", r.Request, g)
				}
			}
		}
	})
}

// A proposer judges no request of which an owner has told it that it had reached an earlier generation.
func droppedRetriesAreNotJudged(a *auditor, fail report) {
	type ballot struct {
		*process
		time vclock.Time
	}
	type asked struct {
		*process
		address wire.Address
	}
	// Any one answer may have come too late to count, so it takes all of them to prove a fault.
	ballots, promises := map[asked]ballot{}, map[ballot][]*wire.KeyPromise{}
	a.onExempt.add(func(m passage) {
		switch body := m.Body.(type) {
		case *wire.PrepareKey:
			if m.Sent {
				ballots[asked{m.process, m.Header.ReplyTo}] = ballot{m.process, body.Ballot}
			}
		case *wire.KeyPromise:
			if b, known := ballots[asked{m.process, m.Header.ReplyTo}]; known && !m.Sent {
				promises[b] = append(promises[b], body)
			}
		case *wire.AcceptKey:
			answers := promises[ballot{m.process, body.Slot.Ballot}]
			for _, r := range body.Slot.Receipts {
				silent := func(p *wire.KeyPromise) bool { return !slices.Contains(p.Dropped, r.Request) }
				if m.Sent && r.Dot.Time == body.Slot.Ballot && len(answers) > 0 && !slices.ContainsFunc(answers, silent) {
					fail(m.process, body.Key, "judged request %.8s, though every owner that answered had said that it was dropped", r.Request)
				}
			}
		}
	})
}
