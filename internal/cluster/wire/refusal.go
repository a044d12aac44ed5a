package wire

import (
	"errors"
	"fmt"
)

// A Code is the kind of a Refusal.
type Code uint8

// The codes. Their numbers are the protocol: only append.
const (
	// Failed is any failure without a code of its own.
	Failed Code = iota
	// Unreachable is made by the sender: the request certainly never left it.
	Unreachable
	// Stale says that the sender must catch up with the cluster state, then repeat.
	Stale
	// Busy says that a queue is full.
	Busy
	// Fenced says that the operation began before a sweep's mark.
	Fenced
	// CannotTell says that the replica's record of the key is damaged.
	CannotTell
	// DiskFull says that the node takes no new values.
	DiskFull
	// TooManySiblings says that a write would pass the sibling limits.
	TooManySiblings
	// TooLarge says that a record is larger than the request has reserved memory for.
	TooLarge
	// Outbid says that the owner may have promised a higher ballot.
	Outbid
	// Backlog says that an update of a data type has to wait for a fold, and OverLimit that it would pass another limit.
	Backlog
	OverLimit
	// Typed says that a plain write would replace a data type's value, which only an agreed one may.
	Typed
	// Dropped says that an earlier try of the request has reached a generation of its bucket that is now dropped.
	Dropped
)

// A Refusal may answer any request. It is also the error of a failed call.
type Refusal struct {
	Code  Code
	Cause string
	// Size is the record's, if the code is TooLarge.
	Size int `msgpack:",omitempty"`
}

// Refuse returns a refusal with a formatted cause.
func Refuse(code Code, format string, args ...any) *Refusal {
	return &Refusal{Code: code, Cause: fmt.Sprintf(format, args...)}
}

// AsRefusal returns the refusal in err, or makes one of its text.
func AsRefusal(err error) *Refusal {
	if r, ok := errors.AsType[*Refusal](err); ok {
		return r
	}
	return &Refusal{Cause: err.Error()}
}

// Error returns the cause.
func (r *Refusal) Error() string { return r.Cause }

// OK answers a request that has nothing to report.
type OK struct{}

func (*Refusal) class() Class { return Control }
func (*OK) class() Class      { return Control }
