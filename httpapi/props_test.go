package httpapi

import (
	"errors"
	"strings"
	"testing"

	"github.com/kvd/kvd/internal/admin"
)

const bucketProps = "/buckets/b/props"

func TestDefaultPropsAreRiaks(t *testing.T) {
	s := newSite(t)
	want := `{"props":{"allow_mult":false,"basic_quorum":false,"big_vclock":50,"changes":false,"changes_retention":604800,` +
		`"chash_keyfun":{"fun":"chash_std_keyfun","mod":"riak_core_util"},"dvv_enabled":false,"dw":"quorum",` +
		`"last_write_wins":false,"linkfun":{"fun":"mapreduce_linkfun","mod":"riak_kv_wm_link_walker"},` +
		`"n_val":3,"name":"b","node_confirms":0,"notfound_ok":true,"old_vclock":86400,"postcommit":[],"pr":0,` +
		`"precommit":[],"pw":0,"r":"quorum","rw":"quorum","sloppy_quorum":false,"small_vclock":50,"sync_on_write":"backend",` +
		`"w":"quorum","write_once":false,"young_vclock":20}}` + "\n"
	s.get(bucketProps).is(200, asJSON).holds(want)
	s.get("/riak/b").is(200).holds(want)
	s.get("/types/default/props").is(200).holds(strings.Replace(want, `"name":"b",`, "", 1))

	s.setProps("/riak/b", `"allow_mult":"TRUE","r":"2"`).is(204)
	s.setProps(bucketProps, `"n_val":2,"notfound_ok":0,"chash_keyfun":{"mod":"riak_core_util", "fun":"chash_std_keyfun"}`).is(204)
	s.get(bucketProps).mentions(`"allow_mult":true`).mentions(`"r":2`).mentions(`"n_val":2`).mentions(`"notfound_ok":false`)
	s.do("DELETE "+bucketProps, "").is(204)
	s.get(bucketProps).holds(want)
	s.setProps(bucketProps, `"search":false`).is(204)
	if len(s.props) > 0 {
		t.Errorf("a bucket without overrides is stored: %v", s.props)
	}
}

func TestTypesAreCreatedAndInherited(t *testing.T) {
	s := newSite(t)
	s.get("/types/t/props").is(404)
	s.setProps("/types/t"+bucketProps, "").is(404)
	s.setProps("/types/default/props", "").is(400)
	s.setProps("/types/t/props", `"w":9`).is(400)
	s.get("/types/t" + k).is(404).mentions("no bucket type")

	s.setProps("/types/t/props", "").is(204)
	s.put("/types/t"+k, "one").is(204)
	s.put("/types/t"+k, "two").is(204)
	s.get("/types/t" + k).is(300)
	s.get(k).is(404)

	s.setProps("/types/t"+bucketProps, `"r":1`).is(204)
	s.setProps("/types/t/props", `"r":3,"w":3`).is(204)
	s.get("/types/t" + bucketProps).mentions(`"r":1`).mentions(`"w":3`).mentions(`"active":true`)
	s.setProps("/types/t/props", `"last_write_wins":true`).is(400).mentions("dvv_enabled")
	s.setProps("/types/t/props", `"last_write_wins":true,"dvv_enabled":false`).is(204)
	s.get("/types/t" + k).is(200).holds("two")
	s.do("DELETE /types/t/props", "").is(405)
}

func TestAFetchedDocumentCanBePutBack(t *testing.T) {
	s := newSite(t)
	s.setProps("/types/t/props", `"dvv_enabled":false,"n_val":3,"w":3`).is(204)
	s.setProps("/types/t"+bucketProps, `"last_write_wins":true`).is(204)
	s.setProps("/types/t/props", `"dvv_enabled":true`).is(204)
	for _, s.replicas = range []int{3, 2} {
		for _, path := range []string{"/buckets/%FF/props", "/types/t" + bucketProps, "/types/t/props"} {
			document := s.get(path).is(200).body
			s.do("PUT "+path, document, asJSON).is(204)
			s.get(path).holds(document)
		}
	}
}

func TestBadPropsChangeNothing(t *testing.T) {
	s := newSite(t)
	for props, cause := range map[string]string{
		`"n_val":4`: "3 replicas", `"n_val":1.5`: "integer", `"r":0`: "from 1", `"pw":"most"`: "quorum", `"w":null`: "quorum",
		`"allow_mult":"yes"`: "true or false", `"sync_on_write":1`: "backend", `"alow_mult":true`: "no property",
		`"precommit":[{"name":"x"}]`: "hooks", `"consistent":true`: "consistent", `"search_index":"i"`: "search",
		`"datatype":"map"`: "is created", `"ttl":-5`: "seconds", `"big_vclock":9`: "only be 50", `"write_once":true`: "write-once",
		"\n\"r\":1,": "line 2",
	} {
		s.setProps(bucketProps, `"basic_quorum":true,`+props).is(400, "X-Kvd-Outcome: not-applied").mentions(cause)
	}
	for body, cause := range map[string]string{
		``: "look like", `null`: "not null", `[]`: "object", `{"props":1}`: "props",
		`{"allow_mult":true}`: "allow_mult", `{"props":{}} {}`: "after top-level value", `{"props":{`: "stops in the middle",
	} {
		s.do("PUT "+bucketProps, body, asJSON).is(400).mentions(cause)
	}
	s.put(bucketProps, `{"props":{"r":1}}`).is(415)
	s.setProps(bucketProps, strings.Repeat(" ", maxJSONBytes)).is(413)
	if len(s.props) > 0 {
		t.Errorf("refused properties were stored: %v", s.props)
	}

	s.adminErr = admin.Refusal("too many buckets")
	s.setProps(bucketProps, `"r":1`).is(400, "X-Kvd-Outcome: not-applied").mentions("too many")
	s.adminErr = errors.New("no majority")
	s.setProps(bucketProps, `"r":1`).is(503, "X-Kvd-Outcome: unknown")
}

func TestPropsAsEditorsSaveThem(t *testing.T) {
	const document = "{\r\n\t\"props\": {\"r\": 1}\r\n}\r\n"
	utf16 := "\xff\xfe" + strings.Join(strings.Split(document, ""), "\x00") + "\x00"
	for _, file := range []string{document, "\xef\xbb\xbf" + document, utf16} {
		s := newSite(t)
		s.do("PUT "+bucketProps, file, asJSON+"; charset=utf-8").is(204)
		s.get(bucketProps).mentions(`"r":1`)
	}
}
