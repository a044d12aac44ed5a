package queries

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/test/internal/stage"
)

const asJSON = "Content-Type: application/json"

// refuses checks that a request gets 400, with the phrase in its cause.
func (s site) refuses(phrase, line, body string, headers ...string) {
	s.t.Helper()
	if r := s.do(0, 400, line, body, headers...); !strings.Contains(r.Body, phrase) {
		s.t.Errorf("%s got %q, want %q in it", line, r.Body, phrase)
	}
}

func TestAnOrderIsKeptToOrRefused(t *testing.T) {
	run(t, stage.Config{Nodes: 1}, func(_ *testing.T, s site) {
		s.batch(0, put(siblings, "a", "t"), put(siblings, "b", "t"), put(register, "a"))
		for _, path := range []string{allBuckets, allKeys(siblings), withTerm(siblings, "t"), "/riak/" + siblings + "?keys=true&props=false"} {
			for order, other := range map[string]string{"asc": "DESC", "desc": "asc"} {
				_, next := s.page(0, path+"&max_results=1&order="+order)
				s.refuses("this query with order="+order, "GET "+path+"&continuation="+next+"&order="+other, "")
			}
			s.refuses("asc or desc", "GET "+path+"&order=reverse", "")
			s.refuses("asc or desc", "GET "+path+"&order=", "")
			s.refuses("give it once", "GET "+path+"&order=asc&order=desc", "")
		}
	})
}

// More rows than one step reads, on nodes that each hold other partitions, so their answers end at different places.
func TestALongQueryHasEveryRowOnceInBothOrders(t *testing.T) {
	run(t, stage.Config{Nodes: 4, Partitions: 8}, func(t *testing.T, s site) {
		const keys, terms = 50, 100
		var ops []api.Op
		var want []api.Match
		for term := range terms {
			for key := range keys {
				want = append(want, api.Match{Term: api.Bytes(fmt.Sprint(100 + term)), Key: api.Bytes(fmt.Sprint(100 + key))})
			}
		}
		for key := range keys {
			op := put(siblings, string(want[key].Key))
			for term := range terms {
				op.Content.Indexes["t_bin"] = append(op.Content.Indexes["t_bin"], want[term*keys].Term)
			}
			ops = append(ops, op)
		}
		s.batch(0, ops...)
		for _, order := range []string{"asc", "desc"} {
			if got, _ := s.page(1, "/buckets/"+siblings+"/index/t_bin?from=&return_terms=true&order="+order); !slices.Equal(got, want) {
				t.Errorf("order=%s found %d rows, or in another order; want %d", order, len(got), len(want))
			}
			slices.Reverse(want)
		}
	})
}

func TestAPageIsFoundBeyondMoreExpiredRowsThanOneStepReads(t *testing.T) {
	run(t, stage.Config{Nodes: 3, Partitions: 2}, func(_ *testing.T, s site) {
		expired := put(siblings, "expired")
		expired.TTL = 1
		for i := range 400 {
			expired.Content.Indexes["t_bin"] = append(expired.Content.Indexes["t_bin"], api.Bytes(fmt.Sprint("a", i)), api.Bytes(fmt.Sprint("z", i)))
		}
		s.batch(0, expired, put(siblings, "first", "m"), put(siblings, "last", "n"))
		s.Pass(2 * time.Second)
		s.expect(withTerm(siblings, "a/zz")+"max_results=1", "first")
		s.expect(withTerm(siblings, "a/zz")+"max_results=1&order=desc", "last")
	})
}

func TestAnOpenRangeHasAllOfItsIndexAndNoOther(t *testing.T) {
	run(t, stage.Config{Nodes: 1}, func(_ *testing.T, s site) {
		const huge = "99999999999999999999"
		for key, term := range map[string]api.Bytes{"least": "-" + huge, "zero": "0", "most": huge} {
			op := put(siblings, key, "\xff"+term)
			op.Content.Indexes["n_int"], op.Content.Indexes["n_int_int"], op.Content.Indexes["m_int"] = []api.Bytes{term}, []api.Bytes{"1"}, []api.Bytes{"1"}
			s.batch(0, op)
		}
		index := "/buckets/" + siblings + "/index/"
		s.expect(index+"n_int?from=", "least", "zero", "most")
		s.expect(index+"n_int?to=&order=desc", "most", "zero", "least")
		s.expect(index+"n_int?from=0", "zero", "most")
		s.expect(index+"n_int?to=0", "least", "zero")
		s.expect(index+"n_int?from=0&to=0", "zero")
		s.expect(index+"t_bin?from=%FF0", "zero", "most")
		s.expect(index+"$key?from=m", "most", "zero")
		s.refuses("has no term", "GET "+index+"t_bin/", "")
		s.refuses("decimal integers", "GET "+index+"n_int?from=x", "")
	})
}

