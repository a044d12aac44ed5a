package feeds

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/test/internal/rig"
	"github.com/kvd/kvd/test/internal/stage"
	"github.com/kvd/kvd/test/internal/workload"
)

func TestEachChangeIsOneEventThroughAnyNode(t *testing.T) {
	play(t, stage.Config{Nodes: 5, Partitions: 8}, on, func(_ *testing.T, s *stage.Stage, r *reader) {
		for i := range 10 {
			key := fmt.Sprint("k", i)
			s.Put(i%5, key, "a")
			r.expectEvents((i+1)%5, key+"=a")
			s.Put(i%5, key, "b")
			r.expectEvents((i+2)%5, key+"=a,b")
			s.Delete(i%5, key)
			r.expectEvents((i+3)%5, "-"+key)
		}
	})
}

func TestAFeedBeginsWithTheKeysFromBeforeItWasTurnedOn(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 4, Partitions: 8}, func(t *testing.T, s *stage.Stage) {
		keys := s.Fill(40, "")
		s.Delete(0, keys[0])
		r := newReader(t, s)
		r.expectStatus(0, http.StatusBadRequest)
		s.SlowDisks(time.Millisecond)
		setProps(t, s, on)
		r.catchUp(1, "max_results=7")
		r.expectCopy(1, filled(keys[1:])...)
		newReader(t, s).expectEvents(2, filled(keys[1:])...)
	})
}

func TestAnOwnerThatIsLateWithAChangeDoesNotRepeatIt(t *testing.T) {
	for via := range 3 {
		t.Run(stage.Name(via), func(t *testing.T) {
			play(t, three, on, func(_ *testing.T, s *stage.Stage, r *reader) {
				late := s.Hold(copies().To(2))
				s.Put(0, "k", "v")
				r.expectEvents(0, "k=v")
				s.Put(0, "next", "v") // after which the cursor no longer names the first
				r.expectEvents(0, "next=v")
				late.Release()
				r.expectEvents(via)
			})
		})
	}
}

func TestAnOwnerThatIsEarlyWithAChangeDoesNotRepeatIt(t *testing.T) {
	for via := range 3 {
		t.Run(stage.Name(via), func(t *testing.T) {
			play(t, three, on, func(_ *testing.T, s *stage.Stage, r *reader) {
				s.Hold(stage.Exchanges())
				s.Hold(stage.Stores(wire.NewValue).From(2))
				s.Put(2, "k", "v", stage.Query("w=1"))
				r.expectEvents(via, "k=v")
			})
		})
	}
}

// The write is on n2 alone when the reader passes that node's place. If the event lacked it, the
// later reports of the other owners would be taken for repeats.
func TestAWriteThatOneOwnerHasWhenTheReaderPassesIsDelivered(t *testing.T) {
	play(t, three, on, func(_ *testing.T, s *stage.Stage, r *reader) {
		s.Hold(stage.Exchanges())
		spreading := s.Hold(stage.Stores(wire.NewValue).From(2))
		s.Put(2, "k", "v", stage.Query("w=1"))
		s.Pass(time.Second)
		// Its answer to the read comes after those of a majority.
		s.Intercept(func(m rig.Message) bool {
			return stage.Any[*wire.Found]().From(2)(m) && time.AfterFunc(200*time.Millisecond, m.Deliver) != nil
		})
		r.expectCopy(0, "k=v")
		spreading.Release()
		r.expectCopy(2, "k=v")
	})
}

func TestAReporterThatCannotBeReadKeepsItsPlace(t *testing.T) {
	play(t, three, on, func(_ *testing.T, s *stage.Stage, r *reader) {
		s.Hold(stage.Exchanges())
		spreading, mute := s.Hold(copies().From(2)), s.Hold(stage.Any[*wire.Found]().From(2))
		events := putOnOne(s, 2)
		if _, _, err := r.try(0, ""); err != nil {
			r.t.Fatal(err)
		}
		mute.Lift()
		spreading.Release()
		r.expectCopy(2, events...)
	})
}

// An event must be as safe as a majority read: the value that it shows cannot vanish with one node.
func TestAnEventShowsNothingThatOnlyAMinorityHas(t *testing.T) {
	play(t, three, on, func(t *testing.T, s *stage.Stage, r *reader) {
		s.Hold(stage.Exchanges())
		s.Hold(stage.Stores(wire.NewValue).From(0))
		r.expectCopy(0, putOnOne(s, 0)...)
		for key := range r.values {
			if storers := s.Storers(key); len(storers) < 2 {
				t.Fatalf("the event showed a value that only %v has", storers)
			}
		}
	})
}

