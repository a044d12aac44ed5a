package requests

import (
	"testing"
	"time"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/vclock"
)

func TestAContextBeatsAClockThatIsAhead(t *testing.T) {
	setup{nodes: 4, mode: lastWriteWins}.play(t, func(s *script) {
		s.Machine(ownerA).Skew.Store(int64(30 * time.Second))
		s.put(ownerA, "from the future", options{})
		seen := s.shows(ownerA, "", "from the future").Context
		forwarded := s.Watch(forwards)

		s.put(outsider, "later", options{Context: seen})

		s.shows(ownerA, "r=all", "later")
		context, err := vclock.ParseToken(seen, object.Key{Bucket: s.key.Bucket, Name: s.key.Name}.Bytes())
		began := s.caught(forwarded).Body.(*wire.Forward).Write.Began
		s.require(err == nil && began < context.Timestamp, "the origin's clock was not behind the context: %v", err)
	})
}

func TestTheLaterOfTwoWritesWinsWhicheverArrivesLast(t *testing.T) {
	setup{nodes: 4, mode: lastWriteWins}.play(t, func(s *script) {
		delayed := s.Hold(forwards)
		finish := s.startPut(outsider, "earlier", options{})
		s.Pass(time.Millisecond)
		s.put(ownerA, "later", options{})

		deliver(s.caught(delayed))

		s.succeeded(finish())
		s.shows(ownerB, "r=all", "later")
	})
}

func TestSiblingsOutlastAChangeOfModeUntilTheNextWrite(t *testing.T) {
	setup{nodes: 3, mode: siblings}.play(t, func(s *script) {
		s.put(ownerA, "one", options{})
		s.put(ownerB, "two", options{})

		s.setMode(lastWriteWins)
		s.shows(ownerC, "", "two")
		s.setMode(siblings)
		s.shows(ownerC, "", "one", "two")

		s.setMode(lastWriteWins)
		s.put(ownerC, "three", options{})
		s.setMode(siblings)
		s.shows(ownerA, "", "three")
		s.put(ownerA, "four", options{})
		s.shows(ownerB, "", "three", "four")
	})
}

func TestOwnersAgreeWhateverTheOrderOfWritesInDifferentModes(t *testing.T) {
	setup{nodes: 3, mode: siblings}.play(t, func(s *script) {
		delayed := s.Hold(stores)
		for _, w := range []struct {
			mode  mode
			owner int
			value string
		}{{siblings, ownerA, "before"}, {lastWriteWins, ownerB, "cut"}, {siblings, ownerC, "after"}} {
			s.setMode(w.mode)
			s.put(w.owner, w.value, options{Query: "w=1"})
		}

		// Each owner has its own write first, so each merges in another order.
		for _, m := range delayed.Lift() {
			deliver(m)
		}

		for _, owner := range firstOwners {
			s.shows(owner, "r=1", "cut", "after")
		}
	})
}
