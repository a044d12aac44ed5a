// Package history checks kvd's promises against what clients saw. It knows only
// their requests and answers: every write has a unique name, and an outcome may
// be unknown. It reports only what no correct store could have done.
package history

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
)

// A Kind is what an operation asks for.
type Kind string

// The kinds.
const (
	Get    Kind = "get"
	Put    Kind = "put"
	Delete Kind = "delete"
)

// An Outcome is how an operation ended.
type Outcome string

// The outcomes. A get that found nothing is OK.
const (
	OK         Outcome = "ok"
	NotApplied Outcome = "not-applied"
	// Unknown is an answer: the origin has finished, though the write may still spread.
	Unknown Outcome = "unknown"
	// Unanswered leaves open even when the origin began.
	Unanswered Outcome = "unanswered"
)

// A Mode is how a key's bucket treats concurrent writes.
type Mode string

// The modes.
const (
	Register Mode = "register"
	Siblings Mode = "siblings"
	// Changing means that any operation may have met either mode.
	Changing Mode = "changing"
)

// An Op is one HTTP request and its answer.
type Op struct {
	// ID is unique in a history, and not zero.
	ID     int
	Client int
	Key    string
	// Mode is the same in all operations on a key.
	Mode Mode
	Kind Kind
	// Write names a put, whose value it is, or a delete. Only the tries of one
	// request with an idempotency key share a name.
	Write string
	// Basis is the ID of the get whose context or ETag the write carried, or zero.
	Basis int
	If    Condition
	// TTL is set only on a conditional put.
	TTL time.Duration
	// Terms are a put's index terms.
	Terms []string

	// Start and End are on one monotonic clock.
	Start, End time.Duration
	Outcome    Outcome
	// Refused says that the write was NotApplied because its condition did not hold.
	Refused bool
	// Fence comes with a conditional write that is OK.
	Fence int64
	// Values is what a get showed.
	Values []string
	// Modified is the Last-Modified of a get that showed any.
	Modified time.Time
	// Majority says that the operation certainly relied on nothing less than
	// majorities of owners: no low quorum, and no fallback.
	Majority bool
	// Sloppy says that the operation allowed fallbacks, and did not answer that it had done without.
	Sloppy bool
	// Settled marks a get made when all hints were delivered and all owners agreed.
	Settled bool
	// Followed marks a get that was no request: it is what a reader of the feed had of the key.
	Followed bool

	// RequestID ties the operation to its messages. Node and Note are only for people.
	Node, RequestID, Note string
}

// Latency returns how long the client waited.
func (o Op) Latency() time.Duration { return o.End - o.Start }

// String describes the operation on one line.
func (o Op) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "#%d %.6f-%.6f client %d: %s", o.ID, o.Start.Seconds(), o.End.Seconds(), o.Client, o.Kind)
	if o.Kind != Get {
		fmt.Fprintf(&b, " %q", o.Write)
	}
	if len(o.Terms) > 0 {
		fmt.Fprintf(&b, " %v", o.Terms)
	}
	if o.If != "" {
		fmt.Fprintf(&b, " %s", o.If)
	}
	if o.TTL > 0 {
		fmt.Fprintf(&b, " for %s", o.TTL)
	}
	if o.Basis != 0 {
		fmt.Fprintf(&b, " after #%d", o.Basis)
	}
	if o.Kind == Get && o.Outcome == OK {
		fmt.Fprintf(&b, " = %q", o.Values)
	} else {
		fmt.Fprintf(&b, " = %s", o.Outcome)
	}
	if !o.Majority {
		b.WriteString(" (weak)")
	}
	fmt.Fprintf(&b, " [%s %.8s %s]", o.Node, o.RequestID, o.Note)
	return b.String()
}

// A History is every operation on some keys that began absent, and the faults that limit the promises.
type History struct {
	Ops    []Op
	Pages  []Page
	Counts []Count
	SetOps []SetOp
	// Drops are in order, and those of one key do not overlap. Sets must not be among what they drop.
	Drops []Drop
	// Skewed says that the nodes' clocks differed, so timestamps need not follow real time.
	Skewed bool
	// LostCopies says that disks were wiped or damaged, so a write on less than a majority may be gone.
	LostCopies bool
	// Hurried, unless it is zero, is the time from which all clocks ran fast, so that values expired early.
	Hurried time.Duration
}

// Of returns the operations on one key, in order of their starts.
func (h History) Of(key string) []Op {
	ops := slices.DeleteFunc(slices.Clone(h.Ops), func(o Op) bool { return o.Key != key })
	slices.SortStableFunc(ops, byStart)
	return ops
}

func byStart(a, b Op) int { return cmp.Compare(a.Start, b.Start) }

// Print writes one key's history, an operation to a line.
func (h History) Print(w io.Writer, key string) error {
	for _, op := range h.Of(key) {
		if _, err := fmt.Fprintln(w, op); err != nil {
			return err
		}
	}
	return nil
}

// Count returns how many operations had the outcome.
func (h History) Count(outcome Outcome) int {
	n := 0
	for _, op := range h.Ops {
		if op.Outcome == outcome {
			n++
		}
	}
	return n
}
