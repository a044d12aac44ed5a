package badgerdb

import (
	"bytes"
	"cmp"
	"errors"
	"log/slog"
	"path/filepath"
	"slices"
	"sort"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/table"
	"github.com/dgraph-io/badger/v4/y"

	"github.com/kvd/kvd/storage/internal/kv"
)

// A guard checks the parts of the tables that Badger is about to read. Badger passes
// over a damaged block in silence, and answers with an older version of the row or with
// none, so no check of the answer could tell.
//
// A single flipped bit is mended in place. Any other damage fails the store: nobody can
// say which rows the block held, and they may be the node's promises to its peers.
type guard struct {
	tree tree
	log  *slog.Logger
	fail func(error)

	checks sync.Map // of *tableCheck, by *table.Table

	mending sync.Mutex
	mends   atomic.Int64
	// mendedInput is set once a block has been mended that a compaction may have passed over.
	mendedInput atomic.Pointer[table.Table]

	checkingInputs sync.Mutex
	inputChecks    atomic.Int64 // how many have begun
	inputsErr      error

	patrolled uint64 // the ID of the table that patrol checked last
}

func newGuard(db *badger.DB, log *slog.Logger, fail func(error)) (*guard, error) {
	tree, err := treeOf(db)
	if err != nil {
		return nil, err
	}
	return &guard{tree: tree, log: log, fail: fail}, nil
}

// check runs a check of a table, which the caller keeps from being deleted.
func (g *guard) check(t *table.Table, run func(*tableCheck) error) error {
	err := shielded(func() error {
		if known, ok := g.checks.Load(t); ok {
			return run(known.(*tableCheck))
		}
		c, err := newTableCheck(t.Data)
		if err != nil {
			return err
		}
		c.mend = func(entries []byte, offset int, sum uint32) bool { return g.mend(t, entries, offset, sum) }
		g.checks.Store(t, c)
		return run(c)
	})
	if err != nil {
		err = damagedTable(filepath.Base(t.Filename()), err)
		g.fail(err)
	}
	return err
}

func (g *guard) mend(t *table.Table, entries []byte, offset int, sum uint32) bool {
	g.mending.Lock()
	defer g.mending.Unlock()
	if sumOf(entries) == sum {
		return true // another reader came first
	}
	at, mask, found := flippedBit(entries, sum)
	if !found {
		return false
	}
	// Both marks come first, so that whoever finds the block intact also finds them.
	g.mends.Add(1)
	if g.tree.compacting(t) {
		g.mendedInput.Store(t)
	}
	entries[at] ^= mask
	// A compaction or an iterator may have started, and met the block, meanwhile.
	g.mends.Add(1)
	if g.tree.compacting(t) {
		g.mendedInput.Store(t)
	}
	logMended(g.log, filepath.Base(t.Filename()), offset+at)
	return true
}

// A span is the keys that a scan may rely on: those from its start to before next.
type span struct {
	guard *guard
	next  []byte // with a version; nil when all the tables are checked to their ends
}

func (g *guard) spanFrom(key []byte, version uint64) span { return span{g, y.KeyWithTs(key, version)} }

// extend takes in every version of the keys up to this one.
func (s *span) extend(key []byte) error {
	if s.next == nil || bytes.Compare(key, y.ParseKey(s.next)) < 0 {
		return nil
	}
	from, through := s.next, y.KeyWithTs(key, 0)
	s.next = nil
	return s.guard.tree.visitFrom(from, func(t *table.Table) (more bool, err error) {
		next := t.Smallest()
		if y.CompareKeys(next, through) <= 0 {
			err = s.guard.check(t, func(c *tableCheck) (err error) {
				next, err = c.checkRange(from, through)
				return err
			})
		}
		if err == nil && next != nil && (s.next == nil || y.CompareKeys(next, s.next) < 0) {
			s.next = bytes.Clone(next)
		}
		return next == nil, err
	})
}

// checkCompacting comes after a compaction has read its inputs, and before it deletes them.
// It takes the count of inputChecks at the end of that reading. Any check begun since will do.
func (g *guard) checkCompacting(earlier int64, rest func(work time.Duration)) error {
	g.checkingInputs.Lock()
	defer g.checkingInputs.Unlock()
	if g.inputsErr == nil && g.inputChecks.CompareAndSwap(earlier, earlier+1) {
		g.inputsErr = g.checkInputs(rest)
	}
	return g.inputsErr
}

func (g *guard) checkInputs(rest func(work time.Duration)) error {
	tables, release := g.tree.hold(g.tree.compacting)
	defer release()
	for _, t := range tables {
		start := time.Now()
		if err := g.checkWhole(t); err != nil {
			return err
		}
		rest(time.Since(start))
	}
	g.mending.Lock()
	defer g.mending.Unlock()
	if t := g.mendedInput.Load(); t != nil {
		return errors.New("a flipped bit in " + filepath.Base(t.Filename()) + " was mended while that file was being read; start the node again")
	}
	return nil
}

func (g *guard) checkWhole(t *table.Table) error {
	return g.check(t, func(c *tableCheck) error {
		if _, err := newTableCheck(t.Data); err != nil {
			return err
		}
		return c.checkAll()
	})
}

// checkPrefix checks the whole of each table that may have keys with the prefix.
func (g *guard) checkPrefix(prefix []byte) {
	after := afterPrefix(prefix)
	tables, release := g.tree.hold(func(t *table.Table) bool {
		return bytes.Compare(y.ParseKey(t.Biggest()), prefix) >= 0 && bytes.Compare(y.ParseKey(t.Smallest()), after) < 0
	})
	defer release()
	for _, t := range tables {
		if g.checkWhole(t) != nil {
			return // it has failed the store
		}
	}
}

// patrol checks the next table in turn, which finds rot in rows that nobody reads, and
// forgets the tables that have been deleted. Only one goroutine may call it.
func (g *guard) patrol() {
	tables, release := g.tree.hold(func(*table.Table) bool { return true })
	defer release()
	slices.SortFunc(tables, func(a, b *table.Table) int { return cmp.Compare(a.ID(), b.ID()) })
	place := func(id uint64) int { return sort.Search(len(tables), func(i int) bool { return tables[i].ID() >= id }) }
	for key := range g.checks.Range {
		if t := key.(*table.Table); place(t.ID()) == len(tables) || tables[place(t.ID())] != t {
			g.checks.Delete(key)
		}
	}
	if len(tables) > 0 {
		t := tables[place(g.patrolled+1)%len(tables)]
		g.patrolled = t.ID()
		_ = g.checkWhole(t) // it fails the store
	}
}

func damagedTable(name string, err error) error {
	if errors.Is(err, kv.ErrPanic) {
		return kv.Damaged(name, "is damaged: a part of it is missing or cannot be read")
	}
	return kv.Damaged(name, "is damaged: %v", err)
}

func logMended(log *slog.Logger, file string, offset int) {
	log.Warn("mended a flipped bit; check the disk and the memory", "file", file, "byte", offset)
}
