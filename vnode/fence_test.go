package vnode

import (
	"strings"
	"testing"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/vclock"
)

func TestAFenceRefusesWhatBeganBeforeItAlsoAfterARestart(t *testing.T) {
	r := newReplica(t)
	write, store := r.write("a", vclock.Clock{}), r.storing(r.elsewhere("b"))
	r.ok(r.Fence(t.Context(), store.Began))
	for range 2 {
		_, err := r.Mint(t.Context(), write, 0)
		r.refused(wire.Fenced, err)
		_, err = r.Store(t.Context(), store)
		r.refused(wire.Fenced, err)
		r.refused(wire.Fenced, r.Merge(t.Context(), 0, []wire.Row{{Key: testKey, Copy: store.Copy}}, store.Began))
		r.restart()
	}
	r.add("c")
	r.holds("c")
}

func TestWhatASweepForgetsIsNotLearnedAgain(t *testing.T) {
	r := newReplica(t)
	receipts := r.add("a").Receipts
	deleted := r.replace("-").Object
	r.ok(r.Forget(t.Context()))
	if u := r.Usage(); u.Tombstones != 1 || u.Receipts != 1 {
		t.Fatalf("forgot without a sweep: %+v", u)
	}
	r.sweep()
	r.ok(r.Forget(t.Context()))
	r.store(wire.Copy{Object: deleted, Receipts: receipts})
	if u := r.Usage(); u != (Usage{}) || r.root() != (wire.Root{}) {
		t.Fatalf("left %+v, %+v", u, r.root())
	}
}

// newFallback returns an active member of a cluster in which another owns the partition.
func newFallback(t *testing.T) *replica {
	r := newReplica(t)
	r.adopt(ring.Found(2, member(2), 1, 1))
	r.adopt(r.state.Join(member(1)))
	r.adopt(r.state.Finish())
	return r
}

func TestAFormerOwnerRefusesOldEpochsAndIsANewActorWhenItReturns(t *testing.T) {
	r := newFallback(t)
	r.adopt(r.state.SetReplicas(2))
	first := r.add("a")
	old := r.storing(first)
	r.adopt(r.state.Cancel())
	_, err := r.Store(t.Context(), old)
	r.refused(wire.Stale, err)
	_, err = r.Read(t.Context(), &wire.Read{Key: testKey, Epoch: old.Epoch})
	r.refused(wire.Stale, err)
	_, err = r.Mint(t.Context(), r.write("b", vclock.Clock{}), 0)
	r.refused(wire.Stale, err)

	r.ok(r.Drop(t.Context()))
	r.adopt(r.state.SetReplicas(2))
	r.holds("")
	r.add("c")
	r.ok(r.Drop(t.Context()))
	r.store(first)
	r.holds("a c")
}

func TestAHintIsDroppedOnlyInTheVersionThatWasDelivered(t *testing.T) {
	r := newFallback(t)
	first := r.elsewhere("a")
	r.store(first)
	r.store(r.elsewhere("b"))
	_, err := r.Store(t.Context(), r.storing(r.elsewhere(strings.Repeat("x", int(r.cfg.MaxHintBytes)))))
	r.refused(wire.Failed, err)
	r.ok(r.DropHint(t.Context(), wire.Row{Key: testKey, Copy: first}))
	r.restart()
	r.holds("a b")
	for hint, err := range r.Hints(t.Context()) {
		r.ok(r.DropHint(t.Context(), must(hint, err)))
	}
	if r.holds(""); r.Usage() != (Usage{}) {
		t.Fatalf("left %+v", r.Usage())
	}

	r.adopt(r.state.Leave(1, false))
	_, err = r.Store(t.Context(), r.storing(first))
	r.refused(wire.Failed, err)
}

func TestAFallbackHoldsNewValuesToTheSiblingLimit(t *testing.T) {
	r := newFallback(t)
	r.cfg.MaxSiblings = 1
	r.store(r.elsewhere("a"))
	second := r.storing(r.elsewhere("b"))
	second.Purpose = wire.NewValue
	_, err := r.Store(t.Context(), second)
	r.refused(wire.TooManySiblings, err)
	r.holds("a")
}
