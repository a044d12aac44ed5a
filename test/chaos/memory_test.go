//go:build unix

package chaos

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kvd/kvd/test/internal/history"
)

const (
	valueMiB = 16
	// memoryBoundMiB is what the docs promise of a node with default settings.
	memoryBoundMiB = 1024
	// abortMiB ends a test that has failed before it can exhaust the machine.
	abortMiB = 3 * memoryBoundMiB
)

// An overload is a three-node cluster under bulk work. Beside that work, it makes single
// gets and puts, none of which may fail, and watches the memory of every node.
type overload struct {
	t     *testing.T
	nodes []*node
	http  *http.Client

	mu       sync.Mutex
	statuses map[int]int // of the bulk requests
}

func newOverload(t *testing.T) *overload {
	o := &overload{t: t, nodes: newCluster(t).form(3), statuses: map[int]int{}}
	o.http = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 512}, Timeout: patience}
	t.Cleanup(o.http.CloseIdleConnections)
	o.nodes[0].newTargets("siblings", history.Siblings, 1)
	return o
}

// An outcome is what a response said. Its cause is the body of a failure.
type outcome struct {
	status            int
	retryAfter, cause string
	bytes             int64
}

func (o *overload) send(ctx context.Context, n *node, method, path, body string) (outcome, error) {
	request, err := http.NewRequestWithContext(ctx, method, n.URL+path, strings.NewReader(body))
	if err != nil {
		return outcome{}, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", "multipart/mixed, */*")
	if len(body) > 1<<20 {
		request.Header.Set("Expect", "100-continue")
	}
	r, err := o.http.Do(request)
	if err != nil {
		return outcome{}, err
	}
	defer func() { _ = r.Body.Close() }()
	got := outcome{status: r.StatusCode, retryAfter: r.Header.Get("Retry-After")}
	if r.StatusCode >= http.StatusBadRequest {
		cause, err := io.ReadAll(r.Body)
		got.cause = string(cause)
		return got, err
	}
	got.bytes, err = io.Copy(io.Discard, r.Body)
	return got, err
}

// store gives the key "large" so many siblings, on all its owners, and returns its path.
func (o *overload) store(siblings, bytesEach int) string {
	path := "/buckets/siblings/keys/large"
	for range siblings {
		r, err := o.send(o.t.Context(), o.nodes[0], http.MethodPut, path+"?w=all&timeout=60000", strings.Repeat("v", bytesEach))
		must(o.t, err)
		must(o.t, unless(r.status == http.StatusNoContent, "storing a sibling got %+v", r))
	}
	return path
}

// bulk makes one bulk request. It must succeed with at least minBytes, or be told to retry.
func (o *overload) bulk(ctx context.Context, n *node, method, path, body string, minBytes int) {
	r, err := o.send(ctx, n, method, path, body)
	switch {
	case ctx.Err() != nil:
		return
	case err != nil && body != "":
		return // a node that refuses a body hangs up, perhaps before the client has read why
	case err != nil:
		o.t.Errorf("%s %s: %v", method, path, err)
		return
	case r.status == http.StatusServiceUnavailable && (r.retryAfter != "" || method == http.MethodPut):
	case r.status > http.StatusMultipleChoices || r.bytes < int64(minBytes):
		o.t.Errorf("%s %s got %+v", method, path, r)
	}
	o.mu.Lock()
	o.statuses[r.status]++
	o.mu.Unlock()
	if r.status == http.StatusServiceUnavailable {
		time.Sleep(100 * time.Millisecond)
	}
}

// run has so many clients each do their work, and returns the statuses that they got.
func (o *overload) run(clients int, work func(ctx context.Context, client int)) map[int]int {
	t := o.t
	ctx, cancel := context.WithCancel(t.Context())
	var bulk, watchers sync.WaitGroup
	defer watchers.Wait()
	defer bulk.Wait()
	defer cancel()
	clear(o.statuses)
	var working, singles, slowest atomic.Int64
	working.Store(int64(clients))
	for client := range clients {
		bulk.Go(func() {
			defer working.Add(-1)
			work(ctx, client)
		})
	}
	watchers.Go(func() {
		for i := 0; ctx.Err() == nil; i++ {
			for _, method := range []string{http.MethodPut, http.MethodGet} {
				began, path := time.Now(), fmt.Sprintf("/buckets/small/keys/%d?timeout=%d", i, requestTimeout().Milliseconds())
				r, err := o.send(ctx, o.nodes[i%len(o.nodes)], method, path, map[string]string{http.MethodPut: "1"}[method])
				if err == nil {
					err = unless(r.status <= http.StatusNoContent, "%+v", r)
				}
				if err != nil && ctx.Err() == nil {
					t.Errorf("a single %s failed: %v", method, err)
				}
				singles.Add(1)
				slowest.Store(max(slowest.Load(), int64(time.Since(began))))
			}
			time.Sleep(5 * time.Millisecond)
		}
	})
	peaks := make([]int, len(o.nodes))
	eventually(t, func() error {
		for i, n := range o.nodes {
			peaks[i] = max(peaks[i], n.heapMiB())
			must(t, unless(peaks[i] < abortMiB, "%s has taken %d MiB", n.name, peaks[i]))
		}
		return unless(working.Load() == 0 && singles.Load() >= 2, "%d clients are at work", working.Load())
	})
	t.Logf("bulk statuses %v; %d single requests, the slowest in %v; peak memory %v MiB",
		o.statuses, singles.Load(), time.Duration(slowest.Load()).Round(time.Millisecond), peaks)
	for i, peak := range peaks {
		if peak >= memoryBoundMiB {
			t.Errorf("%s took %d MiB", o.nodes[i].name, peak)
		}
	}
	return maps.Clone(o.statuses)
}

// sustain is run for clients that repeat a request for a while. Some of those must succeed.
func (o *overload) sustain(clients int, request func(ctx context.Context, client int)) {
	end := time.Now().Add(sized(time.Second, 6*time.Second))
	statuses := o.run(clients, func(ctx context.Context, client int) {
		for time.Now().Before(end) && ctx.Err() == nil {
			request(ctx, client)
		}
	})
	delete(statuses, http.StatusServiceUnavailable)
	if len(statuses) == 0 {
		o.t.Error("no bulk request succeeded")
	}
}

func (o *overload) via(client int) *node { return o.nodes[client%len(o.nodes)] }

func TestReadersOfOneLargeValueAllGetIt(t *testing.T) {
	shareMachine(t)
	o := newOverload(t)
	path := o.store(1, valueMiB<<20) + "?timeout=60000"
	statuses := o.run(32, func(ctx context.Context, _ int) { o.bulk(ctx, o.nodes[0], http.MethodGet, path, "", valueMiB<<20) })
	if statuses[http.StatusOK] != 32 {
		t.Errorf("the 32 readers got %v", statuses)
	}
}

func TestMostReadersOfOneLargeValueGetItWithinTheDefaultTimeout(t *testing.T) {
	if !*full {
		t.Skip("this depends on the machine's speed; pass -full")
	}
	o := newOverload(t)
	path := o.store(1, valueMiB<<20)
	statuses := o.run(32, func(ctx context.Context, _ int) { o.bulk(ctx, o.nodes[0], http.MethodGet, path, "", valueMiB<<20) })
	if statuses[http.StatusOK] <= 16 {
		t.Errorf("the 32 readers got %v", statuses)
	}
}

func TestAnyNumberOfReadersCostBoundedMemory(t *testing.T) {
	for name, siblings := range sized(map[string]int{"a value": 1}, map[string]int{"a value": 1, "a key at the sibling limit": 4}) {
		t.Run(name, func(t *testing.T) {
			shareMachine(t)
			o, each := newOverload(t), valueMiB<<20-1024
			path := o.store(siblings, each) + sized("?timeout=60000", "")
			o.sustain(sized(48, 2000), func(ctx context.Context, client int) {
				o.bulk(ctx, o.via(client), http.MethodGet, path, "", siblings*each)
			})
		})
	}
}

func TestReadersThatStallCostBoundedMemoryAndGiveItBack(t *testing.T) {
	shareMachine(t)
	o := newOverload(t)
	path := o.store(1, valueMiB<<20)
	stalled := make([]net.Conn, sized(80, 600))
	o.run(len(stalled), func(_ context.Context, client int) {
		conn, err := net.Dial("tcp", strings.TrimPrefix(o.nodes[0].URL, "http://"))
		if err == nil {
			stalled[client] = conn
			_ = conn.SetDeadline(time.Now().Add(patience))
			_, _ = fmt.Fprintf(conn, "GET %s?timeout=%d HTTP/1.1\r\nHost: %s\r\n\r\n", path, sized(2000, 5000), conn.RemoteAddr())
			_, err = conn.Read(make([]byte, 1))
		}
		if err != nil {
			t.Error(err)
		}
	})
	for _, conn := range stalled {
		if conn != nil {
			must(t, conn.Close())
		}
	}
	r, err := o.send(t.Context(), o.nodes[0], http.MethodGet, path+"?timeout=60000", "")
	if err != nil || r.status != http.StatusOK || r.bytes != valueMiB<<20 {
		t.Errorf("after the stalled readers had gone, another got %+v, %v", r, err)
	}
}

func batchOf(count int, op func(i int) string) string {
	ops := make([]string, count)
	for i := range ops {
		ops[i] = op(i)
	}
	return `{"ops":[` + strings.Join(ops, ",") + `]}`
}

func TestSingleRequestsGoOnUnderBulkWork(t *testing.T) {
	putBatch := func(client, valueBytes int) string {
		return batchOf(100, func(i int) string {
			return fmt.Sprintf(`{"op":"put","bucket":"b","key":"%d-%d","content":{"value":%q,"media_type":"text/plain","indexes":{"n_int":["%d"]}}}`,
				client, i, strings.Repeat("v", valueBytes), i)
		})
	}
	putBatches := func(valueBytes int) func(*overload) {
		return func(o *overload) {
			bodies := make([]string, sized(48, 96))
			for client := range bodies {
				bodies[client] = putBatch(client, valueBytes)
			}
			o.sustain(len(bodies), func(ctx context.Context, client int) {
				o.bulk(ctx, o.nodes[0], http.MethodPost, "/batch", bodies[client], 0)
			})
		}
	}
	getBatches := func(siblings int) func(*overload) {
		return func(o *overload) {
			o.store(siblings, valueMiB<<20-1024)
			body := batchOf(10, func(int) string { return `{"op":"get","bucket":"siblings","key":"large"}` })
			o.sustain(96, func(ctx context.Context, client int) { o.bulk(ctx, o.via(client), http.MethodPost, "/batch", body, 0) })
		}
	}
	loads := map[string]func(*overload){"batches of puts": putBatches(100)}
	if *full {
		maps.Copy(loads, map[string]func(*overload){
			"batches of 50 KiB puts":               putBatches(50 << 10),
			"batches of large gets":                getBatches(1),
			"batches of gets at the sibling limit": getBatches(4),
			"queries": func(o *overload) {
				for client := range 200 {
					o.bulk(o.t.Context(), o.nodes[0], http.MethodPost, "/batch", putBatch(client, 1), 0)
				}
				paths := []string{"/buckets/b/keys?keys=true", "/buckets/b/index/n_int/0/100"}
				o.sustain(400, func(ctx context.Context, client int) {
					o.bulk(ctx, o.nodes[0], http.MethodGet, paths[client%2], "", 0)
				})
			},
			"large puts": func(o *overload) {
				value := strings.Repeat("v", valueMiB<<20)
				o.sustain(48, func(ctx context.Context, client int) {
					o.bulk(ctx, o.via(client), http.MethodPut, fmt.Sprint("/buckets/b/keys/", client%8), value, 0)
				})
			},
			"puts and gets at the sibling limit": func(o *overload) {
				path := o.store(4, valueMiB<<20-8192)
				o.sustain(48, func(ctx context.Context, client int) {
					if client%2 == 0 {
						o.bulk(ctx, o.via(client), http.MethodPut, path, "1", 0)
					} else {
						o.bulk(ctx, o.via(client), http.MethodGet, path, "", 0)
					}
				})
				if o.statuses[http.StatusNoContent] == 0 || o.statuses[http.StatusMultipleChoices] == 0 {
					o.t.Errorf("some puts and some gets must succeed, but they got %v", o.statuses)
				}
			},
		})
	}
	for name, load := range loads {
		t.Run(name, func(t *testing.T) {
			shareMachine(t)
			load(newOverload(t))
		})
	}
}
