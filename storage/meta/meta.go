// Package meta names the few rows that a node keeps about itself, beside its data.
package meta

import (
	"context"
	"errors"
	"fmt"

	"github.com/kvd/kvd/internal/base/codec"
	"github.com/kvd/kvd/storage"
)

// A Name is the name of one row. All lie under the prefix "m".
type Name string

// The rows.
const (
	Identity  Name = "identity"
	State     Name = "state"
	StateLog  Name = "statelog"
	Acceptor  Name = "acceptor"
	Addresses Name = "addresses"
	Clock     Name = "clock"
	Fence     Name = "promise"
	Founding  Name = "founding"
	Move      Name = "move"
	Witness   Name = "witness"
	Runs      Name = "runs"
	Sequence  Name = "sequence"
	Regained  Name = "regained"
	Reaped    Name = "reaped"
)

func (n Name) key() []byte { return []byte("m" + n) }

// Load returns the row, or the zero value if it has never been saved.
func Load[T any](db *storage.DB, name Name) (T, error) {
	var v T
	data, err := db.Get(name.key())
	if err == nil {
		err = codec.Decode(data, &v)
	}
	if err != nil && !errors.Is(err, storage.ErrNotFound) {
		return v, fmt.Errorf("cannot read the node's %s record: %w", name, err)
	}
	return v, nil
}

// Set adds the row to a batch, and returns its size.
func Set[T any](b *storage.Batch, name Name, v T) int {
	value := codec.Append(nil, v)
	b.Set(name.key(), value)
	return len(value)
}

// Save stores the row durably.
func Save[T any](ctx context.Context, db *storage.DB, name Name, v T) error {
	var b storage.Batch
	Set(&b, name, v)
	if err := db.Write(ctx, &b); err != nil {
		return fmt.Errorf("cannot store the node's %s record: %w", name, err)
	}
	return nil
}
