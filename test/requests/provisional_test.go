package requests

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/node"
	"github.com/kvd/kvd/test/internal/workload"
)

var sloppyRegister = setup{nodes: 5, mode: lastWriteWins, sloppy: true}

// onEachSmallerSide plays a scenario with a side that has one owner, and with one that has none.
func (st setup) onEachSmallerSide(t *testing.T, scenario func(s *script, side []int)) {
	t.Helper()
	for _, side := range [][]int{{outsider, ownerC}, {ownerC, outsider}, {outsider, otherOutsider}} {
		t.Run(fmt.Sprint(side), func(t *testing.T) { st.play(t, func(s *script) { scenario(s, side) }) })
	}
}

func (s *script) mendSplit() {
	s.t.Helper()
	s.Net.Heal()
	s.awaitAllUp()
	s.awaitHintsDelivered()
}

func (s *script) awaitAllUp() {
	s.t.Helper()
	s.Until("all members are up", func() bool {
		return s.All(func(status admin.Status) bool { return status.Service.State == admin.Available })
	})
}

func TestInASloppyBucketAKeyedWriteSucceedsWhereAPlainOneDoes(t *testing.T) {
	for _, m := range []mode{siblings, lastWriteWins} {
		setup{nodes: 5, mode: m, sloppy: true}.onEachSmallerSide(t, func(s *script, side []int) {
			s.Partition(side...)
			s.requireSloppy(s.put(side[0], "first", keyed), true)
			s.awaitSeemDown(side[0], ownerA, ownerB)
			s.requireSloppy(s.put(side[0], "second", options{IdempotencyKey: "2", Context: s.shows(side[0], "", "first").Context}), true)
			s.mendSplit()
			s.shows(ownerA, "r=all", "second")
		})
	}
}

func TestASloppyRetryDoesNotBringBackWhatWasReplaced(t *testing.T) {
	sloppyRegister.onEachSmallerSide(t, func(s *script, side []int) {
		s.Partition(side...)
		s.put(ownerA, "old", keyed)
		s.put(ownerA, "new", options{})
		s.Pass(time.Millisecond)

		s.requireSloppy(s.put(side[0], "old", keyed), true)

		s.Net.Heal()
		s.awaitAllUp()
		s.shows(ownerC, "", "new")
		s.awaitHintsDelivered()
		s.shows(ownerC, "r=all", "new")
	})
}

func TestASloppyRetryDoesNotOvertakeALaterSloppyWrite(t *testing.T) {
	sloppyRegister.onEachSmallerSide(t, func(s *script, side []int) {
		s.Partition(side...)
		s.put(ownerA, "old", keyed)
		s.Pass(time.Millisecond)
		s.put(side[0], "new", options{IdempotencyKey: "another"})
		s.put(side[0], "old", keyed)
		s.mendSplit()
		s.shows(ownerA, "r=all", "new")
	})
}

func TestASloppyKeyedDeleteHidesAValueThatItNeverSaw(t *testing.T) {
	setup{nodes: 5, mode: lastWriteWins, sloppy: true, settings: quickSweeps}.onEachSmallerSide(t, func(s *script, side []int) {
		s.Partition(side...)
		s.put(ownerA, "unseen", options{})
		s.put(side[0], "seen", keyed)

		s.delete(side[0], options{IdempotencyKey: "another", Context: s.shows(side[0], "", "seen").Context})

		s.mendSplit()
		s.shows(ownerA, "r=all")
		s.exchanges.Lift()
		s.Until("the hidden value is forgotten with the delete", s.forgotten)
		s.require(s.Status(ownerA).Keys == 0, "the key is still counted")
		s.shows(ownerA, "r=all")
	})
}

func TestASloppyRetryOfADeleteSparesANewValue(t *testing.T) {
	sloppyRegister.play(t, func(s *script) {
		missed := s.Hold(stores.To(ownerC))
		s.put(ownerA, "old", options{})
		s.delete(ownerA, keyed)
		s.lose(missed)
		s.put(ownerA, "new", options{Query: "w=all"})
		s.Partition(ownerC, outsider)

		s.delete(ownerC, keyed)

		s.shows(ownerC, "")
		s.mendSplit()
		s.shows(ownerA, "r=all", "new")
	})
}

// A retry could not tell its own effect from another's, or would destroy a newer sibling.
func TestKeyedWritesThatDependOnWhatTheyReadNeedAMajorityOfOwners(t *testing.T) {
	setup{nodes: 5, sloppy: true, mode: siblings}.play(t, func(s *script) {
		s.put(ownerA, "v", options{Query: "w=all"})
		s.Partition(ownerC, outsider)
		s.failed(s.tryDelete(ownerC, keyed), http.StatusServiceUnavailable, workload.NotApplied)
	})
	sloppyRegister.play(t, func(s *script) {
		s.Partition(ownerC, outsider)
		// The origin cannot know that the silent owners never got the write.
		s.failed(s.tryPut(ownerC, "v", once(ifAbsent())), http.StatusServiceUnavailable, workload.Unknown)
		s.shows(ownerC, "")
	})
}

func TestHiddenValuesCountTowardTheSiblingLimit(t *testing.T) {
	setup{nodes: 5, mode: lastWriteWins, sloppy: true, settings: func(s *node.Settings) { s.MaxSiblings = 2 }}.play(t, func(s *script) {
		s.Partition(ownerC, outsider)
		s.put(ownerC, "1", keyed)
		s.put(ownerC, "2", keyed)
		s.failed(s.tryPut(ownerC, "3", keyed), http.StatusConflict, workload.NotApplied)
		s.put(ownerC, "3", options{IdempotencyKey: "once", Context: s.shows(ownerC, "", "2").Context})
	})
}
