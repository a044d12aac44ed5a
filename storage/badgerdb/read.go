package badgerdb

import (
	"cmp"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"

	"github.com/dgraph-io/badger/v4"

	"github.com/kvd/kvd/storage/internal/kv"
)

// maxRereads bounds the lookups of a value that garbage collection is moving.
const maxRereads = 2

// Get returns the durable value of a key.
func (s *Store) Get(key []byte) ([]byte, error) { return s.GetUpTo(key, 0) }

// GetUpTo is Get, but does not copy a value of more than maxBytes from the disk, unless that is 0.
func (s *Store) GetUpTo(key []byte, maxBytes int) ([]byte, error) {
	s.mu.Lock()
	op, cached := s.cache.get(key)
	s.mu.Unlock()
	if cached && s.Err() == nil {
		return op.Row()
	}
	version, err := s.enter()
	if err != nil {
		return nil, err
	}
	defer s.leave(version)
	op, err = s.getAt(version, key, maxBytes)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.version == version {
		s.cache.set(op)
	}
	return op.Row()
}

// Cached returns the value of a key if the cache has one, and otherwise nil.
func (s *Store) Cached(key []byte) []byte {
	s.mu.Lock()
	op, _ := s.cache.get(key)
	s.mu.Unlock()
	if op.Delete || s.Err() != nil {
		return nil
	}
	return op.Value
}

func (s *Store) getAt(version uint64, key []byte, maxBytes int) (kv.Op, error) {
	op := kv.Op{Key: key}
	err := shielded(func() error {
		found, err := s.guard.find(rowKey(key), version)
		switch {
		case err != nil:
			return err
		case !found.live():
			return badger.ErrKeyNotFound
		case found.Meta&inValueLog != 0 || found.UserMeta == needsWitness:
			op.Value, err = s.getLarge(version, key, maxBytes)
			return err
		}
		op.Value = found.Value
		return kv.CheckSize(len(op.Value), maxBytes)
	})
	op.Delete = errors.Is(err, badger.ErrKeyNotFound)
	if op.Delete {
		return op, nil
	}
	if _, tooLarge := errors.AsType[*kv.SizeError](err); tooLarge {
		return op, err
	}
	return op, s.unreadable(err)
}

func (s *Store) getLarge(version uint64, key []byte, maxBytes int) ([]byte, error) {
	txn := s.db.NewTransactionAt(version, false)
	defer txn.Discard()
	item, err := s.getRow(txn, rowKey(key))
	if err != nil {
		return nil, err
	}
	if err := kv.CheckSize(int(item.ValueSize()), maxBytes); err != nil {
		return nil, err
	}
	value, err := s.readValue(txn, item)
	if err == nil && len(value) == 0 && item.UserMeta() == needsWitness {
		err = s.heard.unreadLog()
	}
	return value, err
}

// Snapshot returns the durable rows as they are now.
func (s *Store) Snapshot() (kv.Snapshot, error) {
	version, err := s.enter()
	return snapshot{s, version}, err
}

type snapshot struct {
	store   *Store
	version uint64
}

func (p snapshot) Release() { p.store.leave(p.version) }

func (p snapshot) Scan(prefix, from []byte, visit kv.Visitor) error {
	txn := p.store.db.NewTransactionAt(p.version, false)
	defer txn.Discard()
	c := cursor{store: p.store, txn: txn, prefix: rowKey(prefix), from: rowKey(from)}
	defer c.close()
	return p.store.visitRows(c.prefix, c.next, visit)
}

// visitRows visits the rows that next returns, until that gives a nil key. It reads only tables that may have the prefix.
func (s *Store) visitRows(prefix []byte, next func() (key, value []byte, err error), visit kv.Visitor) error {
	for {
		// Only Badger's steps are shielded: a panic in visit is the caller's.
		var key, value []byte
		err := shielded(func() (err error) {
			key, value, err = next()
			return err
		})
		if errors.Is(err, kv.ErrPanic) {
			// Badger reads ahead of what the guard has checked, and may have come to damage there.
			s.guard.checkPrefix(prefix)
		}
		if err != nil || key == nil || !visit(key[1:], value) {
			return s.unreadable(err)
		}
		if err := s.Err(); err != nil {
			return err
		}
	}
}

