package storage

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/kvd/kvd/storage/internal/disk"
	"github.com/kvd/kvd/storage/internal/kv"
)

// smallBatchBytes is how many bytes of values a batch may hold when only the
// reserve is free. It is enough for tombstones and the cluster's state.
const smallBatchBytes = 64 << 10

// The watchdog counts ticks rather than time. A frozen process misses its
// ticks, so on waking it does not blame the disk.
const (
	tick             = time.Second
	probeTicks       = 5
	hangTicks        = 15
	closingHangTicks = 4
	// slowBytesPerTick earns a large write more time.
	slowBytesPerTick = 16 << 20
)

// Done is closed when the disk has failed. Close does not close it.
func (db *DB) Done() <-chan struct{} { return db.failed }

// Err returns why the disk failed, or nil. It is set before any commit reports
// the failure, and from then on every read and write returns it.
func (db *DB) Err() error {
	if kv.IsClosed(db.failed) {
		return db.err
	}
	return nil
}

// NearlyFull cheaply reports whether callers should refuse new values. The
// space that remains is for deletes and exchanges.
func (db *DB) NearlyFull() bool { return db.spare() < disk.NearlyFullBytes }

// Free returns the bytes that were left on the disk at the last look.
func (db *DB) Free() int64 { return db.free.Load() }

func (db *DB) spare() int64 { return db.free.Load() - db.unwritten.Load() }

// checkSpace keeps one large value from turning a usable disk into a failed one.
func (db *DB) checkSpace(w kv.Weight) error {
	if spare := db.spare(); w.Values > smallBatchBytes && spare-w.Bytes < disk.ReserveBytes {
		return fmt.Errorf("%w: it needs %d KiB, %d MiB are free and %d MiB are reserved; delete data or add space",
			ErrNoSpace, w.Bytes>>10, max(spare, 0)>>20, disk.ReserveBytes>>20)
	}
	return nil
}

func (db *DB) measure() error {
	return kv.Recovering(func() error {
		free, err := db.engine.Free()
		if err != nil {
			return err
		}
		db.free.Store(free)
		return disk.NeedSpace(free, 0)
	})
}

func (db *DB) fail(cause error) {
	err := fmt.Errorf("the disk failed: %w", cause)
	db.mu.Lock()
	first := db.err == nil
	var failed []*Commit
	if first {
		db.err = err
		close(db.failed)
		for _, g := range append(db.queue, db.syncing) {
			if g != nil {
				g.commit.err = err
				close(g.commit.done)
				failed = append(failed, g.commit)
			}
		}
		db.syncing, db.queue, db.unsynced = nil, nil, nil
	}
	db.mu.Unlock()
	for _, commit := range failed {
		commit.notify()
	}
	if first {
		db.log.Error("the disk failed; repair it or free space, then restart the node", "cause", cause)
	}
}

// probeLoop finds a failure that no write has run into yet.
func (db *DB) probeLoop() {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	warned := false
	for n := 1; ; n++ {
		select {
		case <-ticker.C:
		case <-db.drained:
			return
		}
		db.probing.begin(db.unwritten.Load())
		err := db.measure()
		if err == nil && n%probeTicks == 0 {
			err = kv.Recovering(db.engine.Probe)
		}
		db.probing.end()
		if err != nil {
			if !kv.IsClosed(db.drained) {
				db.fail(err)
			}
			return
		}
		full := db.NearlyFull()
		if full && !warned {
			db.log.Warn("the disk is nearly full, so new values are refused; delete data or add space", "free_bytes", db.free.Load())
		}
		warned = full
	}
}

// watchLoop never calls the engine, so it cannot hang with it.
func (db *DB) watchLoop() {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for db.Err() == nil {
		select {
		case <-ticker.C:
		case <-db.drained:
			return
		}
		limit := int64(hangTicks)
		if kv.IsClosed(db.closing) {
			limit = closingHangTicks
		}
		if max(db.writing.tick(), db.probing.tick()) >= limit {
			db.fail(fmt.Errorf("a write hangs: it has not finished in %v", time.Duration(limit)*tick))
		}
	}
}

// watch counts the ticks that the engine call in progress has taken.
type watch struct {
	ticks atomic.Pointer[atomic.Int64]
}

func (w *watch) begin(bytes int64) {
	ticks := new(atomic.Int64)
	ticks.Store(-bytes / slowBytesPerTick)
	w.ticks.Store(ticks)
}

func (w *watch) end() { w.ticks.Store(nil) }

func (w *watch) tick() int64 {
	if ticks := w.ticks.Load(); ticks != nil {
		return ticks.Add(1)
	}
	return 0
}

// within abandons a call to close the engine that outlasts the ticks.
func within(ticks int, call func() error) error {
	result := make(chan error, 1)
	go func() { result <- call() }()
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for range ticks {
		select {
		case err := <-result:
			return err
		case <-ticker.C:
		}
	}
	return fmt.Errorf("the storage engine did not close in %v; its directory stays locked until it does or the process exits",
		time.Duration(ticks)*tick)
}
