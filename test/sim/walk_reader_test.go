package sim

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/test/internal/workload"
)

const sinceNow = "now"

// A reader keeps a copy of a walk's bucket, and holds each answer to what the walk knows.
type reader struct {
	w      *walk
	prefix string
	limit  int
	progress
}

// A progress is what a reader discards when it is refused.
type progress struct {
	cursor string
	asOf   time.Time
	// copy has the empty value for a key whose last event was a deletion.
	copy map[string]string
	// skipped holds, for a reader that began with the next change, the values that it may never be given.
	skipped map[string][]string
	// It has every change from before current, and retention is the least that the bucket has had since.
	current   time.Time
	retention time.Duration
	// doomed says why its next answer must be 410, if so.
	doomed string

	// last is what the members were asked and have told for its last answer, and given holds the keys of that.
	last  hearing
	given []string
	// early holds the versions that its last changes gave when only one owner had reported them.
	early map[string]uint64
	// spread is the mark that it has earned.
	spread int64
	// passed holds the last row of each key that it has passed in each member's log. After a restart that proves nothing.
	passed map[string]map[ring.NodeID]wire.Place
}

func (w *walk) newReader() *reader {
	r := &reader{w: w, prefix: oneOf(w.dice, "", "", "a"), limit: oneOf(w.dice, 1, 2, 100, 100)}
	r.beginAgain()
	return r
}

func (r *reader) beginAgain() {
	r.progress = progress{copy: map[string]string{}, passed: map[string]map[ring.NodeID]wire.Place{}}
}

func (r *reader) hasCursor() bool { return r.cursor != "" && r.cursor != sinceNow }

// catchUp needs a cluster that is whole.
func (r *reader) catchUp() {
	const steps = 500
	for range steps {
		if r.step(r.w.anyNode()) {
			r.checkPrefixIsBound()
			return
		}
	}
	r.w.t.Fatalf("a reader has not caught up in %d steps", steps)
}

// checkPrefixIsBound shows the cursor for keys that it has passed over.
func (r *reader) checkPrefixIsBound() {
	if r.prefix == "" {
		return
	}
	w := r.w
	if _, err := w.Client(w.anyNode()).Changes(w.t.Context(), walked, r.cursor, "prefix="+oneOf(w.dice, "", "b")); workload.StatusOf(err) != http.StatusBadRequest {
		w.t.Fatalf("the cursor of the prefix %q is not refused for other keys: %v", r.prefix, err)
	}
}

// step reports whether the reader has caught up.
func (r *reader) step(via int) bool {
	w := r.w
	began, spread := time.Now(), w.State(via).Spread()
	w.wiretap.begin()
	answer, err := w.Client(via).Changes(w.t.Context(), walked, r.cursor, fmt.Sprintf("max_results=%d&prefix=%s", r.limit, r.prefix))
	heard := w.wiretap.end()
	complete := answer.AsOf.After(r.asOf)
	w.journal.note("reader %p asks n%d for %d of %q: %v, complete: %t, %v", r, via, r.limit, r.prefix, answer.Changes, complete, err)
	if err != nil {
		r.refused(err)
		return false
	}
	if r.doomed != "" {
		w.t.Fatalf("a cursor is still good, though %s", r.doomed)
	}
	r.checkBookmark(heard)
	if r.cursor == sinceNow {
		r.leap()
	}
	if complete || !r.hasCursor() {
		r.current, r.retention = began, w.retention
	}
	r.cursor, r.asOf, r.last, r.given = answer.Cursor, answer.AsOf, heard, nil
	for _, c := range answer.Changes {
		value := strings.Join(c.Values(), ",")
		r.checkEvent(c.Key, value)
		r.copy[c.Key], r.given = value, append(r.given, c.Key)
	}
	if len(r.given) > 0 {
		r.noteEarly()
	}
	if complete {
		r.spread = spread
		r.checkComplete(via)
	}
	return complete
}

// refused demands a cause for a 410. Half of the retention leaves room for the sweeps by which the horizon moves.
func (r *reader) refused(err error) {
	switch status := workload.StatusOf(err); {
	case status == http.StatusServiceUnavailable:
	case status != http.StatusGone:
		r.w.t.Fatalf("a reader is refused: %v", err)
	case r.doomed == "" && time.Since(r.current) < r.retention/2:
		r.w.t.Fatalf("a reader that is %s behind is refused under a retention of %s: %v", time.Since(r.current), r.retention, err)
	default:
		r.beginAgain()
	}
}