func TestAnEventShowsNothingThatIsNotOnTheDisks(t *testing.T) {
	play(t, stage.Config{Nodes: 1, Replicas: 1}, on, func(t *testing.T, s *stage.Stage, r *reader) {
		s.Put(0, "k", "old")
		r.expectEvents(0, "k=old")
		s.SlowDisks(100 * time.Millisecond)
		written := s.StartPut(0, "k", "new")
		s.Pass(10 * time.Millisecond)
		if _, _, err := r.try(0, ""); err != nil {
			t.Fatal(err)
		}
		<-written
		r.expectCopy(0, "k=new,old")
	})
}

// The reader asks n0, which has been sent each write and cannot sync.
func TestAnUnsyncedCopyIsShownOnlyIfAMajorityHasIt(t *testing.T) {
	play(t, three, on, func(t *testing.T, s *stage.Stage, r *reader) {
		s.Hold(stage.Exchanges())
		defer s.Machine(0).Disk.Hold()()
		s.Put(1, "agreed", "v")
		reads := s.Watch(stage.Any[*wire.Read]())
		r.expectEvents(0, "agreed=v")
		if n := len(reads.Lift()); n > 0 {
			t.Fatalf("the event took %d reads, though the others' reports agree and n0 has the value", n)
		}

		s.Put(1, "replaced", "old")
		unspread := s.Hold(copies().From(0))
		s.StartPut(0, "replaced", "new", stage.Query("timeout=100"))
		r.expectEvents(0, "replaced=old")
		unspread.Lift()

		s.Hold(stage.Stores(wire.NewValue).To(2))
		s.Put(1, "lone", "v", stage.Query("w=1"))
		if r.expectEvents(0, "lone=v"); !s.Stores(2, "lone") {
			t.Fatal("the event showed a value that only n1 has")
		}
	})
}

func TestAWaitingReaderIsWokenByTheCommit(t *testing.T) {
	play(t, stage.Config{Nodes: 5, Partitions: 8}, on, func(t *testing.T, s *stage.Stage, r *reader) {
		s.Pass(30 * time.Second) // a reader asks again whenever its node makes a connection
		for via := range 5 {
			key, woken := fmt.Sprint("k", via), make(chan []string, 1)
			go func() {
				events, _, _ := r.try(via, "wait=60")
				woken <- events
			}()
			s.Pass(3 * time.Second)
			quiet := s.Watch(polls())
			s.Pass(10 * time.Second)
			if asked := len(quiet.Lift()); asked > 0 {
				t.Fatalf("an idle reader sent %d polls", asked)
			}
			s.Put(0, key, "v")
			s.Pass(time.Microsecond)
			select {
			case events := <-woken:
				if !slices.Equal(events, []string{key + "=v"}) {
					t.Fatalf("the events are %q", events)
				}
			default:
				t.Fatal("the reader still waits after the acknowledgement")
			}
			r.expectEvents(via)
		}
	})
}

func TestAWaitingReaderAsksAgainWhenItsMembersHaveRestarted(t *testing.T) {
	play(t, stage.Config{Nodes: 4, SweepInterval: 24 * time.Hour}, on, func(t *testing.T, s *stage.Stage, r *reader) {
		owners, outsider, woken := s.Owners("k"), s.Others("k")[0], make(chan struct{})
		go func() {
			defer close(woken)
			_, _, _ = r.try(outsider, "wait=60")
		}()
		s.Pass(time.Second)
		for _, i := range owners {
			s.Restart(i)
			s.Pass(3 * time.Second)
		}
		s.Put(owners[0], "k", "v")
		s.Pass(100 * time.Millisecond)
		select {
		case <-woken:
		default:
			t.Fatal("the reader still waits after the acknowledgement")
		}
		if r.values["k"] != "v" {
			t.Fatalf("the copy is %v", r.values)
		}
	})
}

func TestAWaitEndsEmptyAndOnTime(t *testing.T) {
	play(t, sweeping, on, func(t *testing.T, _ *stage.Stage, r *reader) {
		began := time.Now()
		events, caughtUp, err := r.try(1, "wait=45")
		if took := time.Since(began); err != nil || len(events) > 0 || !caughtUp || took < 45*time.Second || took > 46*time.Second {
			t.Fatalf("got %q, %t, %v after %s", events, caughtUp, err, took)
		}
	})
}

