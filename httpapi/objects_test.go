package httpapi

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/kvd/kvd/object"
)

const k = "/buckets/b/keys/k"

func TestLifeOfAKey(t *testing.T) {
	s := newSite(t)
	s.get(k).is(404, "X-Riak-Vclock: ", "X-Riak-Deleted: ", "X-Kvd-Outcome: ").holds("not found\n")
	s.do("DELETE "+k, "").is(404, "X-Kvd-Outcome: not-applied")

	stored := s.put(k, "one").is(204, "X-Kvd-Chain: a, b", "X-Riak-Vclock: ", "X-Kvd-Sloppy: ", "X-Kvd-Outcome: ")
	stored.is(204, "X-Request-Id: "+s.lastWrite().ID.String())
	s.get(k).is(200, asText, "Content-Security-Policy: sandbox").holds("one")
	s.do("HEAD "+k, "").is(200, "Content-Length: 3").holds("")
	s.do("POST /riak/b/k", "", asText).is(204)
	read := s.get("/types/default" + k).is(200).holds("")

	s.do("DELETE "+k, "", read.context()).is(204)
	gone := s.get(k).is(404, "X-Riak-Deleted: true")
	s.sloppy = true
	s.put(k, "two", gone.context()).is(204, "X-Kvd-Sloppy: true")
	if s.lastWrite().Context == nil {
		t.Error("a deleted key gave no context")
	}
	s.get(k).is(200, "X-Kvd-Sloppy: true").holds("two")
}

func TestMetadataComesBack(t *testing.T) {
	s := newSite(t)
	s.do("PUT "+k, "abc",
		`Content-Type: Text/Plain; format=flowed; charset="utf-8"`, "Content-Encoding: gzip",
		"Content-MD5: kAFQmDzST7DWlj99KOF/cg==",
		"x-riak-meta-COLOUR: red", "X-Riak-Meta-Colour: grün",
		"X-Riak-Index-Age_int: 10, +9, 09", "X-Riak-Index-age_INT: -1", "X-Riak-Index-tag_bin: z, a,b",
		`Link: </riak/o+p/x%2Cy>; riaktag="my+tag", </buckets/b>; rel="up"`, `Link: </buckets/q/keys/r>; riaktag="t"`,
	).is(204)
	s.get(k).is(200,
		`Content-Type: text/plain; format=flowed; charset="utf-8"`, "Content-Encoding: gzip", "Content-Length: 3",
		"X-Riak-Meta-Colour: red, grün", "X-Riak-Index-Age_int: -1, 9, 10", "X-Riak-Index-Tag_bin: a,b, z",
		`Link: </buckets/o+p/keys/x%2Cy>; riaktag="my+tag", </buckets/q/keys/r>; riaktag="t", </buckets/b>; rel="up"`)
	s.get("/riak/b/k").is(200, `Link: </riak/o+p/x%2Cy>; riaktag="my+tag", </riak/q/r>; riaktag="t", </riak/b>; rel="up"`)
	content := s.lastWrite().Content
	want := "[{colour red, grün}] [{age_int -1} {age_int 9} {age_int 10} {tag_bin a,b} {tag_bin z}] [{o p x,y my tag} {q r t}]"
	if got := fmt.Sprint(content.Meta, content.Indexes, content.Links); got != want {
		t.Errorf("stored %s, want %s", got, want)
	}

	s.put(k, "bare").is(204)
	s.get(k).is(200, "X-Riak-Meta-Colour: ", "X-Riak-Index-Age_int: ", `Link: </buckets/b>; rel="up"`)
}

func TestPathsDecodeAsInRiak(t *testing.T) {
	s := newSite(t)
	for path, want := range map[string]string{
		"/buckets/b/keys/a%2Fb":   "a/b",
		"/buckets/b/keys/a+b%2B":  "a b+",
		"/buckets/b/keys/%252F":   "%2F",
		"/buckets/b/keys/..":      "..",
		"/buckets//b/keys///c//":  "c",
		"/riak/b/%00%FF%0A":       "\x00\xff\n",
		"/riak/b/é{%2B%2F}\xff":   "é{+/}\xff",
		"/buckets/b/keys/props?x": "props",
	} {
		s.put(path, "v").is(204)
		if got := s.lastWrite().Key; got != (object.Key{Bucket: "b", Name: want}) {
			t.Errorf("%q names %v, want %q", path, got, want)
		}
	}
}