// leap notes what more than one node may hold. Any other value has yet to become a change.
func (r *reader) leap() {
	r.skipped = map[string][]string{}
	for name, f := range r.w.keys {
		r.skipped[name] = slices.DeleteFunc(f.possible(), func(value string) bool { return value != "" && value != f.sure && r.w.holders(name, value) < 2 })
	}
}

// checkBookmark judges the last answer by what its cursor has now made the origin ask.
func (r *reader) checkBookmark(next hearing) {
	t := r.w.t
	for _, ask := range next.asks {
		if r.spread != 0 && (!ask.Whole || int64(ask.Complete) < r.spread) {
			t.Fatalf("a reader has caught up, and has not adopted the mark %d: %+v", r.spread, ask)
		}
	}
	for _, key := range r.given {
		advanced := false
		for member, row := range r.last.rowsOf(key) {
			ask := next.asks[member]
			advanced = advanced || ask == nil || ask.After.Seq >= row.Seq
		}
		if !advanced && r.last.leads(key) {
			t.Fatalf("the event of %s has passed no row, so it would come for ever", key)
		}
	}
	for key := range r.copy {
		for member, row := range r.last.rowsOf(key) {
			if ask := next.asks[member]; ask != nil && ask.After.Seq >= row.Seq {
				if r.passed[key] == nil {
					r.passed[key] = map[ring.NodeID]wire.Place{}
				}
				r.passed[key][member] = wire.Place{Run: ask.After.Run, Seq: row.Seq}
			}
		}
	}
}

func (r *reader) checkEvent(key, value string) {
	w, f := r.w, r.w.keys[key]
	if f == nil || !strings.HasPrefix(key, r.prefix) || !slices.Contains(f.possible(), value) {
		w.t.Fatalf("an event shows %s=%q; the key is %+v", key, value, f)
	}
	if value == "" || value != f.last {
		return
	}
	if value != f.sure && w.holders(key, value) < 2 {
		w.t.Fatalf("an event shows %s=%s, which only one node has", key, value)
	}
	if r.skipped == nil && r.copy[key] == value {
		r.checkRepeat(key)
	}
}

// checkRepeat is for an event with the value that the reader has. It judges only a version that all owners have.
func (r *reader) checkRepeat(key string) {
	w, passed, version := r.w, 0, uint64(0)
	for _, i := range w.Owners(key) {
		found := w.copyOn(i, key)
		if found == nil || version != 0 && version != found.Copy.Object.Digest() {
			return
		}
		if version = found.Copy.Object.Digest(); found.Logged != nil && *found.Logged == r.passed[key][w.Machine(i).Node().ID()] {
			passed++
		}
	}
	if passed >= 2 {
		w.t.Fatalf("%s comes again, though the reader has passed a majority's rows of it", key)
	}
	if r.early[key] == version {
		w.t.Fatalf("%s comes again in the next answer, after it was given on one owner's report", key)
	}
}

// noteEarly follows an answer that has changes.
func (r *reader) noteEarly() {
	r.early = map[string]uint64{}
	for _, key := range r.given {
		reports := map[ring.NodeID]uint64{}
		for member, row := range r.last.rowsOf(key) {
			reports[member] = row.Version
		}
		for member, version := range reports {
			owns := func(i int) bool { return r.w.Machine(i).Node().ID() == member }
			if len(reports) == 1 && slices.ContainsFunc(r.w.Owners(key), owns) && r.last.leads(key) {
				r.early[key] = version
			}
		}
	}
}

// checkComplete is for an answer whose as_of has advanced.
func (r *reader) checkComplete(via int) {
	w, state := r.w, r.w.State(via)
	for p := range ring.Partition(state.Partitions()) {
		owners := state.Placement(p).Owners
		ended := slices.DeleteFunc(slices.Clone(owners), func(id ring.NodeID) bool {
			return !slices.ContainsFunc(r.last.answers[id], func(a *wire.Changes) bool { return a.Ended() && !slices.Contains(a.CannotTell, p) })
		})
		if len(ended) <= len(owners)/2 {
			w.t.Fatalf("a reader has caught up, though only %d owners of partition %d have vouched for the ends of their logs", len(ended), p)
		}
	}
	for name, f := range w.keys {
		value, given := r.copy[name]
		skipped := !given && slices.ContainsFunc(f.possible(), func(v string) bool { return slices.Contains(r.skipped[name], v) })
		if strings.HasPrefix(name, r.prefix) && !skipped && !slices.Contains(f.possible(), value) {
			w.t.Fatalf("a reader has caught up with %s=%q, want one of %q", name, value, f.possible())
		}
	}
}
