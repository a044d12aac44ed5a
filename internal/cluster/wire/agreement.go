package wire

import (
	"errors"
	"time"

	"github.com/kvd/kvd/internal/base/codec"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/vclock"
)

// A Slot is the last proposal that an owner has accepted for a key. It is never modified.
type Slot struct {
	// Ballot is the time at which the proposer began. No two proposers get a majority's promise for the same one.
	Ballot vclock.Time
	// Object is the key after the proposal's write. It is absent if the proposal only refuses, or has been applied.
	Object object.Object
	// Receipts holds the verdict on each request that the proposal decides: see object.Verdict.Dot.
	Receipts []Receipt
	// Applied says that the proposal was chosen, and that the copy which has this slot includes its write.
	Applied bool
}

// Open reports whether there is a proposal that may have been chosen, and has not been applied here.
func (s *Slot) Open() bool { return s != nil && !s.Applied }

// AcceptedAt returns the ballot, or 0 if there is no slot.
func (s *Slot) AcceptedAt() vclock.Time {
	if s == nil {
		return 0
	}
	return s.Ballot
}

// Merge returns the later of two slots, either of which may be nil. It is commutative, associative and idempotent.
func (s *Slot) Merge(t *Slot) *Slot {
	if t.AcceptedAt() > s.AcceptedAt() || t.AcceptedAt() == s.AcceptedAt() && s.Open() && !t.Open() {
		return t
	}
	return s
}

// Application returns the copy that applies a proposal which has been chosen.
func (s *Slot) Application() Copy {
	return Copy{Object: s.Object, Slot: &Slot{Ballot: s.Ballot, Receipts: s.Receipts, Applied: true}}
}

// Size returns the bytes of content in the slot, which may be nil.
func (s *Slot) Size() int {
	if s == nil {
		return 0
	}
	return s.Object.Size()
}

// Validate checks a slot that was decoded. Nil is valid.
func (s *Slot) Validate() error {
	switch {
	case s == nil:
		return nil
	case s.Ballot <= 0:
		return errors.New("the slot has no ballot")
	}
	return s.Object.Validate()
}

// Propose asks an owner to have a conditional write decided. Decision answers; a bare
// Refusal means that the write was not proposed.
type Propose struct {
	// Write's sibling lacks its dot, and its stamp has the context's timestamp, if any, for a time.
	Write Write
	// HasContext says that the write replaces what Write.Seen covers, and not all that it was judged on.
	HasContext bool
	Condition  object.Condition
	Left       time.Duration
	// Yields says that the write should be refused, and not wait, if another proposer competes for the key.
	Yields bool
	// Hedged says that another owner has been silent, so the proposer should rely on no particular one.
	Hedged bool
	// Fold says that the write, which has no content yet, is to fold the updates of a data type.
	Fold bool
}

// Decision is the outcome of a Propose.
type Decision struct {
	Verdict object.Verdict
	// Fence is the time of the write's dot, if it passed.
	Fence vclock.Time
	// Refusal is set if there is no verdict. Proposed then says that the write may yet take effect.
	Refusal  *Refusal
	Proposed bool
}

// PrepareKey asks an owner to accept no proposal below a ballot. KeyPromise answers.
type PrepareKey struct {
	Key      object.Key
	Epoch    ring.Epoch
	Ballot   vclock.Time
	Proposer ring.NodeID
	// Requests are those whose receipts the proposer needs.
	Requests []object.RequestID
	// MaxBytes and Bulk are as in Read.
	MaxBytes int
	Bulk     bool
}

// KeyPromise is what an owner durably held of a key when it promised a ballot.
type KeyPromise struct {
	Copy Copy
	// Retried is as in Stored.
	Retried vclock.Time
	// Dropped lists the requests that have reached an earlier generation.
	Dropped []object.RequestID
}

