package edges

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strings"
	"testing"

	"github.com/kvd/kvd/test/internal/stage"
	"github.com/kvd/kvd/test/internal/workload"
)

const (
	bucketPath = "/buckets/stage"
	keyPath    = bucketPath + "/keys/" + key
	asJSON     = "Content-Type: application/json"
)

// samples has a request for each thing that the data routes parse. The fuzzer keeps
// the first field and varies the others. CONTEXT stands for the key's context.
var samples = []struct{ route, tail, headers, body string }{
	{"GET " + keyPath, "?r=all&pr=1&notfound_ok=false&timeout=900", "Accept: multipart/mixed;q=0.9, */*\nRange: bytes=1-2\nIf-None-Match: \"a\", W/\"b\"", ""},
	{"GET " + keyPath, "?vtag=a", "If-Modified-Since: Mon, 02 Jan 2006 15:04:05 GMT", ""},
	{"PUT " + keyPath, "?w=1&returnbody=true", "Content-Type: text/plain; charset=\"utf-8\"\nX-Riak-Vclock: CONTEXT\nIdempotency-Key: once\nX-Kvd-TTL: 60", "new"},
	{"PUT " + keyPath, "", "Content-Type: a/b\nX-Riak-Index-n_int: 1, -2\nX-Kvd-Index-t_bin: a%2C\nX-Kvd-Meta-m: %00\nLink: </riak/b/k>; riaktag=\"t\"", "v"},
	{"PUT " + keyPath, "%2F+", "Content-Type: a/b\nContent-MD5: 1B2M2Y8AsgTpgAmY7PhCfg==\nIf-Match: *", ""},
	{"DELETE " + keyPath, "?rw=quorum", "X-Riak-Vclock: CONTEXT\nX-Riak-If-Not-Modified: CONTEXT", ""},
	{"GET " + bucketPath + "/keys", "?keys=stream&prefix=k&max_results=1&binary=true", "Accept: */*", ""},
	{"GET " + bucketPath + "/index/", "$key/a/z?term_regex=%5Ek.*&return_terms=true", "Accept: */*", ""},
	{"PUT " + bucketPath + "/props", "", asJSON, `{"props":{"allow_mult":false,"r":"all","pw":1,"ttl":"never"}}`},
	{"PUT " + bucketPath + "/props", "", asJSON, `{"props":{"allow_mult":false,"r":"most"}}`},
	{"POST /batch", "?w=1", asJSON, `{"ops":[{"op":"put","bucket":"stage","key":{"base64":"aw=="},"context":"CONTEXT","ttl":60,` +
		`"content":{"value":"v","meta":{"m":""},"indexes":{"n_int":["7"]},"links":[{"bucket":"b","key":"k","tag":"t"}]}},` +
		`{"op":"get","bucket":"stage","key":"k","r":"all"},{"op":"delete","bucket":"b","key":"k"}]}`},
}

// exchange sends the text as it is, and returns the final answer. Without one, the node has panicked.
func exchange(t *testing.T, s *stage.Stage, text string) (status int, body string) {
	t.Helper()
	conn, err := s.HTTP.Transport.(*http.Transport).DialContext(t.Context(), "tcp", s.Machine(0).HTTPAddr)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = conn.Close() }()
	go func() { _, _ = io.WriteString(conn, text) }() // a refusal need not wait for the rest
	for answers := bufio.NewReader(conn); status < http.StatusOK; {
		r, err := http.ReadResponse(answers, nil)
		if err != nil {
			t.Fatalf("no answer to %q: %v", text, err)
		}
		data, err := io.ReadAll(r.Body)
		if _ = r.Body.Close(); err != nil {
			t.Fatalf("half an answer to %q: %v", text, err)
		}
		status, body = r.StatusCode, string(data)
	}
	return status, body
}

// oneRequest reports whether net/http takes the text for exactly one whole request.
func oneRequest(text string) bool {
	stream := bufio.NewReader(strings.NewReader(text))
	r, err := http.ReadRequest(stream)
	if err != nil || r.Header.Get("Expect") != "" {
		return false
	}
	_, err = io.Copy(io.Discard, r.Body)
	_, end := stream.Peek(1)
	return err == nil && end != nil
}

func FuzzARequestIsServedOrRefusedWithoutEffect(f *testing.F) {
	for i, r := range samples {
		f.Add(uint(i), r.tail, r.headers, r.body)
	}
	f.Fuzz(func(t *testing.T, sample uint, tail, headers, body string) {
		stage.Run(t, stage.Config{Nodes: 1}, func(t *testing.T, s *stage.Stage) {
			s.Put(0, key, "old")
			fill := strings.NewReplacer("CONTEXT", s.Get(0, key).Context).Replace
			text := fmt.Sprintf("%s%s HTTP/1.1\nHost: %s\nContent-Length: %d\n%s\n\n%s",
				samples[sample%uint(len(samples))].route, tail, s.Machine(0).HTTPAddr, len(fill(body)), fill(headers), fill(body))
			if !oneRequest(text) {
				return
			}
			epoch, held := s.State(0).Epoch(), s.Copy(0, key)

			status, cause := exchange(t, s, text)

			if status >= http.StatusInternalServerError && status != http.StatusNotImplemented && status != http.StatusHTTPVersionNotSupported {
				t.Fatalf("a healthy node answers %q with %d %s", text, status, cause)
			}
			unchanged := s.State(0).Epoch() == epoch && s.Status(0).Keys == 1 && reflect.DeepEqual(s.Copy(0, key), held)
			if status >= http.StatusBadRequest && !unchanged {
				t.Fatalf("%q got %d %s, and yet had an effect", text, status, cause)
			}
			// Whatever was stored must read back.
			s.Get(0, key)
			if r, err := s.Client(0).Do(t.Context(), http.MethodGet, bucketPath+"/keys?keys=true&binary=true", "", workload.Options{}); err != nil || !r.OK() {
				t.Fatalf("after %q, a listing gets %v, %v", text, r, err)
			}
		})
	})
}
