package client_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/kvd/kvd/client"
)

func TestOnlyThePartThatWasAskedForIsSent(t *testing.T) {
	cluster, direct := newCluster(t, 1)
	must(t, direct.Add(t.Context(), plain.Key("k"), text(strings.Repeat("x", 1<<20)+"end")))
	node := proxyTo(t, cluster.URL(0))
	var sent atomic.Int64
	c := connect(t, client.Config{URLs: []string{serve(t, func(w http.ResponseWriter, r *http.Request) {
		answer := httptest.NewRecorder()
		node.ServeHTTP(answer, r)
		sent.Add(int64(answer.Body.Len()))
		w.Header().Set("Content-Type", answer.Header().Get("Content-Type"))
		_, _ = answer.Body.WriteTo(w)
	})}})
	head, err := c.Head(t.Context(), plain.Key("k"))
	must(t, err)
	tail, err := c.GetRange(t.Context(), plain.Key("k"), client.Range{Offset: -3, Length: client.ToEnd})
	must(t, err)
	if head.Values[0].Size != 1<<20+3 || string(tail.Values[0].Data) != "end" || sent.Load() > 2<<10 {
		t.Errorf("got the size %d and the end %.20q, in %d bytes", head.Values[0].Size, tail.Values[0].Data, sent.Load())
	}
}
