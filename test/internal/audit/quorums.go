package audit

import (
	"slices"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/test/internal/history"
	"github.com/kvd/kvd/vclock"
)

// The rules for what clients are told about one key.

// A request is what the nodes have done for one request ID.
type request struct {
	id  object.RequestID
	key object.Key
	// epochs holds those by which its quorums were chosen.
	epochs []ring.Epoch
	// stores holds those that carried its write, and writeBack its last other one.
	stores    []*wire.Store
	writeBack *wire.Store
	found     []vote[*wire.Found]
	stored    []vote[*wire.Stored]
}

// onSuccess hears of each operation that has succeeded, and has no condition.
func onSuccess(a *auditor, f func(history.Op, *request)) {
	requests := table[object.RequestID, request]{}
	plan := func(id object.RequestID, key object.Key, epoch ring.Epoch) *request {
		r := requests.at(id)
		if r.id, r.key = id, key; !slices.Contains(r.epochs, epoch) {
			r.epochs = append(r.epochs, epoch)
		}
		return r
	}
	onSend(a, func(_ call, m *wire.Read) { plan(m.Request, m.Key, m.Epoch) })
	onSend(a, func(_ call, m *wire.Store) {
		if r := plan(m.Request, m.Key, m.Epoch); carriesWrite(m) {
			r.stores = append(r.stores, m)
		} else {
			r.writeBack = m
		}
	})
	onReply(a, func(c call, m *wire.Read, found *wire.Found) {
		r := requests.at(m.Request)
		r.found = append(r.found, vote[*wire.Found]{c.peer, m.Epoch, found})
	})
	onReply(a, func(c call, m *wire.Store, stored *wire.Stored) {
		r := requests.at(m.Request)
		r.stored = append(r.stored, vote[*wire.Stored]{c.peer, m.Epoch, stored})
	})
	a.onOp.add(func(op history.Op) {
		if op.Outcome == history.OK && op.If == "" {
			f(op, requests.at(parseID(op.RequestID)))
		}
	})
}

// A majority write is acknowledged, and a value is shown by a majority read, only when most owners have synced it.
func answersRestOnQuorums(a *auditor, fail report) {
	onSuccess(a, func(op history.Op, r *request) {
		switch {
		case !op.Majority:
			return
		case op.Kind == history.Get && !hasQuorum(a, r.key, r.found):
			fail(nil, r.key, "answered %v, though too few owners had", op)
		case op.Kind != history.Get && !slices.ContainsFunc(r.stores, func(m *wire.Store) bool {
			return a.quorum(m.Epoch, r.key, a.once(a.stored(r.key, m.Copy.Object.Clock)))
		}):
			fail(nil, r.key, "acknowledged %v, though too few owners had synced it", op)
		}
		widespread := func(s object.Sibling) bool {
			holds := a.once(a.stored(r.key, vclock.Clock{}.With(s.Dot)))
			return slices.ContainsFunc(r.epochs, func(epoch ring.Epoch) bool { return a.quorum(epoch, r.key, holds) })
		}
		for _, value := range op.Values {
			if !slices.ContainsFunc(a.values[value], widespread) {
				fail(nil, r.key, "answered %v, though too few owners had synced %q", op, value)
			}
		}
	})
}

// A read shows no value that a provisional write hides, and none that its write-back has found to be the twin of a dead one.
func readsHideWhatTheyMust(a *auditor, fail report) {
	onSuccess(a, func(op history.Op, r *request) {
		for _, value := range op.Values {
			if o, ok := r.unanimous(); ok && hiddenIn(o, value) {
				fail(nil, r.key, "answered %v, though a provisional write hides %q", op, value)
			}
			if r.writeBack == nil || !op.Majority {
				continue
			}
			twins := twinsIn(r.writeBack.Copy.Object, value)
			sparing := slices.DeleteFunc(slices.Clone(r.stored), func(v vote[*wire.Stored]) bool {
				return !slices.ContainsFunc(twins, func(s object.Sibling) bool { return !slices.Contains(v.reply.Twins, s.Dot) })
			})
			if !hasQuorum(a, r.key, sparing) {
				fail(nil, r.key, "answered %v, though no quorum took %q back", op, value)
			}
		}
	})
}

// unanimous returns the version that every replica has answered with, if there is one.
func (r *request) unanimous() (o object.Object, ok bool) {
	if len(r.found) == 0 {
		return o, false
	}
	o = r.found[0].reply.Copy.Object
	return o, !slices.ContainsFunc(r.found, func(v vote[*wire.Found]) bool { return !v.reply.Copy.Object.Equal(o) })
}

func twinsIn(o object.Object, value string) []object.Sibling {
	return slices.DeleteFunc(slices.Clone(o.Siblings), func(s object.Sibling) bool { return s.Content == nil || nameOf(s) != value })
}

// hiddenIn reports whether some provisional write is later, in all its twins, than a twin of the value.
func hiddenIn(o object.Object, value string) bool {
	for _, hider := range o.Siblings {
		hides := func(v object.Sibling) bool {
			return !slices.ContainsFunc(o.Siblings, func(s object.Sibling) bool {
				return s.Stamp.Request == hider.Stamp.Request && s.Stamp.Compare(v.Stamp) <= 0
			})
		}
		if hider.Provisional && slices.ContainsFunc(twinsIn(o, value), hides) {
			return true
		}
	}
	return false
}
