package kv

import (
	"encoding/binary"
	"hash/crc32"
)

// ChecksumBytes is what a record adds to its value. A record is a value
// followed by a big-endian CRC-32C of the key and the
// value, which starts from the key's length so that no byte can pass from one
// to the other unnoticed.
const ChecksumBytes = 4

// Checksum returns the sum that ends the record of a key and a value.
func Checksum(key, value []byte) uint32 {
	table := crc32.MakeTable(crc32.Castagnoli)
	return crc32.Update(crc32.Update(uint32(len(key)), table, key), table, value)
}

// Seal appends the record to dst.
func Seal(dst, key, value []byte) []byte {
	return binary.BigEndian.AppendUint32(append(dst, value...), Checksum(key, value))
}

// Unseal returns the value in a record, if the record is intact and belongs to the key.
func Unseal(key, record []byte) (value []byte, ok bool) {
	n := len(record) - ChecksumBytes
	if n < 0 || binary.BigEndian.Uint32(record[n:]) != Checksum(key, record[:n]) {
		return nil, false
	}
	return record[:n:n], true
}
