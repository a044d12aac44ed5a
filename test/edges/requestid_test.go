package edges

import (
	"context"
	"encoding/hex"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/service"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/test/internal/stage"
)

// The IDs in this file are those that release deeedb3 answered with. Its receipts
// hold them, so none of them may ever change.

const (
	goldenPath    = "/buckets/b/keys/k"
	goldenContext = "ARj1pats2KkVAAAAAAAAAAC2JxYt5kBP8Rj1pattVJZZKNnNaQ=="
)

var goldenKey = object.Key{Bucket: "b", Name: "k"}

// keyed sends a line like "PUT /path" with the value v and the Idempotency-Key i. Headers are separated by "|".
func keyed(t *testing.T, s *stage.Stage, line, headers string) (status int, answer http.Header) {
	t.Helper()
	method, path, _ := strings.Cut(line, " ")
	r, err := http.NewRequestWithContext(t.Context(), method, s.URL(0)+path, strings.NewReader("v"))
	if err != nil {
		t.Fatal(err)
	}
	r.Header.Set("Idempotency-Key", "i")
	for header := range strings.SplitSeq(headers, "|") {
		if name, value, ok := strings.Cut(header, ": "); ok {
			r.Header.Add(name, value)
		}
	}
	if r.Header.Get("Content-Type") == "" {
		r.Header.Set("Content-Type", "text/plain")
	}
	response, err := s.HTTP.Do(r)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	_, _ = io.Copy(io.Discard, response.Body)
	return response.StatusCode, response.Header
}

// admit returns a request of a caller in node 0's process.
func admit(t *testing.T, s *stage.Stage, caller service.Caller) *service.Request {
	t.Helper()
	r, err := s.Machine(0).Node().Service().Admit(t.Context(), caller, service.Data)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(r.Release)
	return r
}

func plain(value string) *object.Content {
	return &object.Content{Value: []byte(value), MediaType: "text/plain"}
}

func TestAKeyedWriteHasTheSameIDInEveryReleaseAndProtocol(t *testing.T) {
	type write = service.Write
	when := func(c service.Condition) write { return write{Condition: c} }
	date := time.Date(1994, 11, 6, 9, 49, 37, 0, time.FixedZone("", 3600))
	rich := &object.Content{
		Value: []byte("v"), MediaType: "text/html; q=1", Charset: `"UTF-8"`, Encoding: "gzip",
		Meta:    []object.Pair{{Name: "a", Value: "1, 0, \n"}, {Name: "b", Value: "2"}},
		Indexes: []object.Pair{{Name: "n_int", Value: "2"}, {Name: "a_bin", Value: "y"}, {Name: "N_int", Value: "10"}, {Name: "a_bin", Value: "x"}},
		Links:   []object.Link{{Bucket: "b", Key: "z", Tag: "t"}, {Bucket: "b", Key: "a", Tag: "t"}},
	}
	const put, richHeaders = "PUT " + goldenPath, `Content-Type: Text/HTML; charset="UTF-8"; q=1|Content-Encoding: gzip|X-Riak-Meta-B: 2|` +
		`X-Riak-Meta-A: 1|X-Riak-Meta-A: 0|X-Kvd-Meta-A: %0A|X-Riak-Index-N_int: 10, 02, 2|X-Riak-Index-A_bin: y, x, y|` +
		`Link: </riak/b/z>; riaktag="t", </riak/b/a>; riaktag="t"`

	stage.Run(t, stage.Config{Nodes: 1}, func(t *testing.T, s *stage.Stage) {
		r := admit(t, s, service.Trusted)
		for _, c := range []struct {
			id, line, headers string
			typed             write
		}{
			{"b947cbb1e829c7c506fe70ebe6aa7b94", put, "", write{}},
			{"33f608d749ffef36d4143a64b561f26c", "DELETE " + goldenPath, "", write{}},
			{"788500024a98df7533f855e8a7d3a2ce", "POST /buckets/b/keys", "", write{GenerateKey: true}},
			{"b8a8560375069cf391644558b90aa8c4", put, "X-Riak-Vclock: " + goldenContext, write{Context: goldenContext}},
			{"5212e0697db01723b6aea5e7c11720eb", put, "X-Kvd-TTL: 60", write{TTL: 60}},
			{"a9807dee964cd4c2edeb678bf34e8894", put, "X-Kvd-TTL: never", write{TTL: service.Never}},
			{"7ba1dd89dce6fe38beb0c457dc3ec6ab", put, richHeaders, write{Content: rich}},
			{"1fe6f136194486a6297465f5996722af", put, "If-None-Match: *", when(service.Condition{NoneMatch: []string{service.AnyTag}})},
			{"158d09c4d59d550ae40c641a7ea37a01", put, "If-Match: *", when(service.Condition{Match: []string{"a", service.AnyTag}})},
			{"870bbd37a2288e97ff83e85cd253a247", "DELETE " + goldenPath, `If-Match: "a"`, when(service.Condition{Match: []string{"a"}})},
			{"11cef41e1c13012fbf138e5538c3e60e", put, `If-Match: "a", "b"|If-None-Match: "c"`,
				when(service.Condition{Match: []string{"b", "a", "b"}, NoneMatch: []string{"c"}})},
			{"8db7403505efa20b21dc8d03a4b02302", put, "If-Unmodified-Since: Sun, 06 Nov 1994 08:49:37 GMT", when(service.Condition{UnmodifiedSince: &date})},
			{"3e2724f7aae6205d927f20bd0a183523", put, "X-Riak-If-Not-Modified: " + goldenContext, when(service.Condition{NotModified: goldenContext})},

			// These are other spellings of requests above.
			{"11cef41e1c13012fbf138e5538c3e60e", put, `If-Match: "b"|If-Match: "a"|If-None-Match: W/"c"`,
				when(service.Condition{Match: []string{"a", "b"}, NoneMatch: []string{"c"}})},
			{"8db7403505efa20b21dc8d03a4b02302", put, "If-Unmodified-Since: Sunday, 06-Nov-94 08:49:37 GMT", when(service.Condition{UnmodifiedSince: &date})},
			{"b947cbb1e829c7c506fe70ebe6aa7b94", put, "If-Unmodified-Since: never", write{}},
		} {
			// A write has its ID whether or not its condition holds.
			if _, answer := keyed(t, s, c.line, c.headers); answer.Get("X-Request-Id") != c.id {
				t.Errorf("%s with %q has the ID %s, want %s", c.line, c.headers, answer.Get("X-Request-Id"), c.id)
			}
			w, call := c.typed, func(ctx context.Context, w write) (service.Written, error) { return putThrough(ctx, r, w) }
			w.Key, w.IdempotencyKey = object.Key{Type: "default", Bucket: "b", Name: "k"}, "i"
			if w.GenerateKey {
				w.Key.Name = ""
			}
			if strings.HasPrefix(c.line, "DELETE") {
				call = r.Delete
			} else if w.Content == nil {
				w.Content = plain("v")
			}
			if written, err := call(t.Context(), w); written.ID.String() != c.id {
				t.Errorf("the typed form of %s with %q has the ID %s (%v), want %s", c.line, c.headers, written.ID, err, c.id)
			}
		}
		written, err := putThrough(t.Context(), r, write{
			Key: goldenKey, IdempotencyKey: "i", Content: &object.Content{Value: []byte("v")}, Expires: time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC),
		})
		if want := "80406b76dc9747e12c0ca2adbd6e827f"; written.ID.String() != want {
			t.Errorf("a put that expires has the ID %s (%v), want %s", written.ID, err, want)
		}
	})
}

