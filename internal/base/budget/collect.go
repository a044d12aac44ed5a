package budget

import (
	"runtime"
	"runtime/metrics"
)

const (
	// roomyHeap is the size up to which the heap is left to Go's own pacing.
	roomyHeap = 512 << 20
	// minGrowth is the least growth of the heap that is worth a collection.
	minGrowth = 64 << 20
)

// A heap describes the process's heap, in bytes.
type heap struct {
	// used includes garbage, and live is what the last collection left.
	used, live uint64
	// scanned is the part that holds pointers, and so is the cost of a collection.
	scanned uint64
}

// needsCollection reports whether garbage should go before so many more bytes are allocated.
//
// Budgets bound only live memory, and Go lets the heap grow to twice that. When all of a node's
// budgets are full of the largest records, 600 MiB are live, so the heap would pass 1 GiB.
// Those records hold no pointers, and collecting them sooner costs little.
//
// The heap must have grown by at least what a collection scans. A program that embeds a node,
// and has a large heap of its own, therefore pays no more for each byte than it does by default.
func (h heap) needsCollection(bytes uint64) bool {
	return h.used+bytes > roomyHeap && h.used >= h.live+max(minGrowth, h.scanned)
}

// CollectBefore runs the garbage collector if that is needed to make room for a large
// allocation. It changes none of the runtime's settings, which belong to the program.
func CollectBefore(bytes int) {
	if bytes <= maxMedium {
		return
	}
	samples := []metrics.Sample{
		{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/heap:bytes"},
	}
	metrics.Read(samples)
	h := heap{used: samples[0].Value.Uint64(), live: samples[1].Value.Uint64(), scanned: samples[2].Value.Uint64()}
	if h.needsCollection(uint64(bytes)) {
		runtime.GC()
	}
}
