package vnode

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/object/index"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/vclock"
)

func (r *replica) dropScope(scope ring.Scope) {
	r.adopt(r.state.WithDrop(scope, ring.DropID(r.state.Epoch())))
}

// addKeyed writes a value to a key, in its bucket's present generation.
func (r *replica) addKeyed(key object.Key, value string) *wire.Write {
	w := r.write(value, vclock.Clock{})
	w.Key, w.Generation, w.Sibling.Keyed = key, r.generation(key), true
	r.mint(w)
	r.ok(r.sync(r.t.Context()))
	return w
}

func (r *replica) reapAll() {
	r.ok(r.Reap(r.t.Context(), r.state, func(int, time.Duration) error { return nil }))
}

func (r *replica) listed() int {
	return len(must(r.Scan(r.t.Context(), &wire.Scan{Epoch: r.state.Epoch(), Range: index.Bucket(testKey), Limit: 10})).Rows)
}

func (r *replica) knowsDropped(w *wire.Write) bool {
	r.ok(r.sync(r.t.Context()))
	return must(r.Read(r.t.Context(), &wire.Read{Key: w.Key, Epoch: r.state.Epoch(), Request: w.Sibling.Stamp.Request, WantReceipts: true})).Dropped
}

func TestADroppedObjectIsGoneBeforeItIsReaped(t *testing.T) {
	r := newReplica(t)
	old := r.addKeyed(testKey, "old")
	r.dropScope(testKey.Scope())

	r.holds("")
	if n := r.listed(); n != 0 {
		t.Fatalf("%d dropped keys are listed", n)
	}
	if !r.knowsDropped(old) {
		t.Fatal("the dropped sibling is not its own receipt")
	}
	next := r.addKeyed(testKey, "new")
	r.reapAll()
	r.holds("new")
	if r.listed() != 1 || !r.knowsDropped(old) || r.knowsDropped(next) {
		t.Fatalf("%d keys are listed; dropped are the old write: %t, the new: %t", r.listed(), r.knowsDropped(old), r.knowsDropped(next))
	}
}

func TestAScanSeeksPastDroppedRowsInEitherOrder(t *testing.T) {
	r := newReplica(t)
	add := func(bucket string, keys int) {
		for i := range keys {
			r.addKeyed(object.Key{Bucket: bucket, Name: fmt.Sprint(r.generation(object.Key{Bucket: bucket}), "-", i)}, "v")
		}
	}
	for range 2 {
		for _, bucket := range []string{"b", "c", "e"} {
			add(bucket, 10)
			r.dropScope(ring.Scope{Bucket: bucket})
		}
	}
	for _, bucket := range []string{"a", "b", "d", "e"} {
		add(bucket, 2)
	}
	for _, order := range []index.Order{index.Ascending, index.Descending} {
		for _, c := range []struct {
			rows index.Range
			want string
			// Each dropped bucket may cost a step, and each key does.
			steps int
		}{{index.Type(""), "aabbddee", 11}, {index.Bucket(object.Key{Bucket: "b"}), "bb", 2}, {index.Bucket(object.Key{Bucket: "c"}), "", 1}} {
			var found []string
			for left, steps := c.rows, 0; !left.Empty(); steps++ {
				if steps == c.steps {
					t.Fatalf("in order %v, %d steps find only %q of %q", order, steps, found, c.want)
				}
				reply := must(r.Scan(t.Context(), &wire.Scan{Epoch: r.state.Epoch(), Range: left, Order: order, Limit: 1}))
				for _, row := range reply.Rows {
					found = append(found, must(index.Parse(row.Position)).Key.Bucket)
				}
				left = order.Rest(left, reply.Through)
			}
			if order == index.Descending {
				slices.Reverse(found)
			}
			if strings.Join(found, "") != c.want {
				t.Errorf("in order %v the rows are of the buckets %q, want %q", order, found, c.want)
			}
		}
	}
}

func TestRequestsOfAnEarlierGenerationAreRefused(t *testing.T) {
	r := newReplica(t)
	old, epoch := r.elsewhere("old"), r.state.Epoch()
	r.dropScope(testKey.Scope())
	_, read := r.Read(t.Context(), &wire.Read{Key: testKey, Epoch: epoch})
	_, prepared := r.Prepare(t.Context(), &wire.PrepareKey{Key: testKey, Epoch: epoch, Ballot: r.now()})
	_, minted := r.Mint(t.Context(), r.write("late", vclock.Clock{}), 0)
	_, stored := r.Store(t.Context(), r.storing(old))
	for _, err := range []error{read, prepared, minted, stored, r.accept(r.now())} {
		r.refused(wire.Stale, err)
	}
}

func TestAnExchangeBringsOnlyTheReceiptsOfADroppedObject(t *testing.T) {
	source := newReplica(t)
	old := source.addKeyed(testKey, "old")
	pull := &wire.Pull{Range: wire.Range{Section: wire.Objects, Leaves: []byte{objectRow(testKey).leaf().index}}}
	whole := must(source.Rows(t.Context(), pull)).Rows
	source.dropScope(testKey.Scope())
	stripped := must(source.Rows(t.Context(), pull)).Rows
	source.reapAll()
	if len(stripped) != 1 || stripped[0].Copy.Object.Size() > 0 {
		t.Fatalf("the source sends %+v", stripped)
	}
	for _, rows := range [][]wire.Row{whole, stripped} {
		r := newReplica(t)
		r.dropScope(testKey.Scope())
		r.ok(r.Merge(t.Context(), 0, rows, r.now()))
		if r.holds(""); !r.knowsDropped(old) || r.root() != source.root() {
			t.Fatalf("the receiver has %+v, and the source %+v", r.Usage(), source.Usage())
		}
	}
}

func TestADroppedSlotGoesOnRefusingLowerBallots(t *testing.T) {
	r := newReplica(t)
	lower := r.now()
	r.ok(r.accept(r.now()))
	r.dropScope(testKey.Scope())
	r.refused(wire.Outbid, r.prepare(testKey, lower, 1))
}

func TestReapingGoesOnAfterARestartAndSparesOtherBuckets(t *testing.T) {
	r := newReplica(t)
	for i := range 10 {
		for _, key := range []object.Key{{Bucket: "b"}, {Bucket: "bb"}, {Type: "t", Bucket: "b"}, {Type: "t", Bucket: "c"}, {Type: "tt", Bucket: "b"}} {
			key.Name = fmt.Sprint(i)
			r.addKeyed(key, "v")
		}
	}
	r.dropScope(ring.Scope{Bucket: "b"})
	r.dropScope(ring.Scope{Type: "t"})
	interrupted := errors.New("interrupted")
	if err := r.Reap(t.Context(), r.state, func(int, time.Duration) error { return interrupted }); !errors.Is(err, interrupted) {
		t.Fatalf("the first pass ends with %v", err)
	}

	r.restart()
	r.reapAll()

	if u := r.Usage(); u.Keys != 20 || u.Tombstones != 0 || u.Receipts != 30 {
		t.Fatalf("after reaping there is %+v; want 20 keys and 30 receipts", u)
	}
	r.sweep()
	r.ok(r.Forget(t.Context()))
	if u := r.Usage(); u.Receipts != 0 {
		t.Fatalf("%d dropped receipts outlast a sweep", u.Receipts)
	}
	r.restart()
	r.engine.afterScan = func() { t.Error("a drop that has been reaped is scanned for again") }
	r.reapAll()
	r.engine.afterScan = nil
}
