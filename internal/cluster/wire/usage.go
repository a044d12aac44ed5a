package wire

import (
	"time"

	"github.com/kvd/kvd/internal/base/codec"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/object/index"
	"github.com/kvd/kvd/ring"
)

// GetHoldings asks a member to sum up each partition that it holds. Holdings answers.
type GetHoldings struct{}

// Holdings lets the asker choose, for each partition, the owner whose counts to take.
type Holdings struct {
	Epoch      ring.Epoch
	Partitions map[ring.Partition]Holding
}

// A Holding sums up one owner's objects in one partition.
type Holding struct {
	Digest           uint64
	Rows, Tombstones int64
	// Counting says that the owner has no counts of the partition's buckets until it has made them anew.
	Counting bool
	// Doubtful says that the owner knows that it may lack something.
	Doubtful bool
}

// MaxCounts bounds the buckets in one Counts.
const MaxCounts = 4096

// GetCounts asks what the first buckets of a range hold, in some partitions together. Counts answers.
type GetCounts struct {
	Partitions []ring.Partition
	Range      index.Range
}

// Counts holds the buckets, in order, from the start of the range up to Through.
type Counts struct {
	Buckets []BucketCount
	Through []byte
}

// A BucketCount is what a bucket holds.
type BucketCount struct {
	// Position is where the bucket's range starts: the stored form of a key without a name.
	Position []byte
	Count    Count
}

// A Count sums up objects. Each is one of Keys or of Tombstones, and Expiring are some of Keys.
type Count struct{ Keys, Bytes, Expiring, Tombstones int64 }

// Plus returns the sum of two counts.
func (n Count) Plus(o Count) Count {
	return Count{n.Keys + o.Keys, n.Bytes + o.Bytes, n.Expiring + o.Expiring, n.Tombstones + o.Tombstones}
}

// Code implements codec.Coded. Stored rows depend on it.
func (n *Count) Code(c *codec.Coder) {
	c.Struct(4, func() {
		codec.Int(c, &n.Keys)
		codec.Int(c, &n.Bytes)
		codec.Int(c, &n.Expiring)
		codec.Int(c, &n.Tombstones)
	})
}

// Code implements codec.Coded.
func (m *Counts) Code(c *codec.Coder) {
	c.Struct(2, func() {
		codec.List(c, &m.Buckets, func(c *codec.Coder, b *BucketCount) {
			c.Struct(2, func() {
				c.Bytes(&b.Position)
				b.Count.Code(c)
			})
		})
		c.Bytes(&m.Through)
	})
}

// GetTop asks a member what stands out among the requests that clients have lately sent it. Top answers.
type GetTop struct{}

// Top lists keys and requests, the foremost first.
type Top struct {
	// Covers is how far back it reaches.
	Covers           time.Duration
	Busiest          []BusyKey
	Largest, Slowest []Served
}

// A BusyKey has had at least so many requests.
type BusyKey struct {
	Key           object.Key
	Reads, Writes int64
}

// Served describes a client's request, or one operation of a batch, that has ended.
type Served struct {
	// Key has no name if the request is a query.
	Key       object.Key
	Operation string
	Request   object.RequestID
	// Began is a wall time, in nanoseconds since 1970.
	Began int64
	Took  time.Duration
	// Bytes is the size of what was read or written.
	Bytes  int64
	Failed bool
	// Node is the origin's name.
	Node string
}

func (*GetHoldings) class() Class { return Control }
func (*Holdings) class() Class    { return Control }
func (*GetCounts) class() Class   { return Background }
func (*Counts) class() Class      { return Background }
func (*GetTop) class() Class      { return Background }
func (*Top) class() Class         { return Background }
