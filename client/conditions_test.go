package client_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/test/kvdtest"
)

// race runs n functions at once, and returns their errors.
func race(n int, run func(i int) error) []error {
	errs := make([]error, n)
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() { errs[i] = run(i) })
	}
	all.Wait()
	return errs
}

// rivals returns n clients that share nothing. They are spread over three nodes, over HTTP and in process by turns.
func rivals(t *testing.T, cluster *kvdtest.Cluster, n int) (clients []*client.Client) {
	for i := range n {
		if i%2 == 0 {
			clients = append(clients, connect(t, client.Config{URLs: []string{cluster.URL(i % 3)}, RetryFor: patience}))
		} else {
			clients = append(clients, cluster.Client(i%3))
		}
	}
	return clients
}

// oneWinner returns the index of the only nil. All other errors must be of the given kind.
func oneWinner(t *testing.T, errs []error, lost error) int {
	t.Helper()
	winner := slices.Index(errs, nil)
	for i, err := range errs {
		if winner < 0 || i != winner && !errors.Is(err, lost) {
			t.Fatalf("want one success and otherwise %v, got %v", lost, errs)
		}
	}
	return winner
}

var errNegative = errors.New("it would go below zero")

func plus(delta int) func([]client.Value) (client.Value, error) {
	return func(values []client.Value) (_ client.Value, err error) {
		n := 0
		if len(values) > 0 {
			n, err = strconv.Atoi(string(values[0].Data))
		}
		if n+delta < 0 {
			err = errNegative
		}
		return text(strconv.Itoa(n + delta)), err
	}
}

func TestRacesOnThreeNodes(t *testing.T) {
	t.Parallel()
	cluster, shared := newCluster(t, 3)
	ctx, clients := t.Context(), rivals(t, cluster, 10)

	for mode, bucket := range map[string]client.Bucket{"last write wins": plain, "siblings": multi} {
		t.Run("each of 200 names has one winner, "+mode, func(t *testing.T) {
			for name := range 200 {
				key := bucket.Key(fmt.Sprint("name ", name))
				winner := oneWinner(t, race(len(clients), func(i int) error {
					_, err := clients[i].Create(ctx, key, text(strconv.Itoa(i)))
					return err
				}), client.ErrConflict)
				wantValues(t, shared, key, strconv.Itoa(winner))
			}
		})
	}

	for name, updaters := range map[string][]*client.Client{"one client": slices.Repeat([]*client.Client{shared}, 8), "eight clients": clients[:8]} {
		t.Run("400 increments through "+name, func(t *testing.T) {
			must(t, errors.Join(race(8, func(i int) (err error) {
				for range 50 {
					err = errors.Join(err, updaters[i].Update(ctx, plain.Key(name), plus(1)))
				}
				return err
			})...))
			wantValues(t, shared, plain.Key(name), "400")
		})
	}

	t.Run("a stock of 10 sells 10", func(t *testing.T) {
		key, sold := plain.Key("stock"), 0
		must(t, shared.Put(ctx, key, text("10")))
		for _, err := range race(100, func(i int) error { return clients[i%len(clients)].Update(ctx, key, plus(-1)) }) {
			if err == nil {
				sold++
			} else if !errors.Is(err, errNegative) {
				t.Error(err)
			}
		}
		if sold != 10 {
			t.Errorf("%d were sold", sold)
		}
		wantValues(t, shared, key, "0")
	})

	t.Run("150 updates in a sibling bucket all succeed", func(t *testing.T) { updateSiblingsAtOnce(t, clients) })

	t.Run("a lease has one successor, with a greater fence", func(t *testing.T) {
		key, value := plain.Key("lease"), client.Value{TTL: time.Hour}
		var last client.Written
		for range 5 {
			leases := make([]client.Written, len(clients))
			winner := oneWinner(t, race(len(clients), func(i int) (err error) {
				leases[i], err = clients[i].Create(ctx, key, value)
				return err
			}), client.ErrConflict)
			if leases[winner].Fence <= last.Fence {
				t.Fatalf("the fence %d follows %d", leases[winner].Fence, last.Fence)
			}
			_, lateRelease := shared.CompareAndDelete(ctx, key, last.ETag)
			last = leases[winner]
			cluster.Advance(2 * time.Hour)
			_, lateRenewal := shared.CompareAndSwap(ctx, key, last.ETag, value)
			if !errors.Is(lateRelease, client.ErrConflict) || !errors.Is(lateRenewal, client.ErrConflict) {
				t.Fatalf("a former holder's release gave %v, and its renewal %v", lateRelease, lateRenewal)
			}
		}
	})
}

