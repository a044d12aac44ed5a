package requests

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/internal/node"
	"github.com/kvd/kvd/test/internal/rig"
	"github.com/kvd/kvd/test/internal/stage"
	"github.com/kvd/kvd/test/internal/workload"
)

// race runs clients at once, spread over the nodes.
func (s *script) race(clients int, run func(i int, c workload.Client)) {
	var racers sync.WaitGroup
	for i := range clients {
		c := s.Client(s.Running()[i%len(s.Running())])
		racers.Go(func() { run(i, c) })
	}
	racers.Wait()
}

func TestEachNameHasOneWinner(t *testing.T) {
	setup{nodes: 4}.playInBothModes(t, func(s *script) {
		s.SlowDisks(time.Millisecond)
		for name := range 20 {
			s.key.Name = fmt.Sprint("name-", name)
			statuses := make([]int, 10)
			s.race(len(statuses), func(i int, c workload.Client) {
				r, _ := c.Put(s.t.Context(), s.key, strconv.Itoa(i), ifAbsent()) // no answer is status 0
				statuses[i] = r.Status
			})
			var winners []string
			for i, status := range statuses {
				s.require(status == http.StatusNoContent || status == http.StatusPreconditionFailed, "the statuses are %v", statuses)
				if status == http.StatusNoContent {
					winners = append(winners, strconv.Itoa(i))
				}
			}
			s.require(len(winners) == 1, "the statuses are %v", statuses)
			s.shows(ownerB, "r=all", winners...)
		}
	})
}

func TestNoIncrementIsLost(t *testing.T) {
	setup{nodes: 4}.playInBothModes(t, func(s *script) {
		s.SlowDisks(time.Millisecond)
		s.put(ownerA, "0", options{})
		var failures atomic.Int64
		s.race(8, func(_ int, c workload.Client) {
			for done := 0; done < 10 && failures.Load() == 0; {
				read, _ := c.Get(s.t.Context(), s.key, options{}) // no answer is status 0
				n, _ := strconv.Atoi(read.Body)
				switch r, _ := c.Put(s.t.Context(), s.key, strconv.Itoa(n+1), ifStill(read)); {
				case r.OK():
					done++
				case r.Status != http.StatusPreconditionFailed:
					failures.Add(1)
				}
			}
		})
		s.require(failures.Load() == 0, "%d writes failed", failures.Load())
		context := s.shows(ownerC, "", "80").Context
		s.require(len(context) < 100, "80 writes have made a context of %d bytes", len(context))
	})
}

func TestAConditionalWriteReplacesItsContextOrElseWhatItJudged(t *testing.T) {
	setup{nodes: 3, mode: siblings}.play(t, func(s *script) {
		s.put(ownerA, "one", options{})
		first := s.shows(ownerA, "", "one")
		s.put(ownerB, "two", options{})

		partial := ifStill(s.shows(ownerA, "", "one", "two"))
		partial.Context = first.Context
		s.put(ownerC, "three", partial)
		s.put(ownerC, "four", ifStill(s.shows(ownerA, "", "two", "three")))

		s.delete(ownerB, ifStill(s.shows(ownerA, "", "four")))
		s.shows(ownerA, "r=all")
		s.failed(s.start(func(ctx context.Context) (response, error) {
			return s.Client(ownerA).Delete(ctx, s.key, ifAbsent())
		})(), http.StatusNotFound, workload.NotApplied)
	})
}

// The conditional write's dot is its ballot, and so comes before that of a sibling which it keeps.
func TestAConditionalWriteAndASiblingMintedDuringItsBallotAreBothKept(t *testing.T) {
	setup{nodes: 3, mode: siblings}.play(t, func(s *script) {
		s.put(ownerA, "old", options{Query: "w=all"})
		read := s.shows(ownerA, "", "old")
		asking := s.Hold(prepares)
		finish := s.startPut(ownerA, "swapped", options{Context: read.Context, Header: http.Header{"If-Match": {"*"}}})
		s.caught(asking)
		s.Pass(time.Millisecond)
		s.put(ownerB, "plain", options{Query: "w=all"})

		asking.Release()

		s.succeeded(finish())
		s.shows(ownerC, "r=all", "plain", "swapped")
	})
}

