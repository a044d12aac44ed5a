package httpapi

import (
	"errors"
	"strings"
	"testing"

	"github.com/kvd/kvd/coordinator"
)

func TestBadWritesNameTheCauseAndChangeNothing(t *testing.T) {
	s := newSite(t)
	s.put("/riak/b/other", "v").is(204)
	foreign := s.get("/riak/b/other").context()
	s.writes = nil
	long := strings.Repeat
	for _, c := range []struct {
		path, header string
		status       int
		cause        string
	}{
		{k + "?w=4", "", 400, "3 replicas"},
		{k + "?w=0", "", 400, "parameter w"},
		{k + "?pw=-1", "", 400, "parameter pw"},
		{k + "?r=", "", 400, "parameter r"},
		{k + "?dw=most", "", 400, "parameter dw"},
		{k + "?w=%zz", "", 400, "query string"},
		{k + "?timeout=60001", "", 400, "60000"},
		{k + "?timeout=18446744073710", "", 400, "milliseconds"}, // as nanoseconds, it wraps round to 448 µs
		{k + "?timeout=1s", "", 400, "milliseconds"},
		{k + "?notfound_ok=1", "", 400, "true or false"},
		{k + "?sync_on_write=no", "", 400, "sync_on_write"},
		{k + "?asis=maybe", "", 400, "asis"},
		{k + "?asis=TRUE", "", 501, "asis"},
		{k + long("k", 4096), "", 400, "4096"},
		{"/riak/" + long("b", 256) + "/k", "", 400, "255"},
		{"/types/t" + k, "", 404, `type "t"`},
		{k + "/more", "", 400, "%2F"},
		{"/buckets/b/keys/", "", 405, "POST"},
		{"/nowhere", "", 404, "no route"},
		{k, foreign, 400, "another key"},
		{k, "X-Riak-Vclock: a85hYGBg", 400, "damaged"},
		{k, "Content-Type: text/html", 400, "2 Content-Type"},
		{k, "Content-MD5: AAAA", 400, "MD5"},
		{k, "Idempotency-Key: ", 400, "Idempotency-Key"},
		{k, "X-Riak-Meta-: x", 400, "name"},
		{k, "X-Riak-Index-age: 1", 400, "_bin or _int"},
		{k, "X-Riak-Index-_int: 1", 400, "_bin or _int"},
		{k, "X-Riak-Index-a_int: 1,2", 400, "integers"},
		{k, "X-Riak-Index-a_int: " + long("9", 1025), 400, "1024"},
		{k, "X-Riak-Index-a_bin: ", 400, "0 bytes"},
		{k, "X-Riak-Index-a_bin: " + long("t", 1025), 400, "1024"},
		{k + long("k", 4095), "X-Riak-Index-a_int: 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16", 400, "65536"},
		{k, "Link: <http://example.com/>", 400, "Link"},
		{k, `Link: </riak/b/%zz>; riaktag="t"`, 400, "Link"},
		{k, `Link: </riak/b/` + strings.Repeat("k", 9000) + `>; riaktag="t"`, 400, "in a link"},
		{k, "X-Kvd-Index-a_bin: %zz", 400, "malformed"},
		{k, "If-Match: ", 400, "empty"},
		{k, "X-Riak-If-Not-Modified: x", 400, "damaged"},
		{k, "X-Kvd-TTL: 0", 400, "seconds from 1"},
		{k, "X-Kvd-TTL: -1", 400, "seconds from 1"},
		{k, "X-Kvd-TTL: 5m", 400, "seconds from 1"},
		{k, "X-Kvd-TTL: 99999999999", 400, "seconds from 1"},
		{k, "X-Kvd-TTL: ", 400, "seconds from 1"},
		{k, "X-Kvd-Patience: 0", 400, "milliseconds from 1"},
		{k, "X-Kvd-Patience: 1s", 400, "milliseconds from 1"},
		{k, "Content-Range: bytes 0-0/2", 501, "partial"},
		{k, "Sec-Fetch-Site: cross-site", 403, "another site"},
		{k, "Origin: null", 403, "another site"},
	} {
		var headers []string
		if c.header != "" {
			headers = []string{c.header}
		}
		s.put(c.path, "v", headers...).is(c.status, "X-Kvd-Outcome: not-applied").mentions(c.cause)
	}
	s.do("PUT "+k, "v").is(400).mentions("Content-Type")
	s.do("PUT "+k, "v", "Content-Type: text").is(415)
	s.do("PATCH "+k, "").is(405, "Allow: DELETE, GET, HEAD, POST, PUT")
	if len(s.writes) > 0 {
		t.Errorf("refused writes reached the store: %v", s.writes)
	}
}

func TestMissingFeaturesSaySo(t *testing.T) {
	s := newSite(t)
	for _, line := range []string{"POST /mapred", "GET /search/query/i"} {
		s.do(line, "").is(404).mentions("does not support")
	}
	s.get("/riak/b/k/_,_,_").is(400).mentions("link walking")
}

func TestStoreFailures(t *testing.T) {
	s := newSite(t)
	for reason, status := range map[coordinator.Reason]int{
		coordinator.Unavailable: 503, coordinator.Overloaded: 503, coordinator.DiskFull: 507,
		coordinator.TooManySiblings: 409, coordinator.BadContext: 400, coordinator.NotFound: 404,
	} {
		retry := "Retry-After: "
		if reason == coordinator.Overloaded {
			retry += "1"
		}
		for outcome, maybe := range map[string]bool{"not-applied": false, "unknown": true} {
			s.putErr = &coordinator.Error{Reason: reason, Cause: "why", MayHaveApplied: maybe, Chain: []string{"a", "b", "c"}}
			s.put(k, "v").is(status, "X-Kvd-Outcome: "+outcome, "X-Kvd-Chain: a, b, c", retry).holds("why\n")
		}
	}
	s.putErr = errors.New("of no known kind")
	s.do("DELETE "+k, "").is(503, "X-Kvd-Outcome: unknown")

	s.putErr, s.getErr = nil, &coordinator.Error{Reason: coordinator.Unavailable, Cause: "why"}
	s.get(k).is(503, "X-Kvd-Outcome: ").holds("why\n")
	s.put(k+"?returnbody=true", "v").is(503, "X-Kvd-Outcome: unknown", "X-Kvd-Chain: a, b").mentions("was stored")
}

func TestANodeThatIsNotReadyDoesNotGuess(t *testing.T) {
	s := newSite(t)
	s.get("/readyz").is(200)
	s.unready = errors.New("still joining")
	for _, path := range []string{"/readyz", "/types/t" + k, "/buckets/b/props", "/admin/inspect/types/t" + k} {
		s.get(path).is(503).mentions("still joining")
	}
	s.put(k, "v").is(503, "X-Kvd-Outcome: not-applied")
	s.get("/ping").is(200).holds("OK")
	s.do("HEAD /livez", "").is(200)
	s.get("/admin/status").is(200)
}