func TestAnyNameAndValueRoundTrip(t *testing.T) {
	s := newSite(t)
	rapid.Check(t, func(t *rapid.T) {
		text := func(label string) string { return string(rapid.SliceOfN(rapid.Byte(), 1, 40).Draw(t, label)) }
		key := object.Key{Bucket: text("bucket"), Name: text("key")}
		value := strings.Repeat(text("value"), rapid.IntRange(0, testValueBytes/40).Draw(t, "repeats"))
		path := "/buckets/" + url.QueryEscape(key.Bucket) + "/keys/" + url.QueryEscape(key.Name)
		s.put(path, value)
		if got := s.get(path); s.lastWrite().Key != key || got.status != 200 || got.body != value {
			t.Fatalf("wrote %v, and read %d bytes with status %d", s.lastWrite().Key, len(got.body), got.status)
		}
	})
}

func TestGeneratedKeys(t *testing.T) {
	s := newSite(t)
	s.setProps("/types/t+1/props", "").is(204)
	for _, path := range []string{"/buckets/b%2F/keys", "/riak/b", "/types/t+1/buckets/b/keys"} {
		made := s.do("POST "+path, path, asText).is(201).holds("")
		made.is(201, "Location: "+path+"/"+vtagOf(s.lastWrite().ID))
		s.get(made.header.Get("Location")).is(200).holds(path)
	}
	first := s.do("POST /riak/b?returnbody=true", "v", asText, "Idempotency-Key: i").is(201).holds("v")
	s.do("POST /riak/b", "v", asText, "Idempotency-Key: i").is(201, "Location: "+first.header.Get("Location"))
}

func TestSiblings(t *testing.T) {
	s := newSite(t)
	s.setProps("/buckets/b/props", `"allow_mult":true`).is(204)
	one := s.put(k+"?returnbody=true", "one", "X-Riak-Index-n_int: 1, 2").is(200).holds("one")
	both := s.put(k+"?returnbody=true", "two", "Accept: */*").is(300)
	tag1, tag2 := vtagOf(s.writes[0].ID), vtagOf(s.writes[1].ID)
	one.is(200, `Etag: "`+tag1+`"`)

	_, boundary, _ := strings.Cut(both.header.Get("Content-Type"), "multipart/mixed; boundary=")
	part := func(tag string, of reply, rest string) string {
		return "\r\n--" + boundary + "\r\nContent-Type: text/plain\r\nEtag: " + tag +
			"\r\nLast-Modified: " + of.header.Get("Last-Modified") + "\r\nLink: </buckets/b>; rel=\"up\"\r\n" + rest
	}
	both.holds(part(tag1, one, "x-riak-index-n_int: 1\r\nx-riak-index-n_int: 2\r\n\r\none") +
		part(tag2, both, "\r\ntwo") + "\r\n--" + boundary + "--\r\n")

	list := s.get(k).is(300, asText, both.context()).holds("Siblings:\n" + tag1 + "\n" + tag2 + "\n")
	s.get(k, "Accept: multipart/mixed, application/json, */*;q=0.5").is(300).mentions("\r\n\r\ntwo\r\n--")
	s.get(k+"?vtag="+tag1).is(200, list.context()).holds("one")
	s.get(k + "?vtag=other").is(404)
	s.get(k, "If-None-Match: "+list.header.Get("Etag")).is(304)
	s.get(k, `If-Match: "`+tag1+`"`).is(412)
	s.get(k, `If-None-Match: "`+tag1+`"`, "Range: bytes=0-1").is(300).holds(list.body)

	s.setProps("/buckets/b/props", `"allow_mult":false`).is(204)
	s.get(k).is(200, list.context()).holds("two")
	s.setProps("/buckets/b/props", `"allow_mult":true`).is(204)

	s.do("DELETE "+k, "", one.context()).is(204)
	left := s.get(k).is(200, "X-Riak-Deleted: ").holds("two")
	s.put(k+"?returnbody=true", "three", left.context()).is(200).holds("three")
}

