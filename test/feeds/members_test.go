package feeds

import (
	"net/http"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/test/internal/stage"
	"github.com/kvd/kvd/test/internal/workload"
)

func TestAReaderOutlastsEveryMemberOrNone(t *testing.T) {
	for _, replaced := range []bool{false, true} {
		play(t, sweeping, on, func(_ *testing.T, s *stage.Stage, r *reader) {
			for _, key := range []string{"kept", "deleted", "changed"} {
				s.Put(0, key, "old")
			}
			r.catchUp(0, "")
			s.Delete(0, "deleted")
			s.Put(0, "changed", "new", stage.Over(s.Get(0, "changed")))
			sweep(s, 4)
			via := 0
			if replaced {
				via = replaceAll(s)
				sweep(s, 4)
			}
			r.expectCopy(via, "kept=old", "changed=new")
		})
	}
}

func TestAWriteFromBeforeTheReaderCaughtUpIsDeliveredWhenItSpreads(t *testing.T) {
	play(t, three, on, func(_ *testing.T, s *stage.Stage, r *reader) {
		s.Hold(stage.Exchanges())
		s.Hold(polls().To(2))
		spreading := s.Hold(copies().From(2))
		s.Put(2, "k", "v", stage.Query("w=1"))
		s.Pass(time.Second)
		r.expectEvents(0)
		spreading.Release()
		r.expectEvents(0, "k=v")
	})
}

func TestAJoinRepeatsOnlyTheChangesOfTheLastSweeps(t *testing.T) {
	play(t, sweeping, on, func(_ *testing.T, s *stage.Stage, r *reader) {
		r.expectEvents(0, filled(s.Fill(30, ""))...)
		sweep(s, 3)
		r.expectEvents(0)
		via := replaceAll(s)
		s.Put(via, "k", "v")
		r.expectEvents(via, "k=v")
	})
}

// The write is older than the mark of a sweep that finished after the reader had last caught up.
func TestAReaderPassesOverOnlyWhatHadSpreadWhenItCaughtUp(t *testing.T) {
	play(t, sweeping, on, func(t *testing.T, s *stage.Stage, r *reader) {
		sweep(s, 3)
		r.expectEvents(0)
		keys := s.Fill(6, "")
		sweep(s, 3)
		for range 2 {
			if _, _, err := r.try(0, "max_results=1"); err != nil {
				t.Fatal(err)
			}
		}
		r.expectCopy(0, filled(keys)...)
	})
}

func TestANewReaderGetsTheKeysThatSweepsHavePassed(t *testing.T) {
	play(t, sweeping, on, func(t *testing.T, s *stage.Stage, _ *reader) {
		keys := s.Fill(6, "")
		s.Delete(0, keys[5])
		sweep(s, 3)
		r := newReader(t, s)
		if events := r.catchUp(0, "max_results=1"); len(events) != 5 {
			t.Fatalf("the events are %q", events)
		}
		r.expectCopy(0, filled(keys[:5])...)
	})
}

// The proposal stays open over several sweeps, as each finds it under a later ballot. So its dot is before the reader's mark.
func TestAProposalThatIsFinishedLateIsDeliveredByNewMembers(t *testing.T) {
	play(t, sweeping, on, func(_ *testing.T, s *stage.Stage, r *reader) {
		create := func(o *workload.Options) { o.Header = http.Header{"If-None-Match": {"*"}} }
		unchosen := s.Hold(stage.Any[*wire.AcceptKey]())
		for _, value := range []string{"v", "b", "c", "d"} {
			held, last := s.Hold(stage.SweepStep(wire.Exchange)), s.State(0).Swept()
			s.Await("a sweep has its mark", held)
			s.TryPut(0, "k", value, create, stage.Query("timeout=100"))
			held.Release()
			s.Until("the sweep finishes", func() bool { return s.State(0).Swept() > last })
		}
		r.expectEvents(0)
		unchosen.Lift()
		s.TryPut(0, "k", "other", create)
		s.Expect(s.Get(0, "k"), "v")
		sweep(s, 4)
		r.expectCopy(replaceAll(s), "k=v")
	})
}

func TestARestartRepeatsNothingAndSkipsNothing(t *testing.T) {
	play(t, three, on, func(_ *testing.T, s *stage.Stage, r *reader) {
		r.expectEvents(0, filled(s.Fill(10, ""))...)
		s.Put(0, "before", "v", stage.ByAll)
		for i := range 3 {
			s.Restart(i)
		}
		s.Until("all are healthy", s.Healthy)
		s.Put(0, "after", "v")
		r.expectEvents(1, "before=v", "after=v")
	})
}

// Finishing a proposal late dates its clock. A read may have shown the write already, even
// after the proposer found it applied nowhere, and to that reader the date must be no change.
func TestFinishingAProposalThatWasReadDoesNotModifyTheKey(t *testing.T) {
	for name, condition := range map[string]func(read workload.Response) http.Header{
		"context": func(read workload.Response) http.Header { return http.Header{"X-Riak-If-Not-Modified": {read.Context}} },
		"date": func(read workload.Response) http.Header {
			return http.Header{"If-Unmodified-Since": {read.Header.Get("Last-Modified")}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			stage.Run(t, three, func(t *testing.T, s *stage.Stage) {
				create := func(o *workload.Options) { o.Header = http.Header{"If-None-Match": {"*"}} }
				s.Hold(stage.Exchanges())
				s.Hold(stage.Any[*wire.Propose]())
				s.Hold(stage.Any[*wire.PrepareKey]().To(1))
				unheard, unasked := s.Hold(stage.Any[*wire.Stored]().From(1)), s.Hold(stage.Any[*wire.AcceptKey]().To(2))
				s.TryPut(0, "k", "v", create, stage.Query("timeout=300"))
				s.Pass(3 * time.Second)
				unheard.Lift()
				unasked.Lift()
				takeover := s.Hold(stage.Any[*wire.AcceptKey]())
				rival := s.StartPut(0, "k", "other", create)
				s.Await("the proposal is taken over", takeover)
				read := s.Get(1, "k", stage.ByAll)
				s.Expect(read, "v")
				takeover.Release()
				if r := <-rival; r.Status != http.StatusPreconditionFailed {
					t.Fatalf("the rival got %v", r)
				}

				s.Put(0, "k", "next", func(o *workload.Options) { o.Header = condition(read) })
			})
		})
	}
}
