package watch

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/kvd/kvd/client"
)

// A watcher takes a watch one step at a time.
type watcher struct {
	*cluster
	next func() (client.Changes, error, bool)
	last client.Changes
}

func (c *cluster) watch(ctx context.Context, through *client.Client, bucket client.Bucket, options client.WatchOptions) *watcher {
	next, stop := iter.Pull2(through.Watch(ctx, bucket, options))
	c.t.Cleanup(stop)
	return &watcher{cluster: c, next: next}
}

func (w *watcher) step() client.Changes {
	w.t.Helper()
	changes, err, more := w.next()
	if err != nil || !more || changes.Cursor == "" {
		w.t.Fatalf("the watch yields %+v, %v, %t", changes, err, more)
	}
	w.last = changes
	return changes
}

func (w *watcher) await(key string) client.Event {
	w.t.Helper()
	for range 10 {
		events := w.step().Events
		if i := slices.IndexFunc(events, func(e client.Event) bool { return e.Key.Name == key }); i >= 0 {
			return events[i]
		}
	}
	w.t.Fatalf("%q has no event", key)
	return client.Event{}
}

func (w *watcher) failure() error {
	w.t.Helper()
	for range 10 {
		if _, err, _ := w.next(); err != nil {
			return err
		}
	}
	w.t.Fatal("the watch does not fail")
	return nil
}

// end returns the error with which the watch must now end.
func (w *watcher) end() error {
	w.t.Helper()
	err := w.failure()
	if _, _, more := w.next(); more || errors.Is(err, client.ErrStalled) {
		w.t.Fatalf("the watch goes on after %v", err)
	}
	return err
}

// eachClient runs a test over HTTP, and inside a node's process.
func eachClient(t *testing.T, test func(c *cluster, through *client.Client)) {
	t.Run("http", func(t *testing.T) { simulate(t, 1, func(c *cluster) { test(c, c.store) }) })
	t.Run("embedded", func(t *testing.T) { simulate(t, 1, func(c *cluster) { test(c, c.embedded()) }) })
}

func TestAnEventIsWhatGetAndFetchReturn(t *testing.T) {
	eachClient(t, func(c *cluster, through *client.Client) {
		ctx := c.t.Context()
		siblings, set := c.fillTypes()
		for _, key := range []client.Key{siblings, set} {
			var want client.Event
			var err error
			want.Object, err = through.Get(ctx, key)
			c.check(err)
			if key == set {
				want.Data, err = through.Fetch(ctx, key)
				c.check(err)
				want.Data.Context = ""
			}
			var w *watcher
			for range 2 {
				w = c.watch(ctx, through, key.Bucket, client.WatchOptions{})
				got := w.await(key.Name)
				if !reflect.DeepEqual(got, want) || got.Deleted() {
					c.t.Fatalf("the event is %+v\nwant %+v", got, want)
				}
				clear(got.Values[0].Data) // which must not reach the node
			}
			c.check(through.Delete(ctx, key))
			if got := w.await(key.Name); !got.Deleted() || got.Data.Type != "" {
				c.t.Errorf("the event of a delete is %+v", got)
			}
		}
	})
}

func TestAWatchTellsHowFarItHasGot(t *testing.T) {
	eachClient(t, func(c *cluster, through *client.Client) {
		for _, key := range []string{"a1", "a2", "a3", "a4", "z"} {
			c.put(key, "v")
		}
		time.Sleep(time.Second)
		began, keys := time.Now(), map[string]bool{}
		w := c.watch(c.t.Context(), through, b, client.WatchOptions{Prefix: "a", PageSize: 2, Heartbeat: 90 * time.Second})
		for !w.last.CaughtUp {
			for _, e := range w.step().Events {
				keys[e.Key.Name] = true
			}
			if len(w.last.Events) > 2 || time.Since(began) > time.Second {
				c.t.Fatalf("after %v the watch yields %+v", time.Since(began), w.last)
			}
		}
		if len(keys) != 4 || keys["z"] || w.last.AsOf.Before(began.Add(-time.Second)) {
			c.t.Errorf("the watch has caught up with %v, as of %v", keys, w.last.AsOf)
		}
		began = time.Now()
		if idle := w.step(); len(idle.Events) > 0 || time.Since(began).Round(time.Second) != 90*time.Second || time.Since(idle.AsOf) > time.Second {
			c.t.Errorf("after %v an idle watch yields %+v", time.Since(began), idle)
		}

		now := c.watch(c.t.Context(), through, b, client.WatchOptions{Since: client.SinceNow})
		if began = time.Now(); len(now.step().Events) > 0 || time.Since(began) > time.Second {
			c.t.Errorf("after %v a watch from now begins with %+v", time.Since(began), now.last)
		}
		c.put("new", "v")
		if events := c.watch(c.t.Context(), through, b, client.WatchOptions{Since: now.last.Cursor}).step().Events; len(events) != 1 || events[0].Key != b.Key("new") {
			c.t.Errorf("a watch from that cursor begins with %+v", events)
		}
	})
}

