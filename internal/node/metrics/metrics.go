// Package metrics describes a node to Prometheus. No label holds a key or a bucket.
package metrics

import (
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// An Outcome is how a client's request ended.
type Outcome string

// The outcomes.
const (
	OK      Outcome = "ok"
	Sloppy  Outcome = "sloppy"
	Refused Outcome = "refused"
	Failed  Outcome = "failed"
	Unknown Outcome = "unknown"
)

type ending struct {
	op      string
	outcome Outcome
}

// A Set is one node's metrics.
type Set struct {
	// requests and responses hold their series ready, since finding one by its labels is slow.
	requests              map[ending]prometheus.Observer
	responses             *responses
	hops, siblings, syncs prometheus.Histogram
	scrape                func() http.Handler
}

// New returns a set that calls read at each scrape.
func New(read func() Reading) *Set {
	seconds := []float64{.0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10}
	histogram := func(name, help string, buckets ...float64) prometheus.HistogramOpts {
		return prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}
	}
	requests := prometheus.NewHistogramVec(histogram("kvd_request_duration_seconds",
		"Time to coordinate a get, put, delete or step of a query.", seconds...), []string{"op", "outcome"})
	s := &Set{
		requests:  make(map[ending]prometheus.Observer),
		responses: newResponses(),
		hops:      prometheus.NewHistogram(histogram("kvd_write_hops", "How often an acknowledged write was forwarded.", 0, 1, 2, 3)),
		siblings:  prometheus.NewHistogram(histogram("kvd_read_siblings", "Values that a read found.", 0, 1, 2, 5, 10, 25, 50, 100)),
		syncs:     prometheus.NewHistogram(histogram("kvd_fsync_duration_seconds", "Time to write and sync one group of batches.", seconds...)),
	}
	// A rate misses whatever happened before its series first appeared.
	for _, op := range []string{"get", "put", "delete", "query"} {
		for _, outcome := range []Outcome{OK, Sloppy, Refused, Failed, Unknown} {
			s.requests[ending{op, outcome}] = requests.WithLabelValues(op, string(outcome))
		}
	}
	// Most nodes in tests are never scraped.
	s.scrape = sync.OnceValue(func() http.Handler {
		registry := prometheus.NewRegistry()
		registry.MustRegister(requests, s.responses.all, s.hops, s.siblings, s.syncs,
			prometheus.CollectorFunc(func(out chan<- prometheus.Metric) { read().collect(out) }),
			collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
		return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
	})
	return s
}

// ServeHTTP answers a scrape.
func (s *Set) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.scrape().ServeHTTP(w, r) }

// Request records a get, put, delete or query that has ended.
func (s *Set) Request(op string, outcome Outcome, took time.Duration) {
	s.requests[ending{op, outcome}].Observe(took.Seconds())
}

// Hops records how often a write was forwarded.
func (s *Set) Hops(n int) { s.hops.Observe(float64(n)) }

// Siblings records how many values a read found.
func (s *Set) Siblings(n int) { s.siblings.Observe(float64(n)) }

// Synced records the time of one sync.
func (s *Set) Synced(took time.Duration) { s.syncs.Observe(took.Seconds()) }
