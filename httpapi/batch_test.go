package httpapi

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kvd/kvd/coordinator"
	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/internal/service"
	"github.com/kvd/kvd/object"
)

func batchOf(ops ...string) string { return `{"ops":[` + strings.Join(ops, ",") + `]}` }

// op returns an operation on a key of the bucket b, with more fields.
func op(verb, key string, more ...string) string {
	return `{` + strings.Join(append([]string{`"op":"` + verb + `","bucket":"b","key":"` + key + `"`}, more...), ",") + `}`
}

const someContent = `"content":{"value":"v"}`

func runBatch(t *testing.T, h http.Handler, query string, ops ...string) []api.Result {
	t.Helper()
	r, w := httptest.NewRequest(post, "/batch?"+query, strings.NewReader(batchOf(ops...))), httptest.NewRecorder()
	r.Header.Set("Content-Type", jsonType)
	h.ServeHTTP(w, r)
	var answer api.BatchResults
	if err := json.Unmarshal(w.Body.Bytes(), &answer); err != nil || len(answer.Results) != len(ops) {
		t.Fatalf("%d %.200q: %v", w.Code, w.Body, err)
	}
	return answer.Results
}

func (s *site) batch(query string, ops ...string) []api.Result {
	s.t.Helper()
	return runBatch(s.t, s.server.Config.Handler, query, ops...)
}

// fates sums results up as their statuses, with "later" for one that was deferred.
func fates(results []api.Result) string {
	words := make([]string, len(results))
	for i, r := range results {
		if words[i] = fmt.Sprint(r.Status); r.Deferred {
			words[i] = "later"
		}
	}
	return strings.Join(words, " ")
}

func TestAMalformedBatchRunsNothing(t *testing.T) {
	s, good := newSite(t), op("put", "k", someContent)
	for body, cause := range map[string]string{
		"":                               "must look like",
		`{"ops":{}}`:                     "list",
		batchOf(good)[:30]:               "JSON",
		batchOf(good) + "{}":             "after top-level value",
		batchOf(good, "7"):               `"ops[1]" cannot be a JSON number`,
		batchOf(good, op("get", "\xff")): "Unicode",
		batchOf(good, op("put", "k", `"value":"v"`)):               `unknown field "ops[1].value"`,
		batchOf(good, op("put", "k", `"ttl":0`)):                   "seconds",
		batchOf(good, op("put", "k", `"content":{"links":[{}]}`)):  "link needs",
		batchOf(good, op("put", "k", `"content":{"expires":"x"}`)): "time",
	} {
		s.do("POST /batch", body, asJSON).is(400, "X-Kvd-Outcome: not-applied").mentions(cause)
	}
	s.do("POST /batch", batchOf(slices.Repeat([]string{good}, api.MaxBatchOps+1)...), asJSON).is(413).mentions("1000")
	s.do("POST /batch", batchOf(good), asText).is(415)
	s.do("POST /batch?w=9", batchOf(good), asJSON).is(400)
	s.do("POST /batch", batchOf(good), asJSON, "Idempotency-Key: x").is(400).mentions("each operation")
	if len(s.writes) > 0 {
		t.Errorf("refused batches reached the store: %v", s.writes)
	}
}

func TestABadOperationFailsAlone(t *testing.T) {
	s := newSite(t)
	content := func(fields string) string { return op("put", "k", `"content":{`+fields+`}`) }
	for bad, cause := range map[string]string{
		op("post", "k"):                    "get, put or delete",
		op("put", ""):                      "empty",
		op("put", "k"):                     `needs "content"`,
		op("delete", "k", someContent):     "only a put",
		op("delete", "k", `"context":"x"`): "damaged",
		op("delete", "k", `"w":4`):         "3 replicas",
		op("delete", "k", `"type":"t"`):    "bucket type",
		op("put", "k", `"ttl":1,"content":{"expires":"2100-01-01T00:00:00Z"}`):         "not both",
		content(`"expires":"2400-01-01T00:00:00Z"`):                                    "2261",
		content(`"expires":"1970-01-01T00:00:00Z"`):                                    "1971",
		content(`"media_type":"text/plain\r\nX: y"`):                                   "Content-Type",
		content(`"encoding":"a\nb"`):                                                   "encoding",
		content(`"meta":{"a b":"c"}`):                                                  "cannot name",
		content(`"indexes":{"a_int":["x"]}`):                                           "integers",
		content(`"value":"` + strings.Repeat("v", testValueBytes+1) + `"`):             "100000",
		content(`"meta":{"a":"` + strings.Repeat("v", object.MaxMetadataBytes) + `"}`): "metadata",
	} {
		s.writes = nil
		r := s.batch("", bad, op("put", "k", someContent))
		if r[0].Status/100 != 4 || r[0].Outcome != api.NotApplied || !strings.Contains(r[0].Error, cause) || r[1].Status != 204 || len(s.writes) != 1 {
			t.Errorf("%.100s gave %+v", bad, r)
		}
	}
}

