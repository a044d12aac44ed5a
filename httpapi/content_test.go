package httpapi

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/vclock"
)

func TestEveryParameterOfAMediaTypeIsKept(t *testing.T) {
	s := newSite(t)
	s.setProps("/buckets/m/props", `"allow_mult":true`).is(204)
	for _, given := range []string{
		"multipart/form-data; boundary=x", `a/b; Z="q; \"r"; charset=UTF-8; a=1`, "a/b; title*=iso-8859-1''%E9", "a/b; n=\"\xe9\"", `a/b; charset="x"`,
	} {
		header := "Content-Type: " + given
		s.do("PUT "+k, "v", header).is(204)
		s.get(k).is(200, header)

		var got api.BatchResults
		if err := json.Unmarshal([]byte(s.do("POST /batch", `{"ops":[{"op":"get","bucket":"b","key":"k"}]}`, asJSON).body), &got); err != nil {
			t.Fatal(err)
		}
		op := api.Op{Verb: api.Put, Bucket: "m", Key: "k", Content: &got.Results[0].Siblings[0].Content}
		twice, _ := json.Marshal(api.Batch{Ops: []api.Op{op, op}})
		s.do("POST /batch", string(twice), asJSON).is(200)
		s.get("/buckets/m/keys/k", "Accept: multipart/mixed").is(300).mentions(header + "\r\n")
	}
	s.do("POST /batch", `{"ops":[{"op":"put","bucket":"b","key":"k","content":{"value":"","media_type":"a/b;\r\nc=d"}}]}`, asJSON).mentions(`"status":415`)
}

// The first release dropped all parameters but the charset, and its receipts hold the IDs that came of that.
func TestParametersDoNotChangeAKeyedID(t *testing.T) {
	s := newSite(t)
	s.do("PUT "+k, "v", asText+"; format=flowed", "Idempotency-Key: i").is(204, "X-Request-Id: b947cbb1e829c7c506fe70ebe6aa7b94")
	id := s.do("PUT "+k, "v", asText+`; charset="utf-8"`, "Idempotency-Key: i").header.Get("X-Request-Id")
	s.do("PUT "+k, "v", asText+`; charset="utf-8"; a=b`, "Idempotency-Key: i").is(204, "X-Request-Id: "+id)
}

func TestNoCacheMayAnswerWithoutAsking(t *testing.T) {
	const revalidated, unkept = "Cache-Control: no-cache", "Cache-Control: no-store"
	s := newSite(t)
	s.setProps("/buckets/b/props", `"allow_mult":true`).is(204)
	s.get(k).is(404, unkept)
	s.get("/buckets/b/props").is(200, unkept)
	s.get("/buckets/b/keys").is(200, unkept)
	s.put(k, "one").is(204)
	read := s.get(k).is(200, revalidated)
	s.get(k, "If-None-Match: "+read.header.Get("Etag")).is(304, revalidated, read.context())
	s.get(k, "Range: bytes=1-").is(206, revalidated, "Last-Modified: "+read.header.Get("Last-Modified"))
	s.get(k, "Range: bytes=9-").is(416, revalidated)
	s.put(k, "two").is(204)
	s.get(k).is(300, revalidated)
	if missing := s.get("/admin/assets/missing.js").is(404); missing.header.Get("Cache-Control") == "" {
		t.Error("a cache may keep the page's 404")
	}
}

func TestADateNeverHidesAChange(t *testing.T) {
	s := newSite(t)
	second := time.Now().Add(time.Hour).Truncate(time.Second)
	at := func(d time.Duration) string {
		s.clock.Tick(vclock.Time(second.Add(d).UnixNano()))
		return second.Add(d).UTC().Format(http.TimeFormat)
	}
	date := at(200 * time.Millisecond)
	first := s.put(k+"?returnbody=true", "first").is(200, "Last-Modified: "+date)
	at(700 * time.Millisecond)
	s.put(k, "other").is(204)

	read := s.get(k, "If-Modified-Since: "+date).is(200, "Last-Modified: "+date).holds("other")
	s.get(k, "Range: bytes=2-", "If-Range: "+date).is(200).holds("other")
	s.get(k, "If-Unmodified-Since: "+date).is(412)
	s.put(k, "lost update", "If-Unmodified-Since: "+date).is(412)
	s.put(k, "lost update", "If-Unmodified-Since: "+date, first.context()).is(412)
	s.put(k, "informed", "If-Unmodified-Since: "+date, read.context()).is(204)

	date = at(time.Second)
	s.get(k, "If-Modified-Since: "+date).is(304)
	s.put(k, "later", "If-Unmodified-Since: "+date).is(204)

	// Deleting the newer of two siblings changes the answer to a value with an older date.
	s.setProps("/buckets/b/props", `"allow_mult":true`).is(204)
	older := s.get(k)
	s.put(k, "newer").is(204)
	date = at(3 * time.Second)
	s.get(k, "If-Modified-Since: "+date).is(304)
	s.do("DELETE "+k, "", older.context()).is(204)
	s.get(k, "If-Modified-Since: "+date).is(200).holds("newer")
}