func TestAConditionalWriteKeepsToTheLimitOnSiblings(t *testing.T) {
	setup{nodes: 3, mode: siblings, settings: func(n *node.Settings) { n.MaxSiblings = 2 }}.play(t, func(s *script) {
		s.put(ownerA, "gone", options{})
		stale := s.shows(ownerA, "", "gone").Context
		s.put(ownerA, "one", options{Context: stale})
		s.put(ownerA, "two", options{})
		read := s.shows(ownerA, "", "one", "two")

		adding := ifStill(read)
		adding.Context = stale
		s.failed(s.tryPut(ownerB, "three", adding), http.StatusConflict, workload.NotApplied)

		s.put(ownerB, "resolved", ifStill(read))
		s.shows(ownerC, "r=all", "resolved")
	})
}

func TestARefusalChangesNoVersion(t *testing.T) {
	setup{nodes: 3}.playInBothModes(t, func(s *script) {
		s.put(ownerA, "one", ifAbsent())
		unchanged := options{Header: http.Header{"X-Riak-If-Not-Modified": {s.shows(ownerA, "", "one").Context}}}
		s.refused(s.tryPut(ownerB, "refused", ifAbsent()))

		s.put(ownerC, "two", unchanged)

		s.failed(s.tryPut(ownerC, "three", unchanged), http.StatusConflict, workload.NotApplied)
	})
}

func TestAConditionalWriteIsDatedByWhenItWasMade(t *testing.T) {
	setup{nodes: 3, mode: lastWriteWins}.play(t, func(s *script) {
		s.put(ownerA, "old", options{})
		old := s.shows(ownerA, "", "old")
		s.Pass(20 * time.Second)
		now := time.Now().UTC().Format(http.TimeFormat)

		s.put(ownerB, "new", ifStill(old))

		modified := s.shows(ownerC, "", "new").Header.Get("Last-Modified")
		s.require(modified == now, "Last-Modified is %s, want %s", modified, now)
		s.refused(s.tryPut(ownerC, "stale", options{Header: http.Header{"If-Unmodified-Since": {old.Header.Get("Last-Modified")}}}))
		s.put(ownerC, "newer", options{Header: http.Header{"If-Unmodified-Since": {modified}}})
	})
}

func TestAConditionNeedsAMajorityAndHonoursALargerQuorum(t *testing.T) {
	setup{nodes: 5, sloppy: true}.playInBothModes(t, func(s *script) {
		s.Crash(ownerC)
		all := ifAbsent()
		all.Query = "pw=all"
		s.failed(s.tryPut(outsider, "one", all), http.StatusServiceUnavailable, workload.Unknown)
		next := ifStill(s.shows(outsider, "", "one"))

		s.Crash(ownerB)
		s.Until("both seem down", func() bool { return s.SeemDown(outsider, ownerB, ownerC) })
		next.Query = "r=1&w=1"
		s.failed(s.tryPut(outsider, "two", next), http.StatusServiceUnavailable, workload.NotApplied)
	})
}

func TestAFrozenOwnerDelaysAConditionalWriteOnlyBriefly(t *testing.T) {
	for _, frozen := range firstOwners {
		setup{nodes: 4, mode: lastWriteWins}.play(t, func(s *script) {
			last := s.put(outsider, "first", ifAbsent())
			s.Net.Freeze(stage.Name(frozen))
			for _, via := range []int{outsider, (frozen + 1) % 3, (frozen + 2) % 3} {
				start := time.Now()
				last = s.put(via, "next", ifStill(last))
				s.require(time.Since(start) <= 100*time.Millisecond, "with n%d frozen, a write through n%d took %s", frozen, via, time.Since(start))
			}
		})
	}
}

func TestLargeValuesCanBeSwapped(t *testing.T) {
	setup{nodes: 4, mode: lastWriteWins}.play(t, func(s *script) {
		large := strings.Repeat("x", 1<<20)
		first := s.put(outsider, large+"1", ifAbsent())
		s.refused(s.tryPut(ownerA, large+"2", ifAbsent()))
		s.put(ownerB, large+"3", ifStill(first))
		s.shows(ownerC, "r=all", large+"3")
	})
}

