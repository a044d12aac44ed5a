package requests

import (
	"net/http"
	"path"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/wire"
	"github.com/kvd/kvd/test/internal/rig"
)

// keyed makes every try of a request the same request.
var keyed = options{IdempotencyKey: "once"}

func TestAKeyedRetryThroughAnOwnerThatMissedEverythingHasNoEffect(t *testing.T) {
	stage{nodes: 3}.playWithEachSequel(t, func(s *script, then sequel) {
		missed := s.hold(stores, to(ownerC))
		first := s.put(ownerA, "old", keyed)
		want := then(s, ownerA)
		s.lose(missed)
		s.requireAbsentAt(ownerC)

		retry := s.put(ownerC, "old", keyed)

		s.require(retry.RequestID == first.RequestID, "the tries have the IDs %s and %s", first.RequestID, retry.RequestID)
		s.shows(ownerC, "r=all", want...)
	})
}

func TestTwoKeyedTriesThatBothMintLeaveTheValue(t *testing.T) {
	stage{nodes: 3, mode: lastWriteWins}.play(t, func(s *script) {
		spread := s.hold(stores)
		early := s.startPut(ownerA, "v", keyed)
		spreadByA := s.caught(spread, from(ownerA))
		time.Sleep(time.Millisecond)
		s.hold(reads, to(ownerA))
		late := s.startPut(ownerB, "v", keyed)
		a, b := stampIn(spreadByA), stampIn(s.caught(spread, from(ownerB)))
		s.require(a < b, "the tries were stamped %d and %d", a, b)

		spread.Release()

		s.succeeded(early())
		s.requireDots(s.succeeded(late()), spread, 2)
		s.shows(ownerA, "r=all", "v")
	})
}

func stampIn(store rig.Message) int64 {
	return int64(store.Body.(*wire.Store).Copy.Object.Cut.Time)
}

func TestAKeyedTryThatMissedTheReceiptIsOlderThanWhatReplacedIt(t *testing.T) {
	stage{nodes: 3, mode: lastWriteWins}.play(t, func(s *script) {
		noReceipt := s.hold(rig.Is[*wire.Found], to(ownerC))
		s.hold(reads, to(ownerC))
		missed, stored := s.hold(stores, to(ownerC)), s.watch(stores)
		slow := s.startPut(ownerC, "old", keyed)
		time.Sleep(time.Millisecond)
		s.put(ownerA, "old", keyed)
		s.replace(ownerA, "new")
		s.lose(missed)
		time.Sleep(time.Second)

		deliver(s.caught(noReceipt))

		s.requireDots(s.succeeded(slow()), stored, 2)
		s.shows(ownerA, "", "new")
	})
}

func TestARetriedKeyedDeleteWithoutAContextSparesANewValue(t *testing.T) {
	stage{nodes: 3}.playInBothModes(t, func(s *script) {
		missed := s.hold(stores, to(ownerC))
		s.put(ownerA, "old", options{})
		s.delete(ownerA, keyed)
		s.put(ownerA, "new", options{})
		s.lose(missed)
		s.requireAbsentAt(ownerC)

		s.delete(ownerC, keyed)

		s.shows(ownerC, "r=all", "new")
	})
}

func TestTheSameKeyWithAnotherBodyIsAnotherWrite(t *testing.T) {
	stage{nodes: 3, mode: siblings}.play(t, func(s *script) {
		s.put(ownerA, "one", keyed)
		s.put(ownerB, "two", keyed)
		s.shows(ownerC, "", "one", "two")
	})
}

func TestARetriedPostGetsTheSameGeneratedKey(t *testing.T) {
	stage{nodes: 4}.playInBothModes(t, func(s *script) {
		s.key.Name = ""
		answer := s.hold(answers)
		first := s.tryPut(outsider, "v", options{IdempotencyKey: keyed.IdempotencyKey, Query: "timeout=40"})
		s.lose(answer)
		retry := s.put(ownerB, "v", keyed)

		location := retry.Header.Get("Location")
		s.require(!first.OK() && retry.Status == http.StatusCreated && first.Header.Get("Location") == location,
			"the tries got %s at %q and %s at %q", first, first.Header.Get("Location"), retry, location)
		s.require(s.status(ownerB).Keys == 1, "there are %d keys, want 1", s.status(ownerB).Keys)
		other := s.put(ownerB, "v", options{IdempotencyKey: "another"})
		s.require(other.Header.Get("Location") != location, "another request was given the same key")

		s.key.Name = path.Base(location)
		s.shows(ownerC, "r=all", "v")
	})
}
