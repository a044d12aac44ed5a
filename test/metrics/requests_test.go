package metrics

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/kvd/kvd/internal/node"
	"github.com/kvd/kvd/test/internal/rig"
	"github.com/kvd/kvd/test/internal/workload"
)

func TestRequestsAreCountedWithoutTheirNames(t *testing.T) {
	c := rig.New(t, rig.Config{Nodes: 3, Settings: func(_ int, s *node.Settings) { s.Partitions = 4 }})
	client := workload.Client{HTTP: c.HTTP, URL: c.URL(0)}
	ask := func(status int, method, path, body string, o workload.Options) {
		t.Helper()
		if r, err := client.Do(t.Context(), method, path, body, o); err != nil || r.Status != status {
			t.Fatalf("%s %s: %v, %v", method, path, r, err)
		}
	}
	ask(http.StatusNoContent, http.MethodPut, "/types/private-type/props", `{"props":{"allow_mult":true}}`,
		workload.Options{Header: http.Header{"Content-Type": {"application/json"}}})
	before := scrapeOf(t, client, workload.Options{})
	before.expect(values{requests("put", "ok"): 0, requests("put", "failed"): 0, "kvd_keys": 0, "kvd_ready": 1, "kvd_settled": 1})

	const keys = "/types/private-type/buckets/private-bucket/keys"
	all := workload.Options{Query: "w=all&timeout=60000"}
	ask(http.StatusNoContent, http.MethodPut, keys+"/private-a", "one", all)
	ask(http.StatusNoContent, http.MethodPut, keys+"/private-a", "two", all)
	ask(http.StatusNoContent, http.MethodPut, keys+"/private-b", "three", all)
	ask(http.StatusMultipleChoices, http.MethodGet, keys+"/private-a", "", workload.Options{})
	ask(http.StatusNotFound, http.MethodGet, keys+"/private-c", "", workload.Options{})
	ask(http.StatusOK, http.MethodGet, keys, "", workload.Options{Query: "keys=true"})
	ask(http.StatusNoContent, http.MethodDelete, keys+"/private-b", "", all)
	ask(http.StatusPreconditionFailed, http.MethodPut, keys+"/private-a", "four", workload.Options{Header: http.Header{"If-None-Match": {"*"}}})
	ask(http.StatusMethodNotAllowed, "private-method", keys+"/private-a", "", workload.Options{})

	var s scrape
	c.Eventually(func(context.Context) error {
		if s = scrapeOf(t, client, workload.Options{}); s.series[`kvd_http_responses_total{code="405"}`] != 1 {
			return errors.New("the last response is not counted")
		}
		return nil
	})
	s.expect(values{
		requests("put", "ok"): 3, requests("put", "refused"): 1, requests("put", "failed"): 0, requests("get", "ok"): 2, requests("delete", "ok"): 1,
		`kvd_http_responses_total{code="204"}`: 5, `kvd_http_responses_total{code="412"}`: 1,
		"kvd_read_siblings_count": 2, "kvd_read_siblings_sum": 2, "kvd_write_hops_count": 4, "kvd_keys": 1, "kvd_tombstones": 1,
	})
	s.expectPositive(requests("query", "ok"), `kvd_request_duration_seconds_sum{op="put",outcome="ok"}`,
		"kvd_value_bytes", "kvd_disk_free_bytes", "kvd_epoch", "go_goroutines")
	for _, series := range []string{"kvd_fsync_duration_seconds_count", "kvd_fsync_duration_seconds_sum"} {
		if s.of(series) <= before.of(series) {
			t.Errorf("%s has not grown", series)
		}
	}
	if at := strings.Index(s.text, "private-"); at >= 0 {
		t.Errorf("a name is in the metrics: %.100s", s.text[at:])
	}
}
