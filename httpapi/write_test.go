package httpapi

import (
	"net/http"
	"testing"
	"time"

	"github.com/kvd/kvd/vclock"
)

func TestConditionalWrites(t *testing.T) {
	s := newSite(t)
	const unchanged = "X-Kvd-Outcome: not-applied"
	s.put(k, "v", "If-Match: *").is(412, unchanged)
	s.put(k, "first", "If-None-Match: *").is(204)
	first := s.get(k)
	tag, seen := first.header.Get("Etag"), "X-Riak-If-Not-Modified: "+first.header.Get("X-Riak-Vclock")
	past := "If-Unmodified-Since: " + time.Unix(1, 0).UTC().Format(http.TimeFormat)
	for _, header := range []string{
		"If-None-Match: *", `If-None-Match: "x", W/` + tag, `If-Match: "x"`, "If-Match: W/" + tag, "If-Match: " + tag[1:len(tag)-1], past,
	} {
		s.put(k, "v", header).is(412, unchanged)
		s.do("DELETE "+k, "", header).is(412, unchanged)
	}
	s.get(k).holds("first")

	s.put(k, "v", seen, `If-Match: "x", `+tag, past, `If-None-Match: "x"`).is(204)
	s.put(k, "v", seen).is(409, unchanged)
	s.put(k, "v", "If-Match: "+tag).is(412)
	s.clock.Tick(vclock.Time(time.Now().Add(time.Minute).UnixNano()))
	s.put(k, "the only write of its second").is(204)
	s.put(k, "v", "If-Unmodified-Since: "+s.get(k).header.Get("Last-Modified")).is(204)
	s.put(k, "v", "If-Unmodified-Since: never").is(204)

	s.do("DELETE "+k, "", "If-Match: *").is(204)
	s.put(k, "v", "X-Riak-If-Not-Modified: "+s.get(k).is(404).header.Get("X-Riak-Vclock")).is(409)
	s.put(k, "v", "If-None-Match: *").is(204)
}

func TestAConditionOnSiblingsNamesThemAll(t *testing.T) {
	s := newSite(t)
	s.setProps("/buckets/b/props", `"allow_mult":true`).is(204)
	one := s.put(k+"?returnbody=true", "a")
	s.put(k, "b").is(204)
	both := s.get(k).is(300)
	s.put(k, "c", "If-Match: "+one.header.Get("Etag")).is(412)
	s.put(k, "c", "If-Match: "+both.header.Get("Etag"), both.context()).is(204)
	s.get(k).is(200).holds("c")
}

func TestARequestsTTLBeatsItsBucketsAndThatItsTypes(t *testing.T) {
	s := newSite(t)
	expect := func(want time.Duration, headers ...string) {
		t.Helper()
		if s.put("/types/t"+k, "v", headers...).is(204); s.lastWrite().TTL != want {
			t.Errorf("with %v the ttl is %v, want %v", headers, s.lastWrite().TTL, want)
		}
	}
	s.setProps("/types/t/props", `"ttl":60`).is(204)
	expect(time.Minute)
	expect(time.Hour, "X-Kvd-TTL: 3600")
	expect(0, "X-Kvd-TTL: never")
	s.setProps("/types/t/buckets/b/props", `"ttl":"never"`).is(204)
	expect(0)
	s.get("/props").is(200).holds(`{"scopes":[{"type":"t","props":{"active":true,"ttl":60}},{"type":"t","bucket":"b","props":{"ttl":0}}]}` + "\n")
}

func TestExpiryAndConditionsArePartOfARequestButItsBucketsTTLIsNot(t *testing.T) {
	s := newSite(t)
	id := func(header string) string {
		return s.put(k, "v", "Idempotency-Key: i", header).header.Get("X-Request-Id")
	}
	headers := []string{"Accept: */*", "X-Kvd-TTL: 1", "X-Kvd-TTL: 2", "X-Kvd-TTL: never", "If-Match: *", "If-None-Match: *"}
	ids := map[string]string{}
	for _, header := range headers {
		ids[id(header)] = header
	}
	s.setProps("/buckets/b/props", `"ttl":1`).is(204)
	for _, header := range headers {
		if got := ids[id(header)]; got != header {
			t.Errorf("the request with %q is taken for that with %q", header, got)
		}
	}
}
