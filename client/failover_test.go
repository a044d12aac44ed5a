package client_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kvd/kvd/client"
)

func TestRetryAfterALostAnswerDoesNotBringAnOldValueBack(t *testing.T) {
	cluster, direct := newCluster(t, 1)
	node := proxyTo(t, cluster.URL(0))
	for _, key := range []client.Key{plain.Key("k"), multi.Key("k")} {
		var tries atomic.Int32
		c := connect(t, client.Config{URLs: []string{serve(t, func(w http.ResponseWriter, r *http.Request) {
			if tries.Add(1) > 1 {
				node.ServeHTTP(w, r)
				return
			}
			node.ServeHTTP(httptest.NewRecorder(), r)
			if err := direct.Put(t.Context(), key, text("newer")); err != nil {
				t.Error(err)
			}
			panic(http.ErrAbortHandler)
		})}})
		must(t, c.Add(t.Context(), key, text("old")))
		if tries.Load() < 2 {
			t.Fatal("the write was not retried")
		}
		wantValues(t, direct, key, "newer")
	}
}

func TestFrozenNodeFailsNoRequest(t *testing.T) {
	cluster, _ := newCluster(t, 1)
	var swallowed atomic.Int32
	frozen := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		swallowed.Add(1)
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	})
	c := connect(t, client.Config{URLs: []string{frozen, cluster.URL(0)}, Patience: 20 * time.Millisecond, RetryFor: patience})
	var want []string
	for i := range 4 {
		want = append(want, strconv.Itoa(i))
		must(t, c.Add(t.Context(), multi.Key("k"), text(want[i])))
	}
	wantValues(t, c, multi.Key("k"), want...)
	if swallowed.Load() == 0 {
		t.Fatal("the frozen node was never tried")
	}
}

func TestRollingRestartFailsNoRequestAndRepeatsNoWrite(t *testing.T) {
	cluster, c := newCluster(t, 3)
	const writers = 2
	var written [writers]int
	var writing sync.WaitGroup
	ctx, stop := context.WithCancel(t.Context())
	defer writing.Wait()
	defer stop()
	progress := make(chan error)
	for w := range writers {
		writing.Go(func() {
			for ctx.Err() == nil {
				// One writer to a key: a write applied twice would show as a sibling, and a lost one in the count.
				err := c.Update(t.Context(), multi.Key(strconv.Itoa(w)), func(siblings []client.Value) (client.Value, error) {
					if written[w] > 0 && (len(siblings) != 1 || string(siblings[0].Data) != strconv.Itoa(written[w])) {
						return client.Value{}, fmt.Errorf("after %d writes the key holds %+v", written[w], siblings)
					}
					written[w]++
					return text(strconv.Itoa(written[w])), nil
				})
				if err != nil {
					t.Error(err)
				}
				select {
				case progress <- err:
				case <-ctx.Done():
				}
			}
		})
	}
	someWrites := func() {
		for range 10 {
			must(t, <-progress)
		}
	}
	for i := range 3 {
		someWrites()
		cluster.Crash(i)
		someWrites()
		cluster.Restart(i)
	}
	someWrites()
}

func TestIteratorsResumeOnAnotherNode(t *testing.T) {
	cluster, direct := newCluster(t, 1)
	ops, want := make([]client.Op, 1100), make([]string, 1100)
	for i := range ops {
		want[i] = fmt.Sprintf("%04d", i)
		ops[i] = client.Op{Verb: client.OpPut, Key: plain.Key(want[i]), Value: client.Value{Indexes: map[string][]string{"n_int": {want[i]}}}}
	}
	for _, r := range direct.Batch(t.Context(), ops) {
		must(t, r.Err)
	}

	// The node that gives the first page dies in the middle of the second.
	var requests atomic.Int32
	node := proxyTo(t, cluster.URL(0))
	mortal := func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("continuation") && requests.Add(1)%2 == 1 {
			_, _ = io.WriteString(w, `{"keys":["1000","10`)
			_ = http.NewResponseController(w).Flush()
			panic(http.ErrAbortHandler)
		}
		node.ServeHTTP(w, r)
	}
	c := connect(t, client.Config{URLs: []string{serve(t, mortal), serve(t, mortal)}, Patience: patience})
	var listed, matched []string
	for _, key := range collect(t, c.Keys(t.Context(), client.KeyQuery{Bucket: plain})) {
		listed = append(listed, key.Name)
	}
	for _, m := range collect(t, c.Query(t.Context(), client.IndexQuery{Bucket: plain, Index: "n_int", Low: "0", High: "9999"})) {
		matched = append(matched, m.Key.Name)
	}
	if !slices.Equal(listed, want) || !slices.Equal(matched, want) || requests.Load() < 4 {
		t.Fatalf("listed %d and matched %d of %d keys, with %d requests for a second page", len(listed), len(matched), len(want), requests.Load())
	}

	var last error
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	for _, last = range direct.Keys(ctx, client.KeyQuery{Bucket: plain}) {
		cancel()
	}
	if !errors.Is(last, context.Canceled) {
		t.Fatalf("a listing that was cut short ended with %v", last)
	}
}
