package service

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/kvd/kvd/internal/base/budget"
	"github.com/kvd/kvd/object"
)

// Limits on one batch.
const (
	MaxBatchOps = 1000
	// MaxBatchItems bounds the metadata entries, indexes, terms and links of all its puts,
	// and the members and fields of all its updates, together.
	MaxBatchItems = 250_000
	// MaxBatchBytes bounds the results of its gets, unless there is only one.
	MaxBatchBytes = 32 << 20

	maxBatchWorkers = 128
	maxPutsTogether = 64
	// firstGuessBytes stands for the size of a batch's results until one is known.
	firstGuessBytes = 1 << 20
)

// A batch is a list of operations on its way to a list of results.
type batch struct {
	request *Request
	ops     []Op
	options Options
	deliver func(i int, result Result) (size int64)
	// lastStart is the time after which operations are deferred.
	lastStart time.Time
	// reading admits about as many gets at once as the response has room for.
	reading *semaphore.Weighted

	mu sync.Mutex
	// used is the size of the gets' results so far, and largest that of the largest.
	used, largest int64
	full          bool
}

// Batch runs the operations on one key in order, and the others concurrently. It is not
// atomic. An operation's own options override the batch's. If Batch fails, it has run nothing.
//
// The result of ops[i] goes to deliver, from any goroutine, which returns the bytes that it
// now holds for that result. If a get's result proves not to fit, deliver is called for the
// same i again, with a deferred or failed result that replaces it.
func (r *Request) Batch(ctx context.Context, ops []Op, options Options, deliver func(i int, result Result) (size int64)) error {
	if len(ops) > MaxBatchOps {
		return refuse(TooLarge, "the batch has more than the limit of %d operations", MaxBatchOps)
	}
	if countItems(ops) > MaxBatchItems {
		return refuse(TooLarge, "the batch has more than the limit of %d metadata entries, indexes, terms and links, or members and fields", MaxBatchItems)
	}
	if len(ops) > 1 {
		if err := r.admitAsBatch(); err != nil {
			return err
		}
	}
	p, err := r.service.policy(Get, object.Key{}, options)
	if err != nil {
		return err
	}
	b := &batch{
		request: r, ops: ops, options: options, deliver: deliver,
		lastStart: time.Now().Add(p.timeout), reading: semaphore.NewWeighted(MaxBatchBytes),
	}
	b.run(ctx)
	return nil
}

// run gives each part of the batch to a goroutine, once the node has room to run it. A batch
// waits for one part at a time, so the batches on a busy node take turns, and all get slower.
// The first key does not wait, so that every batch gets somewhere.
func (b *batch) run(ctx context.Context) {
	waiting, cancel := context.WithDeadline(ctx, b.lastStart)
	defer cancel()
	running := b.request.service.admission.batchKeys
	var workers errgroup.Group
	workers.SetLimit(maxBatchWorkers)
	for n, part := range b.parts() {
		keys := part.keys()
		if n == 0 {
			keys = 0
		} else if running.Acquire(waiting, keys) != nil {
			b.deferAll(part.indexes)
			continue
		}
		workers.Go(func() error {
			if part.together {
				// Each put gives up its place as it ends, or a few slow keys would keep all the node's batches waiting.
				b.putTogether(ctx, part.indexes, func(i int, result Result) {
					b.deliver(i, result)
					running.Release(1)
				})
			} else {
				b.runInOrder(ctx, part.indexes)
				running.Release(keys)
			}
			return nil
		})
	}
	_ = workers.Wait() // no worker fails
}

// A part is the operations on one key, or else puts that run together, each of which is alone on its key.
type part struct {
	indexes  []int
	together bool
}

func (p part) keys() int64 {
	if p.together {
		return int64(len(p.indexes))
	}
	return 1
}

// parts returns the first key's operations first.
func (b *batch) parts() (parts []part) {
	open := 0 // the part that takes more puts, unless it is the first
	for n, indexes := range b.byKey() {
		switch {
		case n == 0 || len(indexes) > 1 || !b.ops[indexes[0]].isPlainPut():
			parts = append(parts, part{indexes: indexes})
		case open == 0 || len(parts[open].indexes) == maxPutsTogether:
			open, parts = len(parts), append(parts, part{indexes, true})
		default:
			parts[open].indexes = append(parts[open].indexes, indexes[0])
		}
	}
	return parts
}

// byKey returns the indexes of each key's operations, with the keys in the order in which they first appear.
func (b *batch) byKey() [][]int {
	groups, groupOf := make([][]int, 0, len(b.ops)), make(map[object.Key]int, len(b.ops))
	for i := range b.ops {
		key := b.ops[i].Key
		key.Type = storedType(key.Type)
		if n, ok := groupOf[key]; ok {
			groups[n] = append(groups[n], i)
		} else {
			groupOf[key], groups = len(groups), append(groups, []int{i})
		}
	}
	return groups
}

func (b *batch) runInOrder(ctx context.Context, indexes []int) {
	var memory budget.Reservation
	for n, i := range indexes {
		delivered := b.attempt(ctx, i, usage{bulk: len(b.ops) > 1, memory: &memory})
		memory.Release()
		if !delivered {
			b.deferAll(indexes[n:])
			return
		}
	}
}

func (b *batch) deferAll(indexes []int) {
	for _, i := range indexes {
		b.deliver(i, deferred())
	}
}

func deferred() Result {
	return Result{Deferred: true, Err: &Error{Kind: Unavailable, Cause: "the batch ran out of room or time before this operation; send it again"}}
}

// attempt runs an operation and delivers its result. It returns false if the operation must be deferred.
func (b *batch) attempt(ctx context.Context, i int, u usage) bool {
	if !b.ops[i].Verb.Reads() {
		if b.late(ctx, i) {
			return false
		}
		b.deliver(i, b.perform(ctx, &b.ops[i], u))
		return true
	}
	share, _ := b.expect()
	_ = b.reading.Acquire(context.Background(), share) // fails only with its context; each holder has a timeout
	defer b.reading.Release(share)
	if _, full := b.expect(); full || b.late(ctx, i) {
		return false
	}
	result := b.perform(ctx, &b.ops[i], u)
	size := b.deliver(i, result)
	fits := b.reserve(size)
	if fits {
		return true
	}
	if !b.empty() {
		return false
	}
	// Not even one result fits. To defer it would invite the client to send it again at once.
	b.deliver(i, Result{Written: Written{ID: result.ID}, Err: AsError(overloaded("bytes of batch results"))})
	return true
}

func (b *batch) empty() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.used == 0
}

// late is never true of the first operation, so that a client which resends always gets further.
func (b *batch) late(ctx context.Context, i int) bool {
	return i > 0 && (time.Now().After(b.lastStart) || ctx.Err() != nil)
}

// expect guesses the size of the next get's result, and says whether one has already failed to fit.
func (b *batch) expect() (size int64, full bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.used == 0 {
		return firstGuessBytes, b.full
	}
	return min(b.largest, MaxBatchBytes), b.full
}

// reserve makes room for a get's result in the response and in the node's
// memory. The first always fits the response, and if it is small the node too.
func (b *batch) reserve(size int64) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	first := b.used == 0
	fits := first || b.used+size <= MaxBatchBytes
	if fits && (!first || size > budget.Small) {
		err := b.request.Hold(size)
		fits = err == nil
	}
	if !fits {
		b.full = true
		return false
	}
	b.used, b.largest = b.used+size, max(b.largest, size)
	return true
}
