package sim

import (
	"context"
	"encoding/binary"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/kvd/kvd/internal/admin/usage"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/vclock"
)

// The checks of this file ask a walk's nodes themselves. One that gives no answer is not judged.

// glance bounds a look at a node, whose disk may be stalled.
func (w *walk) glance() (context.Context, context.CancelFunc) {
	return context.WithTimeout(w.t.Context(), 10*usualSync)
}

// copyOn returns nil unless the node is an owner and can tell. It repairs nothing.
func (w *walk) copyOn(i int, name string) *wire.Found {
	n, key := w.Machine(i).Node(), walkedKey(name)
	state := n.State()
	if !w.Machine(i).Running() || !state.Placement(state.Locate(key.Hash())).Has(n.ID()) {
		return nil
	}
	ctx, cancel := w.glance()
	defer cancel()
	found, err := n.Host.Read(ctx, &wire.Read{Key: key, Epoch: state.Epoch()})
	if err != nil {
		return nil
	}
	return found
}

func holds(found *wire.Found, value string) bool {
	return found != nil && slices.ContainsFunc(found.Copy.Object.Siblings, func(s object.Sibling) bool { return s.Content != nil && string(s.Content.Value) == value })
}

// holders counts the owners that may hold a value.
func (w *walk) holders(name, value string) (n int) {
	state := w.State(w.Running()[0])
	n = len(state.Placement(state.Locate(walkedKey(name).Hash())).Owners)
	for _, i := range w.Running() {
		if found := w.copyOn(i, name); found != nil && !holds(found, value) {
			n--
		}
	}
	return n
}

// logOf also returns the time before which the answer leaves out deletes.
func (w *walk) logOf(i int, after wire.Place, limit int) (*wire.Changes, vclock.Time) {
	state := w.State(i)
	horizon := vclock.Time(state.Feed(walkedScope).Horizon)
	ctx, cancel := w.glance()
	defer cancel()
	log, err := w.Machine(i).Node().Host.Changes(ctx, &wire.GetChanges{Epoch: state.Epoch(), Bucket: walkedScope, After: after, Complete: horizon, Limit: limit})
	if err != nil {
		return nil, 0
	}
	return log, horizon
}

func (w *walk) checkLogs() {
	var checks sync.WaitGroup
	for _, i := range w.Running() {
		// A place of a run that the node does not know, as when its disk has gone back in time, stands for the beginning.
		strange := wire.Place{Run: w.dice.Uint64(), Seq: wire.Seq(w.dice.Uint64() >> oneOf(w.dice, 2, 18, 63))}
		checks.Go(func() { w.checkLog(i, strange) })
	}
	if checks.Wait(); w.t.Failed() {
		w.t.FailNow()
	}
}

// checkLog demands of a log that has ended one row for each key, with its present version.
func (w *walk) checkLog(i int, from wire.Place) {
	before := map[string]*wire.Found{}
	for _, name := range w.names {
		before[name] = w.copyOn(i, name)
	}
	log, horizon := w.logOf(i, from, wire.MaxChanges)
	if log == nil || !log.Ended() {
		return
	}
	for name, was := range before {
		is := w.copyOn(i, name)
		if was == nil || is == nil || is.Copy.Object.Absent() || !is.Copy.Object.Equal(was.Copy.Object) {
			continue
		}
		o, rows := is.Copy.Object, slices.DeleteFunc(slices.Clone(log.Rows), func(r wire.Change) bool { return r.Name != name })
		forgettable := o.Deleted() && slices.ContainsFunc(o.Siblings, func(s object.Sibling) bool { return s.Dot.Time < horizon })
		if len(rows) > 1 || len(rows) == 0 && !forgettable || len(rows) == 1 && rows[0].Version != o.Digest() {
			w.t.Errorf("n%d holds version %d of %s, and its whole log has %+v", i, o.Digest(), name, rows)
		}
	}
}

