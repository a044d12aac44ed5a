package storage

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
)

const (
	// ownKeyByte starts the keys that this package keeps for itself.
	ownKeyByte = 0

	formatKey     = "\x00format"
	formatVersion = 1
)

// checkFormat stamps a new store, and refuses one that it would misread.
func (db *DB) checkFormat() error {
	stamp, err := db.read([]byte(formatKey))
	if errors.Is(err, ErrNotFound) {
		var b Batch
		b.Set([]byte(formatKey), binary.AppendUvarint(nil, formatVersion))
		commit, _, err := db.enqueue(&b)
		if err != nil {
			return err
		}
		return commit.Wait(context.Background())
	}
	if err != nil {
		return fmt.Errorf("cannot read the data's format version: %w", err)
	}
	if version, _ := binary.Uvarint(stamp); version != formatVersion {
		return fmt.Errorf("the data has format version %d, but this kvd reads only version %d; run the newer kvd that wrote it",
			version, formatVersion)
	}
	return nil
}
