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
		"frozen good": {time.Second, 11 * time.Second},
		"stuck good":  {time.Minute + longestSilence, time.Minute + longestSilence + 11*time.Second},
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

func TestPollsStayWithTheirNodeAndShareItsPings(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, n := poolOf(t, "busy draining")
		counter := &pingCounter{RoundTripper: n}
		p.cfg.HTTP.Transport = counter
		var polls sync.WaitGroup
		for range 50 {
			time.Sleep(time.Millisecond)
			polls.Go(func() {
				c, nodes := p.Begin(), map[string]bool{}
				for range 6 { // of 10 s each
					a := c.Poll(t.Context(), Request{Method: http.MethodGet, Path: "/"}, time.Minute)
					if nodes[a.Node] = true; a.Err != nil || len(nodes) > 1 {
						t.Errorf("the polls went to %v: %v", nodes, a.Err)
					}
				}
			})
		}
		polls.Wait()
		if pings := counter.pings.Load(); pings == 0 || pings > 2*6 {
			t.Errorf("a minute of polls at two nodes took %d pings", pings)
		}
	})
}
