package requests

import (
	"slices"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/node"
	"github.com/kvd/kvd/internal/wire"
	"github.com/kvd/kvd/test/internal/rig"
)

const sweepInterval = 5 * time.Second

func quickSweeps(s *node.Settings) { s.SweepInterval, s.RetryWindow = sweepInterval, time.Second }

func (s *script) forgotten() bool {
	return !slices.ContainsFunc(firstOwners, func(i int) bool { return s.copyAt(i).State != "absent" })
}

// The read begins after the first sweep's mark, so only the second sweep's promise can stop its write-back.
func TestADelayedWriteBackDoesNotUndoAForgottenDelete(t *testing.T) {
	stage{nodes: 3, mode: siblings, settings: quickSweeps}.play(t, func(s *script) {
		missed := s.hold(stores, to(ownerC))
		s.put(ownerA, "old", options{})
		s.lose(missed)
		missed = s.hold(stores, to(ownerB, ownerC))
		s.delete(ownerA, options{Context: s.shows(ownerA, "r=1", "old").Context, Query: "w=1"})
		s.lose(missed)

		s.caught(s.watch(where(func(m *wire.Sweep) bool { return m.Step == wire.Exchange })))
		unread, delayed := s.hold(reads, to(ownerA)), s.hold(writeBacks, to(ownerA))
		s.shows(ownerB, "", "old")
		writeBack := s.caught(delayed)
		unread.Lift()
		delayed.Lift()
		s.exchanges.Lift()
		s.await("the delete is forgotten", s.forgotten)

		refused := s.watch(rig.Is[*wire.Refusal], from(ownerA), to(ownerB))
		deliver(writeBack)

		s.shows(ownerA, "r=all")
		s.caught(refused)
	})
}

// The origin has long had its answer from another owner, so no sweep waits for this one.
func TestAnOwnerThatKeepsResendingDoesNotUndoAForgottenDelete(t *testing.T) {
	stage{nodes: 4, mode: siblings, settings: quickSweeps}.play(t, func(s *script) {
		resent, tries := s.hold(stores, from(ownerA)), s.hold(forwards)
		finish := s.startPut(outsider, "old", options{Query: "timeout=60000"})
		deliver(s.caught(tries, to(ownerA)))
		deliver(s.caught(tries, to(ownerB)))
		s.succeeded(finish())
		s.delete(ownerB, options{Context: s.shows(ownerB, "r=all", "old").Context})
		s.exchanges.Lift()
		s.await("the delete is forgotten", s.forgotten)

		again, fenced := s.watch(stores, from(ownerA)), s.watch(refusals(wire.Fenced), to(ownerA))
		s.lose(resent)
		s.caught(again)

		s.shows(ownerB, "r=all")
		s.caught(fenced)
	})
}

// hintFor has a fallback keep the copy of a write that ownerC misses, and stops its delivery.
func (s *script) hintFor(write func()) (lift func()) {
	s.t.Helper()
	held, missed := s.hold(hints), s.hold(stores, from(ownerA), to(ownerC))
	write()
	s.lose(missed)
	s.require(s.status(outsider).Hints == 1, "the fallback holds no hint")
	return func() {
		s.t.Helper()
		s.caught(held)
		s.lose(held)
		s.awaitHintsDelivered()
	}
}

func TestAHintThatIsHeldBackDoesNotUndoADelete(t *testing.T) {
	stage{nodes: 4, settings: quickSweeps}.playInBothModes(t, func(s *script) {
		handOver := s.hintFor(func() { s.put(ownerA, "old", options{Query: "w=3&timeout=200"}) })
		s.delete(ownerA, options{})
		s.exchanges.Lift()
		time.Sleep(4 * sweepInterval)

		handOver()

		s.shows(ownerA, "r=all")
		s.await("the delete is forgotten", s.forgotten)
	})
}

// Riak's "doomstones".
func TestAnOldTombstoneFromAFallbackSparesANewValue(t *testing.T) {
	stage{nodes: 4, settings: quickSweeps}.playInBothModes(t, func(s *script) {
		s.put(ownerA, "old", options{})
		handOver := s.hintFor(func() { s.delete(ownerA, options{Query: "w=3&timeout=200"}) })
		s.exchanges.Lift()
		time.Sleep(4 * sweepInterval)
		s.put(ownerA, "new", options{})

		handOver()

		s.shows(ownerA, "r=all", "new")
	})
}

func TestACopyOfATombstoneSparesAValueWrittenAfterItWasForgotten(t *testing.T) {
	stage{nodes: 4, settings: quickSweeps}.playInBothModes(t, func(s *script) {
		s.put(ownerA, "old", options{})
		sent := s.watch(hints, to(ownerA))
		s.hintFor(func() { s.delete(ownerA, options{Query: "w=3&timeout=200"}) })()
		s.exchanges.Lift()
		s.await("the delete is forgotten", s.forgotten)
		s.put(ownerA, "new", options{})

		deliver(s.caught(sent))

		s.shows(ownerA, "r=all", "new")
	})
}
