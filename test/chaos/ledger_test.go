//go:build unix

package chaos

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/test/internal/workload"
)

const ledgerClients = 16

// A ledger writes each key once, and remembers what the cluster has acknowledged.
type ledger struct {
	t          *testing.T
	valueBytes int
	// pause is how long each client of a load rests between writes.
	pause time.Duration
	last  atomic.Int64

	mu sync.Mutex
	// live says for each acknowledged key whether it should exist.
	live map[int]bool
}

func newLedger(t *testing.T) *ledger { return &ledger{t: t, valueBytes: 100, live: map[int]bool{}} }

func ledgerKey(i int) workload.Key { return workload.Key{Bucket: "ledger", Name: fmt.Sprint("k", i)} }

func (l *ledger) value(i int) string {
	name := fmt.Sprint(i, " ")
	return name + strings.Repeat("v", l.valueBytes-len(name))
}

// keys returns, in order, those that should exist, or those that were deleted.
func (l *ledger) keys(live bool) []int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(l.live)), func(i int) bool { return l.live[i] != live })
}

func (l *ledger) note(i int, live bool, r workload.Response, err error) error {
	if err != nil || !r.OK() {
		return errors.Join(fmt.Errorf("writing key %d: %v", i, r), err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.live[i] = live
	return nil
}

func (l *ledger) putNext(through []*node, query string) error {
	i := int(l.last.Add(1))
	r, err := through[i%len(through)].Put(context.Background(), ledgerKey(i), l.value(i), with(query))
	return l.note(i, true, r, err)
}

func (l *ledger) each(keys []int, do func(int) error) {
	l.t.Helper()
	clients, ctx := errgroup.WithContext(l.t.Context())
	clients.SetLimit(ledgerClients)
	for _, i := range keys {
		if ctx.Err() == nil {
			clients.Go(func() error { return do(i) })
		}
	}
	must(l.t, clients.Wait())
}

// put writes that many new keys, and none may fail.
func (l *ledger) put(count int, through ...*node) {
	l.t.Helper()
	l.each(make([]int, count), func(int) error { return l.putNext(through, "w=quorum") })
}

// remove deletes that many of the oldest keys, and none may fail.
func (l *ledger) remove(count int, through ...*node) {
	l.t.Helper()
	l.each(l.keys(true)[:count], func(i int) error {
		r, err := through[i%len(through)].Delete(l.t.Context(), ledgerKey(i), with("w=quorum"))
		return l.note(i, false, r, err)
	})
}

// load returns once clients have written that many keys. They go on, each until
// its first failure or until stop, which returns the failures.
func (l *ledger) load(count int, query string, through ...*node) (stop func() error) {
	l.t.Helper()
	var clients sync.WaitGroup
	ctx, cancel := context.WithCancel(l.t.Context())
	failures, goal := make([]error, ledgerClients/2), len(l.keys(true))+count
	for id := range failures {
		clients.Go(func() {
			for ctx.Err() == nil && failures[id] == nil {
				failures[id] = l.putNext(through, query)
				time.Sleep(l.pause)
			}
		})
	}
	stop = func() error {
		cancel()
		clients.Wait()
		return errors.Join(failures...)
	}
	l.t.Cleanup(func() { _ = stop() })
	eventually(l.t, func() error { return unless(len(l.keys(true)) >= goal, "the clients have not written %d keys", count) })
	return stop
}

// wantRead reads every acknowledged key, and finds each as it was left.
func (l *ledger) wantRead(query string, through ...*node) {
	l.t.Helper()
	for live, status := range map[bool]int{true: http.StatusOK, false: http.StatusNotFound} {
		l.each(l.keys(live), func(i int) error {
			n := through[i%len(through)]
			r, err := n.Get(l.t.Context(), ledgerKey(i), with(query))
			return errors.Join(err, unless(r.Status == status && (!live || r.Body == l.value(i)), "key %d through %s: %v, want %d", i, n.name, r, status))
		})
	}
}

// wantCopies finds every acknowledged key on that many owners, without a read that would repair it.
func (l *ledger) wantCopies(copies int, through *node) {
	l.t.Helper()
	for live, state := range map[bool]string{true: "value", false: "deleted"} {
		l.each(l.keys(live), func(i int) error {
			found, err := through.Inspect(l.t.Context(), ledgerKey(i))
			wrong := func(c admin.Copy) bool { return c.State != state || live && c.Siblings[0].Bytes != l.valueBytes }
			return errors.Join(err, unless(len(found.Copies) == copies && !slices.ContainsFunc(found.Copies, wrong), "key %d: %+v", i, found))
		})
	}
}

// awaitHeld waits until the members count that many copies of each key and
// tombstone, and no hint. No write may have failed.
func (l *ledger) awaitHeld(copies int, members ...*node) {
	l.t.Helper()
	want := [3]int64{int64(copies * len(l.keys(true))), int64(copies * len(l.keys(false))), 0}
	eventually(l.t, func() error {
		var held [3]int64
		for _, n := range members {
			s := n.status()
			held = [3]int64{held[0] + s.Keys, held[1] + s.Tombstones, held[2] + s.Hints}
		}
		return unless(held == want, "the members hold %v keys, tombstones and hints, want %v", held, want)
	})
}
