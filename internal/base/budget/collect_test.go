package budget

import (
	"runtime"
	"runtime/debug"
	"testing"
	"weak"
)

func TestACollectionIsForcedOnlyWhereItIsNeededAndCheap(t *testing.T) {
	const mib = 1 << 20
	for name, c := range map[string]struct {
		heap heap
		want bool
	}{
		"a small heap":                     {heap{used: 400 * mib, live: 200 * mib}, false},
		"a heap that is about to be large": {heap{used: 480 * mib, live: 300 * mib, scanned: 10 * mib}, true},
		"a heap that was just collected":   {heap{used: 620 * mib, live: 600 * mib}, false},
		"a program's own heap of pointers": {heap{used: 5000 * mib, live: 4000 * mib, scanned: 3000 * mib}, false},
		"a heap smaller than it last was":  {heap{used: 600 * mib, live: 700 * mib}, false},
	} {
		if got := c.heap.needsCollection(64 * mib); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestALargeReservationFreesTheGarbageOfEarlierOnes(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	runtime.GC()
	garbage := weak.Make(new([2 * minGrowth]byte))
	var r Reservation
	defer r.Release()
	if err := New(maxMedium, roomyHeap).Reserve(t.Context(), &r, roomyHeap); err != nil {
		t.Fatal(err)
	}
	if garbage.Value() != nil {
		t.Error("the garbage is still in the heap")
	}
}