func TestEachOperationHasItsOwnQuorumsAndOutcome(t *testing.T) {
	s := newSite(t)
	s.batch("w=1&pw=1", op("put", "k", someContent, `"w":"all"`), op("put", "k", someContent))
	if a, b := s.writes[0].Quorums, s.writes[1].Quorums; a.Answers != coordinator.All || a.FromOwners != 1 || b.Answers != 1 {
		t.Errorf("the quorums were %v and %v", a, b)
	}
	s.putErr = &coordinator.Error{Reason: coordinator.Unavailable, Cause: "why", MayHaveApplied: true, Chain: []string{"a"}}
	r := s.batch("", op("delete", "k"), op("get", "k"))
	if fates(r) != "503 200" || r[0].Outcome != api.Unknown || r[0].Error != "why" || len(r[0].Chain) != 1 || r[0].Request == r[1].Request {
		t.Errorf("got %+v", r)
	}
}

func TestAWriteIsTheSameRequestAloneAndInABatch(t *testing.T) {
	s := newSite(t)
	alone := s.do("PUT "+k, "v", `Content-Type: Text/Plain; charset="utf-8"`, "Idempotency-Key: i", "X-Kvd-TTL: 5", "Content-Encoding: br",
		"X-Riak-Meta-A: 1", "X-Kvd-Meta-B: %0A", "X-Riak-Index-N_int: 2, 01", "X-Kvd-Index-t_bin: a%2C+b", `Link: </riak/b/%FF>; riaktag="t"`).is(204)
	r := s.batch("", op("put", "k", `"type":"default","idempotency_key":"i","ttl":5`, `"content":{"value":"v","media_type":"text/plain",
		"charset":"\"utf-8\"","encoding":"br","meta":{"A":"1","b":"\n"},"indexes":{"n_int":["1","2"],"T_bin":["a, b"]},
		"links":[{"bucket":"b","key":{"base64":"/w=="},"tag":"t"}]}`))
	if r[0].Request != alone.header.Get("X-Request-Id") {
		t.Errorf("the two differ:\n%+v\n%+v", s.writes[0].Content, s.lastWrite().Content)
	}
	s.get(k).is(200, "X-Riak-Meta-A: 1", "X-Kvd-Meta-B: %0A", "X-Riak-Meta-B: ", "X-Kvd-Index-T_bin: a%2C+b", "X-Riak-Index-T_bin: ")
}

// slowStore takes a second for each write.
type slowStore struct{ *node }

func (s slowStore) Put(ctx context.Context, w coordinator.Write) (coordinator.Ack, error) {
	time.Sleep(time.Second)
	return s.node.Put(ctx, w)
}

func TestKeysRunAtOnceAndLateOperationsAreDeferred(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNode()
		h, began := n.handler(slowStore{n}, 0), time.Now()
		a, b := op("put", "a", someContent), op("put", "b", someContent)
		r := runBatch(t, h, "timeout=1500", a, a, a, b, op("get", "b"), op("get", "a"))
		if fates(r) != "204 204 later 204 200 later" || r[2].Outcome != api.NotApplied || len(n.writes) != 3 || time.Since(began) != 2*time.Second {
			t.Errorf("after %v and %d writes: %+v", time.Since(began), len(n.writes), r)
		}
	})
}

func TestGetsThatDoNotFitAreDeferredWithWhatFollowsThem(t *testing.T) {
	s := newSite(t)
	value := strings.Repeat("v", testValueBytes)
	s.put(k, value).is(204)
	h := s.server.Config.Handler.(*server)
	other := leaveRoom(t, h, testValueBytes*3/2)
	read := op("get", "k")
	r := s.batch("", read, read, read, op("delete", "k"), op("put", "other", someContent))
	if got := fates(r); got != "200 200 later later 204" {
		t.Errorf("with room for one value besides the first: %s", got)
	}
	s.get(k).is(200).holds(value)
	s.server.Close() // waits for the handlers, which give their room back after they have answered
	for range service.MaxDataRequests - 1 {
		if _, err := h.Service.Admit(t.Context(), service.Trusted, service.Data); err != nil {
			t.Fatalf("a finished batch still holds a place: %v", err)
		}
	}
	if other.Hold(testValueBytes*3/2) != nil {
		t.Error("a finished batch still holds room")
	}
}

