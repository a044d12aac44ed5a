package badgerdb

import (
	"bytes"
	"cmp"
	"errors"
	"math"
	"slices"
	"sort"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/table"
	"github.com/dgraph-io/badger/v4/y"

	"github.com/kvd/kvd/storage/internal/kv"
)

func (p snapshot) ScanBack(from, to []byte, visit kv.Visitor) error {
	txn := p.store.db.NewTransactionAt(p.version, false)
	defer txn.Discard()
	c := backCursor{store: p.store, txn: txn, from: rowKey(from), to: rowKey(to)}
	c.prefix = sharedPrefix(c.from, c.to)
	defer c.close()
	return p.store.visitRows(c.prefix, c.next, visit)
}

func sharedPrefix(a, b []byte) []byte {
	n := 0
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return a[:n]
}

// A backCursor is a cursor that goes down the keys, from before to as far as from.
//
// In reverse, Badger's iterator knows no end: it reads ahead until it has found live rows, past
// any number of deleted ones outside the range, such as those of a whole partition that has been
// dropped. So the cursor has it show every version, which it does one at a time, and picks the rows itself.
type backCursor struct {
	store *Store
	txn   *badger.Txn
	// to moves down to each key that has been dealt with.
	from, to []byte
	prefix   []byte // of both

	it    *badger.Iterator
	span  backSpan
	mends int64 // the guard's count when the iterator was made
}

// next returns a nil key at the end.
func (c *backCursor) next() (key, value []byte, err error) {
	for {
		if err := c.open(); err != nil {
			return nil, nil, err
		}
		newest, err := c.nextKey()
		through := newest.key
		if through == nil {
			through = c.from
		}
		if err := cmp.Or(c.span.extend(through), err); err != nil {
			return nil, nil, err
		}
		if c.store.guard.mends.Load() != c.mends {
			c.close() // it may have given up on a block before that was mended
			continue
		}
		if newest.key == nil {
			return nil, nil, nil
		}
		c.to = newest.key
		switch value, err := c.valueOf(newest); {
		case err == nil:
			return newest.key, value, nil
		case !errors.Is(err, badger.ErrKeyNotFound):
			return nil, nil, err
		}
	}
}

func (c *backCursor) open() error {
	if c.it != nil {
		return nil
	}
	c.span = backSpan{c.store.guard, y.KeyWithTs(c.to, 0)}
	if err := c.span.extend(c.to); err != nil {
		return err
	}
	c.mends = c.store.guard.mends.Load()
	c.it = c.txn.NewIterator(badger.IteratorOptions{Prefix: c.prefix, Reverse: true, AllVersions: true})
	c.it.Seek(c.to)
	for c.it.Valid() && bytes.Equal(c.it.Item().Key(), c.to) {
		c.it.Next()
	}
	return nil
}

// A keyVersion is what a backCursor keeps of an item, which Badger reuses.
type keyVersion struct {
	key, value []byte
	deleted    bool
	// large says that the value was not copied, since it is in the value log.
	large bool
}

// nextKey passes all versions of one key, which come oldest first, and returns the last. At the end, its key is nil.
func (c *backCursor) nextKey() (v keyVersion, err error) {
	if !c.it.Valid() || bytes.Compare(c.it.Item().Key(), c.from) < 0 {
		return v, nil
	}
	v.key = c.it.Item().KeyCopy(nil)
	for ; err == nil && c.it.Valid() && bytes.Equal(c.it.Item().Key(), v.key); c.it.Next() {
		item := c.it.Item()
		v.deleted, v.large = item.IsDeletedOrExpired(), item.UserMeta() == needsWitness
		if !v.deleted && !v.large {
			v.value, err = item.ValueCopy(v.value)
		}
	}
	return v, err
}

// valueOf fails with badger.ErrKeyNotFound if the row has been deleted.
func (c *backCursor) valueOf(v keyVersion) ([]byte, error) {
	switch {
	case v.deleted:
		return nil, badger.ErrKeyNotFound
	case !v.large:
		return v.value, nil
	}
	item, err := c.store.getRow(c.txn, v.key)
	if err != nil {
		return nil, err
	}
	return c.store.readValue(c.txn, item)
}

func (c *backCursor) close() {
	if c.it != nil {
		c.it.Close()
		c.it = nil
	}
}

// A backSpan is the keys that a backward scan may rely on: those from its start down to after next.
type backSpan struct {
	guard *guard
	next  []byte // with a version; nil when all the tables are checked to their starts
}

// extend takes in every version of the keys down to this one.
func (s *backSpan) extend(key []byte) error {
	if s.next == nil || bytes.Compare(key, y.ParseKey(s.next)) > 0 {
		return nil
	}
	from, through := s.next, y.KeyWithTs(key, math.MaxUint64)
	s.next = nil
	return s.guard.tree.visitBackFrom(from, func(t *table.Table) (more bool, err error) {
		next := t.Biggest()
		if y.CompareKeys(next, through) >= 0 {
			err = s.guard.check(t, func(c *tableCheck) (err error) {
				next, err = c.checkBack(from, through)
				return err
			})
		}
		if err == nil && next != nil && (s.next == nil || y.CompareKeys(next, s.next) > 0) {
			s.next = bytes.Clone(next)
		}
		return next == nil, err
	})
}

// visitBackFrom is visitFrom for the tables that do not start after the key. In a level
// that is in order it visits the last of them, and the one before while visit asks for more.
func (t tree) visitBackFrom(key []byte, visit func(*table.Table) (more bool, err error)) error {
	for depth, l := range t.levels {
		if err := l.visitBackFrom(key, depth > 0, visit); err != nil {
			return err
		}
	}
	return nil
}

func (l level) visitBackFrom(key []byte, ordered bool, visit func(*table.Table) (more bool, err error)) error {
	l.mu.RLock()
	defer l.mu.RUnlock()
	tables := *l.tables
	startsAfter := func(t *table.Table) bool { return y.CompareKeys(t.Smallest(), key) > 0 }
	if ordered {
		tables = tables[:sort.Search(len(tables), func(i int) bool { return startsAfter(tables[i]) })]
	}
	for _, each := range slices.Backward(tables) {
		if startsAfter(each) {
			continue
		}
		if more, err := visit(each); err != nil || ordered && !more {
			return err
		}
	}
	return nil
}

// checkBack is checkRange for a seek of from that goes on down to through. It returns the first key
// of the last block that it checked, which is before through, or nil if it reached the table's start.
func (t *tableCheck) checkBack(from, through []byte) (next []byte, err error) {
	// Badger first seeks forward, which may take it into the next block, and then steps back.
	if _, err := t.checkRange(from, from); err != nil {
		return nil, err
	}
	found := t.search(from)
	for i, laterStart := found, 0; i >= 0; i-- {
		entries, start, end, err := t.block(i)
		if err != nil {
			return nil, err
		}
		if i < found && end != laterStart {
			return nil, errIndex
		}
		if _, first := keyParts(entries); y.CompareKeys(first, through) < 0 {
			return first, nil
		}
		laterStart = start
	}
	return nil, nil
}
