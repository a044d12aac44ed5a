// Package badgerdb keeps rows in Badger, and makes up for what Badger hides.
//
// Badger takes a block that it cannot read for the end of its table, a damaged log
// for one that a crash cut short, and a table that its manifest does not name for
// debris. Each would lose rows, or bring old ones back, without an error. So the files
// are inspected before Badger opens them (inspect.go), and a table's blocks are checked
// before a read or a compaction relies on them (guard.go).
package badgerdb

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"

	"github.com/dgraph-io/badger/v4"

	"github.com/kvd/kvd/storage/internal/disk"
	"github.com/kvd/kvd/storage/internal/kv"
)

// The first byte of each key in Badger, which reserves some keys itself.
const (
	rowSpace     = 'r'
	fillerSpace  = 'f'
	witnessSpace = 'w'
	// latestKey is rewritten by every commit, and holds the estimate of garbage. A
	// compaction can drop all else that a commit wrote. This row stays, so that the
	// tables always show the latest version that has reached them.
	latestKey = "l"
)

// Config says where and how to run Badger.
type Config struct {
	// Dir must exist, and be used by no other Store.
	Dir string
	Log *slog.Logger
	// Small trades write speed on large data for less memory and smaller files.
	Small bool
}

// A Store numbers Badger's transactions itself, with no gaps. Left to Badger, a read
// would wait for the commit in flight, and would see one whose sync had failed.
type Store struct {
	db    *badger.DB
	dir   string
	log   *slog.Logger
	guard *guard
	// opened is closed once Open has set db and guard, or failed. Badger's
	// goroutines start before that.
	opened chan struct{}
	heard  *badgerLog
	pacer  *pacer
	// needsSpace is set during a pass of reclaim that must neither rest nor give way to writes.
	needsSpace atomic.Bool

	turn    chan struct{} // held by the one transaction that is committing
	garbage garbage

	mu      sync.Mutex
	version uint64         // of the last durable transaction
	readers map[uint64]int // calls in progress, by the version that they see
	cache   cache          // as of version
	calls   sync.WaitGroup

	failure context.Context // cancelled with the first failure
	fail    context.CancelCauseFunc
	halted  context.Context // cancelled when a goroutine of Badger's has been stopped for good
	halt    context.CancelFunc
	closing chan struct{} // closed under mu
	close   func() error
}

// Open returns a store on the directory's files, or on new ones if it has none.
// If they hold less than expected it fails, and deletes nothing.
func Open(cfg Config, expected Expected) (*Store, error) {
	s := &Store{
		dir:     cfg.Dir,
		log:     cfg.Log,
		opened:  make(chan struct{}),
		turn:    make(chan struct{}, 1),
		readers: make(map[uint64]int),
		cache:   cache{limit: cacheBytes},
		closing: make(chan struct{}),
	}
	defer close(s.opened)
	if cfg.Small {
		s.cache.limit = smallCacheBytes
	}
	s.heard, s.pacer = &badgerLog{store: s}, newPacer(s.slack, s.closing)
	s.failure, s.fail = context.WithCancelCause(context.Background())
	s.halted, s.halt = context.WithCancel(context.Background())
	s.close = sync.OnceValue(s.shutDown)
	if err := s.open(cfg, expected); err != nil {
		s.fail(err)
		return nil, err
	}
	return s, nil
}

func (s *Store) open(cfg Config, expected Expected) error {
	files, err := listFiles(cfg.Dir)
	if err != nil {
		return err
	}
	if err := files.inspect(expected, s.log); err != nil {
		return err
	}
	if err := files.prepare(); err != nil {
		return err
	}
	opt := badgerOptions(cfg).WithLogger(s.heard)
	// Badger opens only once all the memtables that it replays are queued, or being flushed. If level 0
	// is full, the first flush waits for a compaction, and that waits for Badger to have opened.
	opt.NumMemtables = max(opt.NumMemtables, len(files.ids[memtableLogs])-1)
	err = files.withoutStrays(func() (err error) {
		s.db, err = badger.OpenManaged(opt)
		return err
	})
	if err == nil {
		s.version = s.db.MaxVersion()
		s.guard, err = newGuard(s.db, s.log, s.fail)
	}
	if err == nil {
		s.guard.tree.keepLevelZeroApart()
		err = s.loadGarbage()
	}
	if err != nil && s.db != nil {
		// Close waits for compactions, which wait for Open to return.
		go func() { _ = kv.Recovering(s.db.Close) }()
	}
	return err
}

