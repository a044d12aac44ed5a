package storage

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/kvd/kvd/storage/internal/kv"
)

// usualOps is the size of most batches: a row, a receipt, and what sums up each.
const usualOps = 4

// maxQueuedBytes keeps the record of a queue's row from being a large one.
const maxQueuedBytes = kv.LargeRecordBytes / 2

var errBadKey = errors.New("storage: a key must not be empty or start with byte 0")

// Batch is a list of changes that take effect together. Of several on one key
// the last wins. The zero value is an empty batch.
//
// A batch holds up to 25,000 changes and 600 MiB, with keys of up to 64,000
// bytes. Its keys, its values under 2 KiB, and 30 bytes for each change must
// together fit in 2,400 KiB. A delete, or a value of 2 KiB or more, counts as
// two changes, the second with a key of 17 bytes.
type Batch struct {
	// Bulk makes the batch give way to others: see [DB.Submit].
	Bulk bool

	ops    []Op
	weight kv.Weight
	err    error // about the first key that callers may not use
}

// Set stores a copy of value under key.
func (b *Batch) Set(key, value []byte) {
	both := kv.Seal(append(make([]byte, 0, len(key)+len(value)+kv.ChecksumBytes), key...), key, value)
	b.add(Op{Key: both[:len(key):len(key)], Value: both[len(key):]})
}

// SetParts is Set for a value that is given in parts.
func (b *Batch) SetParts(key []byte, parts [][]byte) {
	var checksum [kv.ChecksumBytes]byte
	both := bytes.Join(append(append([][]byte{key}, parts...), checksum[:]), nil)
	// The value is sealed where it lies, which fills in the checksum.
	both = kv.Seal(both[:len(key)], key, both[len(key):len(both)-len(checksum)])
	b.add(Op{Key: both[:len(key):len(key)], Value: both[len(key):]})
}

// Delete removes the row of key, if there is one.
func (b *Batch) Delete(key []byte) {
	b.add(Op{Key: bytes.Clone(key), Delete: true})
}

// Enqueue is Set for a row of a queue, which costs less, above all if Dequeue follows within seconds. The key
// must have no row yet, and the value must be under 1 KiB. [DB.Latest] and [DB.Pending] see neither change early.
func (b *Batch) Enqueue(key, value []byte) {
	if len(value) >= maxQueuedBytes && b.err == nil {
		b.err = fmt.Errorf("%w: a row of a queue has %d bytes (limit %d)", ErrTooLarge, len(value), maxQueuedBytes-1)
	}
	b.Set(key, value)
	op := &b.ops[len(b.ops)-1]
	op.New, op.Queued = true, true
}

// Dequeue is Delete for a row that Enqueue has written.
func (b *Batch) Dequeue(key []byte) {
	b.add(Op{Key: bytes.Clone(key), Delete: true, Queued: true})
}

// Len returns the number of changes.
func (b *Batch) Len() int { return len(b.ops) }

func (b *Batch) add(op Op) {
	if b.err == nil {
		b.err = checkKey(op.Key)
	}
	if b.ops == nil {
		b.ops = make([]Op, 0, usualOps)
	}
	b.ops = append(b.ops, op)
	b.weight = b.weight.Plus(kv.Weigh(op))
}

func (b *Batch) check() error {
	if w := b.weight; !w.Fits() {
		return fmt.Errorf("%w: %d changes (limit %d), %d bytes (limit %d), %d of them in keys and small values (limit %d); split it",
			ErrTooLarge, w.Ops, kv.MaxBatchOps, w.Bytes, kv.MaxBatchBytes, w.Table, kv.MaxTableBytes)
	}
	return b.err
}

func checkKey(key []byte) error {
	switch {
	case len(key) == 0 || key[0] == ownKeyByte:
		return errBadKey
	case len(key) > kv.MaxKeyBytes:
		return fmt.Errorf("%w: a key has %d bytes (limit %d)", ErrTooLarge, len(key), kv.MaxKeyBytes)
	}
	return nil
}