// updateSiblingsAtOnce has 150 updates add an item each to a set, none writing until all have read. It returns how many started again.
func updateSiblingsAtOnce(t *testing.T, clients []*client.Client) int64 {
	const updates = 150
	ctx, key := t.Context(), multi.Key("set")
	var calls atomic.Int64
	var allHaveRead sync.WaitGroup
	allHaveRead.Add(updates)
	must(t, errors.Join(race(updates, func(i int) error {
		hasRead := sync.OnceFunc(allHaveRead.Done)
		defer hasRead()
		return clients[i%len(clients)].Update(ctx, key, func(siblings []client.Value) (client.Value, error) {
			calls.Add(1)
			hasRead()
			allHaveRead.Wait()
			return text(strings.Join(union(append(siblings, text(strconv.Itoa(i)))), " ")), nil
		})
	})...))
	found, err := clients[0].Get(ctx, key)
	if items := union(found.Values); err != nil || len(items) != updates {
		t.Errorf("the set has %d items (%v)", len(items), err)
	}
	return calls.Load() - updates
}

func union(values []client.Value) (words []string) {
	for _, v := range values {
		words = append(words, strings.Fields(string(v.Data))...)
	}
	slices.Sort(words)
	return slices.Compact(words)
}

func TestConditionsAndUpdate(t *testing.T) {
	t.Parallel()
	cluster, c := newCluster(t, 1)
	ctx, other := t.Context(), cluster.Client(0)

	t.Run("a batch has a verdict for each operation", func(t *testing.T) {
		key := plain.Key("batch")
		results := c.Batch(ctx, []client.Op{
			{Verb: client.OpPut, Key: key, Value: text("a"), IfAbsent: true},
			{Verb: client.OpPut, Key: key, Value: text("b"), IfAbsent: true},
			{Verb: client.OpPut, Key: key, Value: text("c"), IfMatch: new("")},
			{Verb: client.OpPut, Key: key, Value: text("d"), IfMatch: new("*"), IfAbsent: true},
			{Verb: client.OpDelete, Key: key, IfAbsent: true},
			{Verb: client.OpGet, Key: key, IfMatch: new("*")},
			{Verb: client.OpGet, Key: key},
		})
		for i, want := range []string{"", "already has a value", "another ETag", "cannot both hold", "only a put", "only a put", ""} {
			err := results[i].Err
			if (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) || errors.Is(err, client.ErrConflict) != (i == 1 || i == 2) {
				t.Errorf("operation %d gave %v, want %q", i, err, want)
			}
		}
		if written, read := results[0].Written, results[6].Object; written.Fence == 0 || written.ETag == "" || written.ETag != read.ETag {
			t.Errorf("wrote %+v, and read %+v", written, read)
		}
	})

	t.Run("an answer that is lost is asked for again", func(t *testing.T) {
		key, node := plain.Key("lost"), proxyTo(t, cluster.URL(0))
		var requests atomic.Int64
		// Between a try and its retry the key changes, so that a new judgment would differ from the first.
		between := []func() error{func() error { return other.Put(ctx, key, text("later")) }, func() error { return other.Delete(ctx, key) }}
		lossy := connect(t, client.Config{Patience: patience, URLs: []string{serve(t, func(w http.ResponseWriter, r *http.Request) {
			n := requests.Add(1)
			if n%2 == 0 {
				node.ServeHTTP(w, r)
				return
			}
			node.ServeHTTP(httptest.NewRecorder(), r)
			if err := between[n/2](); err != nil {
				t.Error(err)
			}
			w.WriteHeader(http.StatusBadGateway)
		})}})
		_, err := lossy.Create(ctx, key, text("winner"))
		must(t, err)
		wantValues(t, c, key, "later")
		_, err = lossy.Create(ctx, key, text("loser"))
		wantOutcome(t, err, client.ErrNotApplied)
		wantValues(t, c, key)
	})

	t.Run("update starts again after any other write", func(t *testing.T) {
		key := plain.Key("overtaken")
		meanwhile := []func() error{
			func() error { return other.Add(ctx, key, text("10")) },
			func() error { return other.Delete(ctx, key) },
			func() error { return c.Update(ctx, key, plus(20)) }, // which has to outwait its caller's turn
			func() error { return nil },
		}
		calls := 0
		must(t, c.Update(ctx, key, func(values []client.Value) (client.Value, error) {
			must(t, meanwhile[calls]())
			calls++
			return plus(1)(values)
		}))
		wantValues(t, c, key, "21")
	})

	t.Run("update goes by last_write_wins as well as allow_mult", func(t *testing.T) {
		key := client.Bucket{Name: "both"}.Key("k")
		must(t, c.SetProps(ctx, key.Bucket, client.Props{"allow_mult": true, "last_write_wins": true}))
		overtake := sync.OnceValue(func() error { return other.Add(ctx, key, text("10")) })
		must(t, c.Update(ctx, key, func(values []client.Value) (client.Value, error) {
			must(t, overtake())
			return plus(1)(values)
		}))
		wantValues(t, c, key, "11")
	})

	// Several owners that take writes at once can together pass the limit. A lone node cannot.
	t.Run("update starts again at the limit of 100 siblings", func(t *testing.T) {
		if updateSiblingsAtOnce(t, []*client.Client{c, other}) == 0 {
			t.Error("no update met the limit")
		}
	})

	t.Run("the updates of one client do not race", func(t *testing.T) {
		var calls atomic.Int64
		must(t, errors.Join(race(100, func(int) error {
			return c.Update(ctx, plain.Key("turns"), func(values []client.Value) (client.Value, error) {
				calls.Add(1)
				return plus(1)(values)
			})
		})...))
		// A race takes thousands. A few more than 100 mean only that some turn ran out.
		if calls.Load() > 200 {
			t.Errorf("100 updates took %d attempts", calls.Load())
		}
		wantValues(t, c, plain.Key("turns"), "100")
	})

	t.Run("an update that always loses ends with its context", func(t *testing.T) {
		key, calls := plain.Key("endless"), 0
		brief, cancel := context.WithCancel(ctx)
		defer cancel()
		err := c.Update(brief, key, func([]client.Value) (client.Value, error) {
			calls++
			if calls == 3 {
				cancel()
			}
			return text("mine"), other.Add(ctx, key, text("theirs"))
		})
		wantOutcome(t, err, client.ErrNotApplied)
		if !errors.Is(err, context.Canceled) {
			t.Error(err)
		}
		wantValues(t, c, key, "theirs")
	})
}

