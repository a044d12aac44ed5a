package mirror

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kvd/kvd/client"
)

// In each case the source returns to where it was, so that the next mirror finds nothing to write, and the source nothing more to tell.
func TestAWriteThatLandsAfterItsMirrorWasKilledIsUndone(t *testing.T) {
	for name, c := range map[string]struct {
		change, undo func(*site)
		landed       []string
	}{
		"a new key":   {func(s *site) { s.put("new", "late") }, func(s *site) { s.remove("new") }, []string{"k=v", "new=late"}},
		"a new value": {func(s *site) { s.put("k", "late") }, func(s *site) { s.put("k", "v") }, []string{"k=late"}},
		"a delete":    {func(s *site) { s.remove("k") }, func(s *site) { s.put("k", "v") }, nil},
	} {
		t.Run(name, func(t *testing.T) {
			playInBothModes(t, func(s *script) {
				s.source.put("k", "v")
				r := s.start()
				s.converges(r)
				held := s.target.holdWrites(0)
				c.change(s.source)
				late := <-held
				r.kill()
				s.target.mend()
				c.undo(s.source)
				r = s.start()
				s.converges(r)
				r.kill()

				s.target.deliver(late)
				s.target.shows(c.landed...)
				r = s.start()
				s.converges(r)
				if status := r.latest(); status.Repaired != 1 {
					s.t.Errorf("the counts are %+v", status)
				}
			})
		})
	}
}

func TestAWriteThatIsRepeatedAfterItsReceiptHasGoneIsUndone(t *testing.T) {
	playInBothModes(t, func(s *script) {
		r := s.start()
		held := s.target.holdWrites(0)
		s.source.put("k", "old")
		repeated := <-held
		s.target.mend()
		s.target.deliver(repeated)
		r.kill()
		r = s.start()
		s.source.put("k", "new")
		time.Sleep(90 * time.Second) // four sweeps
		s.target.deliver(repeated)
		s.converges(r)
		s.target.shows("k=new")
		if status := r.latest(); status.Repaired != 1 {
			s.t.Errorf("the repeat had no effect to undo: %+v", status)
		}
	})
}

func TestAChangeWhoseWriteFailedIsWrittenAfterARestart(t *testing.T) {
	play(t, func(s *script) {
		r := s.start()
		s.converges(r)
		held := s.target.holdWrites(0)
		s.source.put("k", "v")
		<-held
		r.cancel() // which saves all that it can
		r.ends("")
		s.target.mend()
		s.converges(s.start())
	})
}

func TestAKillBetweenTheSiblingsOfTheFirstKeyIsMadeGood(t *testing.T) {
	play(t, func(s *script) {
		s.source.set(client.Props{"allow_mult": true})
		s.source.put("k", "a", "b", "c")
		held := s.target.holdWrites(1)
		r := s.start()
		late := <-held
		r.kill()
		s.target.shows("k=a")
		s.target.mend()
		r = s.start()
		s.converges(r)
		s.target.deliver(late)
		s.converges(r)
		s.target.shows("k=a,b,c")
	})
}

func TestAResumedMirrorReadsOnlyWhatHasChanged(t *testing.T) {
	play(t, func(s *script) {
		s.source.put("untouched", "v")
		r := s.start()
		s.converges(r)
		r.kill()
		s.source.put("new", "v")
		reads := s.target.count(func(r request) bool { return r.mentions("untouched") })
		s.converges(s.start())
		if reads.Load() != 0 {
			s.t.Error("the mirror began again")
		}
	})
}

