package load

import (
	"sync"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// A Report is what a run measured. Its JSON is public: kvd bench prints it.
type Report struct {
	Seconds float64 `json:"seconds"`
	// Unsent counts the requests of a fixed rate that were due, but that no client was free to send.
	Unsent int64   `json:"unsent"`
	Gets   Figures `json:"gets"`
	Puts   Figures `json:"puts"`
}

// Figures describe one kind of request. The latencies include the requests that failed.
type Figures struct {
	Requests int64 `json:"requests"`
	Failed   int64 `json:"failed"`
	// FirstError is why the first of those did.
	FirstError string `json:"first_error,omitempty"`
	// KeysPerSecond counts only requests that succeeded.
	KeysPerSecond float64 `json:"keys_per_second"`
	P50           float64 `json:"p50_ms"`
	P90           float64 `json:"p90_ms"`
	P99           float64 `json:"p99_ms"`
	P999          float64 `json:"p999_ms"`
	Max           float64 `json:"max_ms"`
}

// longest is the greatest latency that can be recorded.
const longest = 24 * time.Hour

type tally struct {
	mu         sync.Mutex
	micros     *hdrhistogram.Histogram
	failed     int64
	firstError string
}

func newTally() *tally { return &tally{micros: hdrhistogram.New(1, longest.Microseconds(), 3)} }

func (t *tally) add(began time.Time, err error) {
	latency := min(time.Since(began), longest)
	t.mu.Lock()
	defer t.mu.Unlock()
	_ = t.micros.RecordValue(latency.Microseconds()) // it is in range
	if err != nil {
		t.failed++
		if t.failed == 1 {
			t.firstError = err.Error()
		}
	}
}

func (t *tally) figures(batch int, seconds float64) Figures {
	requests := t.micros.TotalCount()
	at := func(percent float64) float64 { return float64(t.micros.ValueAtPercentile(percent)) / 1000 }
	return Figures{
		Requests: requests, Failed: t.failed, FirstError: t.firstError,
		KeysPerSecond: float64(requests-t.failed) * float64(batch) / seconds,
		P50:           at(50), P90: at(90), P99: at(99), P999: at(99.9), Max: at(100),
	}
}
