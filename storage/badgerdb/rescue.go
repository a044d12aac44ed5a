package badgerdb

import (
	"bytes"
	"errors"

	"github.com/dgraph-io/badger/v4"

	"github.com/kvd/kvd/storage/internal/kv"
)

// beforeCollecting comes before Badger copies the live values out of a value log and
// deletes it. Badger would take a value whose row it fails to find for dead, and would
// stop copying at the first damaged entry. So the rows' blocks are checked, and the live
// values beyond any damage are written again.
func (s *Store) beforeCollecting(id uint64) error {
	return files{dir: s.dir}.read(valueLogs.name(id), func(data []byte) (err error) {
		end := walkLog(data, func(e logEntry) {
			if err == nil {
				_, err = s.guard.find(e.key, e.version)
			}
		})
		for rest := data[end:]; err == nil; {
			// The entry of a row starts with no flags, and our byte.
			next := bytes.Index(rest, []byte{0, needsWitness})
			if next < 0 {
				break
			}
			e, intact := parseEntry(rest[next:])
			if !intact {
				rest = rest[next+1:]
				continue
			}
			rest, err = rest[next+e.size:], s.rewrite(bytes.Clone(e.key), e.version, len(e.value))
		}
		return err
	})
}

// rewrite gives a large row's value a new place, if this version of it is still the latest.
func (s *Store) rewrite(key []byte, version uint64, size int) error {
	return s.commit(int64(size), nil, func(txn *badger.Txn) error {
		item, err := s.getRow(txn, key)
		if errors.Is(err, badger.ErrKeyNotFound) || err == nil && item.Version() != version {
			return nil
		} else if err != nil {
			return err
		}
		value, err := s.readValue(txn, item)
		if err != nil || len(value) < kv.LargeRecordBytes {
			return err
		}
		return apply(txn, kv.Op{Key: key[1:], Value: value})
	})
}
