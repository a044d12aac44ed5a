package client_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/kvd/kvd/client"
)

func TestDropEmptiesABucketAndDropTypeAllOfThem(t *testing.T) {
	cluster, remote := newCluster(t, 1)
	other := client.Bucket{Type: multi.Type, Name: "a/b +"}
	for _, c := range []*client.Client{remote, cluster.Client(0)} {
		for _, b := range []client.Bucket{plain, multi, other} {
			must(t, c.Put(t.Context(), b.Key("k"), text("v")))
		}
		wantOutcome(t, c.Drop(t.Context(), client.Bucket{Type: multi.Type}), client.ErrNotApplied)
		wantOutcome(t, c.DropType(t.Context(), ""), client.ErrNotApplied)
		wantOutcome(t, c.DropType(t.Context(), "default"), client.ErrNotApplied)

		must(t, c.Drop(t.Context(), other))
		wantValues(t, c, other.Key("k"))
		wantValues(t, c, multi.Key("k"), "v")

		must(t, c.DropType(t.Context(), multi.Type))
		wantValues(t, c, multi.Key("k"))
		wantValues(t, c, plain.Key("k"), "v")
	}
}

func TestARepeatOfADroppedWriteIsGone(t *testing.T) {
	_, c := newCluster(t, 1)
	put := []client.Op{{Verb: client.OpPut, Key: plain.Key("k"), Value: text("v"), IdempotencyKey: "once"}}
	must(t, c.Batch(t.Context(), put)[0].Err)
	must(t, c.Drop(t.Context(), plain))

	err := c.Batch(t.Context(), put)[0].Err

	if wantOutcome(t, err, client.ErrUnknown); !errors.Is(err, client.ErrGone) {
		t.Errorf("the error %q is not ErrGone", err)
	}
	wantValues(t, c, plain.Key("k"))
}

func TestADropWhoseAnswerIsLostDropsOnce(t *testing.T) {
	cluster, direct := newCluster(t, 1)
	node := proxyTo(t, cluster.URL(0))
	var lost atomic.Bool
	c := connect(t, client.Config{RetryFor: patience, Patience: patience, URLs: []string{serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodDelete || lost.Swap(true) {
			node.ServeHTTP(w, r)
			return
		}
		node.ServeHTTP(httptest.NewRecorder(), r)
		if err := direct.Put(r.Context(), plain.Key("new"), text("v")); err != nil {
			t.Error(err)
		}
		panic(http.ErrAbortHandler)
	})}})
	must(t, direct.Put(t.Context(), plain.Key("old"), text("v")))

	must(t, c.Drop(t.Context(), plain))

	wantValues(t, direct, plain.Key("old"))
	wantValues(t, direct, plain.Key("new"), "v")
}
