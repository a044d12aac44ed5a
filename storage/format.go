package storage

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/kvd/kvd/storage/internal/kv"
)

const (
	// ownKeyByte starts the keys that this package keeps for itself.
	ownKeyByte = 0

	formatKey = "\x00format"
	// formatVersion 2 has the rows of version 1. It adds the progress file, which a
	// kvd that knows only version 1 would not keep true.
	formatVersion = 2
)

// checkFormat refuses rows that this kvd would misread, and stamps any others
// with the present version.
func checkFormat(get func(key []byte) ([]byte, error), write func([]Op) error) error {
	key := []byte(formatKey)
	record, err := get(key)
	if !errors.Is(err, ErrNotFound) {
		stamp, intact := kv.Unseal(key, record)
		if err != nil || !intact {
			return fmt.Errorf("cannot read the data's format version: %w", cmp.Or(err, ErrCorrupt))
		}
		switch version, _ := binary.Uvarint(stamp); {
		case version == formatVersion:
			return nil
		case version > formatVersion:
			return fmt.Errorf("the data has format version %d, but this kvd reads only versions up to %d; run the newer kvd that wrote it",
				version, formatVersion)
		}
	}
	return write([]Op{{Key: key, Value: kv.Seal(nil, key, binary.AppendUvarint(nil, formatVersion))}})
}

// writeOwn writes rows that callers may not.
func (db *DB) writeOwn(ops []Op) error {
	commit, _, err := db.enqueue(&Batch{ops: ops, weight: kv.WeighAll(ops)})
	if err != nil {
		return err
	}
	return commit.Wait(context.Background())
}