func TestAFeedFailsRatherThanLeaveOutAPartition(t *testing.T) {
	play(t, three, on, func(_ *testing.T, s *stage.Stage, r *reader) {
		s.Crash(2)
		s.Put(0, "k", "v")
		r.expectEvents(1, "k=v")
		s.Crash(1)
		s.Pass(2 * time.Second)
		r.expectStatus(0, http.StatusServiceUnavailable)
	})
}

// The write is on n1, which the reader cannot hear, and was on n0, which has lost it.
func TestAMemberWithADamagedRecordDoesNotVouchForItsLog(t *testing.T) {
	play(t, three, on, func(t *testing.T, s *stage.Stage, r *reader) {
		s.Hold(stage.Exchanges())
		s.Hold(copies().To(2))
		s.Put(0, "k", "v")
		s.Hold(stage.Any[*wire.Inspect]())
		s.Hold(polls().To(1))
		s.Corrupt(0, "k")
		s.Restart(0)
		s.Copy(0, "k") // which finds the damage
		if events, caughtUp, _ := r.try(2, ""); caughtUp && len(events) == 0 {
			t.Fatal("the reader has caught up without an acknowledged write")
		}
	})
}

func TestSinceNowBeginsWithTheNextChange(t *testing.T) {
	play(t, three, on, func(_ *testing.T, s *stage.Stage, r *reader) {
		s.Hold(stage.Exchanges())
		s.Fill(5, "")
		// These writes reach a majority only after the reader has begun, and has leapt over n0's rows for them.
		spreading := s.Hold(copies().From(0))
		events := putOnOne(s, 0)
		r.cursor = "now"
		r.expectEvents(1)
		spreading.Release()
		r.expectEvents(0, events...)
	})
}

func TestAPrefixNarrowsTheFeed(t *testing.T) {
	play(t, three, on, func(t *testing.T, s *stage.Stage, r *reader) {
		for _, key := range []string{"a", "ab", "b", "ba"} {
			s.Put(0, key, "v")
		}
		if got := r.catchUp(1, "prefix=b"); !slices.Equal(got, []string{"b=v", "ba=v"}) {
			t.Fatalf("the events are %q", got)
		}
	})
}

func TestAnAnswerHoldsOnlyAFewLargeValues(t *testing.T) {
	play(t, three, on, func(t *testing.T, s *stage.Stage, r *reader) {
		keys := s.Fill(5, strings.Repeat("x", 3<<19))
		if events, _, err := r.try(0, ""); err != nil || len(events) != 2 {
			t.Fatalf("the answer has %d values of 1.5 MiB: %v", len(events), err)
		}
		if r.catchUp(0, ""); len(r.values) != len(keys) {
			t.Fatalf("the copy has %d keys", len(r.values))
		}
	})
}

func TestACursorIsRefusedWhereItDoesNotBelong(t *testing.T) {
	var foreign string
	play(t, three, on, func(_ *testing.T, _ *stage.Stage, r *reader) { foreign = r.cursor })
	play(t, three, on, func(t *testing.T, s *stage.Stage, r *reader) {
		other := workload.Key{Bucket: "other"}
		if err := s.Client(0).SetProps(t.Context(), other, on); err != nil {
			t.Fatal(err)
		}
		if _, err := s.Client(0).Changes(t.Context(), other, r.cursor, ""); workload.StatusOf(err) != http.StatusBadRequest {
			t.Fatalf("in another bucket: %v", err)
		}
		good := r.cursor
		for _, r.cursor = range []string{foreign, good[:len(good)-1], good[1:], good + "A", "AAAAAAAA", "!"} {
			r.expectStatus(0, http.StatusBadRequest)
		}
	})
}

// A twin is shown, and then dies by a receipt that only n2 had. The key is back at the siblings that n2 has had all along.
func TestTheDeathOfATwinIsNotTakenForARepeat(t *testing.T) {
	play(t, three, on, func(_ *testing.T, s *stage.Stage, r *reader) {
		exchanges, first := s.Hold(stage.Exchanges()), s.Hold(stage.Stores(wire.NewValue).From(2))
		s.Put(2, "k", "old", stage.Keyed("once"), stage.Query("w=1"))
		s.Put(2, "k", "new", stage.Over(s.Get(2, "k", stage.Query("r=1"))), stage.Query("w=1"))
		s.Pass(time.Second)
		r.expectCopy(2, "k=new")
		first.Lift()
		unaware := s.Hold(copies().To(2))
		s.Put(0, "k", "old", stage.Keyed("once"))
		r.expectCopy(0, "k=new,old")
		unaware.Lift()
		exchanges.Lift()
		s.Pass(time.Minute)
		s.Expect(s.Get(0, "k", stage.ByAll), "new")
		r.expectCopy(2, "k=new")
	})
}