// headerSize returns the lines and bytes of a response's headers.
func (r reply) headerSize() (lines, size int) {
	var text strings.Builder
	_ = r.header.Write(&text)
	return strings.Count(text.String(), "\n"), text.Len()
}

func TestWhatIsAcceptedIsReadableByCommonClients(t *testing.T) {
	s := newSite(t)
	key := object.Key{Bucket: "b", Name: "k"}
	for actor := range vclock.Actor(1000) { // as after a long time with many restarts and no sweep
		s.objects[key] = s.objects[key].Write(object.Sibling{Dot: vclock.Dot{Actor: actor + 2, Time: vclock.Time(actor + 1)}}, s.objects[key].Clock)
	}
	for kind, item := range map[string]func(int) string{
		"links":    func(i int) string { return fmt.Sprintf(`Link: </riak/é/é%d>; riaktag="é"`, i) },
		"metadata": func(i int) string { return fmt.Sprintf("X-Riak-Meta-%d: v", i) },
		"escapes":  func(int) string { return "X-Kvd-Meta-m: %00ééé" },
		"indexes":  func(i int) string { return fmt.Sprintf("X-Riak-Index-i%d_int: 1", i) },
		"terms":    func(i int) string { return fmt.Sprintf("X-Riak-Index-i_bin: term%d", i) },
		"encoding": func(int) string { return "Content-Encoding: identity" },
	} {
		var items []string
		for i := range 2000 {
			items = append(items, item(i))
		}
		s.put(k, "v", items...).is(400).mentions("the limit is")
		for n, step := 0, 1024; step > 0; step /= 2 { // leaves the largest that is accepted
			if s.put(k, "v", slices.Clip(items[:min(n+step, len(items))])...).status == 204 {
				n += step
			}
		}
		if lines, size := s.get(k).is(200).headerSize(); lines >= 100 || size > 16<<10 || lines < object.MaxHeaderLines && size < object.MaxHeaderBytes {
			t.Errorf("the most %s come back as %d lines and %d bytes", kind, lines, size)
		}
	}
}

func TestLargeMetadataNeedsAskingForAndComesBackWhole(t *testing.T) {
	s := newSite(t)
	links := strings.Repeat(`,{"bucket":"other","key":"key","tag":"tag"}`, 2000)[1:]
	op := `{"ops":[{"op":"put","bucket":"b","key":"k","content":{"value":"v","links":[` + links + `]}`
	s.do("POST /batch", op+`}]}`, asJSON).mentions(`"status":400`)
	s.do("POST /batch", op+`,"large_metadata":true}]}`, asJSON).mentions(`"status":204`)
	lines := s.get(k).is(200).header["Link"]
	if n := strings.Count(strings.Join(lines, ", "), "riaktag"); n != 2000 || len(lines[0]) > maxLineBytes {
		t.Errorf("%d links came back, on a line of %d bytes", n, len(lines[0]))
	}
}

func TestAChangeWithANullOrARepeatIsRefused(t *testing.T) {
	s := newSite(t)
	for _, body := range []string{`null`, `{"name":null}`, `{"dry_run":null}`, `{"dry_run":true,"DRY_RUN":false}`, `{"name":"\ud800"}`} {
		s.do("POST /admin/leave", body, asJSON).is(400)
	}
	if len(s.changes) > 0 {
		t.Errorf("the cluster was changed: %+v", s.changes)
	}
	s.setProps("/buckets/b/props", `"allow_mult":true,"allow_mult":false`).is(400).mentions("given twice")
}