func TestConditionalReadsAndRanges(t *testing.T) {
	s := newSite(t)
	s.put(k, "0123456789").is(204)
	read := s.get(k)
	s.get(k, "If-None-Match: "+read.header.Get("Etag")).is(304)
	s.get(k, "If-Modified-Since: "+read.header.Get("Last-Modified")).is(304)
	s.get(k, "Range: bytes=2-4", "If-Range: "+read.header.Get("Last-Modified")).is(206)
	s.get(k, `If-None-Match: "other"`).is(200, read.context()).holds("0123456789")
	s.get(k, `If-Match: "other"`).is(412)
	s.get(k, "If-Unmodified-Since: Mon, 01 Jan 2001 00:00:00 GMT").is(412)
	s.get(k, "Range: bytes=2-4").is(206, "Content-Range: bytes 2-4/10", asText).holds("234")
	s.get(k, "Range: bytes=20-").is(416)
	s.put(k+"?returnbody=true", "whole", "Range: bytes=0-1").is(200).holds("whole")
}

func TestIdempotencyKeyCoversTheWholeRequest(t *testing.T) {
	s := newSite(t)
	const keyed = "Idempotency-Key: i"
	// Receipts on disk hold these IDs, so they may never change.
	const id = "X-Request-Id: b947cbb1e829c7c506fe70ebe6aa7b94"
	s.put(k, "v", keyed).is(204, id)
	s.do("POST /riak/b/k?w=1&timeout=9&returnbody=true", "v", asText, keyed, "User-Agent: other").is(200, id)
	if !s.lastWrite().Keyed {
		t.Error("the write is not marked as keyed")
	}

	seen := s.get(k).context()
	s.writes = s.writes[1:]
	s.put(k, "w", keyed)
	s.put(k, "", keyed)
	s.do("DELETE "+k, "", keyed)
	s.do("DELETE "+k, "", keyed, seen)
	s.put(k, "v", "Idempotency-Key: j")
	s.put("/buckets/b/keys/kv", "", keyed)
	s.do("POST /buckets/b/keys", "v", asText, keyed)
	s.do("PUT "+k, "v", asJSON, keyed)
	s.do("PUT "+k, "v", asText+"; charset=utf-8", keyed)
	others := []string{seen, "Content-Encoding: gzip", "X-Riak-Meta-a: bc", "X-Riak-Meta-ab: c",
		"X-Riak-Meta-a_bin: c", "X-Riak-Index-a_bin: c", `Link: </riak/b/k>; riaktag="t"`}
	for _, header := range others {
		s.put(k, "v", keyed, header)
	}
	s.put(k, "v")
	s.put(k, "v")
	ids := map[object.RequestID]bool{}
	for _, w := range s.writes {
		ids[w.ID] = true
	}
	if want := 12 + len(others); len(ids) != want || s.lastWrite().Keyed {
		t.Errorf("%d different requests got %d IDs; the last is keyed: %v", want, len(ids), s.lastWrite().Keyed)
	}
}

func TestPreflist(t *testing.T) {
	s := newSite(t)
	const want = `{"preflist":[{"partition":7,"node":"a","primary":true},{"partition":7,"node":"b","primary":true},{"partition":7,"node":"d","primary":false}]}` + "\n"
	s.get("/buckets/b/keys/k/preflist").is(200, asJSON).holds(want)
	s.get("/types/default/buckets/b/keys/k/preflist").is(200).holds(want)
	s.get("/types/t/buckets/b/keys/k/preflist").is(404).mentions("bucket type")
	s.put("/buckets/b/keys/k/preflist", "v").is(405)
	s.get("/", "Accept: application/json").mentions("riak_kv_wm_preflist")
}
