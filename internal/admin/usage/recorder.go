package usage

import (
	"sync/atomic"
	"time"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/internal/service"
)

const (
	// A Recorder keeps so many periods, the last of which is under way. So it covers the last 60 to 80 s.
	periods      = 4
	periodLength = 20 * time.Second

	// maxReportedKeys is how many of its busiest keys a member reports.
	maxReportedKeys = 256
)

// A Recorder notes what stands out among a node's recent requests. Its memory does not grow with their
// number: it holds at most 2,560 names. It has no goroutine, and is safe for concurrent use.
type Recorder struct {
	started time.Time
	periods [periods]atomic.Pointer[period]
}

type period struct {
	number           int64
	busiest          sketch
	largest, slowest board
}

// NewRecorder returns a Recorder that has seen nothing.
func NewRecorder() *Recorder { return &Recorder{started: time.Now()} }

// Record notes a request that has ended. Failed says that the cluster could not serve it.
func (r *Recorder) Record(o *service.Observation, failed bool) {
	p := r.period(int64((o.Began.Sub(r.started) + o.Took) / periodLength))
	hash := o.Key.Hash()
	if o.Key.Name != "" {
		p.busiest.add(hash, o.Key, o.Verb == service.Get)
	}
	if o.Err == nil {
		p.largest.offer(hash, int64(o.Bytes), o, failed)
	}
	// The verbs differ in their first letters.
	p.slowest.offer(hash^uint64(o.Verb[0]), int64(o.Took)+1, o, failed)
}

// period returns the one with a number, which replaces an earlier one in its place.
func (r *Recorder) period(number int64) *period {
	for place := &r.periods[max(number, 0)%periods]; ; {
		p := place.Load()
		if p != nil && p.number >= number {
			return p
		}
		place.CompareAndSwap(p, &period{number: number})
	}
}

// Report sums up the periods that are recent, in the name of a node.
func (r *Recorder) Report(node string) *wire.Top {
	age := time.Since(r.started)
	first := max(0, int64(age/periodLength)-(periods-1))
	var parts []*wire.Top
	for i := range r.periods {
		if p := r.periods[i].Load(); p != nil && p.number >= first {
			parts = append(parts, &wire.Top{Busiest: p.busiest.list(), Largest: p.largest.list(node), Slowest: p.slowest.list(node)})
		}
	}
	top := merge(parts)
	top.Covers = age - time.Duration(first)*periodLength
	top.Busiest, top.Largest, top.Slowest = head(top.Busiest, maxReportedKeys), head(top.Largest, boardSize), head(top.Slowest, boardSize)
	return top
}
