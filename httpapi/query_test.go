package httpapi

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kvd/kvd/coordinator"
	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/internal/service"
)

// steps answers a query with these pages, ignoring its Limit. A nil page fails.
// Each name is its own term, and a cursor is the numbers of a page and an entry.
func steps(pages ...[]string) func(coordinator.Query) (coordinator.Page, error) {
	return func(q coordinator.Query) (page coordinator.Page, err error) {
		at := append(slices.Clone(q.From), 0, 0)
		if pages[at[0]] == nil {
			return page, &coordinator.Error{Reason: coordinator.Unavailable, Cause: "no {owners}"}
		}
		for i, name := range pages[at[0]][at[1]:] {
			page.Entries = append(page.Entries, coordinator.Entry{Name: name, Term: name, Next: coordinator.Cursor{at[0], at[1] + byte(i) + 1}})
		}
		if int(at[0])+1 < len(pages) {
			page.Next = coordinator.Cursor{at[0] + 1}
		}
		return page, nil
	}
}

func (r reply) listing() (l api.Listing) {
	r.t.Helper()
	if err := json.Unmarshal([]byte(r.body), &l); err != nil {
		r.t.Fatalf("%s: %v in %.200q", r.line, err, r.body)
	}
	return l
}

func TestQueriesAnswerInRiaksShapes(t *testing.T) {
	s := newSite(t)
	s.query = steps([]string{}, []string{"a", "b"}, []string{}, []string{"c"})
	const keys = `{"keys":["a","b","c"]}`
	for path, want := range map[string]string{
		"/buckets?buckets=true":                            `{"buckets":["a","b","c"]}`,
		"/riak?buckets=stream":                             `{"buckets":["a","b"]}{"buckets":["c"]}{"buckets":[]}`,
		"/buckets/b/keys":                                  "{}\n",
		"/buckets/b/keys?keys=true":                        keys,
		"/riak/b?keys=true&props=false":                    keys,
		"/riak/b?keys=stream&props=false":                  `{}{"keys":["a","b"]}{"keys":["c"]}{"keys":[]}`,
		"/buckets/b/index/i_bin/a?return_terms=true":       keys,
		"/buckets/b/index/$key/a/z?return_terms=true":      keys,
		"/buckets/b/index/$bucket/_?term_regex=[ac]":       `{"keys":["a","c"]}`,
		"/buckets/b/index/i_bin/a/z?term_regex=x":          `{"keys":[]}`,
		"/buckets/b/index/i_bin/a/z?return_terms=true":     `{"results":[{"a":"a"},{"b":"b"},{"c":"c"}]}`,
		"/buckets/b/index/i_bin/a/z?pagination_sort=false": keys,
	} {
		s.get(path).is(200, "Content-Type: application/json").holds(want)
		s.do("HEAD "+path, "").is(200, "Content-Type: application/json").holds("")
	}
	s.get("/riak/b?keys=true").mentions(`{"props":{"allow_mult":false,`).mentions(`},"keys":["a","b","c"]}`)
	s.get("/riak/b?keys=stream").mentions(`{"props":{"allow_mult":false,`).mentions(`}}{"keys":["a","b"]}`)

	r := s.get("/buckets/b/index/i_bin/a/z?stream=true&max_results=1")
	delimiter := "\r\n--" + strings.TrimPrefix(r.header.Get("Content-Type"), "multipart/mixed;boundary=")
	part := delimiter + "\r\nContent-Type: application/json\r\n\r\n"
	next := s.get("/buckets/b/index/i_bin/a/z?max_results=1").listing().Continuation
	r.holds(part + `{"keys":["a"]}` + part + `{"continuation":"` + next + `"}` + delimiter + "--\r\n")
}

func TestPagesAreFullHoweverShortTheSteps(t *testing.T) {
	s := newSite(t)
	s.query = steps([]string{"a"}, []string{}, []string{"b", "c", "d"})
	next := ""
	for _, want := range [][]api.Bytes{{"a", "b"}, {"c", "d"}, {}} {
		page := s.get("/buckets/b/keys?keys=true&max_results=2&continuation=" + next).is(200).listing()
		if next = page.Continuation; !slices.Equal(page.Keys, want) || (next != "") != (len(want) > 0) {
			t.Fatalf("got %+v, want %q", page, want)
		}
	}
}

