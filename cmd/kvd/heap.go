package main

import (
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// The heap may grow by heapSlack between collections, or by leastGCPercent if that is more.
	heapSlack      = 64 << 20
	leastGCPercent = 20
	mostGCPercent  = 400
	heapTick       = 250 * time.Millisecond
)

// paceCollector runs for as long as the process does, unless GOGC is set. Go would let
// the heap double, but most of a busy node's is Badger's buffers, which cost nothing to mark.
func paceCollector() {
	if os.Getenv("GOGC") != "" {
		return
	}
	live, percent := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}, 0
	for range time.Tick(heapTick) {
		metrics.Read(live)
		if next := gcPercent(live[0].Value.Uint64()); next != percent {
			percent = next
			debug.SetGCPercent(percent)
		}
	}
}

func gcPercent(live uint64) int {
	return int(min(max(100*heapSlack/max(live, 1), leastGCPercent), mostGCPercent))
}