// AcceptKey asks an owner to accept a proposal, durably. Stored answers.
type AcceptKey struct {
	Key   object.Key
	Epoch ring.Epoch
	Slot  Slot
	// NewValue says that a disk which is nearly full should refuse the proposal. It is
	// never set for one that an earlier ballot may have chosen, which must not block its key.
	NewValue bool
	Bulk     bool
	// Chooses says that the proposal has a majority once the receiver has accepted it, which therefore applies it too.
	Chooses bool
}

func (*Propose) class() Class    { return Data }
func (*Decision) class() Class   { return Data }
func (*PrepareKey) class() Class { return Data }
func (*KeyPromise) class() Class { return Data }
func (*AcceptKey) class() Class  { return Data }

func (m *Propose) validate() error    { return m.Write.Key.Validate() }
func (m *PrepareKey) validate() error { return m.Key.Validate() }
func (m *KeyPromise) validate() error { return m.Copy.validate() }
func (m *AcceptKey) validate() error  { return errors.Join(m.Key.Validate(), m.Slot.Validate()) }

// CodeSlot codes a slot, between nodes and on disk alike.
func CodeSlot(c *codec.Coder, s *Slot) {
	c.Struct(4, func() {
		codec.Int(c, &s.Ballot)
		CodeObject(c, &s.Object)
		codec.List(c, &s.Receipts, codeReceipt)
		c.Bool(&s.Applied)
	})
}

func codeRequest(c *codec.Coder, id *object.RequestID) { c.Fixed(id[:]) }

// Code implements codec.Coded.
func (m *Propose) Code(c *codec.Coder) {
	c.Struct(15, func() {
		codeKey(c, &m.Write.Key)
		codec.Int(c, &m.Write.Began)
		codeSibling(c, &m.Write.Sibling)
		c.Binary(&m.Write.Seen)
		c.Bool(&m.Write.Bulk)
		c.Bool(&m.HasContext)
		codec.List(c, &m.Condition.Match, (*codec.Coder).String)
		codec.List(c, &m.Condition.NoneMatch, (*codec.Coder).String)
		codec.Optional(c, &m.Condition.UnmodifiedSince, codec.Int)
		codec.Optional(c, &m.Condition.Version, func(c *codec.Coder, v *vclock.Clock) { c.Binary(v) })
		codec.Int(c, &m.Left)
		c.Bool(&m.Yields)
		c.Bool(&m.Hedged)
		c.Bool(&m.Fold)
		codec.Int(c, &m.Write.Generation)
	})
}

// Code implements codec.Coded.
func (m *Decision) Code(c *codec.Coder) {
	c.Struct(4, func() {
		codec.Int(c, &m.Verdict)
		codec.Int(c, &m.Fence)
		codec.Optional(c, &m.Refusal, codeRefusal)
		c.Bool(&m.Proposed)
	})
}

// Code implements codec.Coded.
func (m *PrepareKey) Code(c *codec.Coder) {
	c.Struct(7, func() {
		codeKey(c, &m.Key)
		codec.Int(c, &m.Epoch)
		codec.Int(c, &m.Ballot)
		codec.Int(c, &m.Proposer)
		codec.List(c, &m.Requests, codeRequest)
		codec.Int(c, &m.MaxBytes)
		c.Bool(&m.Bulk)
	})
}

// Code implements codec.Coded.
func (m *KeyPromise) Code(c *codec.Coder) {
	c.Struct(3, func() {
		codeCopy(c, &m.Copy)
		codec.Int(c, &m.Retried)
		codec.List(c, &m.Dropped, codeRequest)
	})
}

// Code implements codec.Coded.
func (m *AcceptKey) Code(c *codec.Coder) {
	c.Struct(6, func() {
		codeKey(c, &m.Key)
		codec.Int(c, &m.Epoch)
		CodeSlot(c, &m.Slot)
		c.Bool(&m.NewValue)
		c.Bool(&m.Chooses)
		c.Bool(&m.Bulk)
	})
}