const (
	unmet = `{"status":412,"error":"it does not hold","outcome":"not-applied"}`
	stale = `{"status":200,"siblings":[{"content":{"value":"1"}}],"context":"c","etag":"e"}`
)

func TestOnlyAVerdictEndsTheDoubtAboutAConditionalWrite(t *testing.T) {
	for _, test := range []struct {
		replies []string
		want    error
	}{
		{[]string{dropped, timedOut, unmet}, client.ErrNotApplied},
		{[]string{dropped, conflict}, client.ErrNotApplied},
		{[]string{dropped, declined}, client.ErrUnknown},
		{[]string{dropped, forbidden}, client.ErrUnknown},
	} {
		c, _ := play(t, test.replies...)
		_, err := c.Create(t.Context(), plain.Key("k"), text("v"))
		wantOutcome(t, err, test.want)
		if errors.Is(err, client.ErrConflict) != slices.Contains(test.replies, unmet) {
			t.Errorf("%v gave %v", test.replies, err)
		}
	}
}

func TestPutStartsAgainOnlyWhereThatIsSafeAndMayHelp(t *testing.T) {
	fresh := strings.Replace(stale, `"c"`, `"d"`, 1)
	for name, test := range map[string]struct {
		replies []string
		want    error
	}{
		"the key changes":              {[]string{stale, conflict, fresh, conflict, stale, applied}, nil},
		"a try may have taken effect":  {[]string{stale, dropped, conflict}, client.ErrUnknown},
		"every read finds the same":    {slices.Repeat([]string{stale, conflict}, 3), client.ErrNotApplied},
		"the refusal has other causes": {[]string{stale, forbidden}, client.ErrNotApplied},
	} {
		t.Run(name, func(t *testing.T) {
			s := &script{replies: test.replies}
			url := serve(t, s.ServeHTTP)
			c := connect(t, client.Config{URLs: []string{url, url}, RetryFor: time.Nanosecond, Patience: patience})
			err := c.Put(t.Context(), multi.Key("k"), text("v"))
			if !errors.Is(err, test.want) || len(s.batches) != len(test.replies) {
				t.Errorf("got %v after %d requests, want %v after %d", err, len(s.batches), test.want, len(test.replies))
			}
		})
	}
}