func TestAfterAGapInEitherFeedTheBucketsAreComparedAfresh(t *testing.T) {
	for _, name := range []string{"source", "target"} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *script) {
				broken := map[string]*site{"source": s.source, "target": s.target}[name]
				for _, key := range []string{"kept", "gone", "lost", "changed"} {
					s.source.put(key, "v")
				}
				r := s.start()
				s.converges(r)
				r.kill()
				broken.set(client.Props{"changes": false})
				if broken == s.source {
					s.source.remove("gone")
					s.source.put("changed", "new")
				} else {
					s.target.remove("lost")
					s.target.put("changed", "wrong")
				}
				broken.set(client.Props{"changes": true})
				r = s.start()
				s.converges(r)
				if status := r.latest(); r.noted("afresh") != 1 || status.Written+status.Deleted+status.Repaired != 2 {
					s.t.Errorf("the mirror says %+v, and %s", status, &r.notes)
				}
			})
		})
	}
}

func TestADropOfTheSourceEmptiesTheTargetAndOneOfTheTargetIsMadeGood(t *testing.T) {
	playInBothModes(t, func(s *script) {
		s.source.put("before", "v")
		s.source.put("both", "old")
		r := s.start()
		s.converges(r)
		must(s.t, s.source.Drop(s.t.Context(), plain))
		s.source.put("both", "new")
		s.converges(r)
		s.target.shows("both=new")
		must(s.t, s.target.Drop(s.t.Context(), plain))
		s.converges(r)
		s.target.shows("both=new")
	})
}

func TestAMirrorThatWasAwayForLongerThanTheRetentionDeletesWhatWasForgotten(t *testing.T) {
	play(t, func(s *script) {
		s.source.set(client.Props{"changes_retention": 1})
		s.source.put("gone", "v")
		s.source.put("kept", "v")
		r := s.start()
		s.converges(r)
		r.kill()
		s.source.remove("gone")
		time.Sleep(3 * time.Minute)

		// The comparison is cut off too.
		held := s.target.holdWrites(0)
		r = s.start()
		time.Sleep(time.Second)
		r.kill()
		if r.noted("changes_retention") != 1 || len(held) == 0 {
			s.t.Fatalf("the mirror did not delete after a gap; its notes are %q", &r.notes)
		}
		s.target.mend()
		s.converges(s.start())
		s.target.shows("kept=v")
	})
}

// The target's feed has the mirror read a key from the source, while an older event of that key is on its way.
func TestAnEventThatWasOvertakenDoesNotTakeTheTargetBack(t *testing.T) {
	play(t, func(s *script) {
		r := s.start()
		s.converges(r)
		r.kill()
		var slow atomic.Bool
		permits := make(chan struct{})
		s.source.route(func(r request) (*http.Response, error) {
			resp, err := r.pass()
			if r.follows() && !r.probes() && slow.Load() {
				select {
				case <-permits:
				case <-r.Context().Done():
				}
			}
			return resp, err
		})
		r = s.start()
		time.Sleep(settle + 100*time.Millisecond) // in the middle of a poll
		slow.Store(true)
		s.source.put("k", "1")
		time.Sleep(10 * time.Millisecond)
		s.source.put("k", "2")
		s.target.put("k", "stray")
		time.Sleep(1500 * time.Millisecond)
		s.target.shows("k=2")
		permits <- struct{}{}
		time.Sleep(100 * time.Millisecond)
		s.target.shows("k=2")
		close(permits)
		s.converges(r)
	})
}

func TestAnOutageOfEitherSideShowsAndIsOutlasted(t *testing.T) {
	play(t, func(s *script) {
		r := s.start()
		s.converges(r)
		for name, down := range map[string]*site{"on the source": s.source, "on the target": s.target} {
			down.route(cut)
			time.Sleep(2 * time.Second) // a poll that was under way ends
			s.source.put("k", name)
			written := time.Now().Add(time.Millisecond) // hybrid time counts on while the simulated clock stands still
			time.Sleep(30 * time.Second)
			status := r.latest()
			if status.Failure == nil || !strings.HasPrefix(status.Failure.Error(), name) || status.AsOf.After(written) {
				s.t.Fatalf("a write of %v is missing, and the mirror says %+v", written, status)
			}
			down.mend()
			s.converges(r)
		}
	})
}
