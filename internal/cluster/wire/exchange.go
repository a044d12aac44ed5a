package wire

import (
	"errors"

	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/vclock"
)

// A Section is one of a partition's two hash trees.
type Section uint8

// The sections, in the order in which an exchange must take them: a sibling
// that dies during the pass leaves a receipt, which must not be missed.
const (
	Objects Section = iota
	Receipts
	Sections = 2
)

// LeafCount is the number of leaves in a section.
const LeafCount = 256

// Compare asks for the roots of some partitions' trees. Roots answers.
type Compare struct {
	Partitions []ring.Partition
	// Forgot, if set, says that the asker may have lost its votes for ballots up to that
	// time. The source refuses those ballots from now on, in these partitions.
	Forgot vclock.Time
}

// Roots has an entry for each partition of a Compare that the source holds.
type Roots struct{ Roots map[ring.Partition]Root }

// A Root sums up what a replica durably holds of a partition.
type Root struct {
	Digests [Sections]uint64 `msgpack:"d"`
	// Damaged says that some record there cannot be trusted to be complete.
	Damaged bool `msgpack:"x,omitempty"`
	// Behind says that the replica does not count, as it may have lost what it acknowledged.
	Behind bool `msgpack:"b,omitempty"`
	// Tried is set during a move. It is no earlier than the stamp of any try, since the last sweep, that has asked the replica for a receipt and left none.
	Tried vclock.Time `msgpack:"t,omitempty"`
}

// GetLeaves asks for the leaves of one tree. Leaves answers.
type GetLeaves struct {
	Partition ring.Partition
	Section   Section
}

// Leaves holds the digest of each leaf.
type Leaves struct {
	Digests [LeafCount]uint64
	// Damaged lists the leaves that have a damaged record.
	Damaged []byte
	// MaxBytes is the size of the largest leaf, which no row exceeds.
	MaxBytes int
}

// A Range is the part of an exchange that one Pull covers.
type Range struct {
	Exchange  uint64
	Partition ring.Partition
	Section   Section
	// Leaves is in increasing order.
	Leaves []byte
	// From is the first row wanted: its leaf and name. Empty means the start.
	From []byte
}

// Pull asks for the rows of a range that the receiver lacks. Rows answers.
type Pull struct {
	Range Range
	// Have holds digests of rows that the receiver has.
	Have []uint64
	// MaxBytes is what the source has given as its Leaves.MaxBytes.
	MaxBytes int
}

// Rows is one batch of an exchange.
type Rows struct {
	Range Range
	Rows  []Row
	// Next is where the range goes on; empty if it is complete.
	Next []byte
	// Damaged lists the keys in the batch's part of the range whose records wait to be mended.
	Damaged []object.Key
	// Corrupt says that the source has only just found damage, which the batch does not show.
	Corrupt bool
}

// A Row is an object with its slot, or one request's receipts.
type Row struct {
	Key  object.Key
	Copy Copy
}

// Size returns about how many bytes the row takes on the wire.
func (r Row) Size() int {
	const overhead = 128
	return overhead + len(r.Key.Name) + r.Copy.Object.Size() + r.Copy.Slot.Size()
}

func (*Compare) class() Class   { return Background }
func (*Roots) class() Class     { return Background }
func (*GetLeaves) class() Class { return Background }
func (*Leaves) class() Class    { return Background }
func (*Pull) class() Class      { return Background }
func (*Rows) class() Class      { return Background }

func (s Section) validate() error {
	if s >= Sections {
		return errors.New("no such section")
	}
	return nil
}

func (m *GetLeaves) validate() error { return m.Section.validate() }
func (m *Pull) validate() error      { return m.Range.Section.validate() }

func (m *Rows) validate() error {
	for _, row := range m.Rows {
		if err := errors.Join(row.Key.Validate(), row.Copy.validate()); err != nil {
			return err
		}
	}
	for _, key := range m.Damaged {
		if err := key.Validate(); err != nil {
			return err
		}
	}
	return nil
}
