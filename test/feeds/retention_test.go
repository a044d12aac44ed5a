package feeds

import (
	"net/http"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/test/internal/stage"
	"github.com/kvd/kvd/test/internal/workload"
)

const (
	retention = 40 * time.Second
	retaining = `{"changes":true,"changes_retention":40}`
)

func noTombstones(s *stage.Stage) bool {
	return s.All(func(status admin.Status) bool { return status.Tombstones == 0 })
}

// leaveAndDelete has the reader catch up with a key, which is then deleted.
func leaveAndDelete(s *stage.Stage, r *reader) {
	s.Put(0, "k", "v")
	sweep(s, 4)
	r.expectEvents(0, "k=v")
	s.Delete(0, "k")
}

func TestADeleteIsDeliveredAfterTheWholeRetention(t *testing.T) {
	play(t, sweeping, retaining, func(_ *testing.T, s *stage.Stage, r *reader) {
		leaveAndDelete(s, r)
		s.Pass(retention)
		r.expectEvents(1, "-k")
	})
}

func TestAForgottenDeleteMakesTheCursorGone(t *testing.T) {
	play(t, sweeping, retaining, func(t *testing.T, s *stage.Stage, r *reader) {
		leaveAndDelete(s, r)
		s.Within(2*retention, "the tombstone is forgotten", func() bool { return noTombstones(s) })
		r.expectGone(1)
		s.Pass(time.Second)
		for i := range 3 {
			if rows := s.Machine(i).Disk.Keys([]byte{'c'}); len(rows) > 0 {
				t.Fatalf("n%d keeps %q", i, rows)
			}
		}
		// A longer retention does not bring it back.
		setProps(t, s, `{"changes_retention":4000}`)
		r.expectGone(1)
	})
}

func TestALongerRetentionKeepsTheCursorsThatWereGood(t *testing.T) {
	play(t, sweeping, retaining, func(t *testing.T, s *stage.Stage, r *reader) {
		s.Pass(2 * retention)
		r.cursor = ""
		leaveAndDelete(s, r)
		s.Pass(retention / 2)
		setProps(t, s, `{"changes_retention":4000}`)
		s.Pass(2 * retention)
		r.expectEvents(1, "-k")
	})
}

// No sweep finishes while a member is down. When it returns, the horizon leaps over all that time.
func TestAnOutageDoesNotUseUpTheRetention(t *testing.T) {
	play(t, sweeping, retaining, func(_ *testing.T, s *stage.Stage, r *reader) {
		s.Put(0, "k", "v")
		sweep(s, 4)
		s.Crash(2)
		s.Pass(3 * retention)
		r.expectEvents(0, "k=v")
		s.Delete(0, "k")
		s.Start(2)
		sweep(s, 6)
		r.expectEvents(1, "-k")
	})
}

func TestAWaitingReaderIsNeverLeftBehind(t *testing.T) {
	slow := sweeping
	slow.SweepInterval = 10 * time.Second
	play(t, slow, `{"changes":true,"changes_retention":1}`, func(t *testing.T, _ *stage.Stage, r *reader) {
		if _, _, err := r.try(1, "wait=100"); err != nil {
			t.Fatalf("the reader was left behind: %v", err)
		}
	})
}

func TestAnExpiredValueStillTellsOfWhatItReplaced(t *testing.T) {
	play(t, sweeping, retaining, func(_ *testing.T, s *stage.Stage, r *reader) {
		s.Put(0, "k", "v")
		r.expectEvents(0, "k=v")
		s.Put(0, "k", "brief", stage.Over(s.Get(0, "k")), func(o *workload.Options) { o.Header = http.Header{"X-Kvd-Ttl": {"1"}} })
		sweep(s, 8)
		r.expectEvents(0, "-k")
	})
}

func TestTurningAFeedOffEndsItsCursorsAndFreesItsRows(t *testing.T) {
	play(t, sweeping, on, func(t *testing.T, s *stage.Stage, r *reader) {
		keys := s.Fill(5, "")
		r.catchUp(0, "")
		setProps(t, s, `{"changes":false}`)
		r.expectGone(1)
		s.Until("the rows are gone", func() bool {
			return len(s.Machine(0).Disk.Keys([]byte{'c'}))+len(s.Machine(0).Disk.Keys([]byte{'C'})) == 0
		})
		s.Delete(0, keys[0])
		s.Until("the tombstone is forgotten", s.Forgotten)
		setProps(t, s, on)
		r.expectGone(1)
		newReader(t, s).expectEvents(2, filled(keys[1:])...)
	})
}

func TestAChangeOfModeEndsTheCursors(t *testing.T) {
	play(t, three, on, func(t *testing.T, s *stage.Stage, r *reader) {
		s.Put(0, "k", "a")
		s.Put(0, "k", "b")
		r.expectEvents(0, "k=a,b")
		setProps(t, s, `{"allow_mult":true,"r":1}`)
		r.expectEvents(0)
		setProps(t, s, `{"allow_mult":false}`)
		r.expectGone(0)
		newReader(t, s).expectEvents(0, "k=b")
	})
}