// items returns a put whose content has one field with n items, of which item returns the i-th.
func items(open, end string, n int, item func(i int) string) string {
	var b strings.Builder
	for i := range n {
		if i > 0 {
			b.WriteByte(',')
		}
		b.WriteString(item(i))
	}
	return op("put", "k", `"content":{`+open+b.String()+end+`}`)
}

func TestDecodingStopsAtTheLimitOfItems(t *testing.T) {
	const n = api.MaxBatchItems
	// The last item is not JSON, so a decoder that read on would answer 400.
	thenGarbage := func(format string) func(int) string {
		return func(i int) string {
			if i > n {
				return "garbage"
			}
			return strings.ReplaceAll(format, "N", strconv.Itoa(i))
		}
	}
	terms := func(n int) string { return items(`"indexes":{"a_bin":[`, `]}`, n, thenGarbage(`"t"`)) }
	s := newSite(t)
	for kind, ops := range map[string][]string{
		"terms":      {terms(n + 2)},
		"indexes":    {items(`"indexes":{`, `}`, n+2, thenGarbage(`"N_bin":[]`))},
		"metadata":   {items(`"meta":{`, `}`, n+2, thenGarbage(`"N":""`))},
		"links":      {items(`"links":[`, `]`, n+2, thenGarbage(`{"bucket":"b","key":"k","tag":"t"}`))},
		"operations": append(slices.Repeat([]string{terms(n / 500)}, 500), "garbage"),
	} {
		if r := s.do("POST /batch", batchOf(ops...), asJSON); r.status != 413 || !strings.Contains(r.body, "250000") {
			t.Errorf("too many %s gave %d, %.200q", kind, r.status, r.body)
		}
	}
	if len(s.writes) > 0 {
		t.Fatal("a refused batch reached the store")
	}

	// Exactly at the limit each operation is judged alone, and a repeated term counts each time.
	const fitting = 80_000 // of 6 bytes each, within object.MaxMetadataBytes
	if r := s.batch("", terms(fitting), terms(n-fitting-2)); fates(r) != "204 413" || len(s.lastWrite().Content.Indexes) != 1 {
		t.Errorf("got %+v", r)
	}
}

func TestRawValuesSayWhatJSONDoes(t *testing.T) {
	s := newSite(t)
	s.batch("", op("put", "k", `"content":{"value":"a\nb","meta":{"m":"n"}}`))
	for _, test := range []struct {
		query, want string
		ops         []string
	}{
		{"", "200", []string{op("get", "k")}},
		{"", "200 400 200", []string{op("get", "k"), op("put", "j"), op("get", "k")}},
		{"", "400", []string{op("get", "k", `"r":4`)}},
		{"", "400", []string{op("get", "k", `"context":"x"`)}},
		{"", "404", []string{op("get", "k", `"type":"t"`)}},
		{"r=all", "200", []string{op("get", "k")}},
	} {
		s.reads = nil
		want := s.batch(test.query, test.ops...)
		answer := s.do("POST /batch?"+test.query, batchOf(test.ops...), asJSON, "Accept: "+api.RawValuesType).is(200, "Content-Type: "+api.RawValuesType)
		document, values, _ := strings.Cut(answer.body, "\n")
		var got api.BatchResults
		if err := json.Unmarshal([]byte(document), &got); err != nil || fates(got.Results) != test.want {
			t.Fatalf("%v gave %s: %v", test.ops, document, err)
		}
		for i, r := range got.Results {
			got.Results[i].Request = want[i].Request
			for j, sibling := range r.Siblings {
				r.Siblings[j].Content.Value, r.Siblings[j].Size, values = api.Bytes(values[:sibling.Size]), 0, values[sibling.Size:]
			}
		}
		if !reflect.DeepEqual(got.Results, want) || values != "" {
			t.Errorf("%v gave %+v and %q, want %+v", test.ops, got.Results, values, want)
		}
		if n := len(s.reads); n > 0 && s.reads[0].Quorums != s.reads[n-1].Quorums {
			t.Errorf("%v was read with %v, and as JSON with %v", test.ops, s.reads[n-1].Quorums, s.reads[0].Quorums)
		}
	}
}
