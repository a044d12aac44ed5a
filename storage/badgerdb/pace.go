package badgerdb

import (
	"sync/atomic"
	"time"

	"github.com/kvd/kvd/storage/internal/disk"
)

const (
	// With no backlog, compactions rest for restFactor times as long as they work.
	restFactor = 12
	maxRest    = 250 * time.Millisecond
	// lullTime is long enough for a compaction to read the rows for one table.
	lullTime = 10 * time.Millisecond

	// The rests shrink from when the backlog is at half of one of these limits, and end at the limit.
	maxBacklogBytes  = 256 << 20
	maxBacklogTables = 16
	// A compaction needs room for a second copy of the backlog, so that may take only a part of the free space.
	freePerBacklogByte = 8
)

// A pacer spreads compactions out. Left alone, Badger runs each on up to five goroutines,
// which take every core from requests until it is over.
//
// The backlog that this causes pays for itself. A compaction of level 0 takes all the
// tables that have gathered there, so the levels below are rewritten less often.
type pacer struct {
	// slack says what share of a full rest the store can afford.
	slack   func() float64
	closing <-chan struct{}

	turn  chan struct{} // held during a rest, so that rests do not overlap
	rests atomic.Int64
}

func newPacer(slack func() float64, closing <-chan struct{}) *pacer {
	return &pacer{slack: slack, closing: closing, turn: make(chan struct{}, 1)}
}

// rest follows a piece of a compaction that took about so long.
func (p *pacer) rest(work time.Duration) {
	p.turn <- struct{}{}
	defer func() { <-p.turn }()
	select {
	case <-time.After(time.Duration(p.slack() * float64(min(restFactor*work, maxRest)))):
	case <-p.closing:
	}
	p.rests.Add(1)
}

// awaitLull returns after lullTime in which nobody has rested. The other goroutines
// of a compaction have then most likely read all their inputs.
func (p *pacer) awaitLull() {
	for seen := int64(-1); seen != p.rests.Load(); {
		seen = p.rests.Load()
		time.Sleep(lullTime)
		p.turn <- struct{}{}
		<-p.turn
	}
}

// A backlog is what compactions have yet to do.
type backlog struct {
	tables int   // in level 0
	bytes  int64 // in the levels above the last, beyond their share
}

// slack falls from 1 to 0 as the backlog nears a limit.
func (b backlog) slack(free int64) float64 {
	room := min(maxBacklogBytes, (free-disk.NearlyFullBytes)/freePerBacklogByte)
	if room <= 0 {
		return 0
	}
	used := max(float64(b.bytes)/float64(room), float64(b.tables)/maxBacklogTables)
	return max(0, min(1, 2*(1-used)))
}

func (s *Store) slack() float64 {
	free, err := disk.Free(s.dir)
	if err != nil || s.needsSpace.Load() {
		return 0
	}
	return s.guard.tree.backlog().slack(free)
}
