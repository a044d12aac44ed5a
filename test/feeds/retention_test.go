package feeds

import (
	"fmt"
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

// The reader asks ten times a second, and no change waits for it for longer than that.
func TestAReaderThatIsAlwaysALittleBehindIsNotLeftBehind(t *testing.T) {
	play(t, sweeping, `{"changes":true,"changes_retention":5}`, func(t *testing.T, s *stage.Stage, r *reader) {
		put := func(i int) {
			key := fmt.Sprint("k", i%4)
			s.Put(0, key, fmt.Sprint(i), stage.Over(s.Get(0, key)), stage.ByAll)
		}
		put(3)
		for i := range 200 {
			put(i)
			s.Pass(100 * time.Millisecond)
			if events, _, err := r.try(0, "max_results=1"); err != nil || len(events) != 1 {
				t.Fatalf("after %d steps: %q, %v", i, events, err)
			}
		}
		r.expectCopy(0, "k0=196", "k1=197", "k2=198", "k3=199")
	})
}

func TestAskingForBucketsOfATypeLeavesNothingBehind(t *testing.T) {
	stage.Run(t, sweeping, func(t *testing.T, s *stage.Stage) {
		if r, err := s.Client(0).Do(t.Context(), http.MethodPut, "/types/t/props", `{"props":{"changes":true,"changes_retention":1}}`,
			workload.Options{Header: http.Header{"Content-Type": {"application/json"}}}); err != nil || !r.OK() {
			t.Fatal(r, err)
		}
		for i := range 20 {
			if _, err := s.Client(0).Changes(t.Context(), workload.Key{Type: "t", Bucket: fmt.Sprint("b", i)}, "", ""); err != nil {
				t.Fatal(err)
			}
		}
		sweep(s, 20)
		if heads := s.Machine(1).Disk.Keys([]byte{'C'}); len(heads) > 0 {
			t.Fatalf("n1 keeps %d logs of buckets that have no key and no reader", len(heads))
		}
	})
}

func TestADropEndsTheCursorsAndTheFeedBeginsAgain(t *testing.T) {
	play(t, three, on, func(t *testing.T, s *stage.Stage, r *reader) {
		s.Fill(20, "")
		r.catchUp(0, "")
		refused := make(chan error, 1)
		go func() {
			_, _, err := r.try(1, "wait=60")
			refused <- err
		}()
		s.Pass(time.Second)
		s.Crash(2)
		dropped := time.Now()
		if answer, err := s.Client(0).Do(t.Context(), http.MethodDelete, "/buckets/"+bucket.Bucket, "", workload.Options{}); err != nil || !answer.OK() {
			t.Fatal(answer, err)
		}
		if err := <-refused; workload.StatusOf(err) != http.StatusGone || time.Since(dropped) > 5*time.Second {
			t.Fatalf("%s after the drop the reader got %v; want the status 410", time.Since(dropped), err)
		}
		fresh := newReader(t, s)
		fresh.expectEvents(0)
		s.Put(0, "key-1", "again")
		s.Start(2)
		s.Until("all are healthy", s.Healthy)
		r.expectGone(2)
		fresh.expectEvents(2, "key-1=again")
		s.Until("only the new key has a row", func() bool { return len(s.Machine(2).Disk.Keys([]byte{'c'})) == 1 })
	})
}
