package compat

import (
	"encoding/base64"
	"fmt"
	"mime"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode"
)

var python = []string{"Accept: multipart/mixed, application/json, */*;q=0.5", "X-Riak-ClientId: py_1"}

func TestPythonFindsOnlyTheFeaturesThatExist(t *testing.T) {
	run(t, nil, func(t *testing.T, w wire) {
		resources := decode[map[string]string](t, w.get("/", "Accept: application/json").body)
		for name, want := range map[string]string{
			"riak_kv_wm_buckets": "/buckets", "riak_kv_wm_bucket_type": "/types", "riak_kv_wm_ping": "/ping", "riak_kv_wm_stats": "/stats",
			"riak_kv_wm_counter": "/buckets", "riak_kv_wm_preflist": "/types",
		} {
			if resources[name] != want {
				t.Errorf("%s is %q, want %q", name, resources[name], want)
			}
		}
		for name := range resources {
			if strings.HasPrefix(name, "yz_wm_") {
				t.Errorf("%s promises a feature that kvd lacks", name)
			}
		}
	})
}

func TestPythonFindsAVersionThatCanStream(t *testing.T) {
	run(t, nil, func(t *testing.T, w wire) {
		stats := decode[struct {
			Version string `json:"riak_kv_version"`
		}](t, w.get("/stats", "Accept: application/json").body)
		version := make([]int, 3)
		if _, err := fmt.Sscanf(stats.Version, "%d.%d.%d", &version[0], &version[1], &version[2]); err != nil || slices.Compare(version, []int{1, 4, 0}) < 0 {
			t.Errorf("the version is %q, %v", stats.Version, err)
		}
	})
}

func TestPythonsPingIsExactlyOK(t *testing.T) {
	run(t, python, func(t *testing.T, w wire) {
		if body := w.get("/ping").body; body != "OK" {
			t.Errorf("got %q", body)
		}
	})
}

func TestAContextSurvivesPythonsDecodingAndEncoding(t *testing.T) {
	run(t, python, func(t *testing.T, w wire) {
		const key = "/buckets/" + siblings + "/keys/k"
		w.put(key, "v")
		// Each restart adds an actor, which tries another length and so another padding.
		for range 3 {
			token := w.get(key).header.Get("X-Riak-Vclock")
			raw, err := base64.StdEncoding.DecodeString(token)
			if err != nil || len(raw) == 0 {
				t.Fatalf("%q is not padded standard base64: %v", token, err)
			}
			w.stage.Restart(0)
			w.put(key, "v", "X-Riak-Vclock: "+base64.StdEncoding.EncodeToString(raw))
		}
		w.get(key)
	})
}

func TestPythonsPlusIsASpaceAndItsCharsetKeepsItsQuotes(t *testing.T) {
	run(t, python, func(t *testing.T, w wire) {
		const contentType = `text/plain; charset="utf-8"`
		w.do(204, "PUT /buckets/a+b/keys/c+d%2B", "v", "Content-Type: "+contentType, "X-Riak-Index-t_bin: e f")
		if got := w.get("/buckets/a%20b/keys/c%20d%2B").header.Get("Content-Type"); got != contentType {
			t.Errorf("the type came back as %q", got)
		}
		if got := w.get("/buckets/a+b/index/t_bin/e+f").body; got != `{"keys":["c d+"]}` {
			t.Errorf("the index has %s", got)
		}
	})
}

func TestPythonGetsOnlyStatusesThatItAccepts(t *testing.T) {
	run(t, python, func(t *testing.T, w wire) {
		const bucket = "/types/t/buckets/b"
		w.do(204, "PUT /types/t/props", `{"props":{"allow_mult":true}}`, asJSON)
		w.do(204, "PUT "+bucket+"/props", `{"props":{"r":1}}`, asJSON)
		w.do(204, "DELETE "+bucket+"/props", "")
		w.do(404, "GET "+bucket+"/keys/k", "")
		w.do(404, "DELETE "+bucket+"/keys/k", "")
		w.do(200, "PUT "+bucket+"/keys/k?returnbody=true", "v", asText)
		w.do(200, "GET "+bucket+"/keys/k", "")
		w.do(204, "PUT "+bucket+"/keys/k?returnbody=false", "v", asText)
		w.do(300, "PUT "+bucket+"/keys/k?returnbody=true", "v", asText)
		w.do(300, "GET "+bucket+"/keys/k", "")
		w.do(204, "DELETE "+bucket+"/keys/k", "")
		for _, query := range []string{"", "?returnbody=true"} {
			key := path.Base(w.do(201, "POST "+bucket+"/keys"+query, "v", asText).header.Get("Location"))
			if key != url.QueryEscape(key) || w.get(bucket+"/keys/"+key).body != "v" {
				t.Errorf("the generated key %q does not work undecoded", key)
			}
		}
	})
}

