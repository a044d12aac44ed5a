package requests

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/test/internal/rig"
	"github.com/kvd/kvd/test/internal/stage"
)

// A request cannot begin until its node's disk has recorded the time. The times here are simulated.
func TestTheWaitToBeginCountsTowardTheTimeout(t *testing.T) {
	const timeout = time.Second
	for _, line := range []string{"GET /buckets/b/keys/k?", "PUT /buckets/b/keys/k?", "GET /buckets/b/keys?keys=true&"} {
		stage.Run(t, stage.Config{Nodes: 3}, func(t *testing.T, s *stage.Stage) {
			s.Hold(func(m rig.Message) bool { return wire.ClassOf(m.Body) == wire.Data })
			release := s.Machine(0).Disk.Hold()
			s.Pass(time.Second) // the time that the disk has recorded runs out
			time.AfterFunc(timeout*8/10, release)

			method, path, _ := strings.Cut(line, " ")
			request, err := http.NewRequestWithContext(t.Context(), method, s.URL(0)+path+"timeout=1000", nil)
			if err != nil {
				t.Fatal(err)
			}
			request.Header.Set("Content-Type", "text/plain")
			start := time.Now()
			response, err := s.HTTP.Do(request)
			if err != nil {
				t.Fatal(err)
			}
			_ = response.Body.Close()
			if took := time.Since(start); response.StatusCode != http.StatusServiceUnavailable || (took-timeout).Abs() > timeout/10 {
				t.Errorf("%s got %d after %v, want 503 after %v", line, response.StatusCode, took, timeout)
			}
		})
	}
}
