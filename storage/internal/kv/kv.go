// Package kv is the vocabulary that package storage shares with the packages
// beneath it: ops, records, the limits of a transaction, and errors.
package kv

import (
	"errors"
	"fmt"
)

// The errors that package storage exports under the same names.
var (
	ErrNotFound = errors.New("storage: key not found")
	ErrCorrupt  = errors.New("storage: record is corrupt")
	ErrClosed   = errors.New("storage: closed")
)

// Op sets or deletes one row.
type Op struct {
	Key    []byte
	Value  []byte
	Delete bool
	// These two only save work, and are not stored. New says that the key has no row
	// before the op. Queued says that its rows are small, and are not looked for before they are durable.
	New, Queued bool
}

// Row returns what a Get finds after the op.
func (op Op) Row() ([]byte, error) {
	if op.Delete {
		return nil, ErrNotFound
	}
	return op.Value, nil
}

// A Visitor is shown rows in turn, until it returns false.
type Visitor = func(key, value []byte) bool

// A Snapshot is the rows of a store at one moment.
type Snapshot interface {
	// Scan visits, in key order, the rows that have the prefix and are not before
	// from, which must itself not be before the prefix.
	Scan(prefix, from []byte, visit Visitor) error
	// ScanBack visits, last first, the rows that are before to and not before from.
	ScanBack(from, to []byte, visit Visitor) error
	// Release must be called once. The store cannot close before that.
	Release()
}

// A DamageError says that a file of the data directory does not hold what was
// written to it, in a way that could hide rows or bring old ones back.
type DamageError struct {
	File    string
	Problem string
}

// Damaged returns a DamageError whose problem completes a sentence about the file.
func Damaged(file, format string, args ...any) error {
	return &DamageError{File: file, Problem: fmt.Sprintf(format, args...)}
}

// WayOut is the advice that goes with a damaged file.
const WayOut = "put back an intact copy of the file, or start on an empty directory with --join and --replace NAME " +
	"to replace this node, or restore a backup if it is the only one"

func (e *DamageError) Error() string { return e.File + " " + e.Problem + "; " + WayOut }

// IsClosed reports whether a channel that only ever gets closed has been.
func IsClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// ErrPanic is what Recovering makes of a panic.
var ErrPanic = errors.New("the storage engine panicked")

// Recovering turns a panic in an engine into an error.
func Recovering(call func() error) (err error) {
	defer func() {
		switch p := recover().(type) {
		case nil:
		case error:
			err = fmt.Errorf("%w: %w", ErrPanic, p)
		default:
			err = fmt.Errorf("%w: %v", ErrPanic, p)
		}
	}()
	return call()
}

// A SizeError says that a row was not read, because it is larger than the caller allowed.
type SizeError struct{ Size int }

func (e *SizeError) Error() string {
	return fmt.Sprintf("the record has %d bytes, which is more than was expected", e.Size)
}

// CheckSize returns a SizeError if size is over maxBytes, unless that is 0.
func CheckSize(size, maxBytes int) error {
	if maxBytes > 0 && size > maxBytes {
		return &SizeError{size}
	}
	return nil
}
