package admin

import (
	"sync"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/internal/service"
)

const (
	// loadSeconds is how many seconds a member's load is taken over, of which the last has only begun.
	loadSeconds = 10
	// slowest is what any longer request counts as.
	slowest = 10 * time.Minute
)

// Traffic counts clients' requests: all since the node started, and those of the last few seconds.
type Traffic struct {
	started time.Time

	mu      sync.Mutex
	total   Requests
	seconds [loadSeconds]second
}

// A second has the requests that ended in it.
type second struct {
	// number counts from the node's start.
	number   int64
	requests Requests
	// latency is nil until it is needed.
	latency *hdrhistogram.Histogram
}

// newLatencies holds microseconds, to within about 6%, in 4 KiB.
func newLatencies() *hdrhistogram.Histogram { return hdrhistogram.New(1, slowest.Microseconds(), 1) }

// Count records a request that has ended. It has failed if the cluster could not serve it.
func (t *Traffic) Count(verb service.Verb, failed bool, took time.Duration) {
	var one Requests
	switch verb {
	case service.Get:
		one.Reads = 1
	case service.Put, service.Delete:
		one.Writes = 1
	case service.Scan:
		one.Queries = 1
	}
	if failed {
		one.Failures = 1
	}
	now := int64(time.Since(t.started) / time.Second)

	t.mu.Lock()
	defer t.mu.Unlock()
	s := &t.seconds[now%loadSeconds]
	if s.latency == nil {
		s.latency = newLatencies()
	}
	if s.number < now {
		s.number, s.requests = now, Requests{}
		s.latency.Reset()
	}
	t.total.add(one)
	s.requests.add(one)
	if one.Queries == 0 {
		_ = s.latency.RecordValue(min(max(took, time.Microsecond), slowest).Microseconds()) // it is in range
	}
}

func (r *Requests) add(more Requests) {
	r.Reads, r.Writes, r.Queries, r.Failures = r.Reads+more.Reads, r.Writes+more.Writes, r.Queries+more.Queries, r.Failures+more.Failures
}

func (t *Traffic) totals() Requests {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.total
}

func (t *Traffic) load() wire.Load {
	uptime := time.Since(t.started)
	first := max(0, int64(uptime/time.Second)-loadSeconds+1)
	// One request in a node's first millisecond is not a thousand a second.
	span := max(1, uptime.Seconds()-float64(first))

	var sum Requests
	latency := newLatencies()
	t.mu.Lock()
	for _, s := range t.seconds {
		if s.latency != nil && s.number >= first {
			sum.add(s.requests)
			latency.Merge(s.latency)
		}
	}
	t.mu.Unlock()

	load := wire.Load{Reads: float64(sum.Reads) / span, Writes: float64(sum.Writes) / span, Queries: float64(sum.Queries) / span, Failures: float64(sum.Failures) / span}
	if latency.TotalCount() > 0 {
		load.P50 = time.Duration(latency.ValueAtPercentile(50)) * time.Microsecond
		load.P99 = time.Duration(latency.ValueAtPercentile(99)) * time.Microsecond
	}
	return load
}
