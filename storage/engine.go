// Package storage owns a node's disk. A [DB] gives ordered rows, atomic
// batches that share their syncs, a checksum on every row, and one verdict on
// the disk's health. It runs on an [Engine], of which [OpenBadger] opens the
// real one: package journal in front of package badgerdb.
package storage

import (
	"errors"

	"github.com/kvd/kvd/storage/internal/kv"
)

// Errors that callers tell apart with [errors.Is]. None is a disk failure:
// [DB.Err] reports those.
var (
	// ErrNotFound means that the key has no row.
	ErrNotFound = kv.ErrNotFound
	// ErrNotCached means that only the disk can tell.
	ErrNotCached = errors.New("storage: the row is not in memory")
	// ErrCorrupt means that what is on the disk is not what was written.
	ErrCorrupt = kv.ErrCorrupt
	// ErrBusy means that the disk is behind, and the batch may fit later.
	ErrBusy = errors.New("storage: too many writes are waiting for the disk")
	// ErrTooLarge means that the batch can never be written as one.
	ErrTooLarge = errors.New("storage: batch is too large")
	// ErrNoSpace means that the batch's values would use up the disk.
	ErrNoSpace = errors.New("storage: not enough disk space for this batch")
	// ErrClosed means that Close has been called.
	ErrClosed = kv.ErrClosed
)

// Engine is an ordered, durable map. Its methods may run concurrently, except
// that a DB makes one Write at a time. Nobody modifies a slice after it has
// passed in or out, so either side may keep it.
type Engine interface {
	// Get returns the durable value of key, or ErrNotFound.
	Get(key []byte) ([]byte, error)
	// GetUpTo is Get, but fails with a SizeError rather than allocate more than maxBytes,
	// unless that is 0. It may return a larger value that is in memory anyway.
	GetUpTo(key []byte, maxBytes int) ([]byte, error)
	// Cached returns the durable value of key if there is one in memory, and otherwise
	// nil. It never waits for the disk.
	Cached(key []byte) []byte
	// Scan visits, in key order, a snapshot of the durable rows that have the
	// prefix and are not before from, until visit returns false. Visit may
	// call the engine.
	Scan(prefix, from []byte, visit func(key, value []byte) bool) error
	// ScanBack is Scan in reverse order, for the rows that are before to and not before from.
	ScanBack(from, to []byte, visit func(key, value []byte) bool) error
	// Write applies the ops in order, all or none, and syncs them. No read
	// sees them before that. An error means that the disk has failed.
	Write(ops []Op) error
	// Free cheaply returns the bytes of space left. An error means that the
	// disk has failed.
	Free() (int64, error)
	// Probe proves that the disk still takes writes, and changes no row.
	Probe() error
	// Close releases the engine. Later calls, and racing ones, fail.
	Close() error
}

// A SizeError says that a row was not read, because it is larger than the caller allowed.
type SizeError = kv.SizeError

// Op sets or deletes one row of an [Engine].
type Op = kv.Op
