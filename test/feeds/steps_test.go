package feeds

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/test/internal/stage"
	"github.com/kvd/kvd/test/internal/workload"
)

// muteWithAWrite leaves a write on n0 alone, which answers polls but no reads.
func muteWithAWrite(s *stage.Stage) {
	s.Hold(stage.Exchanges())
	s.Hold(copies().From(0))
	s.Hold(stage.Any[*wire.Found]().From(0))
	s.Put(0, "lone", "v", stage.Query("w=1"))
	s.Pass(time.Second)
}

func TestAReporterThatCannotBeReadDoesNotMakeEventsForEver(t *testing.T) {
	play(t, three, on, func(t *testing.T, s *stage.Stage, r *reader) {
		muteWithAWrite(s)
		for range 3 {
			if events, _, err := r.try(1, ""); err != nil || len(events) > 0 {
				t.Fatalf("a row that cannot be passed makes the events %q, %v", events, err)
			}
		}
	})
}

func TestAReporterThatCannotBeReadDoesNotHoldUpTheOthers(t *testing.T) {
	play(t, three, on, func(t *testing.T, s *stage.Stage, r *reader) {
		muteWithAWrite(s)
		s.Put(1, "k", "v")
		s.Pass(time.Second)
		for range 10 {
			if _, _, _ = r.try(1, "max_results=1"); r.values["k"] == "v" {
				return
			}
		}
		t.Fatal("the reader never gets a write that a majority has")
	})
}

// n2 has missed the large values, and the others' answers end before their rows.
func TestAnAnswerHoldsOnlyAFewValuesThatHaveGrownSinceTheirReports(t *testing.T) {
	play(t, three, on, func(t *testing.T, s *stage.Stage, r *reader) {
		keys, large := s.Fill(12, ""), strings.Repeat("x", 3<<19)
		s.Hold(stage.Exchanges())
		s.Hold(stage.Stores(wire.NewValue).To(2))
		for i := range 24 {
			s.Put(0, fmt.Sprint("filler", i), "v")
		}
		for _, key := range keys {
			s.Put(0, key, large)
		}
		s.Pass(time.Second)
		events, _, err := r.try(0, "max_results=24")
		if size := len(strings.Join(events, "")); err != nil || size > 8<<20 {
			t.Fatalf("the answer has %d MiB of values: %v", size>>20, err)
		}
		r.catchUp(0, "max_results=24")
		for _, key := range keys {
			if len(r.values[key]) < len(large) {
				t.Fatalf("the copy lacks the large value of %s", key)
			}
		}
	})
}

func TestACursorIsRefusedForKeysThatItsPrefixLeftOut(t *testing.T) {
	play(t, three, on, func(t *testing.T, s *stage.Stage, r *reader) {
		s.Put(0, "a", "v")
		r.catchUp(0, "prefix=b")
		for _, query := range []string{"", "prefix=a", "prefix=ab"} {
			if events, _, err := r.try(0, query); workload.StatusOf(err) != http.StatusBadRequest {
				t.Fatalf("with %q the cursor passes over a key in silence: %q, %v", query, events, err)
			}
		}
		r.catchUp(0, "prefix=bc")
	})
}

// n2 has restarted, so it must sync before it can wait. The reader has had its event from the others by then.
func TestAMemberLetsGoOfARequestThatIsWithdrawnBeforeItWaits(t *testing.T) {
	play(t, three, on, func(t *testing.T, s *stage.Stage, r *reader) {
		s.Restart(2)
		s.Pass(30 * time.Second) // a reader asks again whenever its node makes a connection
		s.Hold(stage.Exchanges())
		s.Hold(copies().To(2))
		unasked := s.Hold(polls().To(2))
		r.expectEvents(0)
		unasked.Lift()

		release := s.Machine(2).Disk.Hold()
		asked, answered := s.Watch(polls().To(2)), s.Watch(stage.Any[*wire.Changes]().From(2))
		refused := s.Watch(stage.Any[*wire.Refusal]().From(2))
		s.Put(0, "k", "v")
		if events, _, err := r.try(0, "wait=60"); err != nil || len(events) != 1 {
			t.Fatalf("the events are %q, %v", events, err)
		}
		s.Pass(time.Millisecond)
		release()
		s.Pass(time.Second)
		if asks, ended := len(asked.Lift()), len(answered.Lift())+len(refused.Lift()); asks == 0 || ended < asks {
			t.Fatalf("n2 has ended %d of %d requests that nobody waits for", ended, asks)
		}
	})
}
