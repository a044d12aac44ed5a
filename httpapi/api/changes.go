package api

import "time"

// SinceNow stands in for a cursor, to begin with the next change.
const SinceNow = "now"

// LostWrites begins the message of a 410 whose reader may hold what the cluster no longer has.
const LostWrites = "the cluster may have lost writes"

// Changes is one answer of a bucket's change feed.
type Changes struct {
	// Cursor covers these changes, and all before them.
	Cursor string `json:"cursor"`
	// CaughtUp says that nothing more was waiting.
	CaughtUp bool `json:"caught_up"`
	// AsOf says that the reader now has every change that was acknowledged before it. It is zero until the reader first catches up.
	AsOf time.Time `json:"as_of,omitzero"`
	// Changes is nil only in a stream, where each has come as an event of its own.
	Changes []Event `json:"changes,omitzero"`
}

// An Event is the present state of a key that has changed. Its fields are those of a get's Result.
type Event struct {
	Key Bytes `json:"key"`
	// Deleted says that the key has no value: it was deleted, or has expired.
	Deleted  bool      `json:"deleted,omitempty"`
	Context  string    `json:"context,omitempty"`
	ETag     string    `json:"etag,omitempty"`
	Siblings []Sibling `json:"siblings,omitempty"`
	// Data is as a fetch would find it, if one of the siblings is a data type in portable form.
	Data *Data `json:"data,omitempty"`
}

// A StreamError is the last event of a stream that fails.
type StreamError struct {
	Status int    `json:"status"`
	Error  string `json:"error"`
}

// NextWait returns how long the poll that follows an answer should wait. One that is not caught up
// waits only a moment, so that the reader soon learns when it is, even if no change is left to come.
func NextWait(caughtUp bool, idle time.Duration) time.Duration {
	if caughtUp {
		return idle
	}
	return min(idle, 50*time.Millisecond)
}
