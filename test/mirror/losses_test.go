package mirror

import (
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/kvd/kvd/client"
)

const onlyCopy = "the target may have the only copy"

// mirrorWhatIsThenLost returns a mirror that has copied a key, and what makes a side lose that.
func (s *script) mirrorWhatIsThenLost(side *site) (_ *run, lose func()) {
	r := s.start()
	s.converges(r)
	lose = side.cluster.Snapshot(0)
	s.source.put("lost", "v")
	s.converges(r)
	return r, lose
}

func TestASourceThatHasLostWritesDoesNotTakeThemFromTheTarget(t *testing.T) {
	play(t, func(s *script) {
		r, lose := s.mirrorWhatIsThenLost(s.source)
		lose()
		r.ends(onlyCopy)
		s.start(force).ends(onlyCopy)
		s.target.shows("lost=v")
		s.saved.Store(nil)
		s.converges(s.start(force))
	})
}

// Once the rewound node has been replaced, the cursor alone would no longer tell.
func TestAMirrorThatHasStoppedForALossStaysStopped(t *testing.T) {
	play(t, func(s *script) {
		r, lose := s.mirrorWhatIsThenLost(s.source)
		lose()
		r.ends(onlyCopy)
		s.source.cluster.Add()
		s.source.cluster.Leave(0)
		s.source.cluster.Eventually(s.source.cluster.Settled)
		s.start().ends(onlyCopy)
	})
}

func TestAnotherGapDoesNotHideALoss(t *testing.T) {
	for name, gap := range map[string]func(*script){
		"the mode changes":     func(s *script) { s.source.set(client.Props{"allow_mult": true}) },
		"the retention passes": func(*script) { time.Sleep(10 * time.Minute) },
	} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *script) {
				s.source.set(client.Props{"changes_retention": 60})
				r, lose := s.mirrorWhatIsThenLost(s.source)
				r.kill()
				lose()
				gap(s)
				s.start().ends(onlyCopy)
				s.target.shows("lost=v")
			})
		})
	}
}

// An event of the target has the mirror read the source, which loses the key just then. Its feed is slow to tell.
func TestAReadOfTheSourceDoesNotSpreadALoss(t *testing.T) {
	play(t, func(s *script) {
		r, lose := s.mirrorWhatIsThenLost(s.source)
		r.kill()
		r = s.start() // it no longer remembers what it wrote
		s.converges(r)
		loseOnce := sync.OnceFunc(lose)
		s.source.route(func(r request) (*http.Response, error) {
			if r.follows() && !r.probes() {
				return r.hang()
			}
			loseOnce()
			return r.pass()
		})
		time.Sleep(2 * time.Second) // for the poll that was under way
		s.target.put("lost", "v")
		time.Sleep(settle)
		s.target.shows("lost=v")
		r.ends(onlyCopy)
	})
}

func TestWritesThatTheTargetHasLostAreMadeGood(t *testing.T) {
	play(t, func(s *script) {
		r, lose := s.mirrorWhatIsThenLost(s.target)
		lose()
		time.Sleep(settle)
		s.converges(r)
		s.target.shows("lost=v")
	})
}
