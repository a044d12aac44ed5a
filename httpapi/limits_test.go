package httpapi

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"testing/synctest"

	"github.com/kvd/kvd/internal/service"
)

// serve calls h without a socket. A length of -1 is a chunked body.
func serve(t *testing.T, h http.Handler, line string, body io.Reader, length int64) reply {
	method, target, _ := strings.Cut(line, " ")
	r := httptest.NewRequest(method, target, body)
	r.ContentLength = length
	r.Header.Set("Content-Type", "text/plain")
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return reply{t, line, w.Code, w.Header(), w.Body.String()}
}

// leaveRoom returns a request that holds all of the node's memory for requests but the given bytes.
func leaveRoom(t *testing.T, h *server, bytes int64) *service.Request {
	r, err := h.Service.Admit(t.Context(), service.Trusted, service.Data)
	if err != nil {
		t.Fatal(err)
	}
	if err := r.Hold(service.MaxBytesInFlight - bytes); err != nil {
		t.Fatal(err)
	}
	return r
}

func TestBodyLimit(t *testing.T) {
	n := newNode()
	h := n.handler(n, testValueBytes)
	full := strings.Repeat("v", testValueBytes)
	unreadable := iotest.ErrReader(errors.New("the body was read"))

	serve(t, h, "PUT "+k, unreadable, testValueBytes+1).is(413, "X-Kvd-Outcome: not-applied").mentions("100000")
	serve(t, h, "PUT "+k, strings.NewReader(full+"v"), -1).is(413)
	serve(t, h, "PUT "+k, strings.NewReader("short"), 6).is(400).mentions("after 5 bytes")
	serve(t, h, "PUT "+k, io.MultiReader(strings.NewReader("short"), unreadable), -1).is(400)
	if len(n.writes) > 0 {
		t.Fatal("part of a body was stored")
	}
	for _, length := range []int64{testValueBytes, -1} {
		serve(t, h, "PUT "+k+"?returnbody=true", iotest.HalfReader(strings.NewReader(full)), length).is(200).holds(full)
	}
}

func TestExcessRequestsAreTurnedAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNode()
		n.gate = make(chan struct{})
		h := n.handler(n, 0)
		var clients sync.WaitGroup
		for range service.MaxDataRequests {
			clients.Go(func() { serve(t, h, "GET "+k, nil, 0).is(404) })
		}
		synctest.Wait()
		serve(t, h, "PUT "+k, nil, 0).is(503, "Retry-After: 1", "X-Kvd-Outcome: not-applied")
		for _, path := range []string{"/ping", "/livez", "/readyz", "/admin/status"} {
			serve(t, h, "GET "+path, nil, 0).is(200)
		}
		close(n.gate)
		clients.Wait()
		serve(t, h, "PUT "+k, nil, 0).is(204)
	})
}

func TestOnlyBytesThatArriveCountAgainstMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size = 1 << 20
		n := newNode()
		h := n.handler(n, 0)
		other := leaveRoom(t, h, size+size/2)
		value := strings.Repeat("v", size)
		store := func() reply { return serve(t, h, "PUT "+k, strings.NewReader(value), size) }

		var clients sync.WaitGroup
		stalled, hangUp := io.Pipe()
		for range 10 {
			clients.Go(func() { serve(t, h, "PUT "+k, stalled, size).is(400) })
		}
		synctest.Wait()
		store().is(204)

		n.gate = make(chan struct{})
		clients.Go(func() { store().is(204) })
		synctest.Wait()
		store().is(503, "Retry-After: 1", "X-Kvd-Outcome: not-applied").mentions("bodies")

		close(n.gate)
		_ = hangUp.Close()
		clients.Wait()
		if other.Hold(size+size/2) != nil {
			t.Error("finished requests still hold bytes")
		}
	})
}
