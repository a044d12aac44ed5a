package storage

import (
	"cmp"

	"github.com/kvd/kvd/storage/internal/kv"
)

// Row is what a scan finds under one key.
type Row struct {
	Key   []byte
	Value []byte
	// Corrupt says that the row failed its checksum. Value is then nil.
	Corrupt bool
}

// Get returns the durable value of key, or [ErrNotFound] or [ErrCorrupt]. It
// neither sees nor waits for a batch that is still syncing.
func (db *DB) Get(key []byte) ([]byte, error) { return db.GetUpTo(key, 0) }

// GetUpTo is Get, but fails with a [SizeError] if the row has more than maxBytes, unless that is 0.
func (db *DB) GetUpTo(key []byte, maxBytes int) ([]byte, error) {
	if err := cmp.Or(db.usable(), checkKey(key)); err != nil {
		return nil, err
	}
	return db.read(key, maxBytes)
}

// Cached is GetUpTo for a caller that must not wait for the disk. It fails with
// [ErrNotCached] unless the row is in memory.
func (db *DB) Cached(key []byte, maxBytes int) ([]byte, error) {
	record := db.engine.Cached(key)
	if record == nil || db.usable() != nil {
		return nil, ErrNotCached
	}
	return unseal(key, record, maxBytes)
}

// Latest is like Get, but also sees the batches that are submitted and not yet
// durable.
func (db *DB) Latest(key []byte) ([]byte, error) { return db.LatestUpTo(key, 0) }

// LatestUpTo is Latest with the limit of GetUpTo.
func (db *DB) LatestUpTo(key []byte, maxBytes int) ([]byte, error) {
	db.mu.Lock()
	op, pending := db.unsynced[string(key)]
	err := db.usable()
	db.mu.Unlock()
	switch {
	case err != nil:
		return nil, err
	case !pending:
		return db.GetUpTo(key, maxBytes)
	case op.record == nil:
		return nil, ErrNotFound
	}
	if err := kv.CheckSize(len(op.record), maxBytes); err != nil {
		return nil, err
	}
	n := len(op.record) - kv.ChecksumBytes
	return op.record[:n:n], nil
}

// Pending returns the commit of the last change to key, or nil if that is durable.
func (db *DB) Pending(key []byte) *Commit {
	db.mu.Lock()
	defer db.mu.Unlock()
	return db.unsynced[string(key)].commit
}

func (db *DB) read(key []byte, maxBytes int) ([]byte, error) {
	record, err := db.engine.GetUpTo(key, maxBytes)
	if err != nil {
		return nil, cmp.Or(db.usable(), err)
	}
	return unseal(key, record, maxBytes)
}

func unseal(key, record []byte, maxBytes int) ([]byte, error) {
	if err := kv.CheckSize(len(record), maxBytes); err != nil {
		return nil, err
	}
	value, ok := kv.Unseal(key, record)
	if !ok {
		return nil, ErrCorrupt
	}
	return value, nil
}

// Scan visits, in key order, a snapshot of the durable rows that have the
// prefix and are not before from, until visit returns false. Visit may read
// from the DB and submit to it.
func (db *DB) Scan(prefix, from []byte, visit func(Row) bool) error {
	return db.scan(func(each kv.Visitor) error { return db.engine.Scan(prefix, pastOwnKeys(from), each) }, visit)
}

// ScanBack is Scan in reverse order, for the rows that are before to and not before from.
func (db *DB) ScanBack(from, to []byte, visit func(Row) bool) error {
	return db.scan(func(each kv.Visitor) error { return db.engine.ScanBack(pastOwnKeys(from), to, each) }, visit)
}

func pastOwnKeys(from []byte) []byte {
	if len(from) == 0 || from[0] == ownKeyByte {
		return []byte{ownKeyByte + 1}
	}
	return from
}

func (db *DB) scan(records func(kv.Visitor) error, visit func(Row) bool) error {
	if err := db.usable(); err != nil {
		return err
	}
	err := records(func(key, record []byte) bool {
		value, ok := kv.Unseal(key, record)
		return visit(Row{Key: key, Value: value, Corrupt: !ok})
	})
	if err != nil {
		return cmp.Or(db.usable(), err)
	}
	return nil
}