func TestEachStepGetsTheWholeTimeoutAndOnlyWhatIsLeftOfThePage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, pages := newNode(), steps([]string{"a"}, []string{"b"}, []string{"c"})
		var limits []int
		n.query = func(q coordinator.Query) (coordinator.Page, error) {
			if limits = append(limits, q.Limit); q.Timeout != 100*time.Millisecond {
				t.Errorf("a step has %v", q.Timeout)
			}
			time.Sleep(90 * time.Millisecond)
			return pages(q)
		}
		serve(t, n.handler(n, 0), "GET /buckets/b/keys?keys=true&timeout=100&max_results=9", nil, 0).holds(`{"keys":["a","b","c"]}`)
		if !slices.Equal(limits, []int{9, 8, 7}) {
			t.Errorf("the steps asked for %v entries", limits)
		}
	})
}

func TestNamesThatAreNotUTF8AreNeverAltered(t *testing.T) {
	s := newSite(t)
	s.query = steps([]string{"\xff"})
	for _, path := range []string{"/buckets?buckets=true", "/riak/b?keys=true", "/buckets/b/index/i_bin/a/z?return_terms=true"} {
		s.get(path).is(406).mentions(`"\xff"`).mentions("binary=true")
		s.get(path + "&binary=true").is(200).mentions(`{"base64":"/w=="}`)
	}
	s.get("/buckets/%FF/props").is(200).mentions(`"name":{"base64":"/w=="}`)
}

func TestAQueryThatFailsNeverLooksWhole(t *testing.T) {
	const report = `{"error":"no {owners\u007d"}`
	for path, ending := range map[string]string{
		"/buckets/b/keys?keys=stream":          report,
		"/buckets?buckets=stream":              report,
		"/buckets/b/index/i_bin/t?stream=true": report + "\r\n--",
		"/buckets/b/keys?keys=true":            `kk"`,
	} {
		s := newSite(t) // a handler that hangs up may still be running
		s.query = steps([]string{strings.Repeat("k", maxBufferedBytes)}, nil)
		resp, err := s.server.Client().Get(s.server.URL + path)
		if err != nil {
			t.Fatal(err)
		}
		body, err := io.ReadAll(resp.Body)
		_ = resp.Body.Close()
		if tail := body[max(0, len(body)-100):]; !errors.Is(err, io.ErrUnexpectedEOF) || !bytes.Contains(tail, []byte(ending)) || json.Valid(body) {
			t.Errorf("%s ends in %q, %v", path, tail, err)
		}
	}
	s := newSite(t)
	s.query = steps([]string{"a"}, nil)
	s.get("/buckets/b/keys?keys=true").is(503)
}

func TestAStreamReportsAnEarlyFailureUnder200(t *testing.T) {
	for _, path := range []string{"/buckets/b/keys?keys=stream", "/riak/b?keys=STREAM", "/buckets?buckets=stream", "/buckets/b/index/i_bin/t?stream=true"} {
		s := newSite(t)
		s.query = steps([]string{}, nil)
		r, want := s.get(path).is(200), `{"error":"no {owners\u007d"}`
		if boundary, ok := strings.CutPrefix(r.header.Get("Content-Type"), "multipart/mixed;boundary="); ok != strings.Contains(path, "index") {
			t.Errorf("%s comes as %s", path, r.header.Get("Content-Type"))
		} else if ok {
			want = "\r\n--" + boundary + "\r\nContent-Type: application/json\r\n\r\n" + want + "\r\n--" + boundary + "--\r\n"
		}
		r.holds(want)
		s.do("HEAD "+path, "").is(503)
		s.get(path + "&timeout=soon").is(400)

		s.query = steps([]string{"\xff"})
		s.get(path).is(200).mentions(`{"error":"the name`)
		s.unready = errors.New("it is starting")
		s.get(path).is(200).mentions(`{"error":"this node is not ready`)
	}
}

