package backup

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/internal/cli/riak"
)

func (s site) copyFrom(url string, retryFor time.Duration, bucketType string, buckets ...string) (Counts, string, error) {
	source, err := riak.At(riak.Config{URL: url, RetryFor: retryFor})
	must(s.t, err)
	defer source.Close()
	job, notes := s.job()
	err = job.FromRiak(s.t.Context(), source, bucketType, buckets, testLimits)
	return job.Counts(), notes.String(), err
}

func TestCopyFromKvdThroughRiaksAPIs(t *testing.T) {
	source := newSite(t, 1, 3)
	plain, multi, brief := source.fill()
	source.add(plain.Key("\x00\xff"), client.Value{
		ContentType: "multipart/related; boundary=x; charset=utf-8", Meta: map[string]string{"x-riak-meta-by": " ada ", "by": ""},
		Indexes: map[string][]string{"id_int": {"-30000000000000000000"}, "name_bin": {"\x00\n", "Smith", "Smith, John"}},
	})
	for _, url := range []string{source.url, source.pbURL} {
		target := newSite(t, 1, 2)
		for _, step := range []struct {
			bucketType string
			want       Counts
		}{{"", Counts{Keys: 5, Written: 5}}, {"multi", Counts{Keys: 2, Written: 2}}, {"", Counts{Keys: 5, Unchanged: 5}}, {"multi", Counts{Keys: 2, Unchanged: 2}}} {
			counts, _, err := target.copyFrom(url, time.Minute, step.bucketType)
			must(t, err)
			wantEqual(t, counts, step.want)
		}
		wantEqual(t, target.holds(plain, multi, brief), source.holds(plain, multi, brief))
		target.wantProps(multi, client.Props{"allow_mult": true, "w": 2})
	}
}

// A mockRiak answers paths with scripted responses. Each is given once, and the last from then on.
type mockRiak struct {
	mu      sync.Mutex
	answers map[string][]answer
}

// An answer has its headers as lines. Each "|" in its body ends an HTTP chunk.
type answer struct {
	status        int
	headers, body string
}

func (m *mockRiak) set(path string, answers ...answer) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.answers[path] = answers
}

func (m *mockRiak) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	path, query := r.URL.EscapedPath(), r.URL.Query()
	m.mu.Lock()
	a := answer{404, "Content-Type: text/plain", "not found\n"}
	if script := m.answers[path]; len(script) > 0 {
		a, m.answers[path] = script[0], script[min(1, len(script)-1):]
	}
	m.mu.Unlock()
	accept := r.Header.Get("Accept")
	switch isKey := strings.Contains(path, "/keys/"); {
	case r.Method != http.MethodGet:
		a = answer{status: 405}
	case strings.HasSuffix(path, "/keys") && query.Get("keys") != "stream", path == "/buckets" && query.Get("buckets") != "stream":
		a = answer{200, jsonHeader, "{}"}
	case a.status == 300 && !strings.Contains(accept, "multipart/mixed"):
		a = answer{300, "Content-Type: text/plain", "Siblings:\n5xQ2mT\n1bR8zK\n"}
	case isKey && a.status == 200 && !strings.Contains(accept, "*/*"), isKey && r.Header.Get("Accept-Encoding") != "":
		a = answer{status: 406}
	case isKey && query.Get("notfound_ok") != "false": // two fallbacks were the quickest
		a = answer{status: 404}
	}
	for line := range strings.Lines(a.headers) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ": ")
		w.Header()[name] = append(w.Header()[name], value)
	}
	w.WriteHeader(a.status)
	for chunk := range strings.SplitSeq(a.body, "|") {
		_, _ = io.WriteString(w, chunk)
		_ = http.NewResponseController(w).Flush()
	}
}

const (
	jsonHeader  = "Content-Type: application/json"
	partsHeader = "Content-Type: multipart/mixed; boundary=Zq4"
	upLink      = `Link: </buckets/my+b>; rel="up"`
	tombstone   = "Content-Type: application/octet-stream\nX-Riak-Deleted: true\n\n"
	keysPath    = "/buckets/my+b/keys"
)

func indexPath(index string) string { return "/buckets/my+b/index/" + index + "/%00/%FF%FF%FF%FF" }

func parts(each ...string) string {
	return strings.ReplaceAll("\n--Zq4\n"+strings.Join(each, "\n--Zq4\n")+"\n--Zq4--\n", "\n", "\r\n")
}

func newMockRiak(t *testing.T) (*mockRiak, string) {
	m := &mockRiak{answers: map[string][]answer{
		"/buckets": {{200, jsonHeader, `{"buckets":["my b"]}|{"buckets":[]}|{"buckets":["my b"]}|{"buckets":[]}`}},
		"/buckets/my+b/props": {{200, jsonHeader, `{"props":{"name":"my b","allow_mult":true,"n_val":5,"w":4,"pr":1,"young_vclock":7,"postcommit":[],` +
			`"precommit":[{"mod":"m","fun":"f"}],"chash_keyfun":{"mod":"riak_core_util","fun":"chash_std_keyfun"}}}`}},
		keysPath: {{200, jsonHeader, `{"keys":[]}|{"keys":["siblings","a+b/c d"]}{"keys":[]}|{"keys":["\u00e9}","dead","all dead","rea|ped","..","siblings"]}|{"keys":[]}`}},
		keysPath + "/siblings": {{300, partsHeader, parts(
			"Content-Type: application/json\n"+upLink+"\nEtag: 5xQ2mT\nx-riak-index-age_int: 9\nx-riak-index-age_int: 10\nX-Riak-Meta-By: ada\n\n{}",
			tombstone, "Content-Type: text/plain\nX-Riak-Meta-Empty: \n\n=41\n\nb\n", "Content-Type: text/plain\n\n")}},
		keysPath + "/a%2Bb%2Fc+d": {{503, "", "R-value unsatisfied: 1/2\n"}, {200, `Content-Type: text/plain; charset="utf-8"
			Content-Encoding: gzip
			x-riak-index-t_bin: a,b, c
			Link: </buckets/x+y/keys/k%2F1>; riaktag="a+tag", </riak/old/k>; riaktag="up"
			` + upLink, "\x1f\x8b not unpacked"}},
		keysPath + "/%C3%A9%7D": {{200, partsHeader, "a value that only looks like siblings"}},
		indexPath("t_bin"):      {{200, jsonHeader, `{"results":[{"a,b":"a+b/c d"},{"c":"a+b/c d"}]}`}},
		keysPath + "/..":        {{200, "Content-Type: text/plain", "dots"}},
		keysPath + "/dead":      {{404, "X-Riak-Deleted: true\nX-Riak-Vclock: a85hYGBg", "not found\n"}},
		keysPath + "/all+dead":  {{300, partsHeader, parts(tombstone, tombstone)}},
	}}
	server := httptest.NewServer(m)
	t.Cleanup(server.Close)
	return m, server.URL
}

