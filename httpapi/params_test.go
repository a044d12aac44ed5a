package httpapi

import (
	"fmt"
	"testing"

	"github.com/kvd/kvd/coordinator"
)

func TestQuorumsOfAWrite(t *testing.T) {
	// -1 is a majority and -2 is all; each quorum is nodes, owners, and whether it is sloppy.
	for _, c := range []struct{ props, request, want string }{
		{``, "PUT ?", "write {-1 0 false}, read {-1 0 false}, 5s"},
		{``, "PUT ?w=one&r=all&pw=1&pr=quorum&timeout=250", "write {1 1 false}, read {-2 -1 false}, 250ms"},
		{``, "PUT ?w=1&dw=quorum", "write {-1 0 false}, read {-1 0 false}, 5s"},
		{``, "PUT ?dw=0&timeout=0&rw=1", "write {-1 0 false}, read {-1 0 false}, 5s"},
		{``, "PUT ?node_confirms=3", "write {3 0 false}, read {-1 0 false}, 5s"},
		{`"w":1,"pw":"one"`, "PUT ?w=default", "write {1 1 false}, read {-1 0 false}, 5s"},
		{`"w":1,"dw":"all"`, "PUT ?", "write {-2 0 false}, read {-1 0 false}, 5s"},
		{`"n_val":1`, "PUT ?w=3", "write {3 0 false}, read {-1 0 false}, 5s"},
		{``, "PUT ?sloppy_quorum=true", "write {-1 0 true}, read {-1 0 true}, 5s"},
		{`"sloppy_quorum":true`, "PUT ?", "write {-1 0 true}, read {-1 0 true}, 5s"},
		{`"sloppy_quorum":true`, "DELETE ?sloppy_quorum=default", "write {-1 0 true}, read {-1 0 true}, 5s"},
		{`"sloppy_quorum":true`, "PUT ?sloppy_quorum=false", "write {-1 0 false}, read {-1 0 false}, 5s"},
		{`"rw":1`, "DELETE ?", "write {1 0 false}, read {1 0 false}, 5s"},
		{`"rw":1`, "DELETE ?rw=2&r=3", "write {2 0 false}, read {3 0 false}, 5s"},
	} {
		s := newSite(t)
		s.setProps("/buckets/b/props", c.props).is(204)
		var method, query string
		if _, err := fmt.Sscan(c.request, &method, &query); err != nil {
			t.Fatal(err)
		}
		s.do(method+" "+k+query, "", asText)
		w := s.lastWrite()
		if got := fmt.Sprintf("write %v, read %v, %v", w.Quorums, w.ReadQuorums, w.Timeout); got != c.want {
			t.Errorf("{%s} %s: %s, want %s", c.props, c.request, got, c.want)
		}
	}
}

func TestAbsenceIsCheckedWithoutNotFoundOK(t *testing.T) {
	s := newSite(t)
	s.put("/riak/b/present", "v").is(204)
	for request, want := range map[string]string{
		"k?r=1":                                     "[1]",
		"k?notfound_ok=false":                       "[-1]",
		"k?r=2&notfound_ok=false":                   "[2]",
		"k?r=1&notfound_ok=false":                   "[1 3]",
		"k?r=1&notfound_ok=false&basic_quorum=true": "[1 -1]",
		"present?r=1&notfound_ok=false":             "[1]",
	} {
		s.reads = nil
		s.get("/riak/b/" + request)
		var asked []coordinator.Quorum
		for _, r := range s.reads {
			asked = append(asked, r.Quorums.Answers)
		}
		if got := fmt.Sprint(asked); got != want {
			t.Errorf("%s read at %s, want %s", request, got, want)
		}
	}
}

func TestEveryFlagIgnoresCaseAndRefusesOtherWords(t *testing.T) {
	s := newSite(t)
	s.query = steps([]string{"k"})
	s.do("PUT /riak/b/k?returnbody=True", "v", asText).is(200).holds("v")
	s.do("PUT /riak/b/k?returnbody=FALSE", "v", asText).is(204)
	s.do("PUT /riak/b/k?returnbody=yes", "other", asText).is(400).mentions("returnbody")
	s.get("/riak/b/k").is(200).holds("v")
	s.get("/riak/b?keys=True&props=False").is(200).holds(`{"keys":["k"]}`)
	s.get("/riak/b?keys=False&props=True").is(200).mentions("allow_mult")
	s.get("/riak/b?props=no").is(400).mentions("props")
	s.get("/riak/b?keys=yes").is(400).mentions("keys")
}