// A meter is a client that keeps nothing.
type meter struct {
	*httptest.ResponseRecorder
	bytes int
}

func (m *meter) Write(b []byte) (int, error) {
	m.bytes += len(b)
	return len(b), nil
}

func TestAnUnstreamedAnswerLeavesAsItIsFound(t *testing.T) {
	n, client, found := newNode(), &meter{ResponseRecorder: httptest.NewRecorder()}, 0
	name := strings.Repeat("k", 4000)
	n.query = func(coordinator.Query) (page coordinator.Page, _ error) {
		if held := found - client.bytes; held > maxBufferedBytes {
			t.Fatalf("%d bytes are held back", held)
		}
		if found += len(name); found < 5*maxBufferedBytes {
			page.Next = coordinator.Cursor{0}
		}
		page.Entries = []coordinator.Entry{{Name: name}}
		return page, nil
	}
	n.handler(n, 0).ServeHTTP(client, httptest.NewRequest(http.MethodGet, "/buckets/b/keys?keys=true", nil))
	if want := len(`{"keys":[]}`) + found/len(name)*len(`"`+name+`",`) - 1; client.bytes != want {
		t.Errorf("%d bytes arrived, want %d", client.bytes, want)
	}
}

func TestExcessQueriesAreTurnedAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNode()
		n.gate, n.query = make(chan struct{}), steps([]string{})
		h := n.handler(n, 0)
		list := func() reply { return serve(t, h, "GET /buckets?buckets=true", nil, 0) }
		var clients sync.WaitGroup
		for range service.MaxQueries {
			clients.Go(func() { list().is(200) })
		}
		synctest.Wait()
		list().is(503, "Retry-After: 1")
		close(n.gate)
		clients.Wait()
		list().is(200)
	})
}

func TestBadQueriesNameTheCause(t *testing.T) {
	s := newSite(t)
	s.query = steps([]string{"a"})
	const index = "/buckets/b/index/"
	foreign := s.get(index + "i_bin/other?max_results=1").listing().Continuation
	for path, cause := range map[string]string{
		"/buckets":                                                "buckets=true",
		"/buckets/b/keys?keys=yes":                                "true or stream",
		"/buckets/b/keys?keys=true&binary=1":                      "binary",
		index + "age/1":                                           "_bin or _int",
		index + "%FF_bin/1":                                       "cannot name",
		index + "a_int/1/x":                                       "integers",
		index + "a_int/" + strings.Repeat("9", 1025):              "1024",
		index + "a_int/1/2?term_regex=1":                          "_int",
		index + "i_bin/a/b?term_regex=(%3F=a)":                    "RE2",
		index + "i_bin/t?max_results=0":                           "positive",
		index + "i_bin/t?stream=maybe":                            "stream",
		index + "i_bin/t?timeout=-1":                              "milliseconds",
		index + "i_bin/t?continuation=g2gC":                       "damaged",
		index + "i_bin/t?continuation=" + foreign:                 "another query",
		index + "i_bin/t?term_regex=" + strings.Repeat("a", 4097): "4096",
	} {
		s.get(path).is(400).mentions(cause)
	}
	for _, path := range []string{"/buckets?buckets=true", "/buckets/b/keys", index + "i_bin/t"} {
		s.get("/types/t" + path).is(404).mentions("bucket type")
	}
}

func FuzzListedNamesAreASCIIAndExact(f *testing.F) {
	f.Add("}{\"\\\x00\x7fé😀\ufffd")
	f.Add("\xff}")
	f.Fuzz(func(t *testing.T, name string) {
		data := appendName(nil, name)
		var back api.Bytes
		if err := json.Unmarshal(data, &back); err != nil || string(back) != name {
			t.Fatalf("%q became %s and then %q, %v", name, data, back, err)
		}
		if bytes.ContainsFunc(data[:len(data)-1], func(r rune) bool { return r > '~' || r == '}' }) {
			t.Fatalf("%q became %s", name, data)
		}
	})
}