// pythonParts returns the bodies between delimiters that have a line break on both sides.
func pythonParts(t *testing.T, r reply) (bodies []string) {
	t.Helper()
	mediaType, params, err := mime.ParseMediaType(r.header.Get("Content-Type"))
	if err != nil || mediaType != "multipart/mixed" {
		t.Fatalf("the type is %q, %v", mediaType, err)
	}
	pieces := regexp.MustCompile(`\r?\n--`+regexp.QuoteMeta(params["boundary"])+`(--)?\r?\n`).Split(r.body, -1)
	if len(pieces) < 2 || pieces[0] != "" || pieces[len(pieces)-1] != "" {
		t.Fatalf("the body does not start and end with a delimiter: %q", r.body)
	}
	for _, piece := range pieces[1 : len(pieces)-1] {
		_, body, _ := strings.Cut(piece, "\r\n\r\n")
		bodies = append(bodies, body)
	}
	return bodies
}

func TestPythonLosesNoPartOfAMultipartBody(t *testing.T) {
	run(t, python, func(t *testing.T, w wire) {
		const bucket = "/buckets/" + siblings
		w.put(bucket+"/keys/k", "first", "X-Riak-Index-n_int: 7")
		for _, r := range []reply{w.do(300, "PUT "+bucket+"/keys/k?returnbody=true", "second", asText), w.do(300, "GET "+bucket+"/keys/k", "")} {
			if got := pythonParts(t, r); !slices.Equal(got, []string{"first", "second"}) {
				t.Errorf("the siblings are %q", got)
			}
		}
		got := pythonParts(t, w.get(bucket+"/index/n_int/1/9?stream=true&return_terms=true&max_results=1"))
		if len(got) != 2 || got[0] != `{"results":[{"7":"k"}]}` || decode[map[string]string](t, got[1])["continuation"] == "" {
			t.Errorf("the stream has %q", got)
		}
		if got := pythonParts(t, w.get(bucket+"/index/n_int/8?stream=true")); got != nil {
			t.Errorf("an empty stream has %q", got)
		}
	})
}

func TestPythonCanCutAListingAtAnyByteAndEachBrace(t *testing.T) {
	run(t, python, func(t *testing.T, w wire) {
		const name = `}{"é😀`
		escaped := url.QueryEscape(name)
		w.put("/buckets/"+escaped+"/keys/"+escaped, "v")
		for field, path := range map[string]string{"buckets": "/buckets?buckets=stream", "keys": "/buckets/" + escaped + "/keys?keys=stream&props=false"} {
			body := w.get(path).body
			if strings.ContainsFunc(body, func(r rune) bool { return r > unicode.MaxASCII }) {
				t.Errorf("%s is not ASCII", body)
			}
			var names []string
			for body != "" {
				object, rest, _ := strings.Cut(body, "}")
				list, has := decode[map[string][]string](t, object+"}")[field]
				if !has {
					t.Errorf("%s} lacks %s", object, field)
				}
				names, body = append(names, list...), rest
			}
			if !slices.Equal(names, []string{name}) {
				t.Errorf("%s lists %q", path, names)
			}
		}
	})
}

// On a 404 with a JSON body, the client would report an empty counter, set or map.
func TestPythonCannotTakeAMissingFeatureForAMissingValue(t *testing.T) {
	run(t, python, func(t *testing.T, w wire) {
		for _, line := range []string{"POST /mapred", "GET /search/query/i"} {
			if body := w.do(404, line, "").body; !strings.HasPrefix(body, "kvd does not support") {
				t.Errorf("%s says %q", line, body)
			}
		}
		if body := w.do(404, "GET /types/typo/buckets/b/datatypes/k", "").body; !strings.HasPrefix(body, "there is no bucket type") {
			t.Errorf("an unknown type says %q", body)
		}
	})
}
