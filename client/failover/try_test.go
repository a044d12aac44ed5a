package failover

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"
)

// nodes answer by their hosts' names, in simulated time.
type nodes struct{ requests atomic.Int32 }

func (n *nodes) RoundTrip(r *http.Request) (*http.Response, error) {
	wait, ping := time.Duration(0), r.URL.Path == "/ping"
	if !ping {
		n.requests.Add(1)
	}
	switch host := r.URL.Host; {
	case host == "dead" || host == "draining" && ping:
		return nil, errors.New("connection refused")
	case host == "tls":
		body := io.MultiReader(strings.NewReader("Client sent an HTTP request to an HTTPS server.\n"), iotest.ErrReader(errors.New("connection reset")))
		return &http.Response{StatusCode: http.StatusBadRequest, Body: io.NopCloser(body)}, nil
	case host == "frozen" || host == "stuck" && !ping:
		wait = time.Hour
	case host == "busy" && !ping || host == "draining":
		wait = 10 * time.Second
	case host == "slow":
		wait = 3 * time.Second
	}
	select {
	case <-time.After(wait):
		return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
	case <-r.Context().Done():
		return nil, r.Context().Err()
	}
}

func TestHowLongACallWaitsAndHowOftenItTries(t *testing.T) {
	for _, test := range []struct {
		hosts       string
		answered    bool
		least, most time.Duration
		tries       int32 // at most
	}{
		{"dead good", true, 0, 0, 2},
		{"frozen good", true, time.Second, time.Second, 2},
		{"stuck good", true, longestSilence, longestSilence + time.Second, 2},
		{"busy good", true, 10 * time.Second, 10 * time.Second, 1},
		{"draining good", true, 10 * time.Second, 10 * time.Second, 1},
		{"slow", true, 3 * time.Second, 3 * time.Second, 1},
		{"slow slow", true, 3 * time.Second, 7 * time.Second, 3},
		{"tls", true, 0, 0, 1},
		{"dead dead", false, 30 * time.Second, 31 * time.Second, 130},
	} {
		t.Run(test.hosts, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p, n := poolOf(t, test.hosts)
				began, answered := time.Now(), call(t, p)
				if took := time.Since(began); answered != test.answered || took < test.least || took > test.most || n.requests.Load() > test.tries {
					t.Fatalf("answered: %t, after %s and %d tries; want %+v", answered, took, n.requests.Load(), test)
				}
			})
		})
	}
}

func TestNodeThatFailedIsSparedForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, n := poolOf(t, "frozen good")
		for range 2 {
			n.requests.Store(0)
			for range 10 {
				call(t, p)
			}
			if n.requests.Load() != 11 {
				t.Fatalf("10 calls took %d tries, want one more", n.requests.Load())
			}
			time.Sleep(avoidFor)
		}
	})
}

// poolOf returns a pool that starts with its first node.
func poolOf(t *testing.T, hosts string) (*Pool, *nodes) {
	n := &nodes{}
	p, err := New(Config{URLs: strings.Fields(hosts), HTTP: &http.Client{Transport: n}, RetryFor: 30 * time.Second, Patience: 500 * time.Millisecond})
	if err != nil {
		t.Fatal(err)
	}
	p.next.Store(uint32(len(p.nodes) - 1))
	return p, n
}

func call(t *testing.T, p *Pool) (answered bool) {
	for c := p.Begin(); ; {
		if c.Try(t.Context(), Request{Method: http.MethodGet, Path: "/"}).Err == nil {
			return true
		}
		if !c.Retry(t.Context()) {
			return false
		}
	}
}