func TestAReceiptFromAConditionsOwnSpellingIsHonoured(t *testing.T) {
	for _, c := range []struct{ id, line, headers, name, location string }{
		{"0ffbb7fb740466039264ad36f08e5575", "PUT " + goldenPath, `If-Match: "b","a"`, "k", ""},
		{"758b9e6c4c18f01be78faaea39f479c0", "PUT " + goldenPath, `If-None-Match: W/"a"`, "k", ""},
		{"8896ac115b08f8166d6fe866d0f84daa", "PUT " + goldenPath, "If-Unmodified-Since: Sunday, 06-Nov-94 08:49:37 GMT", "k", ""},
		{"7ca2129f1d36cb7189665fbb928eb7ea", "PUT " + goldenPath, "If-Unmodified-Since: never", "k", ""},
		{"aa764d9d0e3e6d8b872e16a311c0986d", "POST /buckets/b/keys", `If-None-Match: *, "a"`, "5bEL8yEdliVHzCNcCjz1r7", "/buckets/b/keys/5bEL8yEdliVHzCNcCjz1r7"},
	} {
		stage.Run(t, stage.Config{Nodes: 3}, func(t *testing.T, s *stage.Stage) {
			id, err := hex.DecodeString(c.id)
			if err != nil {
				t.Fatal(err)
			}
			// A live value is the receipt of the request that wrote it.
			first, key := service.Trusted, object.Key{Bucket: "b", Name: c.name}
			first.ID = object.RequestID(id)
			r := admit(t, s, first)
			if _, err := putThrough(t.Context(), r, service.Write{Key: key, Content: plain("first try")}); err != nil {
				t.Fatal(err)
			}

			status, answer := keyed(t, s, c.line, c.headers)
			found, err := r.Get(t.Context(), service.Read{Key: key})
			if status/100 != 2 || answer.Get("X-Request-Id") != c.id || answer.Get("Location") != c.location ||
				err != nil || string(found.Values[0].Content.Value) != "first try" {
				t.Errorf("the retry with %q was not recognised: it got %d and %v, and left %v, %v", c.headers, status, answer, found.Values, err)
			}
		})
	}
}
