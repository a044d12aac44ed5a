package storage

import (
	"runtime"
	"time"

	"github.com/kvd/kvd/storage/internal/disk"
)

const (
	// After a group of sharedBy batches, the committer gives up its core so often, or for so long.
	sharedBy     = 3
	maxYields    = 3
	maxYieldTime = 2 * time.Millisecond
	// Each batch is worth so much of that time. Once maxWaste more has been spent, the core must
	// be going to something that never submits, and is kept for a while.
	worthPerBatch  = 150 * time.Microsecond
	maxWaste       = 10 * time.Millisecond
	restAfterWaste = 250 * time.Millisecond
)

// A gatherer makes the committer's groups larger on a busy machine. Unlike a pause, it costs nothing while a core is free.
type gatherer struct {
	// yields allows giving way to other processes.
	yields bool
	// alone says that the last group had one batch, and shared that it had several.
	alone, shared bool
	waste         time.Duration
	restUntil     time.Time
}

// giveWay lets whatever else is ready to run go first, and then takes the next group, which may be nil. The others
// may be about to submit. While syncs are being shared they include processes, such as clients and nodes on the same cores.
// A lone writer is spared all that, as it would only wake another thread.
func (ga *gatherer) giveWay(take func() *group) *group {
	if !ga.alone {
		runtime.Gosched()
	}
	start, yielded := time.Now(), time.Duration(0)
	for n := 0; ga.shared && start.After(ga.restUntil) && n < maxYields && yielded < maxYieldTime; n++ {
		disk.YieldProcessor()
		runtime.Gosched()
		yielded = time.Since(start)
	}
	g := take()
	ga.waste += yielded
	if g != nil {
		ga.alone, ga.shared = ga.yields && g.batches == 1, ga.yields && g.batches >= sharedBy
		ga.waste = max(0, ga.waste-time.Duration(g.batches)*worthPerBatch)
	}
	if ga.waste > maxWaste {
		ga.waste, ga.restUntil = 0, start.Add(restAfterWaste)
	}
	return g
}
