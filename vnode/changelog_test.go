package vnode

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/storage"
	"pgregory.net/rapid"
)

func newLoggingReplica(t *testing.T) *replica {
	r := newReplica(t)
	r.setFeed("true")
	return r
}

func (r *replica) setFeed(on string) {
	r.adopt(r.state.WithProps(testKey.Scope(), map[string]string{ring.ChangesProp: on}))
	r.ok(r.TendLogs(r.t.Context(), r.state.Scopes()))
}

func (r *replica) changes(ask wire.GetChanges) *wire.Changes {
	r.ok(r.sync(r.t.Context()))
	ask.Epoch, ask.Bucket, ask.Limit = r.state.Epoch(), testKey.Scope(), max(ask.Limit, 1)
	return must(r.Changes(r.t.Context(), &ask))
}

func (r *replica) logRows() (rows int) {
	r.ok(r.sync(r.t.Context()))
	r.ok(r.cfg.DB.Scan([]byte{logRowPrefix}, nil, func(storage.Row) bool {
		rows++
		return true
	}))
	return rows
}

func TestALogHasOneRowForEachKeyAndLeadsToItsPresentVersion(t *testing.T) {
	for seed := range uint64(4) {
		r, random := newReplica(t), rand.New(rand.NewPCG(seed, 0))
		held, known, place, on := map[string]object.Object{}, map[string]uint64{}, wire.Place{}, false
		for step := range 300 {
			switch n := random.IntN(100); {
			case n < 4 && !on, n == 0:
				on = !on
				r.setFeed(fmt.Sprint(on))
			case n == 4:
				r.restart()
			case n == 5:
				r.ok(r.RestLogs())
			case n < 80:
				name := fmt.Sprint(random.IntN(8))
				w := r.write([]string{"-", fmt.Sprint(step)}[random.IntN(2)], held[name].Clock)
				w.Key.Name, w.Sibling.Repeatable, w.Sibling.Stamp.Request[15] = name, false, byte(step)
				w.Sibling.Stamp.Request[14] = byte(step >> 8)
				held[name] = r.mint(w).Object
			case on:
				for end := false; !end; {
					answer := r.changes(wire.GetChanges{After: place, Limit: 1 + random.IntN(12)})
					for _, row := range answer.Rows {
						known[row.Name] = row.Version
					}
					for _, row := range answer.Rows {
						if known[row.Name] != held[row.Name].Digest() {
							t.Fatalf("seed %d, step %d: the answer ends with an old version of %s", seed, step, row.Name)
						}
					}
					place, end = answer.Through, answer.Ended()
				}
				for name, o := range held {
					if known[name] != o.Digest() {
						t.Fatalf("seed %d, step %d: the reader lacks a change of %s", seed, step, name)
					}
				}
			}
			if rows := r.logRows(); on && rows != len(held) || !on && rows > 0 {
				t.Fatalf("seed %d, step %d: %d keys have %d rows, with the feed on: %t", seed, step, len(held), rows, on)
			}
		}
	}
}

func TestALostRecordTakesItsRowInTheLogWithIt(t *testing.T) {
	r := newLoggingReplica(t)
	r.add("old")
	r.rot(objectRow(testKey).storageKey(0))
	latest := r.add("new").Object
	rows := r.changes(wire.GetChanges{Limit: 10}).Rows
	if len(rows) != 1 || rows[0].Version != latest.Digest() {
		t.Fatalf("the log has %+v; want only the version %d", rows, latest.Digest())
	}
}

func TestALogDoesNotEndUntilItHasBeenFilled(t *testing.T) {
	r := newReplica(t)
	r.add("v")
	r.adopt(r.state.WithProps(testKey.Scope(), map[string]string{ring.ChangesProp: "true"}))
	early := r.changes(wire.GetChanges{})
	if early.Ended() {
		t.Fatalf("the log ends without the key from before it: %+v", early)
	}
	r.ok(r.TendLogs(t.Context(), nil))
	if late := r.changes(wire.GetChanges{After: early.Through}); !late.Ended() || len(late.Rows) != 1 {
		t.Fatalf("the filled log goes on with %+v", late)
	}
}

// A reader passes the rows of a former owner without reading its copies, so those prove nothing once it returns.
func TestARowFromBeforeAPartitionWasRegainedHasNoPlace(t *testing.T) {
	r := newFallback(t)
	r.setFeed("true")
	r.adopt(r.state.SetReplicas(2))
	r.add("a")
	if r.read(); must(r.tryRead()).Logged == nil {
		t.Fatal("the row has no place")
	}
	r.adopt(r.state.Cancel())
	r.adopt(r.state.SetReplicas(2))
	for range 2 {
		if at := must(r.tryRead()).Logged; at != nil {
			t.Fatalf("the old row still has the place %+v", at)
		}
		r.restart()
	}
}

func TestARecentRowIsFoundAsByAWholeSearch(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var l changeLog
		var seqs []wire.Seq
		last := wire.Seq(3)
		for _, gap := range rapid.SliceOf(rapid.SampledFrom([]wire.Seq{1, 1, 1, 2, 9})).Draw(t, "gaps") {
			last += gap
			seqs, l.recent = append(seqs, last), append(l.recent, recentRow{logRow: logRow{Change: wire.Change{Seq: last}}})
		}
		for seq := range last + 3 {
			wantAt, wantFound := slices.BinarySearch(seqs, seq)
			if at, found := l.find(seq); at != wantAt || found != wantFound {
				t.Fatalf("among %v, %d is at %d (%t), want %d (%t)", seqs, seq, at, found, wantAt, wantFound)
			}
		}
	})
}
