package drops

import (
	"encoding/json"
	"net/http"
	"slices"
	"testing"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/test/internal/rig"
	"github.com/kvd/kvd/test/internal/stage"
	"github.com/kvd/kvd/test/internal/workload"
)

// bucket is the path of the stage's bucket.
const bucket = "/buckets/stage"

// A script is a stage of three nodes, which own every key, or of more.
type script struct {
	*stage.Stage
	t *testing.T
}

func play(t *testing.T, cfg stage.Config, scenario func(s script)) {
	cfg.Nodes = max(cfg.Nodes, 3)
	stage.Run(t, cfg, func(t *testing.T, s *stage.Stage) { scenario(script{s, t}) })
}

// inEachMode plays a scenario in a bucket that keeps siblings, and in one where the last write wins.
func inEachMode(t *testing.T, scenario func(s script)) {
	for name, props := range map[string]string{"siblings": `{"allow_mult":true}`, "register": `{"allow_mult":false}`} {
		t.Run(name, func(t *testing.T) {
			play(t, stage.Config{}, func(s script) {
				if err := s.Client(0).SetProps(s.t.Context(), workload.Key{Bucket: "stage"}, props); err != nil {
					s.t.Fatal(err)
				}
				scenario(s)
			})
		})
	}
}

func header(name, value string) stage.Option {
	return func(o *workload.Options) { o.Header = http.Header{name: {value}} }
}

var ifAbsent = header("If-None-Match", "*")

// do makes a request, from any goroutine.
func (s script) do(via int, method, path, body string, opts ...stage.Option) workload.Response {
	var o workload.Options
	for _, opt := range opts {
		opt(&o)
	}
	r, err := s.Client(via).Do(s.t.Context(), method, path, body, o)
	if err != nil {
		r.Body = err.Error()
	}
	return r
}

func (s script) answers(r workload.Response, status int) workload.Response {
	s.t.Helper()
	if r.Status != status {
		s.t.Fatalf("the answer is %v, want status %d", r, status)
	}
	return r
}

func (s script) drop(via int, opts ...stage.Option) {
	s.t.Helper()
	s.answers(s.do(via, http.MethodDelete, bucket, "", opts...), http.StatusNoContent)
}

// finds checks the keys that a listing or an index query of the bucket finds.
func (s script) finds(via int, query string, want ...string) {
	s.t.Helper()
	var found struct{ Keys []string }
	r := s.do(via, http.MethodGet, bucket+query, "", stage.Query("keys=true"))
	if err := json.Unmarshal([]byte(r.Body), &found); err != nil || !slices.Equal(found.Keys, want) {
		s.t.Fatalf("%s finds %v, want %q", query, r, want)
	}
}

// keepUnaware keeps a node from learning of any new epoch, and leaves all else alone.
func (s script) keepUnaware(node int) (release func()) {
	trap := s.Hold(stage.Match(func(m rig.Message) bool {
		return rig.Is[*wire.State](m) || rig.Is[*wire.Prepare](m) || rig.Is[*wire.Accept](m)
	}).To(node))
	return func() { trap.Lift() }
}
