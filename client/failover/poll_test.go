package failover

import (
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestHowLongAPollWaits(t *testing.T) {
	for hosts, within := range map[string][2]time.Duration{
		"frozen good": {time.Second, 21 * time.Second},
		"stuck good":  {time.Minute + longestSilence, time.Minute + longestSilence + 6*time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			p, _ := poolOf(t, hosts)
			began := time.Now()
			a := p.Begin().Poll(t.Context(), Request{Method: http.MethodGet, Path: "/"}, time.Minute)
			if took := time.Since(began); a.Err == nil || took < within[0] || took > within[1] {
				t.Errorf("%s: after %v the poll ended with %v", hosts, took, a.Err)
			}
		})
	}
}

type pingCounter struct {
	http.RoundTripper
	pings atomic.Int32
}

func (c *pingCounter) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Path == "/ping" {
		c.pings.Add(1)
	}
	return c.RoundTripper.RoundTrip(r)
}

func TestPollsShareTheirPings(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, n := poolOf(t, "stuck stuck")
		counter := &pingCounter{RoundTripper: n}
		p.cfg.HTTP.Transport = counter
		var polls sync.WaitGroup
		for range 50 {
			time.Sleep(time.Millisecond)
			polls.Go(func() { p.Begin().Poll(t.Context(), Request{Method: http.MethodGet, Path: "/"}, 40*time.Second) })
		}
		polls.Wait()
		if pings := counter.pings.Load(); pings == 0 || pings > 2*4 {
			t.Errorf("a minute of silence at two nodes took %d pings", pings)
		}
	})
}

func TestPollsStayWithTheirNode(t *testing.T) {
	p, _ := poolOf(t, "good fine")
	c, r := p.Begin(), Request{Method: http.MethodGet, Path: "/"}
	if first, second := c.Poll(t.Context(), r, 0), c.Poll(t.Context(), r, 0); first.Node != second.Node {
		t.Errorf("the polls went to %s and %s", first.Node, second.Node)
	}
}
