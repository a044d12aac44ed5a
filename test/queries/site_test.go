// Package queries tests listings, indexes, expiry, conditions and batches through
// HTTP, on simulated clusters of real nodes.
package queries

import (
	"encoding/json"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/test/internal/stage"
	"github.com/kvd/kvd/test/internal/workload"
)

// The stage's bucket keeps siblings; in the other the last write wins.
const (
	siblings = "stage"
	register = "register"
)

// A site is a stage that can also batch and query.
type site struct {
	*stage.Stage
	t *testing.T
}

func run(t *testing.T, cfg stage.Config, script func(*testing.T, site)) {
	t.Helper()
	stage.Run(t, cfg, func(t *testing.T, s *stage.Stage) { script(t, site{s, t}) })
}

// inBothModes runs a script once for each of the two buckets.
func inBothModes(t *testing.T, cfg stage.Config, script func(t *testing.T, s site, bucket string)) {
	for _, bucket := range []string{siblings, register} {
		t.Run(bucket, func(t *testing.T) { run(t, cfg, func(t *testing.T, s site) { script(t, s, bucket) }) })
	}
}

// do sends a line like "PUT /path" with headers like "Name: value", and checks the status.
func (s site) do(via, status int, line, body string, headers ...string) workload.Response {
	s.t.Helper()
	method, path, _ := strings.Cut(line, " ")
	o := workload.Options{Header: http.Header{}}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		o.Header.Add(name, value)
	}
	r, err := s.Client(via).Do(s.t.Context(), method, path, body, o)
	if err != nil || r.Status != status {
		s.t.Fatalf("%s through n%d: %d %.300q, %v; want %d", line, via, r.Status, r.Body, err, status)
	}
	return r
}

func keyPath(bucket, key string) string { return workload.Key{Bucket: bucket, Name: key}.Path() }

// tryBatch runs operations at majorities of owners.
func (s site) tryBatch(via int, ops ...api.Op) []api.Result {
	s.t.Helper()
	body, err := json.Marshal(api.Batch{Ops: ops})
	if err != nil {
		s.t.Fatal(err)
	}
	var answer api.BatchResults
	r := s.do(via, 200, "POST /batch?pr=quorum&pw=quorum&timeout=60000", string(body), "Content-Type: application/json")
	if err := json.Unmarshal([]byte(r.Body), &answer); err != nil || len(answer.Results) != len(ops) {
		s.t.Fatalf("a batch of %d gave %.300q, %v", len(ops), r.Body, err)
	}
	return answer.Results
}

// batch is tryBatch, and allows no failure but 404.
func (s site) batch(via int, ops ...api.Op) []api.Result {
	s.t.Helper()
	results := s.tryBatch(via, ops...)
	for i, r := range results {
		if r.Status >= 400 && r.Status != 404 {
			s.t.Fatalf("%+v through n%d: %+v", ops[i], via, r)
		}
	}
	return results
}

func get(bucket, key string) api.Op {
	return api.Op{Verb: api.Get, Bucket: api.Bytes(bucket), Key: api.Bytes(key)}
}

// put stores a value with terms of the index t_bin.
func put(bucket, key string, terms ...api.Bytes) api.Op {
	op := get(bucket, key)
	op.Verb, op.Content = api.Put, &api.Content{Value: "v", Indexes: map[string][]api.Bytes{"t_bin": terms}}
	return op
}

// page returns one answer to a query, with the pieces of a stream joined.
func (s site) page(via int, path string) (found []api.Match, continuation string) {
	s.t.Helper()
	r := s.do(via, 200, "GET "+path+"&binary=true", "")
	text := r.Body
	if _, params, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); params["boundary"] != "" {
		text = s.joinParts(multipart.NewReader(strings.NewReader(r.Body), params["boundary"]))
	}
	for decoder := json.NewDecoder(strings.NewReader(text)); decoder.More(); {
		var piece api.Listing
		if err := decoder.Decode(&piece); err != nil || piece.Error != "" {
			s.t.Fatalf("%s: %v in %q", path, err, text)
		}
		for _, name := range slices.Concat(piece.Buckets, piece.Keys) {
			found = append(found, api.Match{Key: name})
		}
		found, continuation = append(found, piece.Results...), piece.Continuation
	}
	return found, continuation
}

func (s site) joinParts(parts *multipart.Reader) string {
	s.t.Helper()
	var joined strings.Builder
	for {
		part, err := parts.NextPart()
		if errors.Is(err, io.EOF) {
			return joined.String()
		}
		if err == nil {
			_, err = io.Copy(&joined, part)
		}
		if err != nil {
			s.t.Fatal(err)
		}
	}
}

// expect checks the names that a query finds through each running node.
func (s site) expect(path string, want ...api.Bytes) {
	s.t.Helper()
	for _, via := range s.Running() {
		s.expectVia(via, path, want...)
	}
}

func (s site) expectVia(via int, path string, want ...api.Bytes) {
	s.t.Helper()
	found, _ := s.page(via, path)
	if !slices.EqualFunc(found, want, func(m api.Match, key api.Bytes) bool { return m.Key == key }) {
		s.t.Fatalf("%s through n%d found %q, want %q", path, via, found, want)
	}
}

const allBuckets = "/buckets?buckets=true"

func allKeys(bucket string) string        { return "/buckets/" + bucket + "/keys?keys=true" }
func withTerm(bucket, term string) string { return "/buckets/" + bucket + "/index/t_bin/" + term + "?" }
