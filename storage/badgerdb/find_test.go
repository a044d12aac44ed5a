package badgerdb

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/y"

	"github.com/kvd/kvd/storage/internal/kv"
)

func TestAGetAgreesWithBadgerAtEveryVersionWhileRowsMoveDown(t *testing.T) {
	t.Parallel()
	const keys = 300
	s, random := stillBadger(t, t.TempDir()), rand.New(rand.NewPCG(1, 2))
	written, held := map[string][]byte{}, map[uint64]map[string][]byte{}
	for round := range 12 {
		var ops []kv.Op
		for range keys / 3 {
			op := kv.Op{Key: fmt.Append(nil, random.IntN(keys)), Delete: random.IntN(4) == 0}
			if !op.Delete {
				op.Value = fmt.Append(noise(random.IntN(kv.LargeRecordBytes*5/4)), round)
			}
			ops, written[string(op.Key)] = append(ops, op), op.Value
		}
		must(t, s.Write(ops))
		version, err := s.enter()
		must(t, err)
		defer s.leave(version)
		held[version] = maps.Clone(written)
		switch round % 4 {
		case 1, 2:
			must(t, s.flush())
		case 3:
			must(t, s.db.Flatten(1))
		}
		for version, want := range held {
			txn := s.db.NewTransactionAt(version, false)
			for n := range keys {
				key := fmt.Append(nil, n)
				got, err := s.getAt(version, key, 0)
				must(t, err)
				_, err = txn.Get(rowKey(key))
				if !bytes.Equal(got.Value, want[string(key)]) || got.Delete != errors.Is(err, badger.ErrKeyNotFound) {
					t.Fatalf("in round %d, %s at version %d has %d bytes, want %d; Badger says %v", round, key, version, len(got.Value), len(want[string(key)]), err)
				}
			}
			txn.Discard()
		}
	}
}

func TestAGetFindsRowsInMemtablesThatWaitToBeFlushed(t *testing.T) {
	t.Parallel()
	s := stillBadger(t, t.TempDir())
	// The flusher cannot add its table while level 0 is being read.
	s.guard.tree.levels[0].mu.RLock()
	defer s.guard.tree.levels[0].mu.RUnlock()
	for _, value := range []string{"old", "new"} {
		must(t, s.commit(0, nil, func(txn *badger.Txn) error { return apply(txn, rows("k", 1, []byte(value))[0]) }))
		for full := s.guard.tree.memtables.full.Len(); s.guard.tree.memtables.full.Len() == full; {
			must(t, s.commit(fillerBytes, nil, filler(kv.LargeRecordBytes-1)))
		}
	}
	if got := s.guard.tree.memtables.find(y.KeyWithTs([]byte("rk00000"), s.Version())); string(got.Value) != "new" {
		t.Errorf("it found %q", got.Value)
	}
}