// StartReclaiming gives back the space of dead rows from now on, until Close.
func (s *Store) StartReclaiming() { s.calls.Go(s.reclaimLoop) }

// Version returns that of the last durable transaction.
func (s *Store) Version() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.version
}

// Fail makes every later call return the cause, unless the store has failed already.
func (s *Store) Fail(cause error) { s.fail(cause) }

// enter admits a call, which Close will wait for, and keeps the version that
// it returns readable until leave.
func (s *Store) enter() (version uint64, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.Err(); err != nil {
		return 0, err
	}
	s.calls.Add(1)
	s.readers[s.version]++
	return s.version, nil
}

func (s *Store) leave(version uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.readers[version]--; s.readers[version] == 0 {
		delete(s.readers, version)
	}
	s.calls.Done()
}

// Err returns why the store takes no more calls, or nil.
func (s *Store) Err() error {
	if kv.IsClosed(s.closing) {
		return kv.ErrClosed
	}
	return context.Cause(s.failure)
}

// Write applies the ops in order, all or none, and syncs the files that hold them.
func (s *Store) Write(ops []kv.Op) error {
	version, err := s.enter()
	if err != nil {
		return err
	}
	defer s.leave(version)
	return s.commit(kv.WeighAll(ops).Bytes, ops, func(txn *badger.Txn) error {
		s.sampleGarbage(txn, ops)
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
func (s *Store) commit(bytes int64, ops []kv.Op, fill func(*badger.Txn) error) error {
	s.turn <- struct{}{}
	defer func() { <-s.turn }()
	next := s.version + 1
	if err := s.transact(next, bytes, fill); err != nil {
		return err
	}
	s.mu.Lock()
	s.version = next
	for _, op := range ops {
		s.cache.set(op)
	}
	oldest := next
	for version := range s.readers {
		oldest = min(oldest, version)
	}
	s.mu.Unlock()
	s.db.SetDiscardTs(oldest)
	return nil
}

// transact needs the turn.
func (s *Store) transact(version uint64, bytes int64, fill func(*badger.Txn) error) error {
	if err := s.Err(); err != nil {
		return err
	}
	err := disk.CheckFree(s.dir, bytes)
	if err == nil {
		err = shielded(func() error {
			txn := s.db.NewTransactionAt(math.MaxUint64, true)
			defer txn.Discard()
			if err := fill(txn); err != nil {
				return err
			}
			if err := txn.Set([]byte(latestKey), s.garbage.encode()); err != nil {
				return err
			}
			return txn.CommitAt(version, nil)
		})
	}
	if err != nil {
		s.fail(err)
	}
	// A failed sync of the value log reaches us only through the logger.
	return context.Cause(s.failure)
}

// Free returns the bytes of space left.
func (s *Store) Free() (int64, error) {
	if err := s.Err(); err != nil {
		return 0, err
	}
	return disk.Free(s.dir)
}

// Probe proves that the directory still takes writes.
func (s *Store) Probe() error {
	version, err := s.enter()
	if err != nil {
		return err
	}
	defer s.leave(version)
	if err := disk.Probe(s.dir, true); err != nil && !disk.OutOfDescriptors(err) {
		s.fail(err)
		return err
	}
	return nil
}

// Close waits for the calls in progress. Later ones fail.
func (s *Store) Close() error { return s.close() }

func (s *Store) shutDown() error {
	s.mu.Lock()
	close(s.closing)
	s.mu.Unlock()
	s.calls.Wait()
	// Closing flushes the memtable, which is fatal on a full disk.
	if free, err := disk.Free(s.dir); err == nil && free < maxMemtableBytes {
		return fmt.Errorf("cannot close %q: no space left on the disk; it stays locked until the process exits", s.dir)
	}
	closed := make(chan error, 1)
	go func() { closed <- kv.Recovering(s.db.Close) }()
	select {
	case err := <-closed:
		return err
	case <-s.halted.Done():
		return fmt.Errorf("cannot close %q, which stays locked until the process exits: %w", s.dir, context.Cause(s.failure))
	}
}

func rowKey(key []byte) []byte {
	return append(append(make([]byte, 0, 1+len(key)), rowSpace), key...)
}
