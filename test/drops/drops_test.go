package drops

import (
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/test/internal/rig"
	"github.com/kvd/kvd/test/internal/stage"
	"github.com/kvd/kvd/test/internal/workload"
)

func TestADropRemovesItsBucketAloneAndTheNameCanBeUsedAgain(t *testing.T) {
	inEachMode(t, func(s script) {
		red := header("X-Riak-Index-Colour_bin", "red")
		s.Put(0, "a", "old", red, stage.ByAll)
		s.Put(0, "b", "old", red, stage.ByAll)
		s.answers(s.do(0, http.MethodPut, bucket+"2/keys/a", "neighbour"), http.StatusNoContent)
		before := s.Get(0, "a")

		s.drop(1)

		s.Expect(s.Get(2, "a"))
		s.finds(2, "/keys")
		s.Put(2, "a", "new", red)
		s.Expect(s.Get(0, "a", stage.ByAll), "new")
		s.finds(0, "/keys", "a")
		s.finds(0, "/index/colour_bin/red", "a")
		s.answers(s.TryPut(0, "a", "swapped", header("If-Match", before.Header.Get("ETag"))), http.StatusPreconditionFailed)
		s.Until("the space is back", func() bool { return s.All(func(status admin.Status) bool { return status.Keys == 2 }) })
		if r := s.do(0, http.MethodGet, bucket+"2/keys/a", ""); r.Body != "neighbour" || len(s.Storers("b")) > 0 {
			s.t.Fatalf("the other bucket has %v, and the dropped key is on %v", r, s.Storers("b"))
		}
	})
}

func TestAContextFromBeforeADropReplacesNothingAfterIt(t *testing.T) {
	play(t, stage.Config{}, func(s script) {
		s.Put(0, "k", "old")
		before := s.Get(0, "k")
		s.drop(0)
		s.Put(0, "k", "new")

		s.Put(1, "k", "late", stage.Over(before))
		s.Delete(2, "k", stage.Over(before))

		s.Expect(s.Get(0, "k", stage.ByAll), "new", "late")
	})
}

func TestANodeThatMissedADropBringsNothingBack(t *testing.T) {
	play(t, stage.Config{}, func(s script) {
		keys := s.Fill(5, "")
		s.Crash(2)
		s.drop(0)
		s.Put(0, keys[0], "new")

		s.Start(2)

		s.Expect(s.Get(2, keys[0], stage.ByAll), "new")
		s.Until("the space is back", func() bool { return s.All(func(status admin.Status) bool { return status.Keys == 1 }) })
		s.finds(2, "/keys", keys[0])
	})
}

func TestAHintFromBeforeADropIsDiscarded(t *testing.T) {
	play(t, stage.Config{Nodes: 4}, func(s script) {
		owners, fallback := s.Owners("k"), s.Others("k")[0]
		s.Crash(owners[2])
		s.Until("the owner seems down", func() bool { return s.SeemDown(owners[0], owners[2]) })
		s.Put(owners[0], "k", "old")
		s.Until("there is a hint", func() bool { return s.Status(fallback).Hints == 1 })

		s.drop(fallback)

		s.Within(20*time.Second, "the hint is gone", func() bool { return s.Status(fallback).Hints == 0 })
		s.Start(owners[2])
		s.Expect(s.Get(owners[2], "k", stage.ByAll))
	})
}

func TestAForwardFromBeforeADropIsRefused(t *testing.T) {
	play(t, stage.Config{Nodes: 4}, func(s script) {
		origin := s.Others("k")[0]
		forwards := s.Hold(stage.Any[*wire.Forward]())
		s.answers(s.TryPut(origin, "k", "old", stage.Query("timeout=200")), http.StatusServiceUnavailable)
		s.drop(origin)

		forwards.Release()

		s.Pass(time.Second)
		if stored := s.Storers("k"); len(stored) > 0 {
			s.t.Fatalf("the write has come back on %v", stored)
		}
	})
}

func TestAProposalFromBeforeADropIsRefused(t *testing.T) {
	play(t, stage.Config{Nodes: 4}, func(s script) {
		origin := s.Others("k")[0]
		proposals := s.Hold(stage.Any[*wire.Propose]())
		s.answers(s.TryPut(origin, "k", "old", ifAbsent, stage.Query("timeout=200")), http.StatusServiceUnavailable)
		s.drop(origin)

		proposals.Release()

		s.Pass(time.Second)
		s.Expect(s.Get(origin, "k", stage.ByAll))
	})
}

