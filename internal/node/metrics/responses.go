package metrics

import (
	"net/http"
	"strconv"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
)

// responses counts by status. A status has no series until it has been sent.
type responses struct {
	all      *prometheus.CounterVec
	byStatus sync.Map // of int to prometheus.Counter
}

func newResponses() *responses {
	opts := prometheus.CounterOpts{Name: "kvd_http_responses_total", Help: "HTTP responses."}
	return &responses{all: prometheus.NewCounterVec(opts, []string{"code"})}
}

func (r *responses) count(status int) {
	counter, ok := r.byStatus.Load(status)
	if !ok {
		counter, _ = r.byStatus.LoadOrStore(status, r.all.WithLabelValues(strconv.Itoa(status)))
	}
	counter.(prometheus.Counter).Inc()
}

// Counting returns a handler that counts next's responses.
func (s *Set) Counting(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		seen := &statusWriter{w, http.StatusOK}
		next.ServeHTTP(seen, r)
		s.responses.count(seen.status)
	})
}

type statusWriter struct {
	http.ResponseWriter
	status int
}

func (w *statusWriter) WriteHeader(status int) {
	w.status = status
	w.ResponseWriter.WriteHeader(status)
}

// Unwrap lets an http.ResponseController flush, and set deadlines.
func (w *statusWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
