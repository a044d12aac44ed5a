package journal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/kvd/kvd/storage/internal/disk"
	"github.com/kvd/kvd/storage/internal/kv"
)

// A journal file is a header, an entry for each Write, and then zeros. Numbers are big-endian.
//
//	header  fileMagic, and a record under that key of 8 random bytes, the salt
//	entry   8 bytes of salt plus offset, 4 of length, and a record of that length under those 12 as its key
//
// The salt lets entries be found after a damaged one, and never in a user's value.
// An entry's value lists ops: a uvarint length and the key, then a uvarint that is
// 0 for a delete or else the value's length plus one, and the value.
const (
	fileMagic   = "kvd journal 1\n"
	saltBytes   = 8
	headerBytes = len(fileMagic) + saltBytes + kv.ChecksumBytes
	leadBytes   = saltBytes + 4

	// Zeros are written ahead of the entries, because syncing blocks that a file
	// already has costs half as much as growing it.
	minPadBytes = 64 << 10
	maxPadBytes = 1 << 20
)

// A file's name is its number and an extension. Format 1 had the same content under
// another extension, so the kvd that reads only that format leaves these files alone.
const (
	fileExt        = ".journal2"
	format1FileExt = ".journal"
	numberDigits   = 12
)

func fileName(number uint64) string { return fmt.Sprintf("%0*d%s", numberDigits, number, fileExt) }

func parseFileName(name string) (number uint64, format1, ok bool) {
	ext := filepath.Ext(name)
	digits := strings.TrimSuffix(name, ext)
	number, err := strconv.ParseUint(digits, 10, 64)
	return number, ext == format1FileExt, err == nil && len(digits) == numberDigits && (ext == fileExt || ext == format1FileExt)
}

// IsFile reports whether a name is that of a journal file.
func IsFile(name string) bool {
	_, _, ok := parseFileName(name)
	return ok
}

// An appendFile is being appended to.
type appendFile struct {
	file      disk.File
	salt      uint64
	end, size int64 // of the entries, and of the file
	entry     []byte
}

func fileHeader(salt uint64) []byte {
	return kv.Seal([]byte(fileMagic), []byte(fileMagic), binary.BigEndian.AppendUint64(nil, salt))
}

// createFile syncs the header before any entry follows, so a crash cannot tear both.
func createFile(dir Dir, number uint64) (*appendFile, error) {
	file, err := dir.OpenFile(fileName(number), os.O_CREATE|os.O_EXCL)
	if err != nil {
		return nil, err
	}
	f := &appendFile{file: file, salt: rand.Uint64(), end: int64(headerBytes)}
	_, err = file.WriteAt(fileHeader(f.salt), 0)
	if err == nil {
		err = file.Sync()
	}
	if err == nil {
		err = dir.Sync()
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return f, nil
}

// append returns once the ops are durable.
func (f *appendFile) append(ops []kv.Op) error {
	b := appendEntry(f.entry[:0], f.salt+uint64(f.end), ops)
	at := f.end
	f.end += int64(len(b))
	if f.end > f.size && len(b) < maxPadBytes/4 {
		pad := min(max(f.end, minPadBytes), maxPadBytes)
		b, f.size = append(b, make([]byte, pad)...), f.end+pad
	}
	if cap(b) <= 2*maxPadBytes {
		f.entry = b
	}
	if _, err := f.file.WriteAt(b, at); err != nil {
		return err
	}
	return f.file.Sync()
}

func appendEntry(b []byte, tag uint64, ops []kv.Op) []byte {
	start := len(b)
	b = append(binary.BigEndian.AppendUint64(slices.Grow(b, int(kv.WeighAll(ops).Bytes)), tag), 0, 0, 0, 0)
	for _, op := range ops {
		b = append(binary.AppendUvarint(b, uint64(len(op.Key))), op.Key...)
		if op.Delete {
			b = append(b, 0)
		} else {
			b = append(binary.AppendUvarint(b, uint64(len(op.Value))+1), op.Value...)
		}
	}
	lead, value := b[start:start+leadBytes], b[start+leadBytes:]
	binary.BigEndian.PutUint32(lead[saltBytes:], uint32(len(value)+kv.ChecksumBytes))
	return binary.BigEndian.AppendUint32(b, kv.Checksum(lead, value))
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
	return kv.Unseal(lead, rest[:n])
}

// parseFile returns a file's ops, which share its memory. Its entries must be intact
// up to end at least. A crash can tear only the last entry of the last file, which
// nobody was told is durable.
func parseFile(data []byte, end int64, last bool) (ops []kv.Op, err error) {
	if int64(len(data)) < end {
		return nil, fmt.Errorf("it has %d bytes, and had at least %d", len(data), end)
	}
	if len(data) <= headerBytes {
		return nil, nil
	}
	salt, at := binary.BigEndian.Uint64(data[len(fileMagic):]), headerBytes
	if !bytes.HasPrefix(data, fileHeader(salt)) {
		return nil, errors.New("its header is corrupt")
	}
	for value, intact := entryAt(data, salt, at); intact; value, intact = entryAt(data, salt, at) {
		ops, err = parseOps(ops, value)
		if err != nil {
			return nil, err
		}
		at += leadBytes + len(value) + kv.ChecksumBytes
	}
	damaged := int64(at) < end
	for later, written := at, len(bytes.TrimRight(data, "\x00")); later < written && !damaged; later++ {
		_, intact := entryAt(data, salt, later)
		damaged = intact || !last && data[later] != 0
	}
	if damaged {
		return nil, fmt.Errorf("the entry at byte %d is corrupt", at)
	}
	return ops, nil
}

func parseOps(ops []kv.Op, b []byte) ([]kv.Op, error) {
	for len(b) > 0 {
		var op kv.Op
		var ok bool
		op.Key, b, ok = cutCounted(b, 0)
		if !ok || len(b) == 0 {
			return nil, kv.ErrCorrupt
		}
		op.Delete = b[0] == 0
		if op.Delete {
			b = b[1:]
		} else {
			op.Value, b, ok = cutCounted(b, 1)
		}
		if !ok {
			return nil, kv.ErrCorrupt
		}
		ops = append(ops, op)
	}
	return ops, nil
}

// cutCounted splits off the bytes that follow a uvarint of their number plus bias.
func cutCounted(b []byte, bias uint64) (counted, rest []byte, ok bool) {
	n, width := binary.Uvarint(b)
	n -= bias
	if width <= 0 || n > uint64(len(b)-width) {
		return nil, nil, false
	}
	b = b[width:]
	return b[:n:n], b[n:], true
}
