package protocols

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/kvd/kvd/client"
)

// A rawSite sends HTTP as it is written.
type rawSite struct {
	t   *testing.T
	url string
}

// do sends a line like "POST /path" with JSON, and wants the status and a body that has the phrase.
func (s rawSite) do(line, body string, status int, phrase string, headers ...string) (http.Header, string) {
	s.t.Helper()
	method, path, _ := strings.Cut(line, " ")
	req, err := http.NewRequest(method, s.url+path, strings.NewReader(body))
	must(s.t, err)
	req.Close = true
	req.Header.Set("Content-Type", "application/json")
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		req.Header.Set(name, value)
	}
	resp, err := http.DefaultTransport.RoundTrip(req)
	must(s.t, err)
	defer func() { _ = resp.Body.Close() }()
	got, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode != status || !strings.Contains(string(got), phrase) {
		s.t.Errorf("%s %.80s: %d %.300q, %v; want %d and %q", line, body, resp.StatusCode, got, err, status, phrase)
	}
	return resp.Header, string(got)
}

func newRawSite(t *testing.T) (rawSite, *client.Client) {
	t.Parallel()
	cluster := newCluster(t, 1)
	for _, kind := range []client.Datatype{client.TypeCounter, client.TypeSet, client.TypeMap} {
		keyOf(t, cluster.Client(0), kind)
	}
	return rawSite{t, cluster.URL(0)}, cluster.Client(0)
}

func TestRiaksRoutesForDatatypes(t *testing.T) {
	s, c := newRawSite(t)
	const counter, set, dict = " /types/counter/buckets/b/datatypes", " /types/set/buckets/b/datatypes/k", " /types/map/buckets/b/datatypes/k"
	s.do("GET"+set, "", 404, `{"type":"set","error":"notfound"}`)
	s.do("POST"+set, `{"add_all":["b","a"]}`, 204, "")
	_, body := s.do("GET"+set, "", 200, `{"type":"set","value":["a","b"],"context":"`)
	var read struct{ Context string }
	must(t, json.Unmarshal([]byte(body), &read))
	s.do("POST"+set, `{"remove":"c"}`, 500, `{precondition,{not_present,<<"c">>}}`)
	s.do("POST"+set+"?returnbody=true&include_context=false", `{"remove_all":["a","c"],"context":"`+read.Context+`"}`, 200, `{"type":"set","value":["b"]}`)
	s.do("POST"+dict, `{"remove":"a_set","context":"`+read.Context+`"}`, 400, "context")

	s.do("POST"+dict+"?returnbody=true", `{"update":{"n_counter":2,"in_map":{"update":{"on_flag":"enable","s_register":"x"}}}}`,
		200, `"value":{"in_map":{"on_flag":true,"s_register":"x"},"n_counter":2}`)
	must(t, c.Apply(t.Context(), keyOf(t, c, client.TypeMap), client.MapChange{Flags: map[string]bool{"\xff": true}}))
	s.do("GET"+dict, "", 406, "in a batch")

	first, _ := s.do("POST"+counter, "5", 201, "", "Idempotency-Key: once", "X-Kvd-TTL: 60")
	s.do("POST"+counter, "5", 201, "", "Idempotency-Key: once", "X-Kvd-TTL: 60")
	if h, _ := s.do("GET "+first.Get("Location"), "", 200, `{"type":"counter","value":5}`); h.Get("X-Kvd-Expires") == "" {
		t.Error("the counter does not expire")
	}

	s.do("POST"+counter+"/k", `{"add":"a"}`, 400, "out of place")
	s.do("POST"+counter+"/k", "1", 406, "application/json", "Content-Type: text/plain")
	s.do("POST"+counter+"/k", "1", 400, "If-Match", "If-Match: *")
	s.do("GET"+counter+"/k", "", 404, "notfound")
	for _, method := range []string{"GET", "POST"} {
		s.do(method+" /types/"+multi+"/buckets/b/datatypes/k", "1", 403, "no datatype")
		s.do(method+" /types/typo/buckets/b/datatypes/k", "1", 404, "no bucket type")
		s.do(method+" /types/default/buckets/b/datatypes/k", "1", 301, "/buckets/b/counters/k")
	}
}

func TestRiaksRoutesForOldCounters(t *testing.T) {
	s, c := newRawSite(t)
	const counter = " /buckets/old/counters/k"
	s.do("POST"+counter, "1", 409, "allow_mult")
	must(t, c.SetProps(t.Context(), client.Bucket{Name: "old"}, client.Props{"allow_mult": true}))
	s.do("GET"+counter, "", 404, "not found")
	s.do("POST"+counter, "1.5", 400, "integer")
	s.do("POST"+counter, "-7\n", 204, "", "Idempotency-Key: once", "Content-Type: text/plain")
	s.do("POST"+counter+"?returnvalue=true", "-7", 200, "-7", "Idempotency-Key: once")
	must(t, c.Increment(t.Context(), client.Bucket{Name: "old"}.Key("k"), 49))
	s.do("GET"+counter, "", 200, "42")
	s.do("GET /", "", 200, "riak_kv_wm_counter", "Accept: application/json")
}

func TestDatatypesInABatchsJSON(t *testing.T) {
	s, _ := newRawSite(t)
	batch := func(fields string) string {
		return `{"ops":[{"op":"update","type":"map","bucket":"b","key":"k"` + fields + `},{"op":"fetch","type":"map","bucket":"b","key":"k"}]}`
	}
	s.do("POST /batch", batch(`,"update":{"datatype":"map","fields":[{"datatype":"counter","name":"n"},{"datatype":"set","name":"s","add":["a"]}]}`),
		200, `"data":{"datatype":"map","fields":[{"datatype":"counter","name":"n","counter":0},{"datatype":"set","name":"s","members":["a"]}]}`)
	s.do("POST /batch", batch(``), 200, `an update needs`)
	s.do("POST /batch", batch(`,"update":{"datatype":"map"},"if_absent":true`), 200, `nor a condition`)
	for update, cause := range map[string]string{
		`{"increment":1}`: `"datatype" is ""`, `{"datatype":"map","add":["a"]}`: `not "add"`, `{"datatype":"set","add":[null]}`: "null",
		`{"datatype":"map","fields":[{"datatype":"flag","on":true}]}`: "unknown field", strings.Repeat(`{"fields":[`, 100): "too deep",
	} {
		s.do("POST /batch", batch(`,"update":`+update), 400, cause)
	}
	s.do("POST /batch", batch(`,"update":{"datatype":"set","add":[`+strings.Repeat(`"",`, 250_000)+`""]}`), 413, "members and fields")
}
