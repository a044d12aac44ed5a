package httpapi

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/kvd/kvd/internal/api"
	"github.com/kvd/kvd/object"
)

// firstGuessBytes stands for the size of a batch's results until one is known.
const firstGuessBytes = 1 << 20

// opList stops decoding at the limit: a few bytes of JSON make a much larger Op.
type opList []api.Op

func (l *opList) UnmarshalJSON(data []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if token, _ := decoder.Token(); token != json.Delim('[') {
		return badRequest(`the field "ops" must be a list`)
	}
	for *l = (opList{}); decoder.More(); {
		if len(*l) == api.MaxBatchOps {
			return refuse(http.StatusRequestEntityTooLarge, "the batch has more than the limit of %d operations", api.MaxBatchOps)
		}
		var op api.Op
		if err := decoder.Decode(&op); err != nil {
			return badJSON(fmt.Sprintf("ops[%d]", len(*l)), err)
		}
		*l = append(*l, op)
	}
	return nil
}

// A batch is a list of operations on its way to a list of results.
type batch struct {
	call *call
	ops  opList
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
	var body struct {
		Ops opList `json:"ops"`
	}
	// In base64 the largest value must still fit.
	if err := readJSON(c, max(api.MaxBatchBytes, 2*c.MaxValueBytes), &body); err != nil {
		return err
	}
	if body.Ops == nil {
		return badRequest(`the body must look like {"ops":[{"op":"get","bucket":"b","key":"k"}]}`)
	}
	b := &batch{
		call: c, ops: body.Ops, results: make([][]byte, len(body.Ops)),
		lastStart: time.Now().Add(o.timeout), reading: semaphore.NewWeighted(api.MaxBatchBytes),
	}
	b.run()
	pieces := [][]byte{[]byte(`{"results":[`)}
	for i, result := range b.results {
		if i > 0 {
			pieces = append(pieces, []byte(","))
		}
		pieces = append(pieces, result)
	}
	c.send(http.StatusOK, jsonType, append(pieces, []byte("]}\n"))...)
	return nil
}

// run gives each key's operations to one worker. Each worker but the first
// counts as a request, so on a busy node a batch gets slower instead of failing.
func (b *batch) run() {
	byKey, queue := make(map[object.Key][]int), make(chan object.Key, len(b.ops))
	for i, op := range b.ops {
		key := opKey(op)
		if byKey[key] = append(byKey[key], i); len(byKey[key]) == 1 {
			queue <- key
		}
	}
	close(queue)
	work := func() {
		for key := range queue {
			b.runInOrder(byKey[key])
		}
	}
	var workers sync.WaitGroup
	places := b.call.lane.requests
	for n := 1; n < min(len(byKey), maxBatchWorkers) && places.TryAcquire(1); n++ {
		workers.Go(func() {
			defer places.Release(1)
			work()
		})
	}
	work()
	workers.Wait()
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
