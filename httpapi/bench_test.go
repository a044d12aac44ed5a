package httpapi

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"time"

	"github.com/kvd/kvd/coordinator"
	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/internal/service"
	"github.com/kvd/kvd/object"
)

// A freeStore answers at no cost, so that a benchmark sees only the handler.
type freeStore struct {
	service.Coordinator
	found coordinator.Result
	ack   coordinator.Ack
}

func (s *freeStore) Get(context.Context, coordinator.Read) (coordinator.Result, error) {
	return s.found, nil
}

func (s *freeStore) Put(context.Context, coordinator.Write) (coordinator.Ack, error) {
	return s.ack, nil
}

// A sink keeps only the status of a response.
type sink struct {
	header http.Header
	status int
}

func (s *sink) Header() http.Header              { return s.header }
func (s *sink) WriteHeader(status int)           { s.status = status }
func (s *sink) Write(b []byte) (int, error)      { return len(b), nil }
func (s *sink) SetReadDeadline(time.Time) error  { return nil }
func (s *sink) SetWriteDeadline(time.Time) error { return nil }

// BenchmarkHandler measures requests for random values of 1 KiB, without sockets. A batch has 100.
func BenchmarkHandler(b *testing.B) {
	value := make([]byte, 1<<10)
	_, _ = rand.Read(value)
	n, key := newNode(), service.KeyOf("", "b", "k")
	content := &object.Content{Value: value, MediaType: "application/octet-stream"}
	ack, _ := n.Put(b.Context(), coordinator.Write{Key: key, ID: service.NewID(), Content: content})
	h := n.handler(&freeStore{n, n.result(key, true), ack}, 0)

	batch := func(verb api.Verb, content *api.Content) []byte {
		var ops []api.Op
		for i := range 100 {
			ops = append(ops, api.Op{Verb: verb, Bucket: "b", Key: api.Bytes(strconv.Itoa(i)), Content: content})
		}
		body, _ := json.Marshal(api.Batch{Ops: ops})
		return body
	}
	for _, request := range []struct {
		name, method, path, mediaType string
		body                          []byte
		status                        int
	}{
		{"get", get, k, "", nil, http.StatusOK},
		{"put", put, k, "application/octet-stream", value, http.StatusNoContent},
		{"gets", post, "/batch", jsonType, batch(api.Get, nil), http.StatusOK},
		{"puts", post, "/batch", jsonType, batch(api.Put, &api.Content{Value: api.Bytes(value)}), http.StatusOK},
	} {
		b.Run(request.name, func(b *testing.B) {
			body := bytes.NewReader(request.body)
			r := httptest.NewRequest(request.method, request.path, body)
			r.Body = io.NopCloser(body)
			r.Header.Set("Content-Type", request.mediaType)
			b.ReportAllocs()
			for b.Loop() {
				body.Reset(request.body)
				w := &sink{header: http.Header{}}
				if h.ServeHTTP(w, r); w.status != request.status {
					b.Fatalf("status %d", w.status)
				}
			}
		})
	}
}
