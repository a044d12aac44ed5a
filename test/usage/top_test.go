package usage

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/test/internal/stage"
)

func TestTopAddsUpTheNodesAndForgets(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 3}, func(t *testing.T, s *stage.Stage) {
		named := func(key string) api.TopKey { return api.TopKey{Type: "default", Bucket: "b", Key: api.Bytes(key)} }
		put := func(via int, key string, size int) {
			send(t, s, via, http.MethodPut, "/buckets/b/keys/"+key, strings.Repeat("1", size))
		}
		// No node has more requests for the busiest key than the first has for another.
		for via := range 3 {
			put(via, "hot", 1)
			send(t, s, via, http.MethodGet, "/buckets/b/keys/hot", "")
			put(0, "warm", 2)
			put(via, fmt.Sprint("sized", via), 1000*(via+1))
		}
		s.SlowDisks(30 * time.Millisecond)
		began := time.Now()
		put(1, "slow", 1)
		took := time.Since(began)
		s.SlowDisks(0)

		top := ask[api.Top](t, s, 2, "/admin/top?max_results=2")
		rate := 6 / max(top.Seconds, 1)
		if b := top.Busiest; len(b) != 2 || b[0].TopKey != named("hot") || b[0].Reads != 3 || b[0].Writes != 3 || b[1].TopKey != named("warm") ||
			b[0].PerSecond < rate-0.001 || b[0].PerSecond > rate+0.001 {
			t.Errorf("the busiest in %v s are %+v", top.Seconds, b)
		}
		overhead := int64(len(mediaType))
		if want := []api.LargeKey{{TopKey: named("sized2"), Bytes: 3000 + overhead}, {TopKey: named("sized1"), Bytes: 2000 + overhead}}; !slices.Equal(top.Largest, want) {
			t.Errorf("the largest are %+v; want %+v", top.Largest, want)
		}
		if r := top.Slowest[0]; r.TopKey != named("slow") || r.Operation != "put" || r.Node != "n1" || r.Failed || !r.At.Equal(began) ||
			r.Milliseconds < 30 || r.Milliseconds > took.Seconds()*1000+0.001 {
			t.Errorf("a put at %s took %s, and the slowest is %+v", began, took, r)
		}

		s.Pass(59 * time.Second)
		s.Crash(1)
		if top = ask[api.Top](t, s, 2, "/admin/top"); !slices.Equal(top.Silent, []string{"n1"}) || top.Busiest[0].Reads != 2 {
			t.Errorf("within a minute, and without n1: %+v", top)
		}
		s.Pass(21 * time.Second)
		if top = ask[api.Top](t, s, 2, "/admin/top"); len(top.Busiest)+len(top.Largest)+len(top.Slowest) > 0 || top.Seconds < 60 || top.Seconds > 80 {
			t.Errorf("after 80 s: %+v", top)
		}

		s.Crash(0)
		s.TryGet(2, "k")
		if top = ask[api.Top](t, s, 2, "/admin/top"); len(top.Slowest) != 1 || !top.Slowest[0].Failed {
			t.Errorf("after a read without a quorum: %+v", top)
		}
	})
}
