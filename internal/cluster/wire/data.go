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
	Request object.RequestID
	Dot     vclock.Dot
}

// A Copy is a version of a key, with some of its receipts.
type Copy struct {
	Object   object.Object
	Receipts []Receipt
	// Slot is nil unless the key has had a conditional write, and the message is one that carries slots.
	Slot *Slot
}

func (c Copy) validate() error { return errors.Join(c.Object.Validate(), c.Slot.Validate()) }

// Read asks an owner for its copy of a key, or a fallback for its hint. Found answers.
type Read struct {
	Key     object.Key
	Request object.RequestID
	// Epoch is the one by which the sender chose its quorum.
	Epoch ring.Epoch
	// WantReceipts asks for the receipts of Request too.
	WantReceipts bool
	// Stamp is set by a try of a last-write-wins write that wants them. It is the time of the try's stamp.
	Stamp vclock.Time
	// Announce asks the owner to store that, before it looks for the receipts.
	Announce bool
	// Probe asks for the object only if there is such a receipt.
	Probe bool
	// Have, unless it is 0, is the digest of a version that the sender holds, and need not be sent.
	Have uint64
	// MaxBytes is the largest record that the sender has memory for; 0 means any.
	// A replica refuses a larger one as TooLarge, without reading it.
	MaxBytes int
	// Bulk marks a part of a batch or a query.
	Bulk bool
}

// Found is what a replica durably holds.
type Found struct {
	Copy Copy
	// Same takes the place of a Copy that is the version which the Read's sender has.
	Same bool
	// Rival answers a Read with a Stamp. It is 0 if the owner knows that no try with another stamp
	// came before this one. Otherwise it is no earlier than the stamp of the first.
	Rival vclock.Time
	// Damaged answers only Inspect: the replica may once have held more.
	Damaged bool
	// Logged is the place of the key's row in the replica's change log, if it has one.
	Logged *Place
	// Dropped answers WantReceipts: the request has reached an earlier generation.
	Dropped bool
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
	// Agreed applies a proposal that has been chosen.
	Agreed
)

// Store asks a replica to merge a copy, durably. Stored answers.
type Store struct {
	Key     object.Key
	Request object.RequestID
	Epoch   ring.Epoch
	// Began is when the sender's operation began, before it read anything.
	Began   vclock.Time
	Purpose Purpose
	Copy    Copy
	// Bulk marks a part of a batch or a query.
	Bulk bool
	// WantRetried marks the WriteBack of a proposer.
	WantRetried bool
}

// Stored acknowledges a Store. Only a WriteBack's has content.
type Stored struct {
	// Twins are the siblings of the copy that this replica's receipts kill.
	Twins []vclock.Dot
	// Receipts are those of the Store's request.
	Receipts []Receipt
	// Retried is the latest stamp that has been announced here for a retry of one of the copy's writes.
	Retried vclock.Time
}

// A Write is a client's put or delete, as fixed by its origin.
type Write struct {
	Key   object.Key
	Began vclock.Time
	// Sibling lacks only its dot.
	Sibling object.Sibling
	// Seen is the clock of the client's context.
	Seen vclock.Clock
	// Generation is the only one in which the write may take effect.
	Generation ring.Generation
	// Bulk marks a part of a batch.
	Bulk bool
}

// A Hop is a node that a write has passed.
type Hop struct {
	ID   ring.NodeID
	Name string
}

// Forward asks an owner to coordinate a write. The last hop sends the origin an
// Answer; a bare Refusal means that the write was not minted.
type Forward struct {
	Write Write
	// Answers and FromOwners are the write's quorums.
	Answers    int
	FromOwners int
	Chain      []Hop
	Left       time.Duration
	// Sloppy lets fallbacks count toward Answers.
	Sloppy bool
}

// Answer is the outcome of a Forward.
type Answer struct {
	Chain  []Hop
	Sloppy bool
	// Refusal is nil on success.
	Refusal *Refusal
	// Minted says that the write may take effect, even if it was refused.
	Minted bool
}

func (*Read) class() Class    { return Data }
func (*Found) class() Class   { return Data }
func (*Inspect) class() Class { return Data }
func (*Stored) class() Class  { return Data }
func (*Forward) class() Class { return Data }
func (*Answer) class() Class  { return Data }

func (m *Store) class() Class {
	if m.Purpose == Hint {
		return Background
	}
	return Data
}

func (m *Read) validate() error    { return m.Key.Validate() }
func (m *Found) validate() error   { return m.Copy.validate() }
func (m *Inspect) validate() error { return m.Key.Validate() }
func (m *Store) validate() error   { return errors.Join(m.Key.Validate(), m.Copy.validate()) }
func (m *Forward) validate() error { return m.Write.Key.Validate() }
