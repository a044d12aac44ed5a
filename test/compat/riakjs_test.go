package compat

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var riakJS = []string{"accept: multipart/mixed, application/json;q=0.7, */*;q=0.5"}

func TestRiakJSUsesTheOldRoutesAndEscapesNothing(t *testing.T) {
	run(t, riakJS, func(t *testing.T, w wire) {
		const key = "a@b.c:d,e=f"
		w.do(200, "HEAD /ping", "")
		w.do(204, "PUT /riak/b", `{"props":{"r":1}}`, asJSON)
		w.put("/riak/b/"+key, "v", "x-riak-index-n_int: 1")
		for path, want := range map[string]string{
			"/riak/b/" + key:             "v",
			"/riak/b":                    `"r":1`,
			"/riak/b?keys=true":          `"keys":["` + key + `"]`,
			"/riak?buckets=true":         `{"buckets":["b"]}`,
			"/buckets/b/index/n_int/0/1": `{"keys":["` + key + `"]}`,
		} {
			if body := w.get(path).body; !strings.Contains(body, want) {
				t.Errorf("%s has %s, without %s", path, body, want)
			}
		}
		if location := w.do(201, "POST /riak/b", "v", asText).header.Get("Location"); !regexp.MustCompile(`^/riak/b/\w+$`).MatchString(location) {
			t.Errorf("Location is %q", location)
		}
	})
}

func TestRiakJSGetsNoCharsetThatItDidNotSend(t *testing.T) {
	run(t, riakJS, func(t *testing.T, w wire) {
		w.put("/riak/b/text", "é")
		if got := w.get("/riak/b/text").header.Get("Content-Type"); got != "text/plain" {
			t.Errorf("text has the type %q", got)
		}
		w.do(204, "PUT /riak/b/json", "{}", asJSON)
		for _, path := range []string{"/riak/b/json", "/riak/b", "/riak/b?keys=true", "/riak?buckets=true", "/buckets/b/index/$bucket/_", "/", "/stats"} {
			if got := w.get(path).header.Get("Content-Type"); got != "application/json" {
				t.Errorf("%s has the type %q", path, got)
			}
		}
	})
}

func TestRiakJSGetsOneWholeObjectInEachChunk(t *testing.T) {
	run(t, riakJS, func(t *testing.T, w wire) {
		var keys []string // together far more than net/http buffers
		for i := range 5 {
			keys = append(keys, fmt.Sprint(i, strings.Repeat("k", 3000)))
			w.put("/riak/b/"+keys[i], "v")
		}
		for path, want := range map[string][]string{
			"/riak/b?keys=stream": keys, "/riak/b?keys=stream&props=false": keys, "/riak/empty?keys=stream": nil, "/riak?buckets=stream": {"b"},
		} {
			var got []string
			chunks := w.get(path).chunks
			for _, chunk := range chunks {
				object := decode[struct{ Keys, Buckets []string }](t, chunk)
				if got = slices.Concat(got, object.Keys, object.Buckets); !strings.HasSuffix(chunk, "}") || strings.Contains(chunk, "}{") {
					t.Errorf("%s has the chunk %.200q", path, chunk)
				}
			}
			if chunks == nil || !slices.Equal(got, want) {
				t.Errorf("%s has %d chunks with %.20q", path, len(chunks), got)
			}
		}
	})
}

func TestRiakJSCanSplitSiblings(t *testing.T) {
	run(t, riakJS, func(t *testing.T, w wire) {
		const key = "/riak/" + siblings + "/k"
		w.put(key, "deleted")
		seen := w.get(key).header.Get("X-Riak-Vclock")
		w.put(key, "a", "x-riak-meta-m: 1", "x-riak-index-n_int: 1, 2")
		w.put(key, "b")
		w.do(204, "DELETE "+key, "", "x-riak-vclock: "+seen)

		r := w.do(300, "GET "+key, "")
		_, boundary, _ := strings.Cut(r.header.Get("Content-Type"), "boundary=")
		parts := strings.Split(r.body, "\r\n--"+boundary)
		if strings.Contains(boundary, `"`) || len(parts) != 4 {
			t.Fatalf("the boundary %q does not give two values and no tombstone: %q", boundary, r.body)
		}
		for i, want := range []string{"a", "b"} {
			if !regexp.MustCompile(`^\r\n([\w-]+: [^\r\n]+\r\n)+\r\n` + want + `$`).MatchString(parts[i+1]) {
				t.Errorf("the part for %q is %q", want, parts[i+1])
			}
		}
	})
}

func TestRiakJSCanSaveWithTheHeadersThatItFetched(t *testing.T) {
	run(t, riakJS, func(t *testing.T, w wire) {
		const (
			key   = "/riak/" + siblings + "/k"
			links = `</riak/b/other>; riaktag="_", </riak/` + siblings + `>; rel="up"`
		)
		w.put("/buckets/"+siblings+"/keys/k", "old", `link: </buckets/b/keys/other>;riaktag="_"`, "X-RIAK-META-M: 1", "x-kvd-ttl: 60")
		fetched := w.get(key).header
		var headers []string
		for name, values := range fetched {
			if name != "Content-Length" {
				headers = append(headers, strings.ToLower(name)+": "+values[0])
			}
		}
		w.do(204, "PUT "+key, "new", headers...)
		r := w.get(key)
		if fetched.Get("Link") != links || r.header.Get("Link") != links || r.header.Get("X-Riak-Meta-M") != "1" || r.body != "new" {
			t.Errorf("%v came back as %q with %v", fetched, r.body, r.header)
		}
	})
}
