package badgerdb

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"os"
	"slices"

	"github.com/dgraph-io/badger/v4/y"
)

// A value log, or a memtable's log, is a header and then entries. The file is made at
// its greatest size, so after a crash it ends in zeros.
//
//	header  8 bytes that name a key of encryption, and so are zero, and 12 random ones
//	entry   flags, a byte of ours, uvarints for the lengths of the key and the value and
//	        for the expiry, the key and its version, the value, and a CRC-32C of all that
const (
	logHeaderBytes = 20
	keyIDBytes     = 8
	versionBytes   = 8

	// endsTransaction is the flag of the entry, under commitKey, that completes a transaction.
	endsTransaction = 1 << 7
	commitKey       = "!badger!txn"
	// commitLeadBytes is how far into that entry its key starts.
	commitLeadBytes = 5

	// quietTailBytes of zeros after a value log's last intact entry are taken for its end.
	quietTailBytes = 4 << 20
)

type logEntry struct {
	flags      byte
	key, value []byte
	version    uint64
	size       int
}

// parseEntry returns the entry at the start of data, if there is an intact one.
func parseEntry(data []byte) (e logEntry, intact bool) {
	at := 2
	var numbers [3]uint64
	for i := range numbers {
		n, width := binary.Uvarint(data[min(at, len(data)):])
		if width <= 0 {
			return e, false
		}
		numbers[i], at = n, at+width
	}
	keyBytes, valueBytes, left := numbers[0], numbers[1], uint64(len(data)-at)
	if keyBytes <= versionBytes || keyBytes > left || valueBytes > left || keyBytes+valueBytes+crc32.Size > left {
		return e, false
	}
	key, end := data[at:at+int(keyBytes)], at+int(keyBytes+valueBytes)
	e = logEntry{flags: data[0], key: y.ParseKey(key), version: y.ParseTs(key), value: data[at+len(key) : end], size: end + crc32.Size}
	return e, sumOf(data[:end]) == binary.BigEndian.Uint32(data[end:])
}

// walkLog visits the entries that Badger will read, and returns where it will stop.
func walkLog(data []byte, visit func(logEntry)) (end int) {
	for end = min(logHeaderBytes, len(data)); ; {
		e, intact := parseEntry(data[end:])
		if !intact {
			return end
		}
		visit(e)
		end += e.size
	}
}

// lastCommitIn returns the greatest version that any intact entry in data completes, or 0.
func lastCommitIn(data []byte) (version uint64) {
	for at := commitLeadBytes; at < len(data); at++ {
		skipped := bytes.Index(data[at:], []byte(commitKey))
		if skipped < 0 {
			break
		}
		at += skipped
		if e, intact := parseEntry(data[at-commitLeadBytes:]); intact {
			version = max(version, e.version)
		}
	}
	return version
}

func allZero(data []byte) bool {
	return !slices.ContainsFunc(data, func(b byte) bool { return b != 0 })
}

// sealValueLog ends the last value log, and starts an empty one after it. Badger would cut
// the last one off at its first damaged entry, and so lose all the intact values after that.
func (f files) sealValueLog(id uint64) error {
	name := valueLogs.name(id)
	if f.size(name) >= 2*valueLogBytes {
		var end int
		err := f.read(name, func(data []byte) error {
			end = walkLog(data, func(logEntry) {})
			if !allZero(data[end:min(end+quietTailBytes, len(data))]) {
				// An entry ends in its checksum, which may itself end in zeros.
				end = min(len(data), len(bytes.TrimRight(data, "\x00"))+crc32.Size)
			}
			return nil
		})
		if err == nil {
			err = os.Truncate(f.path(name), int64(end))
		}
		if err != nil {
			return err
		}
	}
	return os.WriteFile(f.path(valueLogs.name(id+1)), make([]byte, logHeaderBytes), 0o600)
}
