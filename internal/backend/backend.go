// Package backend is what the Go client needs of a way to reach kvd. Package client
// implements it over HTTP, and package local inside a node's own process.
//
// A backend makes single tries. Retries, the order of operations on one key, and
// what the tries add up to are the client's, and so the same for both.
package backend

import (
	"context"
	"encoding/json"
	"time"

	"github.com/kvd/kvd/httpapi/api"
)

// DefaultRetryFor is how long a call goes on trying after a failure.
const DefaultRetryFor = 30 * time.Second

// A Backend is safe for concurrent use.
type Backend interface {
	Begin() Call
	Close()
}

// A Call is a series of tries at one job, by one goroutine. A nil *Failure is success.
type Call interface {
	// Batch tries the first few of the operations, at least one, and returns a result for each
	// of those. No two have the same key. If the try fails as a whole, the results say at most Sloppy.
	// The bytes of each sibling are in its Value, and are the caller's own.
	Batch(ctx context.Context, ops []api.Op) ([]api.Result, *Failure)
	// List returns one page.
	List(ctx context.Context, q Query) (api.Listing, *Failure)
	// Changes makes one long poll. The bytes of each sibling are as in Batch.
	Changes(ctx context.Context, f Follow) (api.Changes, *Failure)

	Props(ctx context.Context, s Scope) (Props, *Failure)
	SetProps(ctx context.Context, s Scope, changes Props) *Failure
	ResetProps(ctx context.Context, s Scope) *Failure
	StoredProps(ctx context.Context) ([]api.Scope, *Failure)
	// Drop removes every key of a bucket or a type. All its tries have the same idempotency key.
	Drop(ctx context.Context, s Scope, idempotencyKey string) *Failure

	// Retry follows a transient failure. It pauses if that is due, and reports whether to try again.
	Retry(ctx context.Context) bool
	// Progress says that the last try got something done, which renews the time for retries.
	Progress()
}

// A Failure is one try that failed.
type Failure struct {
	Cause error
	// Status is the HTTP status that stands for the failure, or 0 if there was no answer.
	Status    int
	RequestID string
	// Transient says that another try may do better.
	Transient bool
	// MayHaveApplied is false only if it is certain that the try changed nothing.
	MayHaveApplied bool
}

// A Scope is a bucket, or without Bucket a type. The default type may be empty.
type Scope struct{ Type, Bucket string }

// Props holds each property's value in JSON, which is how the cluster stores it.
type Props = map[string]json.RawMessage

// A Query asks for a type's buckets if it has no Bucket, for a bucket's keys if it
// has no Index, and otherwise for the matches in that index.
type Query struct {
	Scope
	// Prefix is for keys.
	Prefix string
	// Low and High are included in the range. An empty one is no bound.
	Index, Low, High, Regexp string

	Descending   bool
	PageSize     int
	Continuation string
}

// A Follow asks for a bucket's changes since a cursor, and waits up to Wait for the first.
type Follow struct {
	Scope
	Since, Prefix string
	Wait          time.Duration
	// PageSize is 0 for the node's default.
	PageSize int
}
