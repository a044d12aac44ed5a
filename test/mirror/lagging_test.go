package mirror

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kvd/kvd/client"
)

// lag answers so many of the mirror's reads of properties as they are now, like a node that is cut off from now on.
func (s *site) lag(reads int64) {
	var first *http.Response
	var body []byte
	var left atomic.Int64
	left.Store(reads)
	s.route(func(r request) (*http.Response, error) {
		if r.Method != http.MethodGet || !strings.HasSuffix(r.URL.Path, "/props") || left.Add(-1) < -1 {
			return r.pass()
		}
		if first == nil {
			var err error
			if first, err = r.pass(); err != nil {
				return nil, err
			}
			body, _ = io.ReadAll(first.Body) // the client checks it
			_ = first.Body.Close()
		}
		again := *first
		again.Body = io.NopCloser(bytes.NewReader(body))
		return &again, nil
	})
	_, _ = s.side().Client.Props(s.t.Context(), s.bucket) // an error is an answer too
}

func TestANodeThatDoesNotKnowTheTargetsTypeCostsItNoKey(t *testing.T) {
	for refusal, reads := range map[string]int64{"holds keys of its own": 1, "has yet to hear of the type": 100} {
		t.Run(refusal, func(t *testing.T) {
			play(t, func(s *script) {
				s.source.set(client.Props{"allow_mult": false})
				s.target.bucket.Type = "t"
				s.target.lag(reads)
				must(s.t, s.target.SetProps(s.t.Context(), client.Bucket{Type: "t"}, client.Props{"allow_mult": true}))
				s.target.put("own", "a", "b")

				r := s.start(once)

				time.Sleep(settle)
				s.target.shows("own=a,b")
				s.target.wantProp("changes", false)
				r.ends(refusal)
			})
		})
	}
}

func TestATypeThatTheTargetLacksIsCreatedWithTheSourcesMode(t *testing.T) {
	playInBothModes(t, func(s *script) {
		s.source.put("k", "v")
		s.target.bucket.Type = "t"

		s.start(once).ends("")

		s.target.shows("k=v")
		want, err := s.source.Props(s.t.Context(), s.source.bucket)
		must(s.t, err)
		s.target.wantProp("allow_mult", want["allow_mult"])
	})
}

func TestATypeThatTheTargetLacksIsCreatedWithTheSourcesPrecision(t *testing.T) {
	play(t, func(s *script) {
		must(s.t, s.source.SetProps(s.t.Context(), client.Bucket{Type: "t"}, client.Props{"datatype": "hll", "hll_precision": 15, "changes": true}))
		s.source.bucket.Type, s.target.bucket.Type = "t", "t"

		s.start(once).ends("")

		s.target.wantProp("hll_precision", 15.0)
	})
}

func TestSiblingsAreMirroredThoughANodeSaidThatTheSourceKeepsNone(t *testing.T) {
	play(t, func(s *script) {
		s.source.set(client.Props{"allow_mult": false})
		s.target.set(client.Props{"allow_mult": false})
		s.source.lag(100)
		s.source.set(client.Props{"allow_mult": true})
		s.source.put("k", "a", "b")

		r := s.start()

		time.Sleep(settle)
		s.converges(r)
		s.rests()
	})
}
