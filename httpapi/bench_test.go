package httpapi

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
)

// BenchmarkObject measures the handler with a 1 KiB value, without sockets.
func BenchmarkObject(b *testing.B) {
	n := newNode()
	h := New(Config{Store: n, Admin: n})
	value := make([]byte, 1<<10)
	call := func(r *http.Request, status int) {
		r.Body = io.NopCloser(bytes.NewReader(value))
		w := httptest.NewRecorder()
		if h.ServeHTTP(w, r); w.Code != status {
			b.Fatalf("status %d: %s", w.Code, w.Body)
		}
		n.reads, n.writes = n.reads[:0], n.writes[:0]
	}
	write := httptest.NewRequest(put, k, bytes.NewReader(value))
	write.Header.Set("Content-Type", "application/octet-stream")
	read := httptest.NewRequest(get, k, nil)
	call(write, http.StatusNoContent)
	for r, status := range map[*http.Request]int{write: http.StatusNoContent, read: http.StatusOK} {
		b.Run(r.Method, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				call(r, status)
			}
		})
	}
}