func TestALeaseHasOneSuccessorThoughClocksDisagree(t *testing.T) {
	setup{nodes: 4}.playInBothModes(t, func(s *script) {
		lease := ifAbsent()
		lease.Header.Set("X-Kvd-TTL", "10")
		first := s.put(ownerA, "first", lease)
		s.refused(s.tryPut(ownerB, "early", lease))
		s.Pass(8 * time.Second)

		// Owner C draws its ballot while the lease holds, and owner A when it has expired by its fast clock.
		slowPrepares := s.Hold(prepares.From(ownerC))
		slow := s.startAt(ownerC, "slow", lease)
		s.Machine(ownerA).Skew.Store(int64(3 * time.Second))
		fast := s.tryAt(ownerA, "fast", lease)
		slowPrepares.Release()

		s.refused(slow.finish())
		s.require(s.fence(fast) > s.fence(first), "the fence went from %d to %d", s.fence(first), s.fence(fast))
		s.shows(ownerB, "r=all", "fast")
	})
}

func TestABatchTakesConditions(t *testing.T) {
	setup{nodes: 3}.playInBothModes(t, func(s *script) {
		batch := func(ops ...string) []api.Result {
			body := `{"ops":[{"bucket":"b","key":"k",` + strings.Join(ops, `},{"bucket":"b","key":"k",`) + `}]}`
			r, err := s.Client(ownerA).Do(s.t.Context(), http.MethodPost, "/batch", body, options{Header: http.Header{"Content-Type": {"application/json"}}})
			var out api.BatchResults
			s.require(err == nil && json.Unmarshal([]byte(r.Body), &out) == nil, "got %s, %v", r, err)
			return out.Results
		}
		statuses := func(results []api.Result) (text string) {
			for _, r := range results {
				text += fmt.Sprint(" ", r.Status)
			}
			return text[1:]
		}
		const put = `"op":"put","content":{"value":"v"},`
		first := batch(put+`"if_absent":true`, put+`"if_absent":true`, put+`"if_match":""`, `"op":"get"`, `"op":"get","if_absent":true`)
		s.require(statuses(first) == "204 412 412 200 400" && first[0].ETag != "" && first[3].ETag == first[0].ETag, "got %+v", first)

		match := fmt.Sprintf(`"if_match":%q`, first[0].ETag)
		second := batch(put+match, `"op":"delete",`+match, `"op":"delete","if_match":"*"`, `"op":"get"`)
		s.require(statuses(second) == "204 412 204 404", "got %+v", second)
		s.require(first[0].Fence > 0 && second[0].Fence > first[0].Fence && second[1].Fence == 0 && second[2].Fence > second[0].Fence, "got %+v and %+v", first, second)
	})
}

// Otherwise the client that is first in line would have every ballot to itself.
func TestARefusedClientThatReturnsAtOnceSharesTheNextBallot(t *testing.T) {
	setup{nodes: 4, mode: lastWriteWins}.play(t, func(s *script) {
		current := ifStill(s.put(outsider, "first", ifAbsent()))
		slow := s.Hold(prepares)
		stale := s.startPut(outsider, "stale", ifAbsent())
		queued := s.startPut(outsider, "queued", current)
		s.Pass(10 * time.Millisecond)
		slow.Release()
		ballots := s.Watch(prepares)
		s.refused(stale())
		s.Pass(5 * time.Millisecond)

		returned, rival := s.tryPut(outsider, "returned", current), queued()

		next := s.caught(ballots).Body.(*wire.PrepareKey)
		s.require(len(next.Requests) == 2, "the proposer did not wait: its next ballot was for %d of the 2 writes", len(next.Requests))
		s.require(returned.OK() != rival.OK(), "the writes got %s and %s, want one winner", returned, rival)
	})
}

func TestNoClientOfAContendedKeyStarves(t *testing.T) {
	setup{nodes: 3, mode: lastWriteWins}.play(t, func(s *script) {
		s.put(ownerA, "0", options{})
		s.SlowDisks(time.Millisecond)
		s.Intercept(func(m rig.Message) bool {
			time.AfterFunc(100*time.Microsecond, m.Deliver)
			return true
		})
		// Lots are drawn among rivals, so the run is long enough for bad luck to even out.
		const clients, swaps = 6, 360
		wins := make([]int, clients)
		var total atomic.Int64
		s.race(clients, func(i int, c workload.Client) {
			for total.Load() < swaps {
				read, _ := c.Get(s.t.Context(), s.key, options{}) // a failure leaves the client without a win
				if r, _ := c.Put(s.t.Context(), s.key, "next", ifStill(read)); r.OK() {
					wins[i]++
					total.Add(1)
				}
			}
		})
		s.require(slices.Min(wins) >= swaps/120, "a client starved: the wins are %v", wins)
	})
}
