package wire

import (
	"time"

	"github.com/kvd/kvd/internal/base/codec"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/vclock"
)

// MaxChanges bounds the rows of one Changes.
const MaxChanges = 4096

// A Seq orders the changes that one node commits, over all its runs.
type Seq uint64

// A Place is a point in one node's sequence, as the run with a random ID knew that.
type Place struct {
	Run uint64
	Seq Seq
	// Epoch is one that the node had stored by then, or 0.
	Epoch ring.Epoch
}

// GetChanges asks a node for the next rows of its log of a bucket. Changes answers.
type GetChanges struct {
	Request object.RequestID
	// Epoch is one in which the reader may go on.
	Epoch  ring.Epoch
	Bucket ring.Scope
	Prefix string
	// After is where the reader has got to. If the node's history lacks it, the log is read from its start.
	After Place
	// Complete is the time before which the reader needs no deletion, and if Whole no other change either.
	Complete vclock.Time
	Whole    bool
	// Limit is 0 to ask only for the place of the log's end.
	Limit int
	// Wait is how long the node may hold the request while it has nothing new, unless it gets a StopWaiting with the Ticket.
	Wait   time.Duration
	Ticket uint64
}

// StopWaiting ends the wait of a GetChanges. Nothing answers it.
type StopWaiting struct{ Ticket uint64 }

// CheckPlaces shows a node a reader's places in the members' logs. Changes answers, with only Rewound.
type CheckPlaces struct{ Places map[ring.NodeID]Place }

// Changes holds durable rows of a node's log, in order, up to Through. The last
// row of each key is the node's present version.
type Changes struct {
	Rows    []Change
	Through Place
	// End is a Seq after which the node has no change, and is Through's if the answer reaches that. It is 0 while the log is being filled.
	End Seq
	// Waited says that the node had nothing new when it was asked.
	Waited bool
	// Rewound says that its disk has gone back to a time before it gave the reader its place.
	Rewound bool
	// CannotTell lists the partitions for which this answer does not count.
	CannotTell []ring.Partition
}

// Ended reports whether the answer has all the rest of the log.
func (m *Changes) Ended() bool { return m.End != 0 && m.End == m.Through.Seq }

// A Change says that a key's object has changed on one node.
type Change struct {
	Seq  Seq
	Name string
	// Version is the object's Digest, or 0 if that is not known.
	Version uint64
	Size    int
}

// Code implements codec.Coded.
func (m *Changes) Code(c *codec.Coder) {
	c.Struct(6, func() {
		codec.List(c, &m.Rows, func(c *codec.Coder, r *Change) {
			c.Struct(4, func() {
				codec.Int(c, &r.Seq)
				c.String(&r.Name)
				codec.Int(c, &r.Version)
				codec.Int(c, &r.Size)
			})
		})
		m.Through.Code(c)
		codec.Int(c, &m.End)
		c.Bool(&m.Waited)
		c.Bool(&m.Rewound)
		codec.List(c, &m.CannotTell, codec.Int)
	})
}

// Code implements codec.Coded.
func (p *Place) Code(c *codec.Coder) {
	c.Struct(3, func() {
		codec.Int(c, &p.Run)
		codec.Int(c, &p.Seq)
		codec.Int(c, &p.Epoch)
	})
}

func (*GetChanges) class() Class  { return Data }
func (*StopWaiting) class() Class { return Data }
func (*CheckPlaces) class() Class { return Control }
func (*Changes) class() Class     { return Data }
