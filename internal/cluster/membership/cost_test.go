package membership

import (
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"testing"

	"github.com/kvd/kvd/internal/base/codec"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/storage/meta"
)

// withBuckets returns state with so many buckets, and as many tokens. It writes them
// into the stored form, which is far quicker than an epoch for each.
func withBuckets(state *ring.State, n int) *ring.State {
	var fields map[string]any
	if err := codec.Decode(must(state.MarshalBinary()), &fields); err != nil {
		panic(err)
	}
	var scopes []map[string]any
	var tokens [][2]string
	for i := range n {
		scopes = append(scopes, map[string]any{"bucket": fmt.Sprint("bucket-", i), "props": [][2]string{{"c", "v"}}})
		tokens = append(tokens, [2]string{fmt.Sprintf("%064d", i), fmt.Sprintf(`{"name":"t%d"}`, i)})
	}
	fields["scopes"], fields["tokens"] = scopes, tokens
	large := new(ring.State)
	large = must(large, large.UnmarshalBinary(codec.Append(nil, fields)))
	if len(large.Scopes()) != n || large.TokensNamed(fmt.Sprint("t", n-1)) == nil {
		panic("the stored form has changed")
	}
	return large
}

// nthChange has each kind of change, as a function of a number that makes it new.
var nthChange = map[string]func(*ring.State, int) (*ring.State, error){
	"properties": func(s *ring.State, n int) (*ring.State, error) {
		return s.WithProps(ring.Scope{Bucket: fmt.Sprint("bucket-", n%100)}, map[string]string{"c": strconv.Itoa(n)})
	},
	"token": func(s *ring.State, n int) (*ring.State, error) {
		return s.WithToken(fmt.Sprintf("%064d", n%100), fmt.Sprintf(`{"name":"u%d"}`, n))
	},
	"sweep": func(s *ring.State, n int) (*ring.State, error) { return s.WithSweep(s.Swept(), int64(n+1), 0) },
	"member": func(s *ring.State, n int) (*ring.State, error) {
		return s.Update(ring.Member{ID: 1, Name: fmt.Sprint("n", n), Weight: 1})
	},
}

// change returns once every voter has stored the change.
func (e *electorate) change(kind string, n int) {
	ctx := e.t.Context()
	next := must(e.voters[0].Propose(ctx, func(s *ring.State) (*ring.State, error) { return nthChange[kind](s, n) }))
	for _, c := range e.voters {
		must(c.Await(ctx, func(s *ring.State) bool { return s.Epoch() >= next.Epoch() }))
	}
}

// totals returns the bytes that all voters have allocated, have been sent, and have added to their logs.
func (e *electorate) totals() [3]int {
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	logged := 0
	for _, c := range e.voters {
		logged -= must(meta.Load[logHead](c.cfg.DB, meta.StateLog)).Room
	}
	return [3]int{int(memory.TotalAlloc), int(e.received.Load()), logged}
}

// medianCosts takes medians because Badger allocates in the background, and a busy machine repeats messages.
func medianCosts(t *testing.T, buckets int) map[string][3]int {
	const changes = 9
	e, medians := startElectorate(t, withBuckets(threeVoters(), buckets)), map[string][3]int{}
	for kind := range nthChange {
		var costs [3][]int
		for n := range changes {
			before := e.totals()
			e.change(kind, n)
			for i, after := range e.totals() {
				costs[i] = append(costs[i], after-before[i])
			}
		}
		var median [3]int
		for i := range costs {
			median[i] = slices.Sorted(slices.Values(costs[i]))[changes/2]
		}
		medians[kind] = median
	}
	return medians
}

func TestAChangeCostsWhatItChanges(t *testing.T) {
	few, many := medianCosts(t, 100), medianCosts(t, 50_000)
	for kind := range nthChange {
		for i, what := range []string{"allocated", "sent", "logged"} {
			t.Logf("%s: %d bytes %s among 100 buckets, and %d among 50,000", kind, few[kind][i], what, many[kind][i])
			// A path through a tree is about twice as long among 500 times the entries.
			if many[kind][i] <= 0 || many[kind][i] > 3*few[kind][i] {
				t.Errorf("%s: the bytes %s grow with the buckets", kind, what)
			}
		}
	}
}

// BenchmarkChange measures a change from its proposal until three voters have it on their disks.
func BenchmarkChange(b *testing.B) {
	for _, buckets := range []int{100, 4400, 50_000} {
		state := withBuckets(threeVoters(), buckets)
		for _, kind := range []string{"properties", "token"} {
			b.Run(fmt.Sprintf("%s/buckets=%d", kind, buckets), func(b *testing.B) {
				e := startElectorate(b, state)
				b.ReportAllocs()
				for n := 0; b.Loop(); n++ {
					e.change(kind, n)
				}
			})
		}
	}
}
