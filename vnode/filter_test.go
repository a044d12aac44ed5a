package vnode

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/vclock"
)

// knows checks that the replica finds the receipt of a value that has been replaced.
func (r *replica) knows(value string) {
	r.t.Helper()
	read := &wire.Read{Key: testKey, Epoch: r.state.Epoch(), WantReceipts: true}
	copy(read.Request[:], value)
	r.ok(r.sync(r.t.Context()))
	if found := must(r.Read(r.t.Context(), read)); len(found.Copy.Receipts) == 0 {
		r.t.Fatalf("the receipt of %q is denied", value)
	}
}

func TestAReceiptIsFoundWhateverBecomesOfTheFilter(t *testing.T) {
	r := newReplica(t)
	r.add("first")
	r.replace("second")
	r.knows("first")

	r.restart()
	r.knows("first")
	r.replace("third")

	r.ok(r.Forget(t.Context()))
	r.replace("fourth")
	for _, value := range []string{"first", "second", "third"} {
		r.knows(value)
	}
}

func TestANewFilterHasTheReceiptsThatAreWrittenWhileItIsBuilt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, held := newReplica(t), make(chan struct{})
		r.add("first")
		first := r.read()
		v := r.vnodeOf(testKey)
		// The first receipt is still syncing when the building starts.
		r.engine.held.Store(&held)
		second := r.mint(r.write("second", first.Clock))
		// The second comes after the scan has passed.
		r.engine.afterScan = sync.OnceFunc(func() { r.mint(r.write("third", second.Object.Clock)) })
		built := make(chan error)
		go func() { built <- v.refilter(context.Background()) }()
		synctest.Wait()
		close(held)
		r.ok(<-built)

		r.knows("first")
		r.knows("second")
	})
}

func TestANewFilterHasAReceiptThatWasPutButNotYetSubmitted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReplica(t)
		v, receipt := r.vnodeOf(testKey), receiptRow(testKey, object.RequestID{1})
		r.ok(v.lock.Lock(t.Context()))
		c := v.change()
		c.put(receipt, record{Dots: []vclock.Dot{{Actor: 1, Time: 1}}})
		built := make(chan error)
		go func() { built <- v.refilter(t.Context()) }()
		synctest.Wait()
		commit := must(c.submit())
		v.lock.Unlock()
		r.ok(errors.Join(commit.Wait(t.Context()), <-built))

		if !must(v.durable(t.Context(), receipt)).exists() {
			t.Fatal("the receipt is denied")
		}
	})
}

func TestAFilterRulesOutMostOfWhatItLacks(t *testing.T) {
	const rows = minFilterWords * filterRowsPerWord
	f := &filter{size: minFilterWords}
	name := func(i int) []byte {
		return receiptRow(object.Key{Bucket: "b", Name: fmt.Sprint(i)}, object.RequestID{}).name
	}
	for i := range rows {
		f.add(name(i))
	}
	unsure := 0
	for i := range rows {
		if f.lacks(name(i)) {
			t.Fatalf("row %d is ruled out", i)
		}
		if !f.lacks(name(rows + i)) {
			unsure++
		}
	}
	if unsure > rows/20 {
		t.Errorf("%d of %d absent rows would be read", unsure, rows)
	}
}

func TestDroppingARowThatCannotBeDeletedEndsWithAnError(t *testing.T) {
	r := newFallback(t)
	r.adopt(r.state.SetReplicas(2))
	r.add("first")
	r.replace("second")
	r.adopt(r.state.Cancel())
	v := r.vnodeOf(testKey)
	// The scan finds the receipt, and this filter then denies it.
	sound := v.filter.Swap(&filter{size: 1})
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()

	if err := r.Drop(ctx); err == nil || !strings.Contains(err.Error(), "1 of its rows cannot be deleted") {
		t.Fatalf("got %v", err)
	}

	v.filter.Store(sound)
	r.ok(r.Drop(t.Context()))
	if left := v.tree.find(anyLeaf); len(left) > 0 {
		t.Fatalf("the leaves %v are left", left)
	}
}
