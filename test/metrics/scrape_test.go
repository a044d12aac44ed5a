package metrics

import (
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/kvd/kvd/test/internal/workload"
)

// A scrape is one answer from /metrics.
type scrape struct {
	t    *testing.T
	text string
	// series maps a name with its labels, as written, to the value.
	series map[string]float64
}

func scrapeOf(t *testing.T, node workload.Client, o workload.Options) scrape {
	t.Helper()
	r, err := node.Do(t.Context(), http.MethodGet, "/metrics", "", o)
	if err != nil || !r.OK() {
		t.Fatalf("cannot scrape %s: %v, %v", node.URL, r, err)
	}
	s := scrape{t, r.Body, map[string]float64{}}
	for line := range strings.Lines(r.Body) {
		if space := strings.LastIndexByte(line, ' '); line[0] != '#' {
			if s.series[line[:space]], err = strconv.ParseFloat(strings.TrimSpace(line[space:]), 64); err != nil {
				t.Fatal(err)
			}
		}
	}
	return s
}

// of returns the value of a series that must exist.
func (s scrape) of(series string) float64 {
	s.t.Helper()
	value, found := s.series[series]
	if !found {
		s.t.Fatalf("there is no %s", series)
	}
	return value
}

type values map[string]float64

func (s scrape) expect(want values) {
	s.t.Helper()
	for series, value := range want {
		if got := s.of(series); got != value {
			s.t.Errorf("%s is %v, want %v", series, got, value)
		}
	}
}

func (s scrape) expectPositive(all ...string) {
	s.t.Helper()
	for _, series := range all {
		if got := s.of(series); got <= 0 {
			s.t.Errorf("%s is %v", series, got)
		}
	}
}

func requests(op, outcome string) string {
	return `kvd_request_duration_seconds_count{op="` + op + `",outcome="` + outcome + `"}`
}