func TestWhatEndsAWatch(t *testing.T) {
	eachClient(t, func(c *cluster, through *client.Client) {
		for _, bad := range []client.WatchOptions{{Since: "nonsense"}, {PageSize: -1}, {Heartbeat: -1}, {Heartbeat: time.Hour}} {
			if err := c.watch(c.t.Context(), through, b, bad).end(); errors.Is(err, client.ErrGone) {
				c.t.Errorf("%+v gives %v", bad, err)
			}
		}
		_ = c.watch(c.t.Context(), through, client.Bucket{}, client.WatchOptions{}).end()

		ctx, cancel := context.WithTimeout(c.t.Context(), 5*time.Second)
		defer cancel()
		if began, err := time.Now(), c.watch(ctx, through, b, client.WatchOptions{}).end(); !errors.Is(err, context.DeadlineExceeded) || time.Since(began) != 5*time.Second {
			c.t.Errorf("after %v, a deadline of 5 s gives %v", time.Since(began), err)
		}

		w := c.watch(c.t.Context(), through, b, client.WatchOptions{})
		w.step()
		c.restartFeed()
		if err := w.end(); !errors.Is(err, client.ErrGone) || errors.Is(err, client.ErrLostWrites) {
			c.t.Errorf("a cursor of an earlier feed gives %v", err)
		}
	})
}

func TestAWatchTellsOfLostWrites(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		restore := c.Snapshot(0)
		c.put("lost", "v")
		cursor := c.watch(c.t.Context(), c.store, b, client.WatchOptions{}).step().Cursor
		restore()
		for _, through := range []*client.Client{c.store, c.embedded()} {
			if err := c.watch(c.t.Context(), through, b, client.WatchOptions{Since: cursor}).end(); !errors.Is(err, client.ErrGone) || !errors.Is(err, client.ErrLostWrites) {
				c.t.Errorf("a cursor from after the copy gives %v", err)
			}
		}
	})
}

func TestAnEmbeddedWatchEndsWithItsNode(t *testing.T) {
	for name, stop := range map[string]func(*cluster){
		"stop": func(c *cluster) { _ = c.Machine(0).Node().Close() }, "crash": func(c *cluster) { c.Crash(0) },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 1, func(c *cluster) {
				began, w := time.Now(), c.watch(c.t.Context(), c.embedded(), b, client.WatchOptions{})
				time.AfterFunc(time.Second, func() { stop(c) })
				if err := w.end(); time.Since(began) > 6*time.Second {
					c.t.Errorf("only after %v does the watch end with %v", time.Since(began), err)
				}
			})
		})
	}
}

func TestAWatchGoesOnThroughAnotherNode(t *testing.T) {
	for name, fault := range map[string]struct {
		begin, end func(c *cluster, i int)
		within     time.Duration
	}{
		"crash":  {func(c *cluster, i int) { c.Crash(i) }, func(c *cluster, i int) { c.Start(i) }, 2 * time.Second},
		"stop":   {func(c *cluster, i int) { _ = c.Machine(i).Node().Close() }, func(c *cluster, i int) { c.Start(i) }, 2 * time.Second},
		"freeze": {func(c *cluster, i int) { c.Net.Freeze(c.Machine(i).Name) }, func(c *cluster, i int) { c.Net.Thaw(c.Machine(i).Name) }, 22 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 3, func(c *cluster) {
				type arrival struct {
					key string
					err error
				}
				arrivals, through := make(chan arrival, 100), c.connect(c.URLs()...)
				go func() {
					for changes, err := range through.Watch(c.t.Context(), b, client.WatchOptions{}) {
						if err != nil {
							arrivals <- arrival{err: err}
						}
						for _, e := range changes.Events {
							arrivals <- arrival{key: e.Key.Name}
						}
					}
				}()
				for i := range 3 { // one of them is the node at which the watch waits
					time.Sleep(6 * time.Second)
					fault.begin(c, i)
					key := fmt.Sprint(i)
					c.put(key, "v")
					for got, late := (arrival{}), time.After(fault.within); got.key != key; {
						select {
						case got = <-arrivals:
							c.check(got.err)
						case <-late:
							c.t.Fatalf("with node %d away, no event has come within %v", i, fault.within)
						}
					}
					fault.end(c, i)
				}
			})
		})
	}
}

func TestAStalledWatchSaysSoAndGoesOn(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		w := c.watch(c.t.Context(), c.store, b, client.WatchOptions{Since: client.SinceNow})
		w.step()
		c.put("missed", "v")
		c.Crash(0)
		for range 2 {
			if began, err := time.Now(), w.failure(); !errors.Is(err, client.ErrStalled) || time.Since(began).Truncate(2*time.Second) != 30*time.Second {
				c.t.Fatalf("after %v without a node, the watch yields %v", time.Since(began), err)
			}
		}
		c.Start(0)
		w.await("missed")
	})
}
