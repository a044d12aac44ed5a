package requests

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/test/internal/stage"
)

// The scenarios here race conditional writes with the tries of a keyed last-write-wins write, each of which has its own stamp.

var aRegister = setup{nodes: 4, mode: lastWriteWins}

// events are what may make an owner forget the tries that it has seen.
var events = map[string]func(*script){"": func(*script) {}, "after a restart": func(s *script) { s.Restart(ownerB) }}

func (st setup) afterEachEvent(t *testing.T, scenario func(s *script, event func(*script))) {
	t.Helper()
	for name, event := range events {
		t.Run(name, func(t *testing.T) { st.play(t, func(s *script) { scenario(s, event) }) })
	}
}

// delayPut stamps a plain write now, and returns what lets it reach the owners.
func (s *script) delayPut(value string) (land func()) {
	s.Pass(time.Millisecond)
	delayed := s.Hold(forwards)
	finish := s.startPut(outsider, value, within(20_000, options{}))
	s.Pass(time.Millisecond)
	return func() {
		s.t.Helper()
		delayed.Release()
		s.succeeded(finish())
	}
}

// stallTry takes a try as far as its dot, which only its origin then holds. Of the other owners, it asks only B for receipts.
func (s *script) stallTry(origin int, send func(context.Context) (response, error)) (land func()) {
	s.t.Helper()
	spread := s.Hold(anyOf(stage.Stores(wire.NewValue), stage.Stores(wire.Delete)).From(origin))
	unasked := s.Hold(reads.From(origin).To(ownerA, ownerC))
	finish := s.start(send)
	s.caught(spread)
	unasked.Lift()
	return func() {
		s.t.Helper()
		spread.Release()
		s.succeeded(finish())
	}
}

func (s *script) stallKeyedPut(origin int) (land func()) {
	s.t.Helper()
	return s.stallTry(origin, func(ctx context.Context) (response, error) {
		return s.Client(origin).Put(ctx, s.key, "old", within(20_000, keyed))
	})
}

// swapWithout replaces the value "old" by a conditional write, of which one owner hears nothing.
func (s *script) swapWithout(owner, proposer int, next string) {
	s.t.Helper()
	s.without(owner, func() { s.succeeded(s.tryAt(proposer, next, ifStill(s.shows(proposer, "", "old")))) })
}

func TestAPlainWriteThatBeganBeforeAConditionalOneAndEndsAfterItIsNotLost(t *testing.T) {
	aRegister.afterEachEvent(t, func(s *script, event func(*script)) {
		s.put(ownerA, "old", keyed)
		plain := s.delayPut("plain")
		event(s)
		s.swapWithout(ownerC, ownerA, "swapped")

		plain()

		s.shows(ownerC, "r=all", "plain")
	})
}

// Owner C lacks the receipt, but another has it, so the retry never gets a dot.
func TestARetryThatFindsItsReceiptCostsNoPlainWrite(t *testing.T) {
	aRegister.play(t, func(s *script) {
		s.without(ownerC, func() { s.put(ownerA, "old", keyed) })
		plain := s.delayPut("plain")
		s.Hold(stage.Stores(wire.NewValue).From(ownerC))
		s.startPut(ownerC, "old", within(20_000, keyed))
		s.swapWithout(ownerB, ownerA, "swapped")

		plain()

		s.shows(ownerB, "r=all", "plain")
	})
}

// Were the swap stamped below the write between the tries, that would beat it, and the retry would beat that.
func TestALateRetryDoesNotUndoTheConditionalWriteThatReplacedItsValue(t *testing.T) {
	aRegister.afterEachEvent(t, func(s *script, event func(*script)) {
		first := s.stallKeyedPut(ownerA)
		between := s.delayPut("between")
		event(s)
		retry := s.stallKeyedPut(ownerC)
		s.without(ownerC, first)
		event(s)
		s.swapWithout(ownerC, ownerA, "new")

		between()
		retry()

		s.shows(ownerA, "r=all", "new")
	})
}

