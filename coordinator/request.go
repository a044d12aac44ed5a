package coordinator

import (
	"time"

	"github.com/kvd/kvd/internal/base/budget"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/vclock"
)

// A Quorum is how many copies must answer: a count, Majority or All. A count
// above the copies that exist means all of them.
type Quorum int

// The quorums that depend on the number of copies.
const (
	Majority Quorum = -1
	All      Quorum = -2
)

// Quorums says how many nodes must answer (R or W), and how many of those must
// be owners rather than fallbacks (PR or PW). At least one node always must.
type Quorums struct {
	Answers, FromOwners Quorum
	// Sloppy lets fallbacks count toward Answers. Without it they only keep hints.
	Sloppy bool
}

// ownersMajority is the least that is sure to include an owner with any acknowledged majority write.
var ownersMajority = Quorums{Answers: Majority, FromOwners: Majority}

// A Read asks for one key.
type Read struct {
	Key     object.Key
	ID      object.RequestID
	Quorums Quorums
	// Newest hides all values but the latest.
	Newest  bool
	Timeout time.Duration
	// Bulk marks a part of a batch or a query, which gives way to single requests.
	Bulk bool
	// Raw asks for the Object, and not for the Values. WantReceipt asks whether a write with the ID has been applied.
	Raw, WantReceipt bool
	// Memory, unless it is nil, is released, and then made to hold the memory that the
	// result takes. The caller must release it when it has done with the values.
	Memory *budget.Reservation
	// including is as in a round.
	including []ring.NodeID
}

// A Result is what a Read found.
type Result struct {
	// Values holds the live values, oldest first; none if the key is absent, deleted or expired.
	// The parts of a data type's value are one value here.
	Values []object.Sibling
	// Context covers all that was read. Its clock is zero if the key is absent.
	Context vclock.Context
	// UnchangedSince is the earliest date, in whole seconds, that proves a client's copy current.
	UnchangedSince vclock.Time
	// Sloppy says that a fallback counted toward the quorum.
	Sloppy bool
	// Object is what was read, and At when. Applied answers WantReceipt, and Replaced says that the write is dead in Object.
	Object            object.Object
	At                vclock.Time
	Applied, Replaced bool
}

// A Write stores or deletes one key.
type Write struct {
	Key object.Key
	ID  object.RequestID
	// Keyed says that the client sent an idempotency key, from which ID is derived. The
	// client may therefore repeat the write under the same ID, through any node.
	Keyed bool
	// Content is nil for a delete.
	Content *object.Content
	// TTL, unless it is zero, sets the content's expiry, counted from when the write begins.
	TTL time.Duration
	// Condition, unless it is nil, must hold when the write takes effect. A majority of the
	// owners agrees on that, whatever the quorums say. A retry gets the verdict of its first try.
	Condition *object.Condition
	// Context is what the write replaces. Without one, a conditional write replaces what it was
	// judged on, and a delete what a read at ReadQuorums finds. A delete fails with NotFound if that is no value.
	Context *vclock.Context
	// Agreed makes the owners agree on the write although it has no condition, as one that replaces a data type's value needs,
	// and an update whose tries may differ.
	Agreed        bool
	LastWriteWins bool
	Quorums       Quorums
	ReadQuorums   Quorums
	Timeout       time.Duration
	// Bulk marks a part of a batch, which gives way to single requests.
	Bulk bool

	generation ring.Generation
}

// contentAt returns what a write that began at the given time stores.
func (w *Write) contentAt(began vclock.Time) *object.Content {
	if w.Content == nil || w.TTL <= 0 {
		return w.Content
	}
	content := *w.Content
	content.Expires = object.Expiry(began.Add(w.TTL))
	return &content
}

// An Ack says that a Write is durable at its quorum.
type Ack struct {
	// Chain holds the names of the nodes that the write passed, origin first.
	Chain []string
	// Sloppy says that a fallback counted toward the quorum, or that the write is provisional.
	Sloppy bool
	// Fence is set for a conditional write. It is greater than that of every earlier one to the key.
	Fence vclock.Time
}

// A Reason is the kind of a failure.
type Reason uint8

// The reasons for which a request fails.
const (
	Unavailable     Reason = iota + 1 // too few nodes answered in time, or this one cannot coordinate
	Overloaded                        // a queue is full; try again soon
	DiskFull                          // owners take no new values for now
	TooManySiblings                   // the write would add a sibling past the limits
	BadContext                        // the context cannot have come from this cluster
	NotFound                          // a delete without a context found no value
	ConditionFailed                   // the write's Condition on tags or on the date did not hold
	Modified                          // the write's Condition on the version did not hold
	Backlog                           // the update of a data type has to wait for a fold
	OverLimit                         // it would take the value past a limit
	NoFeed                            // the bucket has no feed, or the bookmark is of another cluster
	Gone                              // the reader of a feed may have missed a change
	Dropped                           // an earlier try of the request was dropped with its bucket
	needsAgreement                    // Put deals with this one itself
)

// An Error is a failed Read or Write. The coordinator returns no other kind.
type Error struct {
	Reason Reason
	// Cause is a plain sentence for the client.
	Cause string
	// MayHaveApplied is false only when it is certain that the write changed nothing.
	MayHaveApplied bool
	// Sloppy says of a Read that it had its quorum, but only of fallbacks that know nothing
	// of the key. Of a Write that was refused for what its first read found, it is as in Ack.
	Sloppy bool
	// Chain is as in Ack, as far as it is known.
	Chain []string
}

// Error returns the cause.
func (e *Error) Error() string { return e.Cause }
