package storage

import (
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kvd/kvd/storage/internal/kv"
)

// How many watchdog ticks Close waits for the engine to close. Giving up loses
// nothing, since every finished commit is durable.
const (
	closeTicks       = 10
	failedCloseTicks = 2
)

// Config says what a [DB] runs on.
type Config struct {
	// Engine belongs to the DB from the call to Open, even if that fails.
	Engine Engine
	// Log hears about the disk filling up or failing. Nil discards.
	Log *slog.Logger
	// OnSync, unless nil, hears how long each group took to write and sync.
	OnSync func(time.Duration)
}

// DB is a node's store. It is safe for concurrent use. Keys are not empty and
// do not start with byte 0. Slices that it returns may be kept, but not changed.
type DB struct {
	engine Engine
	log    *slog.Logger
	onSync func(time.Duration)

	mu       sync.Mutex
	queue    []*group
	waiting  int64                // bytes in the queue
	bulk     int64                // those of them in bulk batches
	syncing  *group               // the group that the engine is writing
	unsynced map[string]pendingOp // the last op on each key, in either of those
	last     *Commit
	room     chan struct{} // if not nil, closed when the queue shrinks

	free      atomic.Int64 // bytes left on the disk at the last look
	unwritten atomic.Int64 // bytes queued or syncing
	writing   watch
	probing   watch

	wake    chan struct{}
	closing chan struct{} // closed under mu
	drained chan struct{} // the committer has returned
	failed  chan struct{} // closed under mu, after err is set
	err     error
	workers sync.WaitGroup
	close   func() error
}

// Open checks the format of the engine's data and starts the DB.
func Open(cfg Config) (*DB, error) {
	if cfg.Engine == nil {
		return nil, errors.New("storage: Config.Engine is nil; open one with OpenBadger")
	}
	db := &DB{
		engine:   cfg.Engine,
		log:      orDiscard(cfg.Log),
		onSync:   cfg.OnSync,
		unsynced: make(map[string]pendingOp),
		last:     &Commit{done: make(chan struct{})},
		wake:     make(chan struct{}, 1),
		closing:  make(chan struct{}),
		drained:  make(chan struct{}),
		failed:   make(chan struct{}),
	}
	close(db.last.done)
	db.close = sync.OnceValue(db.shutDown)
	err := db.measure()
	db.workers.Go(db.commitLoop)
	db.workers.Go(db.probeLoop)
	db.workers.Go(db.watchLoop)
	if err == nil {
		err = checkFormat(db.engine.Get, db.writeOwn)
	}
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

// Close finishes the queued commits and closes the engine. Other calls get
// [ErrClosed] from now on. If the engine hangs, Close leaves it behind after
// some seconds and says so.
func (db *DB) Close() error { return db.close() }

func (db *DB) shutDown() error {
	db.mu.Lock()
	close(db.closing)
	failedBefore := db.err != nil
	db.mu.Unlock()

	select {
	case <-db.drained:
	case <-db.failed:
	}
	ticks, unfinished := closeTicks, error(nil)
	if err := db.Err(); err != nil {
		ticks = failedCloseTicks
		if !failedBefore {
			unfinished = err
		}
	}
	return errors.Join(unfinished, within(ticks, func() error {
		defer db.workers.Wait()
		return kv.Recovering(db.engine.Close)
	}))
}

// usable returns why the DB takes no more calls, or nil.
func (db *DB) usable() error {
	if kv.IsClosed(db.closing) {
		return ErrClosed
	}
	return db.Err()
}

func orDiscard(log *slog.Logger) *slog.Logger {
	if log == nil {
		return slog.New(slog.DiscardHandler)
	}
	return log
}
