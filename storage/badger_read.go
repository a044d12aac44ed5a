package storage

import (
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/dgraph-io/badger/v4"
)

// maxRereads bounds the lookups of a value that garbage collection is moving.
const maxRereads = 2

func (e *badgerEngine) Get(key []byte) ([]byte, error) {
	e.mu.Lock()
	op, cached := e.cache.get(key)
	e.mu.Unlock()
	if cached && e.usable() == nil {
		return op.row()
	}
	version, err := e.enter()
	if err != nil {
		return nil, err
	}
	defer e.leave(version)
	if op, err = e.getAt(version, key); err != nil {
		return nil, err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	// An empty value may be a read that failed: see readValue.
	if e.version == version && (op.Delete || len(op.Value) > 0) {
		e.cache.set(op)
	}
	return op.row()
}

func (e *badgerEngine) getAt(version uint64, key []byte) (Op, error) {
	op := Op{Key: key}
	txn := e.db.NewTransactionAt(version, false)
	defer txn.Discard()
	err := shielded(func() error {
		item, err := getRow(txn, rowKey(key))
		if err == nil {
			op.Value, err = readValue(txn, item)
		}
		return err
	})
	if op.Delete = errors.Is(err, badger.ErrKeyNotFound); op.Delete {
		return op, nil
	}
	return op, unreadable(err)
}

// scanAt needs a version that has been entered, and a start that is not before the prefix.
func (e *badgerEngine) scanAt(version uint64, prefix, from []byte, visit visitor) error {
	txn := e.db.NewTransactionAt(version, false)
	defer txn.Discard()
	var it *badger.Iterator
	defer func() {
		if it != nil {
			it.Close()
		}
	}()
	for {
		// Only Badger's steps are shielded: a panic in visit is the caller's.
		var key, value []byte
		err := shielded(func() (err error) {
			if it == nil {
				it = txn.NewIterator(badger.IteratorOptions{Prefix: rowKey(prefix)})
				it.Seek(rowKey(from))
			} else {
				it.Next()
			}
			key, value, err = nextRow(txn, it)
			return err
		})
		if err != nil || key == nil || !visit(key[1:], value) {
			return unreadable(err)
		}
		if err := e.usable(); err != nil {
			return err
		}
	}
}

func getRow(txn *badger.Txn, key []byte) (*badger.Item, error) {
	item, err := txn.Get(key)
	if err != nil {
		return nil, err
	}
	dead, err := revived(txn, item)
	if dead {
		err = badger.ErrKeyNotFound
	}
	return item, err
}

// nextRow copies the first row at or after the iterator. At the end, the key is nil.
func nextRow(txn *badger.Txn, it *badger.Iterator) (key, value []byte, err error) {
	for ; it.Valid(); it.Next() {
		dead, err := revived(txn, it.Item())
		if err != nil {
			return nil, nil, err
		}
		if !dead {
			value, err = readValue(txn, it.Item())
			return it.Item().KeyCopy(nil), value, err
		}
	}
	return nil, nil, nil
}

// readValue copies the item's value. Badger gives an empty one, and no error,
// both for a damaged entry of the value log and for one that was collected
// after the lookup. Looking again finds the latter in its new place.
func readValue(txn *badger.Txn, item *badger.Item) ([]byte, error) {
	value, err := item.ValueCopy(nil)
	for n := 0; err == nil && len(value) == 0 && n < maxRereads; n++ {
		if item, err = txn.Get(item.Key()); err == nil {
			value, err = item.ValueCopy(nil)
		}
	}
	return value, err
}

func unreadable(err error) error {
	if err != nil {
		return fmt.Errorf("%w: %w", ErrCorrupt, err)
	}
	return nil
}

// shielded turns a panic, or a fault on a mapped file, into an error.
func shielded(call func() error) error {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	return recovering(call)
}