// tails returns where each node's log ends.
func (w *walk) tails() map[int]wire.Place {
	tails := map[int]wire.Place{}
	for _, i := range w.Running() {
		if log, _ := w.logOf(i, wire.Place{}, 0); log != nil && log.Ended() {
			tails[i] = log.Through
		}
	}
	return tails
}

// checkTails demands that a log vouches only for rows that are on its disk. None after the tails may have been forgotten yet.
func (w *walk) checkTails(tails map[int]wire.Place) {
	for _, i := range w.Running() {
		tail, known := tails[i]
		if !known {
			continue
		}
		stored := w.Machine(i).Disk.Keys([]byte{'c'})
		log, _ := w.logOf(i, tail, wire.MaxChanges)
		if log == nil {
			continue
		}
		stored = append(stored, w.Machine(i).Disk.Keys([]byte{'c'})...)
		for _, row := range log.Rows {
			// A row's key has its log's ID, and then its own Seq.
			if row.Version != 0 && !slices.ContainsFunc(stored, func(key []byte) bool { return wire.Seq(binary.BigEndian.Uint64(key[9:])) == row.Seq }) {
				w.t.Fatalf("n%d vouches for %+v, which is not on its disk", i, row)
			}
		}
	}
}

// checkCounts holds each node's counts to its hash trees, and the cluster's to what a majority has acknowledged.
func (w *walk) checkCounts() {
	w.Pass(2 * usualSync)
	for _, i := range w.Running() {
		w.checkOwnCounts(i)
	}
	var keys int64
	for _, f := range w.keys {
		if len(f.unsure) > 0 {
			return
		}
		if f.sure != "" {
			keys++
		}
	}
	digests := w.majorityDigests()
	if got, sure := w.clusterCount(w.anyNode()); sure && digests != nil && slices.Equal(digests, w.majorityDigests()) && got.Keys != keys {
		w.t.Fatalf("the cluster counts %+v, though a majority holds %d keys", got, keys)
	}
}

// majorityDigests returns what most owners of each partition hold, or nil if they differ about one.
func (w *walk) majorityDigests() (digests []uint64) {
	votes := map[[2]uint64]int{}
	for _, i := range w.Running() {
		for p, h := range w.Machine(i).Node().Host.Holdings().Partitions {
			if vote := [2]uint64{uint64(p), h.Digest}; !h.Doubtful && !h.Counting {
				if votes[vote]++; votes[vote] == 2 {
					digests = append(digests, vote[1])
				}
			}
		}
	}
	if slices.Sort(digests); len(digests) < w.State(w.Running()[0]).Partitions() {
		return nil
	}
	return digests
}

func (w *walk) checkOwnCounts(i int) {
	host := w.Machine(i).Node().Host
	held := host.Holdings().Partitions
	ctx, cancel := w.glance()
	defer cancel()
	counts, err := host.Counts(ctx, &wire.GetCounts{Partitions: slices.Collect(maps.Keys(held)), Range: usage.AllBuckets()})
	if err != nil || !maps.Equal(held, host.Holdings().Partitions) {
		return
	}
	var counted, rows int64
	for _, b := range counts.Buckets {
		counted += b.Count.Keys + b.Count.Tombstones
	}
	for _, h := range held {
		rows += h.Rows
	}
	if counted != rows {
		w.t.Fatalf("n%d counts %d keys and tombstones, and holds %d", i, counted, rows)
	}
}

// clusterCount returns the bucket's figures, and whether the cluster is sure of them.
func (w *walk) clusterCount(via int) (n wire.Count, sure bool) {
	ctx, cancel := context.WithTimeout(w.t.Context(), 100*time.Millisecond)
	defer cancel()
	coverage, err := usage.NewReporter(w.Machine(via).Node().Member).Buckets(ctx, usage.AllBuckets(), func(object.Key) bool { return true },
		func(b usage.Bucket) bool {
			if b.Key.Bucket == walked.Bucket {
				n = b.Count
			}
			return true
		})
	return n, err == nil && ctx.Err() == nil && coverage.Missing+coverage.Unsure == 0
}
