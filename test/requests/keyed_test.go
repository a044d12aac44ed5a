package requests

import (
	"net/http"
	"path"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/test/internal/rig"
	"github.com/kvd/kvd/test/internal/stage"
	"github.com/kvd/kvd/test/internal/workload"
)

// keyed makes every try of a request the same request.
var keyed = options{IdempotencyKey: "once"}

func TestAKeyedRetryThroughAnOwnerThatMissedEverythingHasNoEffect(t *testing.T) {
	setup{nodes: 3}.playWithEachSequel(t, func(s *script, then sequel) {
		missed := s.Hold(stores.To(ownerC))
		first := s.put(ownerA, "old", keyed)
		want := then(s, ownerA)
		s.lose(missed)
		s.requireAbsentAt(ownerC)

		retry := s.put(ownerC, "old", keyed)

		s.require(retry.RequestID == first.RequestID, "the tries have the IDs %s and %s", first.RequestID, retry.RequestID)
		s.shows(ownerC, "r=all", want...)
	})
}

func TestAnOwnerThatHasLostAReceiptDoesNotLetARetryUndoALaterWrite(t *testing.T) {
	setup{nodes: 3, mode: lastWriteWins}.play(t, func(s *script) {
		s.without(ownerC, func() {
			s.put(ownerA, "old", keyed)
			s.put(ownerA, "new", options{})
		})
		s.Machine(ownerB).Disk.Corrupt(func(row []byte) bool { return row[0] == 'd' && wire.Section(row[3]) == wire.Receipts })

		s.without(ownerA, func() {
			s.failed(s.tryPut(ownerC, "old", within(400, keyed)), http.StatusServiceUnavailable, workload.NotApplied)
		})

		s.put(ownerC, "old", keyed)
		s.shows(ownerC, "r=all", "new")
	})
}

func TestTwoKeyedTriesThatBothMintLeaveTheValue(t *testing.T) {
	setup{nodes: 3, mode: lastWriteWins}.play(t, func(s *script) {
		spread := s.Hold(stores)
		early := s.startPut(ownerA, "v", keyed)
		s.Pass(time.Millisecond)
		s.Hold(reads.To(ownerA))
		late := s.startPut(ownerB, "v", keyed)
		a, b := stampIn(s.caught(spread, ownerB)), stampIn(s.caught(spread, ownerA))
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
	setup{nodes: 3, mode: lastWriteWins}.play(t, func(s *script) {
		noReceipt := s.Hold(stage.Any[*wire.Found]().To(ownerC))
		s.Hold(reads.To(ownerC))
		missed, stored := s.Hold(stores.To(ownerC)), s.Watch(stores)
		slow := s.startPut(ownerC, "old", keyed)
		s.Pass(time.Millisecond)
		s.put(ownerA, "old", keyed)
		s.replace(ownerA, "new")
		s.lose(missed)
		s.Pass(time.Second)

		deliver(s.caught(noReceipt))

		s.requireDots(s.succeeded(slow()), stored, 2)
		s.shows(ownerA, "", "new")
	})
}

func TestARetriedKeyedDeleteWithoutAContextSparesANewValue(t *testing.T) {
	setup{nodes: 3}.playInBothModes(t, func(s *script) {
		missed := s.Hold(stores.To(ownerC))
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
	setup{nodes: 3, mode: siblings}.play(t, func(s *script) {
		s.put(ownerA, "one", keyed)
		s.put(ownerB, "two", keyed)
		s.shows(ownerC, "", "one", "two")
	})
}

func TestARetriedPostGetsTheSameGeneratedKey(t *testing.T) {
	setup{nodes: 4}.playInBothModes(t, func(s *script) {
		s.key.Name = ""
		answer := s.Hold(answers)
		first := s.tryPut(outsider, "v", options{IdempotencyKey: keyed.IdempotencyKey, Query: "timeout=40"})
		s.lose(answer)
		retry := s.put(ownerB, "v", keyed)

		location := retry.Header.Get("Location")
		s.require(!first.OK() && retry.Status == http.StatusCreated && first.Header.Get("Location") == location,
			"the tries got %s at %q and %s at %q", first, first.Header.Get("Location"), retry, location)
		s.require(s.Status(ownerB).Keys == 1, "there are %d keys, want 1", s.Status(ownerB).Keys)
		other := s.put(ownerB, "v", options{IdempotencyKey: "another"})
		s.require(other.Header.Get("Location") != location, "another request was given the same key")

		s.key.Name = path.Base(location)
		s.shows(ownerC, "r=all", "v")
	})
}
