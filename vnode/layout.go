package vnode

import (
	"encoding/binary"
	"errors"

	"github.com/cespare/xxhash/v2"

	"github.com/kvd/kvd/internal/base/codec"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/vclock"
)

// The rows that a Host keeps. All of a partition's rows of one kind are adjacent.
//
//	'd' partition 0 leaf key           an object, and its slot
//	'd' partition 1 leaf key request   the dots that a request was given and that have died
//	't' partition section leaf         the summary of a leaf
//	'i' partition position             an index row: see package index, and indexKey for its generation
//	'g' partition                      says that the partition has a gap
//	'u' partition bucket generation    the count of a bucket's objects
//	'U' partition                      says that the partition must be counted anew
//	'U'                                says that the directory keeps counts
//	'h' key                            a hint
//	'H'                                the count and size of all hints
//	'C' bucket                         the head of a change log
//	'c' log sequence name              a key's row in a change log
const (
	dataPrefix      = 'd'
	treePrefix      = 't'
	indexPrefix     = 'i'
	gapPrefix       = 'g'
	countPrefix     = 'u'
	uncountedPrefix = 'U'
	hintPrefix      = 'h'
	hintTotalPrefix = 'H'
	logHeadPrefix   = 'C'
	logRowPrefix    = 'c'
)

func partitionPrefix(kind byte, p ring.Partition) []byte { return []byte{kind, byte(p >> 8), byte(p)} }

// partitionPrefixSize is the length of what partitionPrefix returns.
const partitionPrefixSize = 3

// A leafID is a leaf's place in a partition's trees.
type leafID struct {
	section wire.Section
	index   byte
}

func (l leafID) prefix(kind byte, p ring.Partition) []byte {
	return []byte{kind, byte(p >> 8), byte(p), byte(l.section), l.index}
}

// leafPrefixSize is the length of what leafID.prefix returns.
const leafPrefixSize = 5

// A record is the value of a data row. Its section says which fields are used; of its object, a receipt's has only the generation.
type record struct {
	Object object.Object
	// Damaged says that an earlier version was lost here, and has not been mended.
	Damaged bool
	Dots    []vclock.Dot
	Slot    *wire.Slot
	// Seq is that of the key's row in a change log, or 0. It is kept by change.put, which ignores what it is given.
	Seq wire.Seq
}

// Code implements codec.Coded.
func (r *record) Code(c *codec.Coder) {
	c.Struct(5, func() {
		wire.CodeObject(c, &r.Object)
		c.Bool(&r.Damaged)
		codec.List(c, &r.Dots, wire.CodeDot)
		codec.Optional(c, &r.Slot, wire.CodeSlot)
		codec.Int(c, &r.Seq)
	})
}

// size returns the bytes of content in the record.
func (r record) size() int { return r.Object.Size() + r.Slot.Size() }

// A row is a record and its place. A row without a record does not exist on disk.
type row struct {
	section wire.Section
	key     object.Key
	request object.RequestID
	// name is the key and, in a receipt's row, the request.
	name []byte
	// maxBytes, unless it is 0, is the largest record that may be read into the row.
	maxBytes int
	record
	// dropped is what is stored, if that is of an earlier generation: see generations.go.
	dropped *record
}

func objectRow(key object.Key) row { return row{section: wire.Objects, key: key, name: key.Bytes()} }

func receiptRow(key object.Key, request object.RequestID) row {
	return row{section: wire.Receipts, key: key, request: request, name: append(key.Bytes(), request[:]...)}
}

func (r row) upTo(maxBytes int) row {
	r.maxBytes = maxBytes
	return r
}

func (r row) exists() bool {
	return !r.Object.Absent() || r.Damaged || len(r.Dots) > 0 || r.Slot != nil
}

// with returns the row with another record, whose generation is at least the row's.
func (r row) with(rec record) row {
	rec.Object.Generation = max(rec.Object.Generation, r.Object.Generation)
	r.record, r.dropped = rec, nil
	return r
}

// leaf takes the hash's low bits, as the partition takes the high ones. A hot
// key's receipts spread over all leaves.
func (r row) leaf() leafID { return leafID{r.section, byte(xxhash.Sum64(r.name))} }

func (r row) storageKey(p ring.Partition) []byte {
	key := make([]byte, 0, leafPrefixSize+len(r.name))
	return append(append(key, r.leaf().prefix(dataPrefix, p)...), r.name...)
}

// parseRow finds the place of the row that is stored under storageKey.
func parseRow(storageKey []byte) (r row, err error) {
	r.section = wire.Section(storageKey[leafPrefixSize-2])
	name := storageKey[leafPrefixSize:]
	r.name = name
	if r.section == wire.Receipts {
		end := len(name) - len(r.request)
		if end < 0 {
			return r, errors.New("malformed receipt key")
		}
		r.request, name = object.RequestID(name[end:]), name[:end]
	}
	r.key, err = object.ParseKey(name)
	return r, err
}

func decodeRecord(value []byte) (r record, err error) {
	if err := codec.Decode(value, &r); err != nil {
		return r, err
	}
	return r, errors.Join(r.Object.Validate(), r.Slot.Validate())
}

// digest is the same on two replicas exactly when the row is.
func (r *row) digest() uint64 {
	clock, _ := r.Object.Clock.AppendBinary(make([]byte, 0, 128))
	b := binary.BigEndian.AppendUint32(make([]byte, 0, 256), uint32(len(r.name)))
	b = binary.BigEndian.AppendUint32(append(b, r.name...), uint32(len(clock)))
	b = binary.BigEndian.AppendUint64(append(b, clock...), uint64(r.Object.Cut.Time))
	b = append(b, r.Object.Cut.Request[:]...)
	dots := append(make([]vclock.Dot, 0, 4), r.Dots...)
	for _, s := range r.Object.Siblings {
		dots = append(dots, s.Dot)
	}
	for _, d := range dots {
		b = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(b, uint64(d.Actor)), uint64(d.Time))
	}
	return xxhash.Sum64(appendSlot(b, r.Slot)) + uint64(r.Object.Generation)
}

// forgettable reports whether sweeps have proved that nothing needs the row.
func (r row) forgettable(state *ring.State) bool {
	horizon := vclock.Time(state.Horizon())
	if r.section == wire.Objects {
		spent := func(horizon vclock.Time) bool { return r.Object.Clock.Latest() < horizon && r.Object.Spent(horizon) }
		// A feed's readers need it for longer than the owners do.
		return !r.Damaged && r.Slot == nil && spent(horizon) && spent(vclock.Time(state.Feed(r.key.Scope()).Horizon))
	}
	return len(r.Dots) > 0 && r.Dots[len(r.Dots)-1].Time < horizon
}

// needed returns what sweeps have not proved needless of the row's record, and whether that is less than all of it.
func (r row) needed(state *ring.State) (kept record, less bool) {
	if r.Slot != nil && int64(r.Slot.Ballot) < state.Horizon() {
		r.Slot, less = nil, true
	}
	if r.forgettable(state) {
		return record{}, true
	}
	return r.record, less
}

func (r row) receipts() []wire.Receipt {
	receipts := make([]wire.Receipt, len(r.Dots))
	for i, d := range r.Dots {
		receipts[i] = wire.Receipt{Request: r.request, Dot: d}
	}
	return receipts
}
