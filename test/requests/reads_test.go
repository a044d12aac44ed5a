package requests

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/test/internal/rig"
	"github.com/kvd/kvd/test/internal/stage"
	"github.com/kvd/kvd/test/internal/workload"
)

// showsWithout is shows with one owner left unasked.
func (s *script) showsWithout(owner, via int, values ...string) {
	s.t.Helper()
	unread := s.Hold(reads.To(owner))
	s.shows(via, "", values...)
	unread.Lift()
}

func TestAReadNeverGoesBackOnWhatAnotherShowed(t *testing.T) {
	setup{nodes: 3}.playInBothModes(t, func(s *script) {
		s.put(ownerA, "old", options{})
		s.putUnseen(ownerA, "new", options{Context: s.shows(ownerA, "", "old").Context})
		s.showsWithout(ownerA, ownerC, "old")

		s.shows(ownerA, "", "new")

		s.showsWithout(ownerA, ownerC, "new")
	})
}

func TestAReadShowsNothingThatItCouldNotWriteBack(t *testing.T) {
	setup{nodes: 3, mode: siblings}.play(t, func(s *script) {
		s.putUnseen(ownerA, "v", options{})
		repair := s.Hold(writeBacks)

		s.failed(s.tryGet(ownerA, "timeout=200"), http.StatusServiceUnavailable, "")

		s.lose(repair)
	})
}

// The fake disk keeps only about half of the records in memory, so each of these tests tries many.

func TestAnOwnerSendsNoValueThatTheReaderHas(t *testing.T) {
	setup{nodes: 3}.play(t, func(s *script) {
		same := s.Watch(stage.Such(func(m *wire.Found) bool { return m.Same && m.Copy.Object.Absent() }))
		for i := range 64 {
			s.put(ownerA, fmt.Sprint(i), options{Query: "w=all"})

			s.shows(ownerA, "", fmt.Sprint(i))
		}

		s.require(len(same.Caught()) > 0, "every answer had the value")
	})
}

func TestAReaderWithAnOldCopyIsSentTheNewOne(t *testing.T) {
	setup{nodes: 3}.play(t, func(s *script) {
		s.stopExchanges()
		s.put(ownerA, "first", options{Query: "w=all"})
		s.Hold(stage.Stores(wire.NewValue).To(ownerC))
		for i := range 64 {
			s.put(ownerA, fmt.Sprint(i), options{})

			s.shows(ownerC, "", fmt.Sprint(i))
		}
	})
}

func TestAReadOfOwnersThatAgreeWritesNothing(t *testing.T) {
	setup{nodes: 3, mode: siblings}.play(t, func(s *script) {
		s.put(ownerA, "v", options{})
		asked, stored := s.Watch(reads), s.Watch(stores)

		s.shows(ownerA, "", "v")

		s.require(len(asked.Caught()) == 1 && len(stored.Caught()) == 0,
			"it sent %d reads and %d stores, want 1 and 0", len(asked.Caught()), len(stored.Caught()))
	})
}

func TestAReadDoesNotSeeAWriteThatIsStillSyncing(t *testing.T) {
	setup{nodes: 3, mode: siblings}.play(t, func(s *script) {
		release := s.holdDisk(ownerA)
		s.putUnseen(ownerA, "v", options{})
		s.shows(ownerA, "r=1")
		release()
		s.Until("the write has synced", func() bool { return s.copyAt(ownerA).State == "value" })
		s.shows(ownerA, "r=1", "v")
	})
}

func TestReturnbodyIsAReadThatWritesBack(t *testing.T) {
	setup{nodes: 3, mode: siblings}.play(t, func(s *script) {
		s.putUnseen(ownerC, "unseen", options{})
		unread := s.Hold(reads.To(ownerB))

		r := s.put(ownerA, "v", options{Query: "returnbody=true"})

		unread.Lift()
		s.require(sameSet(r.Values, []string{"unseen", "v"}), "got %s, want both siblings", r)
		s.showsWithout(ownerC, ownerB, "unseen", "v")
		plain := s.put(ownerB, "resolved", options{Context: r.Context})
		s.require(plain.Context == "", "a plain %d carries a context", plain.Status)
		s.shows(ownerC, "", "resolved")
	})
}

func TestAWriteThatCannotBeReadBackIsNotCalledNotApplied(t *testing.T) {
	setup{nodes: 3, mode: siblings}.play(t, func(s *script) {
		unread := s.Hold(reads)
		r := s.tryPut(ownerA, "v", options{Query: "returnbody=true&timeout=200"})
		s.lose(unread)

		s.failed(r, http.StatusServiceUnavailable, workload.Unknown)
		s.shows(ownerB, "", "v")
	})
}

// hedgeBound is well below the time after which a silent node is given up, or asked again.
const hedgeBound = 100 * time.Millisecond

// silenceFirstAsked holds all of a request's messages to the owner that it turns to first.
func (s *script) silenceFirstAsked(kind stage.Match) (lift func()) {
	first := make(chan string, 1)
	first <- ""
	trap := s.Hold(func(m rig.Message) bool {
		if !kind(m) {
			return false
		}
		silent := <-first
		if silent == "" {
			silent = m.To
		}
		first <- silent
		return m.To == silent
	})
	return func() {
		s.t.Helper()
		s.lose(trap)
	}
}

func TestRequestsHedgeRoundASilentOwner(t *testing.T) {
	setup{nodes: 4}.playInBothModes(t, func(s *script) {
		for _, step := range []struct {
			kind    stage.Match
			request func() response
		}{
			{forwards, func() response { return s.put(outsider, "v", options{}) }},
			{reads, func() response { return s.shows(outsider, "", "v") }},
			{stores, func() response { return s.put(ownerA, "w", options{}) }},
		} {
			lift, began := s.silenceFirstAsked(step.kind), time.Now()
			s.requireSloppy(step.request(), false)
			s.require(time.Since(began) < hedgeBound, "the request took %s", time.Since(began))
			lift()
		}
	})
}
