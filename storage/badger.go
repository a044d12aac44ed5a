package storage

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync"

	"github.com/dgraph-io/badger/v4"
	"github.com/gofrs/flock"
)

const (
	// The first byte of each key in Badger, which reserves some keys itself.
	rowSpace     = 'r'
	fillerSpace  = 'f'
	witnessSpace = 'w'
)

// BadgerConfig says where and how to run Badger.
type BadgerConfig struct {
	// Dir is created if need be. It must be empty or hold an earlier run's data.
	Dir string
	// Log hears Badger's warnings. Nil discards.
	Log *slog.Logger
	// Small trades write speed on large data for less memory and smaller
	// files, as suits test and development clusters. The limits and the format
	// are the same.
	Small bool
}

// badgerEngine numbers Badger's transactions itself. Left to Badger, a read
// would wait for the commit in flight, and would see one whose sync had failed.
type badgerEngine struct {
	db   *badger.DB
	dir  string
	lock *flock.Flock
	log  *slog.Logger

	turn    chan struct{} // held by the one transaction that is committing
	garbage garbage

	mu      sync.Mutex
	version uint64         // of the last durable transaction
	readers map[uint64]int // calls in progress, by the version that they see
	cache   cache          // as of version
	calls   sync.WaitGroup

	failure context.Context // cancelled with the first failure
	fail    context.CancelCauseFunc
	closing chan struct{} // closed under mu
	close   func() error
}

// OpenBadger opens the engine that keeps rows in a directory, and locks that
// directory until the engine is closed.
func OpenBadger(cfg BadgerConfig) (Engine, error) {
	if cfg.Dir == "" {
		return nil, errors.New("cannot open the data directory: none was given")
	}
	j, err := openJournal(cfg)
	if err != nil {
		return nil, fmt.Errorf("cannot open the data directory %q: %w", cfg.Dir, err)
	}
	j.calls.Go(j.reclaimLoop)
	j.ticker.Go(j.checkpointLoop)
	return j, nil
}

func openBadger(cfg BadgerConfig) (*badgerEngine, error) {
	lock, err := claimDir(cfg.Dir)
	if err != nil {
		return nil, err
	}
	e := &badgerEngine{
		dir:     cfg.Dir,
		lock:    lock,
		log:     orDiscard(cfg.Log),
		turn:    make(chan struct{}, 1),
		readers: make(map[uint64]int),
		cache:   cache{limit: cacheBytes},
		closing: make(chan struct{}),
	}
	if cfg.Small {
		e.cache.limit = smallCacheBytes
	}
	e.failure, e.fail = context.WithCancelCause(context.Background())
	e.close = sync.OnceValue(e.shutDown)
	err = recovering(func() (err error) {
		e.db, err = badger.OpenManaged(badgerOptions(cfg).WithLogger(&badgerLog{engine: e}))
		return err
	})
	if err != nil {
		return nil, errors.Join(err, lock.Unlock())
	}
	e.version = e.db.MaxVersion()
	e.garbage.anyLarge.Store(e.usage().logs >= largeRecordBytes)
	return e, nil
}

// enter admits a call, which Close will wait for, and keeps the version that
// it returns readable until leave.
func (e *badgerEngine) enter() (version uint64, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := e.usable(); err != nil {
		return 0, err
	}
	e.calls.Add(1)
	e.readers[e.version]++
	return e.version, nil
}

func (e *badgerEngine) leave(version uint64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.readers[version]--; e.readers[version] == 0 {
		delete(e.readers, version)
	}
	e.calls.Done()
}

func (e *badgerEngine) usable() error {
	if isClosed(e.closing) {
		return ErrClosed
	}
	return context.Cause(e.failure)
}

func (e *badgerEngine) Write(ops []Op) error {
	version, err := e.enter()
	if err != nil {
		return err
	}
	defer e.leave(version)
	return e.commit(weighAll(ops).bytes, ops, func(txn *badger.Txn) error {
		e.garbage.sample(txn, ops)
		for _, op := range ops {
			if err := apply(txn, op); err != nil {
				return err
			}
		}
		return nil
	})
}

// commit writes one transaction of about that many bytes, and shows it to
// readers only once it is known to be durable. Of the rows, it changes only ops'.
func (e *badgerEngine) commit(bytes int64, ops []Op, fill func(*badger.Txn) error) error {
	e.turn <- struct{}{}
	defer func() { <-e.turn }()
	next := e.version + 1
	if err := e.transact(next, bytes, fill); err != nil {
		return err
	}
	e.mu.Lock()
	e.version = next
	for _, op := range ops {
		e.cache.set(op)
	}
	oldest := next
	for version := range e.readers {
		oldest = min(oldest, version)
	}
	e.mu.Unlock()
	e.db.SetDiscardTs(oldest)
	return nil
}

// transact needs the turn.
func (e *badgerEngine) transact(version uint64, bytes int64, fill func(*badger.Txn) error) error {
	if err := e.usable(); err != nil {
		return err
	}
	err := checkFree(e.dir, bytes)
	if err == nil {
		err = shielded(func() error {
			txn := e.db.NewTransactionAt(math.MaxUint64, true)
			defer txn.Discard()
			if err := fill(txn); err != nil {
				return err
			}
			return txn.CommitAt(version, nil)
		})
	}
	if err != nil {
		e.fail(err)
	}
	// A failed sync of the value log reaches us only through the logger.
	return context.Cause(e.failure)
}

func (e *badgerEngine) Free() (int64, error) {
	if err := e.usable(); err != nil {
		return 0, err
	}
	return freeBytes(e.dir)
}

func (e *badgerEngine) Probe() error {
	version, err := e.enter()
	if err != nil {
		return err
	}
	defer e.leave(version)
	if err := probeDir(e.dir, true); err != nil && !outOfDescriptors(err) {
		e.fail(err)
		return err
	}
	return nil
}

func (e *badgerEngine) Close() error { return e.close() }

func (e *badgerEngine) shutDown() error {
	e.mu.Lock()
	close(e.closing)
	e.mu.Unlock()
	e.calls.Wait()
	// Closing flushes the memtable, which is fatal on a full disk.
	if free, err := freeBytes(e.dir); err == nil && free < maxMemtableBytes {
		return fmt.Errorf("cannot close %q: no space left on the disk; it stays locked until the process exits", e.dir)
	}
	return errors.Join(recovering(e.db.Close), e.lock.Unlock())
}

func rowKey(key []byte) []byte {
	return append(append(make([]byte, 0, 1+len(key)), rowSpace), key...)
}
