package stage

import (
	"fmt"
	"net/http"
	"slices"

	"github.com/kvd/kvd/test/internal/workload"
)

// An Option changes a request.
type Option func(*workload.Options)

// Query sets parameters, as in a URL.
func Query(query string) Option { return func(o *workload.Options) { o.Query = query } }

// Over makes a write replace what a read showed.
func Over(read workload.Response) Option {
	return func(o *workload.Options) { o.Context = read.Context }
}

// Keyed gives a write an Idempotency-Key.
func Keyed(key string) Option { return func(o *workload.Options) { o.IdempotencyKey = key } }

// Quorums that no fallback can fill.
var (
	ByMajority = Query("pr=quorum&pw=quorum")
	ByAll      = Query("pr=all&pw=all")
)

// Sloppy lets fallbacks fill a quorum.
var Sloppy = Query("sloppy_quorum=true")

func options(opts []Option) (o workload.Options) {
	for _, opt := range opts {
		opt(&o)
	}
	return o
}

func address(key string) workload.Key { return workload.Key{Bucket: bucket, Name: key} }

func answer(r workload.Response, err error) workload.Response {
	if err != nil {
		return workload.Response{Body: err.Error()}
	}
	return r
}

// Client returns a client of node i.
func (s *Stage) Client(i int) workload.Client { return workload.Client{HTTP: s.HTTP, URL: s.URL(i)} }

// TryGet reads a key, from any goroutine. Status 0 means that no answer came.
func (s *Stage) TryGet(via int, key string, opts ...Option) workload.Response {
	return answer(s.Client(via).Get(s.t.Context(), address(key), options(opts)))
}

// TryPut is as TryGet, for a write.
func (s *Stage) TryPut(via int, key, value string, opts ...Option) workload.Response {
	return answer(s.Client(via).Put(s.t.Context(), address(key), value, options(opts)))
}

// TryDelete is as TryGet, for a delete.
func (s *Stage) TryDelete(via int, key string, opts ...Option) workload.Response {
	return answer(s.Client(via).Delete(s.t.Context(), address(key), options(opts)))
}

// StartPut sends a write, and returns where its answer will arrive.
func (s *Stage) StartPut(via int, key, value string, opts ...Option) <-chan workload.Response {
	answered := make(chan workload.Response, 1)
	go func() { answered <- s.TryPut(via, key, value, opts...) }()
	return answered
}

// Get reads a key, which may turn out to have no value.
func (s *Stage) Get(via int, key string, opts ...Option) workload.Response {
	s.t.Helper()
	r := s.TryGet(via, key, opts...)
	if !r.OK() && r.Status != http.StatusNotFound {
		s.t.Fatalf("get %s through n%d: %v", key, via, r)
	}
	return r
}

// Put writes a value.
func (s *Stage) Put(via int, key, value string, opts ...Option) workload.Response {
	s.t.Helper()
	r := s.TryPut(via, key, value, opts...)
	if !r.OK() {
		s.t.Fatalf("put %s through n%d: %v", key, via, r)
	}
	return r
}

// Delete deletes a key that has a value.
func (s *Stage) Delete(via int, key string, opts ...Option) {
	s.t.Helper()
	if r := s.TryDelete(via, key, opts...); !r.OK() {
		s.t.Fatalf("delete %s through n%d: %v", key, via, r)
	}
}

// Expect checks that a read showed exactly these values, in any order.
func (s *Stage) Expect(read workload.Response, values ...string) {
	s.t.Helper()
	if got := slices.Sorted(slices.Values(read.Values)); !slices.Equal(got, slices.Sorted(slices.Values(values))) {
		s.t.Fatalf("read %v, want %q", read, values)
	}
}

// Fill writes n keys to all their owners, each with its name and the padding as its value.
func (s *Stage) Fill(n int, padding string) (keys []string) {
	s.t.Helper()
	for i := range n {
		keys = append(keys, fmt.Sprintf("key-%d", i))
		s.Put(s.Running()[0], keys[i], keys[i]+padding, ByAll)
	}
	return keys
}

// ExpectWhole checks that each key is on the disks of its owners and soon on no
// others, and then that it has the value which Fill gave it.
func (s *Stage) ExpectWhole(keys []string, padding string) {
	s.t.Helper()
	for _, key := range keys {
		for _, owner := range s.Owners(key) {
			if !s.Stores(owner, key) {
				s.t.Fatalf("n%d owns %s, and does not have it", owner, key)
			}
		}
	}
	for _, key := range keys {
		s.Until("only owners have "+key, func() bool { return slices.Equal(s.Storers(key), s.Owners(key)) })
		s.Expect(s.Get(s.Running()[0], key, ByAll), key+padding)
	}
}
