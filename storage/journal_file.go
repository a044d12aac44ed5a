package storage

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
)

// A journal file is a run of entries, one for each Write, and then zeros. An entry
// is a big-endian length of 4 bytes and a record of that length, whose key is the
// length. Its value lists ops: a uvarint length and the key, then a uvarint that
// is 0 for a delete or else the value's length plus one, and the value.
const (
	lengthBytes = 4

	// Zeros are written ahead of the entries, because syncing blocks that a file
	// already has costs half as much as growing it.
	minPadBytes = 64 << 10
	maxPadBytes = 1 << 20
)

// A journalFile is being appended to.
type journalFile struct {
	file      *os.File
	end, size int64 // of the entries, and of the file
	entry     []byte
}

func createJournalFile(dir, path string) (*journalFile, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, notWritable(err)
	}
	if err := syncDir(dir); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &journalFile{file: file}, nil
}

// append returns once the ops are durable.
func (f *journalFile) append(ops []Op) error {
	b := appendEntry(f.entry[:0], ops)
	at := f.end
	if f.end += int64(len(b)); f.end > f.size && len(b) < maxPadBytes/4 {
		pad := min(max(f.end, minPadBytes), maxPadBytes)
		b, f.size = append(b, make([]byte, pad)...), f.end+pad
	}
	if cap(b) <= 2*maxPadBytes {
		f.entry = b
	}
	if _, err := f.file.WriteAt(b, at); err != nil {
		return err
	}
	return syncData(f.file)
}

func appendEntry(b []byte, ops []Op) []byte {
	start := len(b)
	b = append(slices.Grow(b, int(weighAll(ops).bytes)), make([]byte, lengthBytes)...)
	for _, op := range ops {
		b = append(binary.AppendUvarint(b, uint64(len(op.Key))), op.Key...)
		if op.Delete {
			b = append(b, 0)
		} else {
			b = append(binary.AppendUvarint(b, uint64(len(op.Value))+1), op.Value...)
		}
	}
	length, value := b[start:start+lengthBytes], b[start+lengthBytes:]
	binary.BigEndian.PutUint32(length, uint32(len(value)+checksumBytes))
	return binary.BigEndian.AppendUint32(b, checksum(length, value))
}

// cutEntry splits off the first entry by its length, whether or not it is intact.
func cutEntry(data []byte) (value, rest []byte, intact bool) {
	if len(data) < lengthBytes {
		return nil, nil, false
	}
	length, rest := data[:lengthBytes], data[lengthBytes:]
	n := uint64(binary.BigEndian.Uint32(length))
	if n > uint64(len(rest)) {
		return nil, nil, false
	}
	value, intact = unseal(length, rest[:n])
	return value, rest[n:], intact
}

// parseJournal returns a file's ops, which share its memory. A crash can tear
// only the last entry of the last file, which nobody was told is durable.
func parseJournal(data []byte, last bool) (ops []Op, err error) {
	for rest := data; ; {
		value, next, intact := cutEntry(rest)
		if !intact {
			_, _, followed := cutEntry(next)
			if followed || !last && slices.ContainsFunc(rest, func(b byte) bool { return b != 0 }) {
				return nil, fmt.Errorf("%w at byte %d", ErrCorrupt, len(data)-len(rest))
			}
			return ops, nil
		}
		if ops, err = parseOps(ops, value); err != nil {
			return nil, err
		}
		rest = next
	}
}

func parseOps(ops []Op, b []byte) ([]Op, error) {
	for len(b) > 0 {
		var op Op
		var ok bool
		if op.Key, b, ok = cutCounted(b, 0); !ok || len(b) == 0 {
			return nil, ErrCorrupt
		}
		if op.Delete = b[0] == 0; op.Delete {
			b = b[1:]
		} else if op.Value, b, ok = cutCounted(b, 1); !ok {
			return nil, ErrCorrupt
		}
		ops = append(ops, op)
	}
	return ops, nil
}

// cutCounted splits off the bytes that follow a uvarint of their number plus bias.
func cutCounted(b []byte, bias uint64) (counted, rest []byte, ok bool) {
	n, width := binary.Uvarint(b)
	if n -= bias; width <= 0 || n > uint64(len(b)-width) {
		return nil, nil, false
	}
	b = b[width:]
	return b[:n:n], b[n:], true
}