// A cursor is Badger's iterator under the guard. It shows a row, or believes that
// there is no more, only when all the blocks up to that point have been checked.
type cursor struct {
	store        *Store
	txn          *badger.Txn
	prefix, from []byte

	it    *badger.Iterator
	span  span
	mends int64  // the guard's count when the iterator was made
	last  []byte // the key that was last returned
}

// next returns a nil key at the end.
func (c *cursor) next() (key, value []byte, err error) {
	guard := c.store.guard
	if c.it == nil {
		c.span = guard.spanFrom(c.from, c.txn.ReadTs())
		if err := c.span.extend(c.from); err != nil {
			return nil, nil, err
		}
		c.mends = guard.mends.Load()
		c.it = c.txn.NewIterator(badger.IteratorOptions{Prefix: c.prefix})
		c.it.Seek(c.from)
	} else {
		c.it.Next()
	}
	key, value, err = c.store.nextRow(c.txn, c.it)
	through := key
	if key == nil {
		through = afterPrefix(c.prefix)
	}
	if err := cmp.Or(c.span.extend(through), err); err != nil {
		return nil, nil, err
	}
	if guard.mends.Load() != c.mends {
		// The iterator reads ahead, and may have given up on a block before that was mended.
		c.close()
		if c.last != nil {
			c.from = append(slices.Clip(c.last), 0)
		}
		return c.next()
	}
	c.last = key
	return key, value, nil
}

func (c *cursor) close() {
	if c.it != nil {
		c.it.Close()
		c.it = nil
	}
}

// afterPrefix returns the least key that follows all those with the prefix, which starts with rowSpace.
func afterPrefix(prefix []byte) []byte {
	for prefix[len(prefix)-1] == 0xff {
		prefix = prefix[:len(prefix)-1]
	}
	after := slices.Clone(prefix)
	after[len(after)-1]++
	return after
}

// lookUp is the only way in which this package has Badger get a key.
func (s *Store) lookUp(txn *badger.Txn, key []byte) (*badger.Item, error) {
	if _, err := s.guard.find(key, txn.ReadTs()); err != nil {
		return nil, err
	}
	return txn.Get(key)
}

func (s *Store) getRow(txn *badger.Txn, key []byte) (*badger.Item, error) {
	item, err := s.lookUp(txn, key)
	if err != nil {
		return nil, err
	}
	dead, err := s.revived(txn, item)
	if dead {
		err = badger.ErrKeyNotFound
	}
	return item, err
}

// nextRow copies the first row at or after the iterator. At the end, the key is nil.
func (s *Store) nextRow(txn *badger.Txn, it *badger.Iterator) (key, value []byte, err error) {
	for ; it.Valid(); it.Next() {
		dead, err := s.revived(txn, it.Item())
		if err != nil {
			return nil, nil, err
		}
		if !dead {
			value, err = s.readValue(txn, it.Item())
			return it.Item().KeyCopy(nil), value, err
		}
	}
	return nil, nil, nil
}

// readValue copies the item's value. Badger gives an empty one, and no error,
// both for a damaged entry of the value log and for one that was collected
// after the lookup. Looking again finds the latter in its new place.
func (s *Store) readValue(txn *badger.Txn, item *badger.Item) ([]byte, error) {
	value, err := item.ValueCopy(nil)
	for n := 0; err == nil && len(value) == 0 && n < maxRereads; n++ {
		item, err = s.lookUp(txn, item.Key())
		if err == nil {
			value, err = item.ValueCopy(nil)
		}
	}
	return value, err
}

// unreadable blames one record for an error, unless the whole store has failed.
func (s *Store) unreadable(err error) error {
	if err == nil {
		return nil
	}
	return cmp.Or(s.Err(), fmt.Errorf("%w: %w", kv.ErrCorrupt, err))
}

// shielded turns a panic, or a fault on a mapped file, into an error.
func shielded(call func() error) error {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	return kv.Recovering(call)
}
