package wire

import (
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/object/index"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/vclock"
)

// MaxScanRows bounds the rows that one Scan looks at.
const MaxScanRows = 4096

// Scan asks a node for the first index rows of a range, over all the partitions
// that it holds. Scanned answers.
type Scan struct {
	Request object.RequestID
	// Epoch is the one by which the sender will judge who holds what.
	Epoch ring.Epoch
	Range index.Range
	// At is the time by which rows count as expired.
	At    vclock.Time
	Limit int
	// Firsts asks each partition for only one row of each bucket.
	Firsts bool
	// Order says from which end of the range the rows are taken.
	Order index.Order
}

// Scanned holds a node's durable rows, in the order asked for, as far as the bound Through.
type Scanned struct {
	Rows    []IndexRow
	Through []byte
	// CannotTell lists the partitions for which this answer does not count.
	CannotTell []ring.Partition
}

// An IndexRow is one node's version of a row.
type IndexRow struct {
	Position []byte
	Mark     index.Mark
}

func (*Scan) class() Class    { return Data }
func (*Scanned) class() Class { return Data }
