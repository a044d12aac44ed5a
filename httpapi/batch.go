package httpapi

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/object"
)

const (
	// firstGuessBytes stands for the size of a batch's results until one is known.
	firstGuessBytes = 1 << 20
	// maxJoinedBytes is how much of the gets' results is worth a copy, to be sent in one write.
	maxJoinedBytes = 1 << 20
	// workerStackBytes is rounded up to 16 KiB, the largest stack that the runtime keeps at hand.
	workerStackBytes = 10 << 10
)

// A batch is a list of operations on its way to a list of results.
type batch struct {
	call *call
	ops  []api.Op
	// results holds the JSON of each api.Result.
	results [][]byte
	// lastStart is the time after which operations are deferred.
	lastStart time.Time
	// reading admits about as many gets at once as the response has room for.
	reading *semaphore.Weighted

	mu sync.Mutex
	// used is the size of the gets' results so far, and largest that of the largest.
	used, largest int64
	full          bool
}

func (c *call) batch() error {
	for _, name := range []string{"Idempotency-Key", "X-Kvd-TTL", "X-Riak-Vclock", "X-Riak-If-Not-Modified", "If-Match", "If-None-Match", "If-Unmodified-Since"} {
		if c.r.Header.Values(name) != nil {
			return badRequest("a batch takes no %s header; each operation has its own fields", name)
		}
	}
	if err := c.requireJSON("a batch"); err != nil {
		return err
	}
	o, err := c.options(api.Get) // a bad parameter refuses the whole
	if err != nil {
		return err
	}
	ops, err := c.readOps()
	if err != nil {
		return err
	}
	b := &batch{
		call: c, ops: ops, results: make([][]byte, len(ops)),
		lastStart: time.Now().Add(o.timeout), reading: semaphore.NewWeighted(api.MaxBatchBytes),
	}
	b.run()
	c.send(http.StatusOK, jsonType, b.answer()...)
	return nil
}

// answer returns the JSON of an api.BatchResults, in pieces.
func (b *batch) answer() [][]byte {
	pieces, comma := append(make([][]byte, 0, 2*len(b.results)+2), []byte(`{"results":[`)), []byte(",")
	for i, result := range b.results {
		if i > 0 {
			pieces = append(pieces, comma)
		}
		pieces = append(pieces, result)
	}
	if pieces = append(pieces, []byte("]}\n")); b.used <= maxJoinedBytes {
		return [][]byte{bytes.Join(pieces, nil)}
	}
	return pieces
}

// run gives each key's operations to one worker. Each worker but the first
// counts as a request, so on a busy node a batch gets slower instead of failing.
func (b *batch) run() {
	chains := b.byKey()
	var taken atomic.Int64
	work := func() {
		for n := taken.Add(1); n <= int64(len(chains)); n = taken.Add(1) {
			b.runInOrder(chains[n-1])
		}
	}
	var workers sync.WaitGroup
	places := b.call.lane.requests
	for n := 1; n < min(len(chains), maxBatchWorkers) && places.TryAcquire(1); n++ {
		workers.Go(func() {
			defer places.Release(1)
			growStack()
			work()
		})
	}
	work()
	workers.Wait()
}

// byKey returns the indexes of each key's operations, with the keys in the order in which they first appear.
func (b *batch) byKey() [][]int {
	chains, chainOf := make([][]int, 0, len(b.ops)), make(map[object.Key]int, len(b.ops))
	for i, op := range b.ops {
		if n, ok := chainOf[opKey(op)]; ok {
			chains[n] = append(chains[n], i)
		} else {
			chainOf[opKey(op)], chains = len(chains), append(chains, []int{i})
		}
	}
	return chains
}

// growStack gives a new goroutine the stack that an operation needs, while there is nothing
// on it. Left alone, the runtime would move the stack several times, frame by frame.
//
//go:noinline
func growStack() {
	var frame [workerStackBytes]byte
	runtime.KeepAlive(&frame)
}

func (b *batch) runInOrder(indexes []int) {
	deferred := false
	for _, i := range indexes {
		if !deferred {
			b.results[i] = b.attempt(i)
		}
		if deferred = b.results[i] == nil; deferred {
			b.results[i] = encodeResult(deferredResult(b.ops[i]))
		}
	}
}

// attempt returns the result of an operation, or nil if it is deferred.
func (b *batch) attempt(i int) []byte {
	op := b.ops[i]
	if op.Verb != api.Get {
		if b.late(i) {
			return nil
		}
		return encodeResult(b.call.perform(op))
	}
	share, _ := b.expect()
	_ = b.reading.Acquire(context.Background(), share) // fails only with its context; each holder has a timeout
	defer b.reading.Release(share)
	if _, full := b.expect(); full || b.late(i) {
		return nil
	}
	if result := encodeResult(b.call.perform(op)); b.reserve(int64(len(result))) {
		return result
	}
	return nil
}

// late spares the first operation, so that a client which resends always gets further.
func (b *batch) late(i int) bool {
	return i > 0 && (time.Now().After(b.lastStart) || b.call.r.Context().Err() != nil)
}

// expect guesses the size of the next get's result, and says whether one has already failed to fit.
func (b *batch) expect() (size int64, full bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.used == 0 {
		return firstGuessBytes, false
	}
	return min(b.largest, api.MaxBatchBytes), b.full
}

// reserve makes room for a get's result in the response and in the node's
// memory. The first needs neither, like a read on its own.
func (b *batch) reserve(size int64) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.used > 0 && (b.used+size > api.MaxBatchBytes || !b.call.hold(size)) {
		b.full = true
		return false
	}
	b.used, b.largest = b.used+size, max(b.largest, size)
	return true
}

func deferredResult(op api.Op) api.Result {
	r := api.Result{
		Status: http.StatusServiceUnavailable, Deferred: true,
		Error: "the batch ran out of room or time before this operation; send it again",
	}
	if op.Verb != api.Get {
		r.Outcome = api.NotApplied
	}
	return r
}

func encodeResult(r api.Result) []byte {
	b, _ := json.Marshal(r) // only a time outside the years 0 to 9999 could fail, and a vclock.Time is not
	return b
}
