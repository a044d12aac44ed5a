package storage

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/kvd/kvd/storage/internal/kv"
)

const (
	// maxQueueBytes is how much may wait behind the group that is syncing. The
	// batch that crosses it is still taken, so a large one cannot starve.
	maxQueueBytes = 32 << 20
	// maxBulkQueueBytes is the same for bulk batches. It is lower, because the others wait behind them.
	maxBulkQueueBytes = 8 << 20
	// maxGroupBytes keeps a small batch from waiting on many large later ones.
	maxGroupBytes = 8 << 20
)

// Commit is a submitted batch, and those that share its sync, on the way to the disk.
type Commit struct {
	done chan struct{}
	err  error

	mu        sync.Mutex // orders Then against finish
	callbacks []func(error)
}

// Then calls f with what Wait would return, so that no goroutine need wait.
// The call may come at once, or from the committer, so f must not block.
func (c *Commit) Then(f func(error)) {
	c.mu.Lock()
	done := kv.IsClosed(c.done)
	if !done {
		c.callbacks = append(c.callbacks, f)
	}
	c.mu.Unlock()
	if done {
		f(c.err)
	}
}

// notify makes the calls that Then has put off. The commit must be done.
func (c *Commit) notify() {
	c.mu.Lock()
	callbacks := c.callbacks
	c.callbacks = nil
	c.mu.Unlock()
	for _, f := range callbacks {
		f(c.err)
	}
}

// Wait returns nil once the batch is durable. After an error, from ctx or from
// the disk, the batch may or may not turn out to have been written.
func (c *Commit) Wait(ctx context.Context) error {
	if kv.IsClosed(c.done) {
		return c.err
	}
	select {
	case <-c.done:
		return c.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// A group is the batches that share a sync.
type group struct {
	ops     []Op
	batches int
	weight  kv.Weight
	bulk    int64 // bytes of bulk batches
	commit  *Commit
}

type pendingOp struct {
	record []byte // nil for a delete
	commit *Commit
}

// Submit queues the batch and never blocks. Batches are atomic, and become
// durable in the order of submission. After an error, such as [ErrBusy],
// [ErrTooLarge] or [ErrNoSpace], nothing was queued.
//
// A bulk batch finds the queue full sooner than others do, and takes none of their
// room. Bulk work therefore never causes another batch to be refused.
//
// An empty batch is a barrier: it is never busy, costs no sync, and is done
// when everything submitted before it is.
func (db *DB) Submit(b *Batch) (*Commit, error) {
	if err := b.check(); err != nil {
		return nil, err
	}
	commit, _, err := db.enqueue(b)
	return commit, err
}

// Write submits the batch, waiting for room in the queue if it must, and waits
// until the batch is durable.
func (db *DB) Write(ctx context.Context, b *Batch) error {
	if err := b.check(); err != nil {
		return err
	}
	for ctx.Err() == nil {
		commit, room, err := db.enqueue(b)
		if err == nil {
			return commit.Wait(ctx)
		}
		if !errors.Is(err, ErrBusy) {
			return err
		}
		select {
		case <-room:
		case <-db.closing:
		case <-db.failed:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// enqueue returns, with ErrBusy, a channel that says when to try again.
func (db *DB) enqueue(b *Batch) (*Commit, <-chan struct{}, error) {
	db.mu.Lock()
	defer db.mu.Unlock()
	if err := db.usable(); err != nil {
		return nil, nil, err
	}
	if b.Len() == 0 {
		return db.last, nil, nil
	}
	if db.waiting-db.bulk >= maxQueueBytes || b.Bulk && db.waiting >= maxBulkQueueBytes {
		if db.room == nil {
			db.room = make(chan struct{})
		}
		return nil, db.room, ErrBusy
	}
	if err := db.checkSpace(b.weight); err != nil {
		return nil, nil, err
	}
	g := db.groupFor(b.weight)
	g.ops, g.weight = append(g.ops, b.ops...), g.weight.Plus(b.weight)
	g.batches++
	commit := g.commit
	db.waiting += b.weight.Bytes
	if b.Bulk {
		g.bulk += b.weight.Bytes
		db.bulk += b.weight.Bytes
	}
	db.unwritten.Add(b.weight.Bytes)
	db.last = commit
	for _, op := range b.ops {
		if !op.Queued {
			db.unsynced[string(op.Key)] = pendingOp{op.Value, commit}
		}
	}
	select {
	case db.wake <- struct{}{}:
	default:
	}
	return commit, nil, nil
}

// groupFor returns the last group in the queue, if that has room, or else a new one.
func (db *DB) groupFor(w kv.Weight) *group {
	if n := len(db.queue); n > 0 {
		if next := db.queue[n-1].weight.Plus(w); next.Fits() && next.Bytes <= maxGroupBytes {
			return db.queue[n-1]
		}
	}
	g := &group{commit: &Commit{done: make(chan struct{})}}
	db.queue = append(db.queue, g)
	return g
}

// commitLoop writes all that has gathered during one sync with the next.
func (db *DB) commitLoop() {
	defer close(db.drained)
	_, onDisk := db.engine.(*diskEngine)
	gather := gatherer{yields: onDisk}
	for db.Err() == nil {
		closing := kv.IsClosed(db.closing) // read first: nothing is queued after it
		g := gather.giveWay(db.takeGroup)
		if g == nil {
			if closing {
				return
			}
			select {
			case <-db.wake:
			case <-db.closing:
			}
			continue
		}
		db.writing.begin(g.weight.Bytes)
		start := time.Now()
		if err := kv.Recovering(func() error { return db.engine.Write(g.ops) }); err != nil {
			db.fail(err)
			return
		}
		if db.onSync != nil {
			db.onSync(time.Since(start))
		}
		err := db.measure()
		db.writing.end()
		db.finishGroup()
		g.commit.notify()
		if err != nil {
			db.fail(err)
		}
	}
}

// takeGroup returns nil if the queue is empty.
func (db *DB) takeGroup() *group {
	db.mu.Lock()
	defer db.mu.Unlock()
	if len(db.queue) == 0 {
		return nil
	}
	db.syncing = db.queue[0]
	db.queue = slices.Delete(db.queue, 0, 1)
	db.waiting -= db.syncing.weight.Bytes
	db.bulk -= db.syncing.bulk
	if db.room != nil {
		close(db.room)
		db.room = nil
	}
	return db.syncing
}

func (db *DB) finishGroup() {
	db.mu.Lock()
	defer db.mu.Unlock()
	g := db.syncing
	if g == nil {
		return // the disk has been declared failed meanwhile
	}
	for _, op := range g.ops {
		if !op.Queued && db.unsynced[string(op.Key)].commit == g.commit {
			delete(db.unsynced, string(op.Key))
		}
	}
	db.unwritten.Add(-g.weight.Bytes)
	close(g.commit.done)
	db.syncing = nil
}
