package service

import (
	"errors"
	"fmt"

	"github.com/kvd/kvd/coordinator"
	"github.com/kvd/kvd/object/datatype"
)

// A Kind says why a request failed. Only the protocols know what number or text it becomes.
type Kind uint8

// The kinds of error.
const (
	Unavailable     Kind = iota // too few nodes answered in time, or this one is not ready
	Overloaded                  // the node has too much in flight; try again soon
	DiskFull                    // the key's owners take no new values for now
	BadInput                    // repeating the request cannot help
	BadMediaType                // as BadInput, and the value's media type is the cause
	TooLarge                    // as BadInput, and a size is the cause
	Unauthenticated             // the secret is missing or unknown
	Denied                      // the token lacks the right
	NotFound                    // there is no such value, sibling or bucket type
	ConditionFailed             // a condition on tags or on the date does not hold
	Modified                    // the condition NotModified does not hold
	TooManySiblings             // the write would add a sibling past the limits
	NoDatatype                  // the bucket's type has no datatype
	NoCounters                  // the bucket is in the default type and lacks allow_mult, which its counters need
	WrongDatatype               // the operation is for another datatype than the bucket's
	NotPresent                  // an update without a context would remove what the value lacks
	Dropped                     // an earlier try of the request was dropped with its bucket
	Gone                        // the reader of a feed may have missed a change, and must begin again
)

// An Error is a request that failed.
type Error struct {
	Kind Kind
	// Cause is a plain sentence for the client.
	Cause string
	// MayHaveApplied is the outcome. It is false only when it is certain that nothing changed.
	MayHaveApplied bool
	// Sloppy says that fallbacks answered in place of the key's owners.
	Sloppy bool
	// Chain holds the names of the nodes that a write passed, as far as they are known.
	Chain []string
	// Missing is the member or field that was NotPresent.
	Missing datatype.Field
}

// Error returns the cause.
func (e *Error) Error() string { return e.Cause }

// refuse returns an error that changed nothing. Quote what the client sent, and cut it short.
func refuse(kind Kind, format string, args ...any) error {
	return &Error{Kind: kind, Cause: fmt.Sprintf(format, args...)}
}

func badInput(format string, args ...any) error { return refuse(BadInput, format, args...) }

// NotReady returns the error of a node that cannot take requests, for the given cause.
func NotReady(cause error) error { return refuse(Unavailable, "this node is not ready: %v", cause) }

var kindOfReason = map[coordinator.Reason]Kind{
	coordinator.Unavailable: Unavailable, coordinator.Overloaded: Overloaded, coordinator.DiskFull: DiskFull,
	coordinator.TooManySiblings: TooManySiblings, coordinator.BadContext: BadInput,
	coordinator.NotFound: NotFound, coordinator.ConditionFailed: ConditionFailed, coordinator.Modified: Modified,
	coordinator.Backlog: Overloaded, coordinator.OverLimit: BadInput, coordinator.Dropped: Dropped, coordinator.NoFeed: BadInput, coordinator.Gone: Gone,
}

// AsError gives any error but nil its kind. An error of no known type proves nothing about the outcome.
func AsError(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	if e, ok := errors.AsType[*coordinator.Error](err); ok {
		return &Error{Kind: kindOfReason[e.Reason], Cause: e.Cause, MayHaveApplied: e.MayHaveApplied, Sloppy: e.Sloppy, Chain: e.Chain}
	}
	return &Error{Kind: Unavailable, Cause: err.Error(), MayHaveApplied: true}
}
