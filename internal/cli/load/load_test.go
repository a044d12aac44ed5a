package load

import (
	"context"
	"errors"
	"math"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// A fake counts what it is asked for. answer gets the number of each request, from 0.
type fake struct {
	answer func(ctx context.Context, n int) error

	mu                sync.Mutex
	requests          int
	gets, puts, sizes map[string]int
}

func newFake(answer func(context.Context, int) error) *fake {
	return &fake{answer: answer, gets: map[string]int{}, puts: map[string]int{}, sizes: map[string]int{}}
}

func taking(d time.Duration) *fake {
	return newFake(func(context.Context, int) error {
		time.Sleep(d)
		return nil
	})
}

func (f *fake) serve(ctx context.Context, counts map[string]int, keys []string, values [][]byte) error {
	f.mu.Lock()
	n := f.requests
	f.requests++
	for _, key := range keys {
		counts[key]++
	}
	for i, value := range values {
		f.sizes[keys[i]] = len(value)
	}
	f.mu.Unlock()
	return f.answer(ctx, n)
}

func (f *fake) Get(ctx context.Context, _ int, keys []string) error {
	return f.serve(ctx, f.gets, keys, nil)
}

func (f *fake) Put(ctx context.Context, _ int, keys []string, values [][]byte) error {
	return f.serve(ctx, f.puts, keys, values)
}

// simulate runs a plan on a fake clock, so that its times are exact.
func simulate(t *testing.T, store Store, plan Plan) (report Report) {
	synctest.Test(t, func(t *testing.T) { report = Run(t.Context(), store, plan) })
	return report
}

// near allows for the histogram's three digits.
func near(got, want float64) bool { return math.Abs(got-want) <= want/500 }

func TestAClosedLoopSendsAsFastAsItIsAnswered(t *testing.T) {
	r := simulate(t, taking(30*time.Millisecond), Plan{Clients: 2, Keys: 9, Batch: 5, Duration: time.Second})
	if f := r.Puts; f.Requests != 2*34 || r.Seconds != 1.02 || !near(f.KeysPerSecond, 2*5/0.03) || !near(f.P50, 30) || !near(f.Max, 30) || r.Unsent != 0 {
		t.Errorf("got %+v", r)
	}
}

func TestAFixedRateCountsLatencyFromWhenARequestWasDue(t *testing.T) {
	stallsOnce := func() *fake {
		return newFake(func(_ context.Context, n int) error {
			if time.Sleep(time.Microsecond); n == 0 {
				time.Sleep(300 * time.Millisecond)
			}
			return nil
		})
	}
	// The requests due at 0, 10, ... 290 ms all wait until 300 ms.
	plan := Plan{Clients: 1, Keys: 1, Batch: 1, Rate: 100, Duration: time.Second}
	if r := simulate(t, stallsOnce(), plan); r.Puts.Requests != 100 || r.Unsent != 0 || r.Puts.P50 > 1 || !near(r.Puts.P90, 200) || !near(r.Puts.Max, 300) {
		t.Errorf("with one client: %+v", r)
	}
	plan.Clients = 2
	if r := simulate(t, stallsOnce(), plan); r.Puts.Requests != 100 || r.Puts.P99 > 1 || !near(r.Puts.Max, 300) {
		t.Errorf("with a client to spare: %+v", r)
	}
}

func TestARateThatCannotBeKeptLeavesRequestsUnsent(t *testing.T) {
	r := simulate(t, taking(30*time.Millisecond), Plan{Clients: 1, Keys: 1, Batch: 1, Rate: 100, Duration: time.Second})
	if r.Puts.Requests != 34 || r.Unsent != 66 || !near(r.Puts.Max, 1020-330) {
		t.Errorf("got %+v", r)
	}
}

func TestFailuresCountInLatencyButNotInThroughput(t *testing.T) {
	store := newFake(func(_ context.Context, n int) error {
		if n == 3 {
			time.Sleep(50 * time.Millisecond)
			return errors.New("first")
		}
		if n == 5 {
			return errors.New("second")
		}
		return nil
	})
	f := simulate(t, store, Plan{Clients: 1, Keys: 1, Batch: 1, Reads: 1, Rate: 10, Duration: time.Second}).Gets
	if f.Requests != 10 || f.Failed != 2 || f.FirstError != "first" || f.KeysPerSecond != 8 || !near(f.Max, 50) {
		t.Errorf("got %+v", f)
	}
}

func TestARunEndsThoughAStoreNeverAnswers(t *testing.T) {
	store := newFake(func(ctx context.Context, _ int) error {
		<-ctx.Done()
		return ctx.Err()
	})
	r := simulate(t, store, Plan{Clients: 3, Keys: 1, Batch: 1, Duration: time.Second})
	if r.Puts.Failed != 3 || r.Seconds != (time.Second+lastAnswers).Seconds() {
		t.Errorf("got %+v", r)
	}
}

func TestAStoppedRunLetsItsRequestsFinish(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stop, cancel := context.WithTimeout(t.Context(), 1500*time.Millisecond)
		defer cancel()
		store := newFake(func(ctx context.Context, _ int) error {
			time.Sleep(time.Second)
			return ctx.Err()
		})
		if r := Run(stop, store, Plan{Clients: 1, Keys: 1, Batch: 1, Rate: 1, Duration: time.Hour}); r.Puts.Requests != 2 || r.Puts.Failed != 0 || r.Unsent != 0 {
			t.Errorf("got %+v", r)
		}
	})
}

// Each bound is more than ten standard deviations from what is expected.
func TestTheMixAndTheKeysFollowThePlan(t *testing.T) {
	for zipf, first := range map[bool][2]int{false: {70, 380}, true: {3800, 5200}} {
		store := taking(0)
		r := simulate(t, store, Plan{Clients: 4, Keys: 100, Batch: 10, Reads: 0.75, Zipf: zipf, Rate: 3000, Duration: time.Second})
		share := float64(store.gets["key-0"]) * 2250 / float64(r.Gets.Requests)
		if r.Gets.Requests < 2000 || r.Puts.Requests < 500 || len(store.gets) != 100 || int(share) < first[0] || int(share) > first[1] {
			t.Errorf("zipf %v: %d gets and %d puts of %d keys, the first %.0f times", zipf, r.Gets.Requests, r.Puts.Requests, len(store.gets), share)
		}
	}
	one := taking(0)
	if simulate(t, one, Plan{Clients: 1, Keys: 1, Batch: 1, Zipf: true, Rate: 10, Duration: time.Second}); one.puts["key-0"] != 10 {
		t.Errorf("with one key: %v", one.puts)
	}
}

func TestFillWritesEachKeyOnce(t *testing.T) {
	store, plan := taking(0), Plan{Clients: 3, Keys: 50, ValueBytes: 9, Batch: 7}
	if err := Fill(t.Context(), store, plan, 10); err != nil || len(store.puts) != 40 {
		t.Fatalf("%d keys, %v", len(store.puts), err)
	}
	for n := 10; n < 50; n++ {
		if key := keyName(n); store.puts[key] != 1 || store.sizes[key] != 9 {
			t.Errorf("%s was written %d times, with %d bytes", key, store.puts[key], store.sizes[key])
		}
	}
	full := errors.New("full")
	if err := Fill(t.Context(), newFake(func(context.Context, int) error { return full }), plan, 0); !errors.Is(err, full) {
		t.Errorf("a failure gave %v", err)
	}
}
