package feeds

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/test/internal/stage"
	"github.com/kvd/kvd/test/internal/workload"
)

const (
	sweepInterval = time.Second
	on            = `{"changes":true}`
)

var bucket = workload.Key{Bucket: "stage"}

// three is a cluster in which every node owns every key, and nothing is swept.
var three = stage.Config{Nodes: 3, SweepInterval: 24 * time.Hour}

// sweeping is one that forgets as soon as it may.
var sweeping = stage.Config{Nodes: 3, SweepInterval: sweepInterval, RetryWindow: time.Millisecond}

// A reader keeps a copy of the stage's bucket.
type reader struct {
	t      *testing.T
	s      *stage.Stage
	cursor string
	// values has each key's values, sorted and joined.
	values map[string]string
}

func setProps(t *testing.T, s *stage.Stage, props string) {
	t.Helper()
	if err := s.Client(s.Running()[0]).SetProps(t.Context(), bucket, props); err != nil {
		t.Fatal(err)
	}
	s.Pass(time.Millisecond)
}

// play runs a script with a reader that has caught up with an empty bucket.
func play(t *testing.T, cfg stage.Config, props string, script func(*testing.T, *stage.Stage, *reader)) {
	t.Helper()
	stage.Run(t, cfg, func(t *testing.T, s *stage.Stage) {
		setProps(t, s, props)
		r := newReader(t, s)
		r.expectEvents(0)
		script(t, s, r)
	})
}

func newReader(t *testing.T, s *stage.Stage) *reader {
	return &reader{t: t, s: s, values: map[string]string{}}
}

// try takes one step, from any goroutine, and returns its events as "key=values" or "-key".
func (r *reader) try(via int, query string) (events []string, caughtUp bool, err error) {
	answer, err := r.s.Client(via).Changes(r.t.Context(), bucket, r.cursor, query)
	if err != nil {
		return nil, false, err
	}
	r.cursor = answer.Cursor
	for _, c := range answer.Changes {
		if c.Deleted {
			delete(r.values, c.Key)
			events = append(events, "-"+c.Key)
			continue
		}
		r.values[c.Key] = strings.Join(slices.Sorted(slices.Values(c.Values())), ",")
		events = append(events, c.Key+"="+r.values[c.Key])
	}
	return events, answer.CaughtUp, nil
}

// catchUp returns the events until a step has none.
func (r *reader) catchUp(via int, query string) (all []string) {
	r.t.Helper()
	r.s.Pass(time.Millisecond)
	for range 10_000 {
		events, caughtUp, err := r.try(via, query)
		if err != nil {
			r.t.Fatalf("cannot follow through n%d: %v", via, err)
		}
		if all = append(all, events...); caughtUp && len(events) == 0 {
			return all
		}
	}
	r.t.Fatalf("the feed does not end: %q", all[:min(len(all), 10)])
	return nil
}

func (r *reader) expectEvents(via int, want ...string) {
	r.t.Helper()
	if got := r.catchUp(via, ""); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		r.t.Fatalf("the events are %.200q, want %q", got, want)
	}
}

// expectCopy catches up, and takes each key that should be left as "key=values".
func (r *reader) expectCopy(via int, want ...string) {
	r.t.Helper()
	r.catchUp(via, "")
	var got []string
	for key, values := range r.values {
		got = append(got, key+"="+values)
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		r.t.Fatalf("the copy is %.200q, want %.200q", got, want)
	}
}

func (r *reader) expectStatus(via, want int) {
	r.t.Helper()
	if events, _, err := r.try(via, ""); workload.StatusOf(err) != want {
		r.t.Fatalf("the answer is %q, %v; want the status %d", events, err, want)
	}
}

func (r *reader) expectGone(via int) {
	r.t.Helper()
	r.expectStatus(via, http.StatusGone)
}

// filled returns the events for the keys that Stage.Fill has written.
func filled(keys []string) (events []string) {
	for _, key := range keys {
		events = append(events, fmt.Sprintf("%s=%s", key, key))
	}
	return events
}

// putOnOne writes keys that only node via must store, lets them age, and returns their events.
func putOnOne(s *stage.Stage, via int) []string {
	keys := make([]string, 3)
	for i := range keys {
		keys[i] = fmt.Sprint("k", i)
		s.Put(via, keys[i], keys[i], stage.Query("w=1"))
	}
	s.Pass(time.Second)
	return filled(keys)
}

// sweep returns once so many more sweeps have finished.
func sweep(s *stage.Stage, times int) {
	for range times {
		via := s.Running()[0]
		last := s.State(via).Swept()
		s.Until("a sweep finishes", func() bool { return s.State(via).Swept() > last })
	}
	s.Pass(10 * time.Millisecond)
}

// replaceAll has three new machines take the places of the first three, and returns one of them.
func replaceAll(s *stage.Stage) (last int) {
	for i := range 3 {
		last = s.Add()
		s.Leave(i)
	}
	return last
}

func copies() stage.Match { return stage.Any[*wire.Store]() }
func polls() stage.Match  { return stage.Any[*wire.GetChanges]() }
