package badgerdb

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"sort"

	"github.com/dgraph-io/badger/v4/fb"
	"github.com/dgraph-io/badger/v4/y"
)

// A table file is its blocks, an index, the index's length and a trailer. A block is
// its entries and a trailer. A trailer is the CRC-32C of the index or the entries, as a
// Protocol Buffers message, and that message's length. Lengths are 4 big-endian bytes.
//
// The functions here index into bytes that may be damaged, so they run shielded.
const (
	lengthBytes = 4
	// sumTag starts a trailer's message, which is empty if the sum is 0.
	sumTag = 0x10
	// An entry starts with the lengths of the two parts of its key, of 2 bytes each
	// in the machine's order. The first entry of a block has only the second part.
	entryHeaderBytes = 4
	// filterChunkBytes is how much of a Bloom filter one checksum covers.
	filterChunkBytes = 256
)

func sumOf(data []byte) uint32 { return crc32.Checksum(data, y.CastagnoliCrcTable) }

func cutLength(data []byte) (rest []byte, length int) {
	n := len(data) - lengthBytes
	return data[:n], int(binary.BigEndian.Uint32(data[n:]))
}

func cutTrailer(data []byte) (rest []byte, sum uint32, ok bool) {
	data, length := cutLength(data)
	if length >= len(data) {
		return nil, 0, false
	}
	rest, message := data[:len(data)-length], data[len(data)-length:]
	if length == 0 {
		return rest, 0, true
	}
	value, width := binary.Uvarint(message[1:])
	return rest, uint32(value), message[0] == sumTag && 1+width == length && value>>32 == 0
}

// A tableCheck tells whether Badger's reads of one table come out right. It holds
// only what it learned from an intact index; the file itself may rot at any time.
type tableCheck struct {
	data       []byte // the mapped file
	index      *fb.TableIndex
	blocks     int
	blocksEnd  int
	maxVersion uint64
	filter     y.Filter
	filterSums []uint32
	// mend is offered each block whose entries do not match their sum, and reports whether they now do.
	mend func(entries []byte, offset int, sum uint32) bool
}

var errIndex = errors.New("its index is corrupt")

func newTableCheck(data []byte) (*tableCheck, error) {
	rest, sum, ok := cutTrailer(data)
	if !ok {
		return nil, errIndex
	}
	rest, length := cutLength(rest)
	if length == 0 || length > len(rest) || sumOf(rest[len(rest)-length:]) != sum {
		return nil, errIndex
	}
	index := fb.GetRootAsTableIndex(rest[len(rest)-length:], 0)
	t := &tableCheck{
		data: data, index: index, blocks: index.OffsetsLength(), blocksEnd: len(rest) - length,
		maxVersion: index.MaxVersion(), filter: index.BloomFilterBytes(),
	}
	for at := 0; at < len(t.filter); at += filterChunkBytes {
		t.filterSums = append(t.filterSums, sumOf(t.filterChunk(at)))
	}
	return t, nil
}

func (t *tableCheck) filterChunk(at int) []byte {
	return t.filter[at:min(at+filterChunkBytes, len(t.filter))]
}

// lacks reports whether an intact part of the Bloom filter rules out the key with this hash.
func (t *tableCheck) lacks(hash uint32) bool {
	if len(t.filter) < 2 {
		return false
	}
	intact := func(at int) bool {
		return sumOf(t.filterChunk(at-at%filterChunkBytes)) == t.filterSums[at/filterChunkBytes]
	}
	// The filter's last byte is its number of probes, which follow Badger's sequence.
	last := len(t.filter) - 1
	step := hash>>17 | hash<<15
	for range t.filter[last] {
		if bit := hash % uint32(8*last); t.filter[bit/8]&(1<<(bit%8)) == 0 {
			return intact(int(bit/8)) && intact(last)
		}
		hash += step
	}
	return false
}

// block checks the block that the index lists at i. It returns the block's entries,
// and where the block starts and ends.
func (t *tableCheck) block(i int) (entries []byte, start, end int, err error) {
	var place fb.BlockOffset
	if !t.index.Offsets(&place, i) {
		return nil, 0, 0, errIndex
	}
	start = int(place.Offset())
	end = start + int(place.Len())
	if end > t.blocksEnd || (i == 0) != (start == 0) || (i == t.blocks-1) != (end == t.blocksEnd) {
		return nil, 0, 0, errIndex
	}
	entries, sum, ok := cutTrailer(t.data[start:end])
	if !ok || sumOf(entries) != sum && (t.mend == nil || !t.mend(entries, start, sum)) {
		return nil, 0, 0, fmt.Errorf("the block at byte %d is corrupt", start)
	}
	return entries, start, end, nil
}

// keyParts returns how much of the block's first key an entry's key starts with, and the rest.
func keyParts(entry []byte) (shared int, own []byte) {
	ownBytes := int(binary.NativeEndian.Uint16(entry[entryHeaderBytes/2:]))
	return int(binary.NativeEndian.Uint16(entry)), entry[entryHeaderBytes : entryHeaderBytes+ownBytes]
}

// outerKeys returns a block's first and last keys. Its entries end in a list of their
// offsets, in the machine's order, and their number.
func outerKeys(entries []byte) (first, last []byte) {
	_, first = keyParts(entries)
	shared, own := keyParts(entries[binary.NativeEndian.Uint32(entries[len(entries)-2*lengthBytes:]):])
	return first, slices.Concat(first[:shared], own)
}

// checkAll checks every block.
func (t *tableCheck) checkAll() error {
	for i := range t.blocks {
		if _, _, _, err := t.block(i); err != nil {
			return err
		}
	}
	return nil
}

// checkRange checks what Badger reads when it seeks from and goes on to through, both
// keys with versions. It returns the last key of the last block that it checked, which is
// after through, or nil if it reached the table's end.
//
// It searches the index just as Badger does, and so comes to the same block. That block
// is the right one if the blocks themselves say so, whatever has become of the index.
func (t *tableCheck) checkRange(from, through []byte) (next []byte, err error) {
	found := t.search(from)
	for i, previousEnd := found, 0; i < t.blocks; i++ {
		entries, start, end, err := t.block(i)
		if err != nil {
			return nil, err
		}
		first, last := outerKeys(entries)
		if after := y.CompareKeys(first, from) > 0; i == found && i > 0 && after || i > found && (!after || start != previousEnd) {
			return nil, errIndex
		}
		if y.CompareKeys(last, through) > 0 {
			return last, nil
		}
		previousEnd = end
	}
	return nil, nil
}

// search returns the block in which the index says to look for a key with a version.
func (t *tableCheck) search(key []byte) int {
	var place fb.BlockOffset
	return max(0, sort.Search(t.blocks, func(i int) bool {
		return !t.index.Offsets(&place, i) || y.CompareKeys(place.KeyBytes(), key) > 0
	})-1)
}

// flippedBit returns the one bit of data whose flipping would give it the sum. Within
// the size of a block, no flip of two bits looks like that of one. Wider damage does by
// chance, once in 130,000 times for 4 KiB, and is left to the rows' own checksums.
func flippedBit(data []byte, sum uint32) (at int, mask byte, found bool) {
	// A CRC is linear: a flip changes it by an amount that depends only on how many bits follow.
	difference, change := sumOf(data)^sum, uint32(1)
	for bit := 8*len(data) - 1; bit >= 0; bit-- {
		change = change>>1 ^ crc32.Castagnoli*(change&1)
		if change == difference {
			return bit / 8, 1 << (bit % 8), true
		}
	}
	return 0, 0, false
}