func TestTheParameterTTLMeansWhatTheHeaderDoes(t *testing.T) {
	run(t, stage.Config{Nodes: 3}, func(_ *testing.T, s site) {
		s.do(0, 204, "PUT /types/counts/props", `{"props":{"datatype":"counter"}}`, asJSON)
		s.do(0, 204, "PUT /buckets/brief/props", `{"props":{"ttl":1}}`, asJSON)
		var paths []string
		for line, status := range map[string]int{
			"PUT /buckets/b/keys/k": 204, "POST /riak/b/old": 204, "POST /buckets/b/keys": 201, "POST /buckets/" + siblings + "/counters/c": 204,
			"POST /types/counts/buckets/b/datatypes/c": 204, "POST /types/counts/buckets/b/datatypes": 201,
		} {
			_, path, _ := strings.Cut(line, " ")
			for query, phrase := range map[string]string{"0": "seconds from 1", "": "seconds from 1", "1m": "seconds from 1", "1&ttl=2": "give it once"} {
				s.refuses(phrase, line+"?ttl="+query, "1", asJSON)
			}
			s.refuses("send only one", line+"?ttl=60", "1", asJSON, "X-Kvd-TTL: never")
			paths = append(paths, cmp.Or(s.do(0, status, line+"?ttl=60", "1", asJSON).Header.Get("Location"), path))
		}
		s.do(0, 204, "PUT /buckets/brief/keys/k?ttl=never", "v")

		// Said either way or both, it is one request.
		once := keyPath(siblings, "once")
		s.do(0, 204, "PUT "+once+"?ttl=60", "v", "Idempotency-Key: i")
		s.do(1, 204, "PUT "+once, "v", "Idempotency-Key: i", "X-Kvd-TTL: 60")
		s.do(2, 204, "PUT "+once+"?ttl=60", "v", "Idempotency-Key: i", "X-Kvd-TTL: 60")

		for _, step := range []struct {
			wait   time.Duration
			status int
		}{{59 * time.Second, 200}, {2 * time.Second, 404}} {
			s.Pass(step.wait)
			for _, path := range append(paths, once) {
				s.do(1, step.status, "GET "+path, "")
			}
		}
		s.do(1, 200, "GET /buckets/brief/keys/k", "")
	})
}

func TestAParameterThatWouldBeMisunderstoodIsRefused(t *testing.T) {
	run(t, stage.Config{Nodes: 1}, func(_ *testing.T, s site) {
		key := keyPath(siblings, "k")
		s.do(0, 204, "PUT "+key+"?of_some_other_server=1", "v")
		writes := []string{"if_match", "if_absent", "idempotency_key", "context", "expires", "dry_run"}
		for line, names := range map[string][]string{
			"PUT " + key + "?":    writes,
			"DELETE " + key + "?": append(writes, "ttl"),
			"POST /batch?":        append(writes, "ttl"),
			"POST /buckets/" + siblings + "/counters/k?": writes,
			"GET /buckets/" + siblings + "/changes?":     {"limit", "order"},
			"GET " + allBuckets + "&":                    {"limit", "prefix", "term_regex", "from", "to"},
			"GET " + allKeys(siblings) + "&":             {"limit", "term_regex", "from", "to"},
			"GET " + withTerm(siblings, "a/z"):           {"limit", "prefix", "from", "to"},
		} {
			for _, name := range names {
				s.refuses("takes no parameter "+name, line+name+"=1", "")
			}
		}
		if r := s.do(0, 200, "GET "+key, ""); r.Body != "v" {
			s.t.Errorf("the key holds %q", r.Body)
		}
	})
}

func TestABatchRefusesARangeThatMeansNothing(t *testing.T) {
	run(t, stage.Config{Nodes: 1}, func(t *testing.T, s site) {
		read, write := get(siblings, "a"), put(siblings, "b")
		read.Range, write.Range = &api.Range{Length: new(int64(-1))}, &api.Range{}
		for _, r := range s.tryBatch(0, read, write) {
			if r.Status != 400 || !strings.Contains(r.Error, "range") {
				t.Errorf("got %+v, want 400 for the range", r)
			}
		}
		s.expect(allKeys(siblings))
		s.do(0, 204, "PUT "+keyPath(siblings, "a"), "hello")
		read.Range = &api.Range{Offset: 3}
		if got := s.batch(0, read)[0].Siblings[0]; got.Content.Value != "lo" || got.WholeSize == nil || *got.WholeSize != 5 {
			t.Errorf("a range without a length gave %+v", got)
		}
	})
}
