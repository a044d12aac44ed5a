package cli

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// nobody is a URL at which no connection can be made.
const nobody = "http://127.0.0.1:0"

func stub(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Request-Id", "1")
		handler(w, r)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestEveryCommandMovesOnFromANodeThatIsDown(t *testing.T) {
	a := serveNew(t, "a")
	starting := stub(t, func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "starting", http.StatusServiceUnavailable) })
	for _, broken := range []string{nobody, hangUp(t), starting} {
		for line, want := range map[string]string{
			"status":             "a holds",
			"inspect b k":        "partition",
			"replicas 2":         "settled with 2 replicas",
			"cancel":             "The cluster has settled",
			"leave nosuch --yes": "no member is named",
			"remove nosuch":      "no member is named",
			"token revoke x":     "no token has that name",
		} {
			status := exitDone
			if strings.Contains(line, "nosuch") || strings.Contains(line, "token") {
				status = exitFailed
			}
			start(t, nil, append(strings.Fields(line), "--url", broken+","+a.url)...).exits(status, want)
		}
	}
	start(t, nil, "bench", "--keys", "10", "--duration", "50ms", "--url", nobody+","+a.url).exits(exitDone, "Leaving out", "against 1 node")

	frozen := stub(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	start(t, nil, "status", "--url", frozen+","+a.url).exits(exitDone, "a holds")

	dead := hangUp(t)
	start(t, nil, "status", "--url", nobody+","+dead).exits(exitFailed, nobody, dead, "is a node running there")
}

func TestANodeThatServesNoKeyGivesTheStatusIfNoOtherDoes(t *testing.T) {
	alone := stub(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/readyz" {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		_, _ = w.Write([]byte(`{"cluster": "c", "node": "alone"}`))
	})
	starting := stub(t, func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "starting", http.StatusServiceUnavailable) })
	start(t, nil, "status", "--url", nobody+","+starting+","+alone).exits(exitDone, "alone holds")
}

func TestASlowNodeIsUsedIfNoOtherAnswers(t *testing.T) {
	t.Parallel()
	slow := stub(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/readyz" {
			time.Sleep(2500 * time.Millisecond) // longer than a node is waited for when there is another
		}
		_, _ = w.Write([]byte(`{"cluster": "c", "node": "slow"}`))
	})
	start(t, nil, "status", "--url", nobody+","+slow).exits(exitDone, "slow holds")
}

func TestAChangeIsSentOnceAndWatchedThroughAnyNode(t *testing.T) {
	for name, answered := range map[string]bool{"dies after the change": true, "dies during the change": false} {
		t.Run(name, func(t *testing.T) {
			var changes atomic.Int32
			node := func(mortal bool) string {
				return stub(t, func(w http.ResponseWriter, r *http.Request) {
					if r.Method == http.MethodPost {
						changes.Add(1)
					}
					if mortal && changes.Load() > 0 && (r.Method != http.MethodPost || !answered) {
						panic(http.ErrAbortHandler)
					}
					_, _ = w.Write([]byte(`{"cluster": "c", "settled": true}`))
				})
			}
			ran := start(t, nil, "cancel", "--url", node(true)+","+node(false))
			if answered {
				ran.exits(exitDone, "The cluster has settled")
			} else {
				ran.exits(exitFailed, "kvd status shows whether the change was made")
			}
			if changes.Load() != 1 {
				t.Errorf("the change was sent %d times", changes.Load())
			}
		})
	}
}