func TestCopyFromRiak(t *testing.T) {
	s, b := newSite(t, 1, 3), client.Bucket{Name: "my b"}
	mock, url := newMockRiak(t)

	t.Run("a listing that fails under status 200 is not taken for whole", func(t *testing.T) {
		mock, url := newMockRiak(t)
		for body, phrase := range map[string]string{
			`{"keys":[]}|{"error":"timeout"}`: `the error "timeout"`, `{"keys":[]}|{"keys":[".."]}`: "cut short",
			`{"keys":[]}|{"keys":["a`: "cut short", `{}`: "cut short", ``: "cut short", `<html>`: "cannot be read",
		} {
			mock.set(keysPath, answer{200, jsonHeader, body})
			_, _, err := s.copyFrom(url, time.Minute, "")
			wantError(t, err, phrase)
		}
	})

	t.Run("after an interruption it is run again", func(t *testing.T) {
		mock.set("/buckets/late/props", answer{200, jsonHeader, `{"props":{}}`})
		mock.set("/buckets/late/keys", answer{200, jsonHeader, `{"keys":["k"]}|{"keys":[]}`})
		_, notes, err := s.copyFrom(url, time.Minute, "")
		must(t, err)
		wantError(t, errors.New(notes), "precommit, which kvd cannot honour")
		wantEqual(t, s.holds(b), map[client.Key][]client.Value{
			b.Key("siblings"): {
				{Data: []byte("{}"), ContentType: "application/json", Meta: map[string]string{"by": "ada"}, Indexes: map[string][]string{"age_int": {"9", "10"}}},
				{Data: []byte("=41\r\n\r\nb\r\n"), ContentType: "text/plain", Meta: map[string]string{"empty": ""}},
				text(""),
			},
			b.Key("a+b/c d"): {{
				Data: []byte("\x1f\x8b not unpacked"), ContentType: `text/plain; charset="utf-8"`, Encoding: "gzip", Indexes: map[string][]string{"t_bin": {"a,b", "c"}},
				Links: []client.Link{{Bucket: "x y", Key: "k/1", Tag: "a tag"}, {Bucket: "old", Key: "k", Tag: "up"}},
			}},
			b.Key("é}"): {{Data: []byte("a value that only looks like siblings"), ContentType: "multipart/mixed; boundary=Zq4"}},
			b.Key(".."): {text("dots")},
		})
		s.wantProps(b, client.Props{"allow_mult": true, "n_val": 3, "w": 3, "pr": 1})

		must(t, s.Delete(t.Context(), b.Key("..")))
		mock.set("/buckets/late/keys/k", answer{503, "", "request timed out\n"}, answer{200, "Content-Type: text/plain", "x"})
		counts, _, err := s.copyFrom(url, time.Nanosecond, "", "my b", "late")
		wantError(t, err, "503: request timed out")
		wantEqual(t, counts.Written, 1)
		counts, _, err = s.copyFrom(url, time.Minute, "", "my b", "late")
		must(t, err)
		wantEqual(t, counts, Counts{Keys: 6, Written: 1, Unchanged: 5}) // Riak listed one key twice
	})

	t.Run("keys that cannot be taken are named, and the rest are copied", func(t *testing.T) {
		bad := map[string]answer{
			"bignum": {200, "Content-Type: text/plain\nx-riak-index-n_int: " + strings.Repeat("9", 1025), "x"},
			"large":  {200, "Content-Type: text/plain", strings.Repeat("x", 2<<10)},
			"crash":  {500, "Content-Type: text/html", "<html>"},
			"cut":    {300, partsHeader, strings.TrimSuffix(parts("Etag: a\n\n1", "Etag: b\n\n2"), "\r\n--Zq4--\r\n")},
			"":       {200, jsonHeader, "{}"},
		}
		mock.set(keysPath, answer{200, jsonHeader, `{"keys":["bignum","large","crash","cut","",".."]}|{"keys":[]}`})
		for name, a := range bad {
			mock.set(keysPath+"/"+name, a)
		}
		counts, notes, err := s.copyFrom(url, time.Minute, "")
		wantError(t, err, "5 of 6 keys could not be loaded")
		wantEqual(t, counts, Counts{Keys: 6, Unchanged: 1, Failed: 5})
		for name := range bad {
			wantError(t, errors.New(notes), fmt.Sprintf("%s: ", b.Key(name)))
		}
	})

	t.Run("an unknown type is refused", func(t *testing.T) {
		_, _, err := s.copyFrom(url, time.Minute, "typo")
		wantError(t, err, "answered 404")
	})
}