func TestACopyFromBeforeADropIsNotAcknowledged(t *testing.T) {
	play(t, stage.Config{}, func(s script) {
		defer s.keepUnaware(2)()
		s.drop(0)

		s.answers(s.TryPut(2, "k", "unheard", stage.Query("timeout=500")), http.StatusServiceUnavailable)
	})
}

func TestAReadThroughANodeThatMissedADropWaitsForTheNewGeneration(t *testing.T) {
	play(t, stage.Config{}, func(s script) {
		s.Put(0, "k", "old", stage.ByAll)
		release := s.keepUnaware(2)
		s.drop(0)
		s.Put(0, "k", "new")
		answers := s.Watch(stage.Match(func(m rig.Message) bool { return m.Header.Reply && wire.ClassOf(m.Body) != wire.Basic }).To(2))
		read := make(chan workload.Response, 1)
		go func() { read <- s.TryGet(2, "k", stage.Query("timeout=20000")) }()
		s.Await("an owner has answered", answers)
		s.Pass(100 * time.Millisecond)

		release()

		s.Expect(s.answers(<-read, http.StatusOK), "new")
	})
}

func TestAWriteThatADropHasOnlyTurnedAwayStartsAgain(t *testing.T) {
	for name, opts := range map[string][]stage.Option{"plain": nil, "conditional": {ifAbsent}} {
		t.Run(name, func(t *testing.T) {
			play(t, stage.Config{Nodes: 4}, func(s script) {
				origin, owner := s.Others("k")[0], s.Owners("k")[0]
				release := s.keepUnaware(origin)
				s.drop(owner)
				// Each owner is then asked, refuses at once, and is not asked again for the time being.
				put := s.StartPut(origin, "k", "new", append(opts, stage.Query("timeout=20000"))...)
				s.Pass(100 * time.Millisecond)

				release()

				s.answers(<-put, http.StatusNoContent)
				s.Expect(s.Get(owner, "k"), "new")
			})
		})
	}
}

func TestAWriteThatWasReadBeforeADropDoesNotStartAgain(t *testing.T) {
	play(t, stage.Config{}, func(s script) {
		acknowledgements := s.Hold(stage.Any[*wire.Stored]().To(0))
		put := s.StartPut(0, "k", "old")
		s.Until("all owners have the write", func() bool { return len(s.Storers("k")) == 3 })
		s.Expect(s.Get(1, "k"), "old")

		acknowledgements.Lift()
		s.drop(0)

		s.answers(<-put, http.StatusServiceUnavailable)
		s.Expect(s.Get(1, "k"))
	})
}

func TestAValueThatWasReadBeforeADropIsNotWrittenBackAfterIt(t *testing.T) {
	play(t, stage.Config{}, func(s script) {
		s.Hold(stage.Exchanges())
		s.Hold(stage.Any[*wire.Store]().To(1))
		s.Put(0, "k", "old")
		writeBacks := s.Hold(stage.Stores(wire.WriteBack))
		read := make(chan workload.Response, 1)
		go func() { read <- s.TryGet(1, "k") }()
		s.Await("the read writes back", writeBacks)

		s.drop(0)
		writeBacks.Release()

		s.answers(<-read, http.StatusNotFound)
		s.Expect(s.Get(0, "k"))
	})
}

func TestAFoldFromBeforeADropBringsNothingBack(t *testing.T) {
	play(t, stage.Config{}, func(s script) {
		const counter = bucket + "/counters/c"
		folds := s.Hold(stage.Any[*wire.AcceptKey]())
		for len(folds.Caught()) == 0 {
			s.answers(s.do(0, http.MethodPost, counter, "1"), http.StatusNoContent)
			s.Pass(time.Millisecond)
		}
		s.drop(0)
		s.answers(s.do(1, http.MethodPost, counter, "100"), http.StatusNoContent)

		folds.Release()

		// The next fold would finish a proposal that an owner had accepted.
		for range 40 {
			s.Pass(100 * time.Millisecond)
			s.answers(s.do(1, http.MethodPost, counter, "100"), http.StatusNoContent)
		}
		if r := s.do(2, http.MethodGet, counter, "", stage.ByAll); r.Body != "4100" {
			s.t.Fatalf("the counter is %v, want 4100", r)
		}
	})
}

