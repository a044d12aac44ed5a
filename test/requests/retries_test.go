package requests

import (
	"net/http"
	"slices"
	"testing"

	"github.com/kvd/kvd/test/internal/rig"
	"github.com/kvd/kvd/test/internal/stage"
	"github.com/kvd/kvd/test/internal/workload"
)

// A sequel is what happens to a write before its retry arrives. It returns the values that must stay.
type sequel func(s *script, via int) []string

func threeNewerWrites(s *script, via int) []string {
	s.t.Helper()
	for _, value := range []string{"new 1", "new 2", "new 3"} {
		s.replace(via, value)
	}
	return []string{"new 3"}
}

func aDelete(s *script, via int) []string {
	s.t.Helper()
	s.delete(via, options{Context: s.succeeded(s.tryGet(via, "")).Context})
	return nil
}

func (st setup) playWithEachSequel(t *testing.T, scenario func(*script, sequel)) {
	t.Helper()
	for what, then := range map[string]sequel{"overwritten": threeNewerWrites, "deleted": aDelete} {
		t.Run(what, func(t *testing.T) { st.playInBothModes(t, func(s *script) { scenario(s, then) }) })
	}
}

// A stalledPut has been committed. Its answer is lost, and its origin's retries are held.
type stalledPut struct {
	retries, stored *rig.Trap
	finish          func() response
}

// stallPut has ownerA coordinate a write of "old".
func (s *script) stallPut(origin int) stalledPut {
	s.t.Helper()
	p := stalledPut{stored: s.Watch(stores)}
	tries, answer := s.Hold(forwards.From(origin)), s.Hold(answers.To(origin))
	p.finish = s.startPut(origin, "old", options{Query: "timeout=60000"})
	first := s.caught(tries, ownerA)
	p.retries = s.Hold(forwards.From(origin))
	tries.Lift()
	deliver(first)
	s.lose(answer)
	return p
}

// retryAt lets one retry arrive, which must complete the put.
func (s *script) retryAt(owner int, p stalledPut) response {
	s.t.Helper()
	deliver(s.caught(p.retries, owner))
	r := s.succeeded(p.finish())
	s.require(r.Chain[len(r.Chain)-1] == stage.Name(owner), "the chain is %v, want it to end at %s", r.Chain, stage.Name(owner))
	return r
}

func TestALateRetryFindsItsReceipt(t *testing.T) {
	for at, owner := range map[string]int{"same owner": ownerA, "other owner": ownerB} {
		t.Run(at, func(t *testing.T) {
			setup{nodes: 4}.playWithEachSequel(t, func(s *script, then sequel) {
				p := s.stallPut(outsider)
				s.shows(ownerA, "r=all", "old")
				want := then(s, ownerA)

				r := s.retryAt(owner, p)

				s.shows(outsider, "r=all", want...)
				s.requireDots(r, p.stored, 1)
			})
		})
	}
}

func TestALateRetryAtAnOwnerThatMissedEverythingHasNoEffect(t *testing.T) {
	setup{nodes: 4}.playWithEachSequel(t, func(s *script, then sequel) {
		missed := s.Hold(stores.To(ownerC))
		s.Hold(reads.To(ownerC))
		p := s.stallPut(outsider)
		want := then(s, ownerA)
		s.requireAbsentAt(ownerC)

		r := s.retryAt(ownerC, p)

		s.lose(missed)
		s.shows(ownerA, "", want...)
		s.shows(ownerC, "", want...)
		s.require(len(dotsOf(r.RequestID, missed)) == 1 && len(dotsOf(r.RequestID, p.stored)) == 2, "the retry minted no twin")
	})
}

func TestALateRetryAfterEveryFirstOwnerHasLeftHasNoEffect(t *testing.T) {
	roomToMove.playWithEachSequel(t, func(s *script, then sequel) {
		heirs, origin := s.succession()
		p := s.stallPut(origin)
		want := then(s, ownerA)
		s.seeOff(s.moveToHeirs(heirs))

		r := s.retryAt(heirs[0], p)

		s.shows(origin, "r=all", want...)
		s.requireDots(r, p.stored, 1)
	})
}

func TestAClientsRetryAfterEveryFirstOwnerHasLeftHasNoEffect(t *testing.T) {
	roomToMove.playWithEachSequel(t, func(s *script, then sequel) {
		heirs, origin := s.succession()
		answer, stored := s.Hold(answers), s.Watch(stores)
		first := s.tryPut(origin, "old", options{IdempotencyKey: "once", Query: "timeout=40"})
		s.failed(first, http.StatusServiceUnavailable, workload.Unknown)
		s.lose(answer)
		want := then(s, ownerA)
		s.seeOff(s.moveToHeirs(heirs))

		for _, via := range slices.Concat(heirs, []int{origin}) {
			s.put(via, "old", keyed)
			s.shows(via, "r=all", want...)
		}
		s.requireDots(first, stored, 1)
	})
}

func TestLiveTwinsAreShownOnceAndReplacedTogether(t *testing.T) {
	setup{nodes: 3, mode: siblings}.play(t, func(s *script) {
		s.putUnseen(ownerA, "v", keyed)
		s.putUnseen(ownerB, "v", keyed)

		s.shows(ownerC, "r=all", "v")
		s.require(len(s.copyAt(ownerC).Siblings) == 2, "there are no twins")

		s.replace(ownerC, "new")
		s.shows(ownerA, "r=all", "new")
	})
}

func TestAReadLeavesOutTheTwinOfAReplacedWrite(t *testing.T) {
	setup{nodes: 3, mode: siblings}.play(t, func(s *script) {
		s.putUnseen(ownerC, "old", keyed)
		missed, unread := s.Hold(stores.To(ownerC)), s.Hold(reads.To(ownerC))
		s.put(ownerA, "old", keyed)
		s.replace(ownerA, "new")
		s.lose(missed)
		unread.Lift()
		s.require(len(s.copyAt(ownerC).Siblings) == 1 && len(s.copyAt(ownerC).Clock) == 1, "the twin is not alone at its owner")

		s.shows(ownerC, "", "new")
	})
}
