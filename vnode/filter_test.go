package vnode

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/vclock"
)

// chanceToHurry is how long a test lets the building of a filter go on when it ought to wait.
const chanceToHurry = 500 * time.Millisecond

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
	select {
	case err := <-built:
		close(held)
		r.ok(err)
	case <-time.After(chanceToHurry):
		close(held)
		r.ok(<-built)
	}

	r.knows("first")
	r.knows("second")
}

func TestANewFilterHasAReceiptThatWasPutButNotYetSubmitted(t *testing.T) {
	r, scanned := newReplica(t), make(chan struct{})
	v, receipt := r.vnodeOf(testKey), receiptRow(testKey, object.RequestID{1})
	r.engine.afterScan = sync.OnceFunc(func() { close(scanned) })
	r.ok(v.lock.Lock(t.Context()))
	c := v.change()
	c.put(receipt, record{Dots: []vclock.Dot{{Actor: 1, Time: 1}}})
	built := make(chan error)
	go func() { built <- v.refilter(t.Context()) }()
	tasks.Sleep(t.Context(), chanceToHurry, scanned)
	commit := must(c.submit())
	v.lock.Unlock()
	r.ok(errors.Join(commit.Wait(t.Context()), <-built))

	if !must(v.durable(t.Context(), receipt)).exists() {
		t.Fatal("the receipt is denied")
	}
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