// Only owner B can tell the proposer of the retry, and it hears of that after it has promised the ballot.
func TestARetryThatIsAnnouncedDuringABallotDoesNotUndoIt(t *testing.T) {
	aRegister.play(t, func(s *script) {
		s.stallKeyedPut(ownerA)
		s.Hold(prepares.To(ownerC))
		writeBack := s.Hold(writeBacks)
		swap := s.startAt(ownerA, "new", within(20_000, options{Header: http.Header{"If-Match": {"*"}}}))
		held := s.caught(writeBack, ownerB)
		s.Hold(reads.From(ownerC).To(ownerA)) // which has the first try's receipt
		s.Pass(time.Millisecond)
		retry := s.stallKeyedPut(ownerC)
		deliver(held)
		s.succeeded(swap.finish())
		writeBack.Lift()

		retry()

		s.shows(ownerA, "r=all", "new")
	})
}

func TestATryThatWasOvertakenByItsRetryDoesNotLetThatUndoAConditionalWrite(t *testing.T) {
	aRegister.play(t, func(s *script) {
		probes := s.Hold(reads.From(ownerC))
		slow := s.startPut(ownerC, "old", within(20_000, keyed))
		probe := s.caught(probes, ownerB)
		s.Pass(time.Millisecond)
		retry := s.stallKeyedPut(ownerA)
		s.without(ownerA, func() {
			probes.Lift()
			deliver(probe)
			s.succeeded(slow())
		})
		s.swapWithout(ownerA, ownerB, "new")

		retry()

		s.shows(ownerA, "r=all", "new")
	})
}

// The first try is on its way to the owners while B hands the key over. The retry then asks only C and B's heir.
func TestARetryAfterAMoveDoesNotUndoAConditionalWrite(t *testing.T) {
	setup{nodes: 5, mode: lastWriteWins}.play(t, func(s *script) {
		leaver, _ := s.State(ownerA).Named(stage.Name(ownerB))
		next, err := s.State(ownerA).Leave(leaver.ID, false)
		s.require(err == nil, "cannot plan: %v", err)
		heir := s.numbers(next.Placement(0).Next)[2]
		origin := outsider + otherOutsider - heir
		unasked, delayed := s.Hold(reads.To(ownerC)), s.Hold(forwards)
		first := s.startPut(origin, "old", within(50_000, keyed))
		forward := s.caught(delayed, ownerA)
		unasked.Lift()
		s.exchanges.Lift()
		s.Change(ownerA, admin.Change{Action: admin.Leave, Name: stage.Name(ownerB)})
		s.Until("owner B has left", func() bool { return !s.Machine(ownerB).Running() })
		s.stopExchanges()
		s.Hold(reads.From(ownerC).To(ownerA))
		retry := s.stallKeyedPut(ownerC)
		s.without(ownerC, func() {
			deliver(forward)
			s.succeeded(first())
			s.put(ownerA, "new", ifStill(s.shows(ownerA, "", "old")))
		})

		retry()

		s.shows(ownerA, "r=all", "new")
	})
}

// The first try could not tell a majority of itself, so the retry takes itself for the only one.
func TestARetryOfAProvisionalWriteDoesNotUndoAConditionalWrite(t *testing.T) {
	setup{nodes: 4, mode: lastWriteWins, sloppy: true}.play(t, func(s *script) {
		s.Partition(ownerA, outsider)
		s.requireSloppy(s.put(ownerA, "old", keyed), true)
		s.Hold(hints)
		s.Hold(stage.Stores(wire.NewValue).From(ownerA))
		s.Net.Heal()
		s.awaitAllUp()
		retry := s.stallKeyedPut(ownerC)
		s.swapWithout(ownerC, ownerA, "new")

		retry()

		s.shows(ownerA, "r=all", "new")
	})
}

func TestAFirstTryAsksForReceiptsOnceAndAnnouncesNothing(t *testing.T) {
	aRegister.play(t, func(s *script) {
		probes := s.Watch(reads)
		s.put(ownerA, "v", keyed)
		s.require(len(probes.Caught()) == 1 && s.Status(ownerA).Receipts == 0, "the put sent %d reads, and left %d receipts", len(probes.Caught()), s.Status(ownerA).Receipts)
	})
}
