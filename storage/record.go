package storage

import (
	"encoding/binary"
	"hash/crc32"
)

// A record is a value followed by a big-endian CRC-32C of the key and the
// value, which starts from the key's length so that no byte can pass from one
// to the other unnoticed.
const checksumBytes = 4

func checksum(key, value []byte) uint32 {
	table := crc32.MakeTable(crc32.Castagnoli)
	return crc32.Update(crc32.Update(uint32(len(key)), table, key), table, value)
}

// seal appends the record to dst.
func seal(dst, key, value []byte) []byte {
	return binary.BigEndian.AppendUint32(append(dst, value...), checksum(key, value))
}

func unseal(key, record []byte) (value []byte, ok bool) {
	n := len(record) - checksumBytes
	if n < 0 || binary.BigEndian.Uint32(record[n:]) != checksum(key, record[:n]) {
		return nil, false
	}
	return record[:n:n], true
}
