package storage

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
)

// A journal file is a header, an entry for each Write, and then zeros. Numbers are big-endian.
//
//	header  journalMagic, and a record under that key of 8 random bytes, the salt
//	entry   8 bytes of salt plus offset, 4 of length, and a record of that length under those 12 as its key
//
// The salt lets entries be found after a damaged one, and never in a user's value.
// An entry's value lists ops: a uvarint length and the key, then a uvarint that is
// 0 for a delete or else the value's length plus one, and the value.
const (
	journalMagic = "kvd journal 1\n"
	saltBytes    = 8
	headerBytes  = len(journalMagic) + saltBytes + checksumBytes
	leadBytes    = saltBytes + 4

	// Zeros are written ahead of the entries, because syncing blocks that a file
	// already has costs half as much as growing it.
	minPadBytes = 64 << 10
	maxPadBytes = 1 << 20
)

// A journalFile is being appended to.
type journalFile struct {
	file      *os.File
	salt      uint64
	end, size int64 // of the entries, and of the file
	entry     []byte
}

func journalHeader(salt uint64) []byte {
	return seal([]byte(journalMagic), []byte(journalMagic), binary.BigEndian.AppendUint64(nil, salt))
}

// createJournalFile syncs the header before any entry follows, so a crash cannot tear both.
func createJournalFile(path string) (*journalFile, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, notWritable(err)
	}
	f := &journalFile{file: file, salt: rand.Uint64(), end: int64(headerBytes)}
	if _, err = file.Write(journalHeader(f.salt)); err == nil {
		err = file.Sync()
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return f, nil
}

// readJournalFile syncs what it reads: the last entry may have been waiting for that.
func readJournalFile(path string) ([]byte, error) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(file.Sync(), file.Close()); err != nil {
		return nil, err
	}
	return os.ReadFile(path)
}

// append returns once the ops are durable.
func (f *journalFile) append(ops []Op) error {
	b := appendEntry(f.entry[:0], f.salt+uint64(f.end), ops)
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

func appendEntry(b []byte, tag uint64, ops []Op) []byte {
	start := len(b)
	b = append(binary.BigEndian.AppendUint64(slices.Grow(b, int(weighAll(ops).bytes)), tag), 0, 0, 0, 0)
	for _, op := range ops {
		b = append(binary.AppendUvarint(b, uint64(len(op.Key))), op.Key...)
		if op.Delete {
			b = append(b, 0)
		} else {
			b = append(binary.AppendUvarint(b, uint64(len(op.Value))+1), op.Value...)
		}
	}
	lead, value := b[start:start+leadBytes], b[start+leadBytes:]
	binary.BigEndian.PutUint32(lead[saltBytes:], uint32(len(value)+checksumBytes))
	return binary.BigEndian.AppendUint32(b, checksum(lead, value))
}

// entryAt returns the value of the entry at an offset, if there is an intact one.
func entryAt(data []byte, salt uint64, at int) (value []byte, intact bool) {
	if len(data)-at < leadBytes || binary.BigEndian.Uint64(data[at:]) != salt+uint64(at) {
		return nil, false
	}
	lead, rest := data[at:at+leadBytes], data[at+leadBytes:]
	n := uint64(binary.BigEndian.Uint32(lead[saltBytes:]))
	if n > uint64(len(rest)) {
		return nil, false
	}
	return unseal(lead, rest[:n])
}

// parseJournal returns a file's ops, which share its memory. A crash can tear
// only the last entry of the last file, which nobody was told is durable.
func parseJournal(data []byte, last bool) (ops []Op, err error) {
	if len(data) <= headerBytes {
		return nil, nil
	}
	salt, at := binary.BigEndian.Uint64(data[len(journalMagic):]), headerBytes
	if !bytes.HasPrefix(data, journalHeader(salt)) {
		return nil, fmt.Errorf("%w in the header, or a newer kvd wrote it", ErrCorrupt)
	}
	for value, intact := entryAt(data, salt, at); intact; value, intact = entryAt(data, salt, at) {
		if ops, err = parseOps(ops, value); err != nil {
			return nil, err
		}
		at += leadBytes + len(value) + checksumBytes
	}
	for later := at; later < len(data); later++ {
		if _, intact := entryAt(data, salt, later); intact || !last && data[later] != 0 {
			return nil, fmt.Errorf("%w at byte %d", ErrCorrupt, at)
		}
	}
	return ops, nil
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
