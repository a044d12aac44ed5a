package badgerdb

import (
	"crypto/sha256"
	"errors"
	"math"
	"slices"

	"github.com/dgraph-io/badger/v4"

	"github.com/kvd/kvd/storage/internal/kv"
)

// Badger's garbage collection can bring a deleted row back. It copies a large
// value to the top of the tree even if a tombstone hides it, and a compaction
// then drops the tombstone, which has nothing left below it. Small rows are never
// copied. So a large row counts only while a small one, its witness, exists:
// they are written together and deleted together. A revived row keeps its old
// version, and so cannot hide a later one.
const needsWitness = 1 // as an entry's UserMeta

func witnessKey(key []byte) []byte {
	sum := sha256.Sum256(key)
	return append([]byte{witnessSpace}, sum[:kv.WitnessKeyBytes-1]...)
}

func apply(txn *badger.Txn, op kv.Op) error {
	key := rowKey(op.Key)
	switch {
	case op.Delete && op.Queued: // a small row has no witness
		return txn.Delete(key)
	case op.Delete:
		return errors.Join(txn.Delete(key), txn.Delete(witnessKey(key)))
	case len(op.Value) >= kv.LargeRecordBytes:
		return errors.Join(txn.SetEntry(badger.NewEntry(key, op.Value).WithMeta(needsWitness)), txn.Set(witnessKey(key), nil))
	}
	return txn.Set(key, op.Value)
}

// revived reports whether the item is a row that has been deleted.
func (s *Store) revived(txn *badger.Txn, item *badger.Item) (bool, error) {
	if item.UserMeta() != needsWitness {
		return false, nil
	}
	witness, err := s.guard.find(witnessKey(item.Key()), txn.ReadTs())
	return err == nil && !witness.live(), err
}

// buryRevived deletes the revived rows again, so that their space comes back.
func (s *Store) buryRevived() error {
	keys, err := s.findRevived()
	if err != nil {
		return err
	}
	for some := range slices.Chunk(keys, kv.MaxTableBytes/(2*kv.MaxKeyBytes)) {
		err := s.commit(kv.MaxTableBytes, nil, func(txn *badger.Txn) error {
			for _, key := range some {
				// It may have been written since it was found.
				if _, err := s.getRow(txn, key); errors.Is(err, badger.ErrKeyNotFound) {
					if err := txn.Delete(key); err != nil {
						return err
					}
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) findRevived() (keys [][]byte, err error) {
	txn := s.db.NewTransactionAt(math.MaxUint64, false)
	defer txn.Discard()
	it := txn.NewIterator(badger.IteratorOptions{Prefix: rowKey(nil)})
	defer it.Close()
	for it.Rewind(); it.Valid() && !kv.IsClosed(s.closing) && len(keys) < kv.MaxBatchOps; it.Next() {
		if dead, _ := s.revived(txn, it.Item()); dead {
			keys = append(keys, it.Item().KeyCopy(nil))
		}
	}
	return keys, s.Err()
}