func TestADropFailsUntilMostOwnersOfEveryKeyHaveIt(t *testing.T) {
	play(t, stage.Config{Nodes: 5}, func(s script) {
		owners := s.Owners("k")
		s.Put(owners[0], "k", "old", stage.ByAll)
		s.Partition(owners[1], owners[2])

		r := s.do(owners[0], http.MethodDelete, bucket, "", stage.Query("timeout=3000"))

		if s.answers(r, http.StatusServiceUnavailable); r.Outcome == workload.NotApplied {
			s.t.Fatalf("the drop is agreed, and is answered with %v", r)
		}
		s.Expect(s.Get(owners[1], "k"), "old")
		s.Net.Heal()
		s.Until("the drop takes effect", func() bool { return len(s.Storers("k")) == 0 })
	})
}

func TestAFrozenNodeHoldsUpADropForLessThanASecond(t *testing.T) {
	play(t, stage.Config{}, func(s script) {
		s.Hold(stage.Match(func(rig.Message) bool { return true }).To(2))
		start := time.Now()
		s.drop(0)
		if took := time.Since(start); took >= time.Second {
			s.t.Fatalf("the drop took %s of simulated time", took)
		}
	})
}

func TestARepeatedDropSparesWhatWasWrittenSince(t *testing.T) {
	play(t, stage.Config{}, func(s script) {
		s.drop(0, stage.Keyed("once"))
		s.Put(0, "k", "new")

		s.drop(1, stage.Keyed("once"))

		s.Expect(s.Get(0, "k"), "new")
		s.drop(1, stage.Keyed("again"))
		s.Expect(s.Get(0, "k"))
	})
}

func TestFencesGrowAcrossADrop(t *testing.T) {
	play(t, stage.Config{}, func(s script) {
		fence := func(r workload.Response) int64 {
			n, _ := strconv.ParseInt(r.Header.Get("X-Kvd-Fence"), 10, 64)
			return n
		}
		first := fence(s.Put(0, "k", "old", ifAbsent))
		s.drop(0)
		if next := fence(s.Put(1, "k", "new", ifAbsent)); first == 0 || next <= first {
			s.t.Fatalf("the fence %d follows %d", next, first)
		}
	})
}

func TestOnlyAPlainRequestForAWholeBucketOrNamedTypeDrops(t *testing.T) {
	play(t, stage.Config{}, func(s script) {
		s.Put(0, "k", "kept")
		for _, path := range []string{bucket + "/", "/buckets//stage", "/types/default"} {
			s.answers(s.do(0, http.MethodDelete, path, ""), http.StatusBadRequest)
		}
		for _, narrowing := range []stage.Option{stage.Query("prefix=x"), header("If-Match", "*"), stage.Over(s.Get(0, "k"))} {
			s.answers(s.do(0, http.MethodDelete, bucket, "", narrowing), http.StatusBadRequest)
		}
		for _, path := range []string{"/types/none", "/types/none" + bucket} {
			s.answers(s.do(0, http.MethodDelete, path, ""), http.StatusNotFound)
		}
		s.Expect(s.Get(0, "k"), "kept")

		s.answers(s.do(0, http.MethodDelete, "/types/default"+bucket, ""), http.StatusNoContent)
		s.Expect(s.Get(0, "k"))
	})
}

func TestAFeedBeginsAgainAfterADrop(t *testing.T) {
	play(t, stage.Config{}, func(s script) {
		if err := s.Client(0).SetProps(s.t.Context(), workload.Key{Bucket: "stage"}, `{"changes":true}`); err != nil {
			s.t.Fatal(err)
		}
		follow := func() (keys []string, cursor string) {
			for caughtUp := false; !caughtUp; {
				query := "wait=0"
				if cursor != "" {
					query = "since=" + cursor
				}
				var step struct {
					Cursor   string
					CaughtUp bool `json:"caught_up"`
					Changes  []struct{ Key string }
				}
				r := s.answers(s.do(1, http.MethodGet, bucket+"/changes", "", stage.Query(query)), http.StatusOK)
				if err := json.Unmarshal([]byte(r.Body), &step); err != nil {
					s.t.Fatal(err)
				}
				for _, change := range step.Changes {
					keys = append(keys, change.Key)
				}
				cursor, caughtUp = step.Cursor, step.CaughtUp
			}
			return slices.Compact(keys), cursor
		}
		s.Put(0, "old", "v", stage.ByAll)
		s.Pass(time.Second)
		_, cursor := follow()

		s.drop(0)
		s.Put(0, "new", "v", stage.ByAll)
		s.Pass(time.Second)

		s.answers(s.do(2, http.MethodGet, bucket+"/changes", "", stage.Query("since="+cursor)), http.StatusGone)
		if keys, _ := follow(); !slices.Equal(keys, []string{"new"}) {
			s.t.Fatalf("a new reader gets %q", keys)
		}
	})
}
