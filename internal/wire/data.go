package wire

import (
	"errors"
	"time"

	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/vclock"
)

// A Receipt records that a request has been given a dot.
type Receipt struct {
	Request object.RequestID `msgpack:"r"`
	Dot     vclock.Dot       `msgpack:"d"`
}

// A Copy is a version of a key, with some of its receipts.
type Copy struct {
	Object   object.Object `msgpack:"o"`
	Receipts []Receipt     `msgpack:"r,omitempty"`
}

// Read asks an owner for its copy of a key, or a fallback for its hint. Found answers.
type Read struct {
	Key     object.Key       `msgpack:"k"`
	Request object.RequestID `msgpack:"r"`
	// Epoch is the one by which the sender chose its quorum.
	Epoch ring.Epoch `msgpack:"e"`
	// WantReceipts asks for the receipts of Request too.
	WantReceipts bool `msgpack:"w,omitempty"`
	// Probe asks for the object only if there is such a receipt.
	Probe bool `msgpack:"p,omitempty"`
}

// Found is what a replica durably holds.
type Found struct {
	Copy Copy `msgpack:"c"`
	// Damaged answers only Inspect: the replica may once have held more.
	Damaged bool `msgpack:"d,omitempty"`
}

// Inspect asks for a copy with all its receipts, even if it is damaged. Found answers.
type Inspect struct {
	Key      object.Key
	Receipts bool
}

// A Purpose is why a copy is being stored.
type Purpose uint8

// The purposes.
const (
	// NewValue is refused by a disk that is nearly full; the others are not.
	NewValue Purpose = iota
	Delete
	WriteBack
	Hint
)

// Store asks a replica to merge a copy, durably. Stored answers.
type Store struct {
	Key     object.Key       `msgpack:"k"`
	Request object.RequestID `msgpack:"r"`
	Epoch   ring.Epoch       `msgpack:"e"`
	// Began is when the sender's operation began, before it read anything.
	Began   vclock.Time `msgpack:"b"`
	Purpose Purpose     `msgpack:"p,omitempty"`
	Copy    Copy        `msgpack:"c"`
}

// Stored acknowledges a Store. Only a WriteBack's has content.
type Stored struct {
	// Twins are the siblings of the copy that this replica's receipts kill.
	Twins []vclock.Dot `msgpack:"t,omitempty"`
	// Receipts are those of the Store's request.
	Receipts []Receipt `msgpack:"r,omitempty"`
}

// A Write is a client's put or delete, as fixed by its origin.
type Write struct {
	Key   object.Key  `msgpack:"k"`
	Began vclock.Time `msgpack:"b"`
	// Sibling lacks only its dot.
	Sibling object.Sibling `msgpack:"s"`
	// Seen is the clock of the client's context.
	Seen vclock.Clock `msgpack:"c"`
}

// A Hop is a node that a write has passed.
type Hop struct {
	ID   ring.NodeID `msgpack:"i"`
	Name string      `msgpack:"n"`
}

// Forward asks an owner to coordinate a write. The last hop sends the origin an
// Answer; a bare Refusal means that the write was not minted.
type Forward struct {
	Write Write `msgpack:"w"`
	// Nodes and Owners are the write's quorums.
	Nodes  int           `msgpack:"n"`
	Owners int           `msgpack:"o"`
	Chain  []Hop         `msgpack:"c"`
	Left   time.Duration `msgpack:"l"`
}

// Answer is the outcome of a Forward.
type Answer struct {
	Chain  []Hop `msgpack:"c"`
	Sloppy bool  `msgpack:"s,omitempty"`
	// Refusal is nil on success.
	Refusal *Refusal `msgpack:"r,omitempty"`
	// Minted says that the write may take effect, even if it was refused.
	Minted bool `msgpack:"m,omitempty"`
}

func (*Read) class() Class    { return Data }
func (*Found) class() Class   { return Data }
func (*Inspect) class() Class { return Data }
func (*Stored) class() Class  { return Data }
func (*Forward) class() Class { return Data }
func (*Answer) class() Class  { return Data }

func (m *Store) class() Class {
	if m.Purpose == Hint {
		return Bulk
	}
	return Data
}

func (m *Read) validate() error    { return m.Key.Validate() }
func (m *Found) validate() error   { return m.Copy.Object.Validate() }
func (m *Inspect) validate() error { return m.Key.Validate() }
func (m *Store) validate() error   { return errors.Join(m.Key.Validate(), m.Copy.Object.Validate()) }
func (m *Forward) validate() error { return m.Write.Key.Validate() }
