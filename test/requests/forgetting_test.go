package requests

import (
	"slices"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/internal/node"
	"github.com/kvd/kvd/test/internal/stage"
)

const sweepInterval = 5 * time.Second

func quickSweeps(s *node.Settings) { s.SweepInterval, s.RetryWindow = sweepInterval, time.Second }

func (s *script) forgotten() bool {
	return !slices.ContainsFunc(firstOwners, func(i int) bool { return s.copyAt(i).State != "absent" })
}

// The read begins after the first sweep's mark, so only the second sweep's fence can stop its write-back.
func TestADelayedWriteBackDoesNotUndoAForgottenDelete(t *testing.T) {
	setup{nodes: 3, mode: siblings, settings: quickSweeps}.play(t, func(s *script) {
		missed := s.Hold(stores.To(ownerC))
		s.put(ownerA, "old", options{})
		s.lose(missed)
		missed = s.Hold(stores.To(ownerB, ownerC))
		s.delete(ownerA, options{Context: s.shows(ownerA, "r=1", "old").Context, Query: "w=1"})
		s.lose(missed)

		s.caught(s.Watch(stage.SweepStep(wire.Exchange)))
		unread, delayed := s.Hold(reads.To(ownerA)), s.Hold(writeBacks.To(ownerA))
		s.shows(ownerB, "", "old")
		writeBack := s.caught(delayed)
		unread.Lift()
		delayed.Lift()
		s.exchanges.Lift()
		s.Until("the delete is forgotten", s.forgotten)

		refused := s.Watch(stage.Any[*wire.Refusal]().From(ownerA).To(ownerB))
		deliver(writeBack)

		s.shows(ownerA, "r=all")
		s.caught(refused)
	})
}

// The origin has long had its answer from another owner, so no sweep waits for this one.
func TestAnOwnerThatKeepsResendingDoesNotUndoAForgottenDelete(t *testing.T) {
	setup{nodes: 4, mode: siblings, settings: quickSweeps}.play(t, func(s *script) {
		resent, tries := s.Hold(stores.From(ownerA)), s.Hold(forwards)
		finish := s.startPut(outsider, "old", options{Query: "timeout=60000"})
		deliver(s.caught(tries, ownerA))
		deliver(s.caught(tries, ownerB))
		s.succeeded(finish())
		s.delete(ownerB, options{Context: s.shows(ownerB, "r=all", "old").Context})
		s.exchanges.Lift()
		s.Until("the delete is forgotten", s.forgotten)

		again, fenced := s.Watch(stores.From(ownerA)), s.Watch(stage.Refusals(wire.Fenced).To(ownerA))
		s.lose(resent)
		s.caught(again)

		s.shows(ownerB, "r=all")
		s.caught(fenced)
	})
}

// hintFor has a fallback keep the copy of a write that ownerC misses, and stops its delivery.
func (s *script) hintFor(write func()) (lift func()) {
	s.t.Helper()
	held, missed := s.Hold(hints), s.Hold(stores.From(ownerA).To(ownerC))
	write()
	s.lose(missed)
	s.require(s.Status(outsider).Hints == 1, "the fallback holds no hint")
	return func() {
		s.t.Helper()
		s.caught(held)
		s.lose(held)
		s.awaitHintsDelivered()
	}
}

func TestAHintThatIsHeldBackDoesNotUndoADelete(t *testing.T) {
	setup{nodes: 4, settings: quickSweeps}.playInBothModes(t, func(s *script) {
		handOver := s.hintFor(func() { s.put(ownerA, "old", options{Query: "w=3&sloppy_quorum=true&timeout=200"}) })
		s.delete(ownerA, options{})
		s.exchanges.Lift()
		s.Pass(4 * sweepInterval)

		handOver()

		s.shows(ownerA, "r=all")
		s.Until("the delete is forgotten", s.forgotten)
	})
}

// Riak's "doomstones".
func TestAnOldTombstoneFromAFallbackSparesANewValue(t *testing.T) {
	setup{nodes: 4, settings: quickSweeps}.playInBothModes(t, func(s *script) {
		s.put(ownerA, "old", options{})
		handOver := s.hintFor(func() { s.delete(ownerA, options{Query: "w=3&sloppy_quorum=true&timeout=200"}) })
		s.exchanges.Lift()
		s.Pass(4 * sweepInterval)
		s.put(ownerA, "new", options{})

		handOver()

		s.shows(ownerA, "r=all", "new")
	})
}

func TestACopyOfATombstoneSparesAValueWrittenAfterItWasForgotten(t *testing.T) {
	setup{nodes: 4, settings: quickSweeps}.playInBothModes(t, func(s *script) {
		s.put(ownerA, "old", options{})
		sent := s.Watch(hints.To(ownerA))
		s.hintFor(func() { s.delete(ownerA, options{Query: "w=3&sloppy_quorum=true&timeout=200"}) })()
		s.exchanges.Lift()
		s.Until("the delete is forgotten", s.forgotten)
		s.put(ownerA, "new", options{})

		deliver(s.caught(sent))

		s.shows(ownerA, "r=all", "new")
	})
}
