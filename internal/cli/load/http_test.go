package load

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"

	"github.com/kvd/kvd/httpapi/api"
)

// serving returns a store for the bucket `a "b` that has a node for each handler.
func serving(t testing.TB, handlers ...http.HandlerFunc) *HTTP {
	target := Target{Bucket: `a "b`, Token: "secret"}
	for _, handler := range handlers {
		server := httptest.NewServer(handler)
		t.Cleanup(server.Close)
		target.URLs = append(target.URLs, server.URL)
	}
	store := NewHTTP(target, 1)
	t.Cleanup(store.Close)
	return store
}

func TestClientsAreSpreadOverTheNodes(t *testing.T) {
	seen := make(chan string, 1)
	node := func(name string) http.HandlerFunc {
		return func(_ http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			seen <- fmt.Sprintf("%s %s %s %s [%s] %s", name, r.Method, r.RequestURI, r.Header.Get("Authorization"), r.Header.Get("Content-Type"), body)
		}
	}
	store := serving(t, node("n0"), node("n1"))
	check := func(err error, want string) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		if got := <-seen; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	check(store.Get(t.Context(), 2, []string{"k"}), "n0 GET /buckets/a+%22b/keys/k Bearer secret [] ")
	check(store.Put(t.Context(), 3, []string{"k"}, [][]byte{[]byte("v")}), "n1 PUT /buckets/a+%22b/keys/k Bearer secret [application/octet-stream] v")
}

func TestSeveralKeysGoInABatch(t *testing.T) {
	seen := make(chan api.Batch, 1)
	store := serving(t, func(w http.ResponseWriter, r *http.Request) {
		var batch api.Batch
		if err := json.NewDecoder(r.Body).Decode(&batch); err != nil || r.URL.Path != "/batch" {
			t.Errorf("%s: %v", r.URL, err)
		}
		seen <- batch
		_, _ = io.WriteString(w, `{"results":[{"status":204},{"status":300}]}`)
	})
	want := []api.Op{
		{Verb: api.Put, Bucket: `a "b`, Key: "j", Content: &api.Content{Value: "\xff"}},
		{Verb: api.Put, Bucket: `a "b`, Key: "k", Content: &api.Content{}},
	}
	if err := store.Put(t.Context(), 0, []string{"j", "k"}, [][]byte{{0xff}, {}}); err != nil || !reflect.DeepEqual((<-seen).Ops, want) {
		t.Fatalf("the puts were not as wanted: %v", err)
	}
	for i := range want {
		want[i].Verb, want[i].Content = api.Get, nil
	}
	if err := store.Get(t.Context(), 0, []string{"j", "k"}); err != nil || !reflect.DeepEqual((<-seen).Ops, want) {
		t.Fatalf("the gets were not as wanted: %v", err)
	}
}

func TestOnlyASuccessCountsAsOne(t *testing.T) {
	for _, c := range []struct {
		keys        []string
		status      int
		body, cause string
	}{
		{[]string{"k"}, 404, "not found\n", "404 Not Found: not found"},
		{[]string{"k"}, 302, "", "302 Found"},
		{[]string{"j", "k"}, 503, "busy", "503 Service Unavailable: busy"},
		{[]string{"j", "k"}, 200, `{"results":[{"status":200},{"status":503,"error":"late"}]}`, "503 Service Unavailable: late"},
		{[]string{"j", "k"}, 200, `{"results":[{"status":200}]}`, "not 2 results"},
		{[]string{"j", "k"}, 200, "<html>", "not 2 results"},
	} {
		store := serving(t, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, c.body)
		})
		if err := store.Get(t.Context(), 0, c.keys); err == nil || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("%d %s gave %v", c.status, c.body, err)
		}
	}
}

// BenchmarkPut includes a server that stores nothing. Its profile shows what the load adds to net/http.
func BenchmarkPut(b *testing.B) {
	store := serving(b, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) })
	s := Plan{Clients: 1, Keys: 10_000, ValueBytes: 1 << 10, Batch: 1}.sources()[0]
	b.ReportAllocs()
	for b.Loop() {
		if err := store.Put(b.Context(), 0, s.keys(), s.values(1)); err != nil {
			b.Fatal(err)
		}
	}
}
