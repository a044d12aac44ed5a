package badgerdb

import (
	"encoding/binary"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"sync/atomic"

	"github.com/dgraph-io/badger/v4"

	"github.com/kvd/kvd/storage/internal/kv"
)

const (
	opsPerSample = 16
	// fewLargeBytes is so little space in large values that a sample may miss all of it.
	fewLargeBytes = 256 << 10
)

// garbage estimates the bytes replaced or deleted since the last pass of reclaim.
// Every commit stores the estimate, so a restart does not forget it.
type garbage struct {
	large, small atomic.Int64
	largeHeld    atomic.Int64 // at least the bytes of large values in the store
	written      atomic.Int64 // bytes since the last tick
}

func (g *garbage) encode() []byte {
	return binary.AppendVarint(binary.AppendVarint(nil, g.large.Load()), g.small.Load())
}

func (s *Store) loadGarbage() error {
	g, logs := &s.garbage, s.usage().logs
	g.largeHeld.Store(logs)
	txn := s.db.NewTransactionAt(math.MaxUint64, false)
	defer txn.Discard()
	item, err := s.lookUp(txn, []byte(latestKey))
	if errors.Is(err, badger.ErrKeyNotFound) {
		// Format 1 kept no estimate, so any of its large values may be dead.
		if logs >= kv.LargeRecordBytes {
			g.large.Store(logs)
		}
		return nil
	} else if err != nil {
		return err
	}
	return item.Value(func(value []byte) error {
		large, width := binary.Varint(value)
		small, _ := binary.Varint(value[width:])
		g.large.Store(large)
		g.small.Store(small)
		return nil
	})
}

// Busy tells the store of bytes that are on their way to it, so that it does not seem idle.
func (s *Store) Busy(bytes int64) { s.garbage.written.Add(bytes) }

// sampleGarbage looks up what some of the ops replace, each standing for its
// neighbours. It looks at all if one of them alone may free much.
func (s *Store) sampleGarbage(txn *badger.Txn, ops []kv.Op) {
	g, stride := &s.garbage, opsPerSample
	if g.largeHeld.Load() > fewLargeBytes {
		stride = 1
	}
	for _, op := range ops {
		if len(op.Value) >= kv.LargeRecordBytes {
			g.largeHeld.Add(int64(len(op.Value)))
		}
	}
	for run := range slices.Chunk(ops, stride) {
		item, err := s.lookUp(txn, rowKey(run[rand.IntN(len(run))].Key))
		if err != nil {
			continue
		}
		kind := &g.small
		if item.ValueSize() >= kv.LargeRecordBytes {
			kind = &g.large
		}
		kind.Add(item.EstimatedSize() * int64(len(run)))
	}
}
