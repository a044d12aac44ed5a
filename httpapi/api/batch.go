package api

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"
)

// Limits on one batch.
const (
	MaxBatchOps = 1000
	// MaxBatchItems bounds the items of all its operations together. It is more than any stored value has.
	MaxBatchItems = 250_000
	// MaxBatchBytes bounds a request's JSON, and the values in a response.
	MaxBatchBytes = 32 << 20
)

// A Batch is the body of POST /batch. It is not atomic. Operations on one key
// run in order, and the others concurrently.
type Batch struct {
	Ops []Op `json:"ops"`
}

// A Verb is what an Op does.
type Verb string

// The verbs.
const (
	Get    Verb = "get"
	Put    Verb = "put"
	Delete Verb = "delete"
	// Fetch and Update are for data types.
	Fetch  Verb = "fetch"
	Update Verb = "update"
)

// An Op is one read, write or delete.
type Op struct {
	Verb   Verb  `json:"op"`
	Type   Bytes `json:"type,omitempty"`
	Bucket Bytes `json:"bucket"`
	Key    Bytes `json:"key"`

	// Range, unless it is nil, has a get return only that part of each value.
	Range *Range `json:"range,omitempty"`
	// Content is what a put stores.
	Content *Content `json:"content,omitempty"`
	// Update is what an update applies. It takes TTL, IdempotencyKey, and the Context of a fetch.
	Update *Operation `json:"update,omitempty"`
	// TTL may be given instead of the content's Expires. With neither, the bucket's ttl applies.
	TTL TTL `json:"ttl,omitempty"`
	// LargeMetadata lets a put store more metadata than the headers of a response should carry.
	LargeMetadata bool `json:"large_metadata,omitempty"`
	// Context is what a put or delete replaces: a Result's Context, or an X-Riak-Vclock.
	Context        string `json:"context,omitempty"`
	IdempotencyKey Bytes  `json:"idempotency_key,omitempty"`
	// IfMatch, unless it is nil, lets a put or delete go ahead only if the key has a value with
	// this ETag, or with any if it is "*". IfAbsent does so only if the key has no value.
	IfMatch  *string `json:"if_match,omitempty"`
	IfAbsent bool    `json:"if_absent,omitempty"`

	R  Quorum `json:"r,omitempty"`
	W  Quorum `json:"w,omitempty"`
	PR Quorum `json:"pr,omitempty"`
	PW Quorum `json:"pw,omitempty"`
	// SloppyQuorum, unless it is nil, overrides the batch's parameter and the bucket's property.
	SloppyQuorum *bool `json:"sloppy_quorum,omitempty"`
}

// A Range is a part of a value. A value gives as much of it as it has, which may be nothing.
type Range struct {
	// Offset is where it starts. A negative one counts from the value's end.
	Offset int64 `json:"offset,omitempty"`
	// Length is the most bytes that it has, or nil for all the rest.
	Length *int64 `json:"length,omitempty"`
}

// Size returns the items that count toward MaxBatchItems, and the bytes of the value or the update.
func (op *Op) Size() (items, bytes int) {
	items, bytes = op.Update.Size()
	if op.Content != nil {
		items, bytes = items+op.Content.Items(), bytes+len(op.Content.Value)
	}
	return items, bytes
}

// BatchResults is the answer to a Batch: one Result for each Op, in the same order.
type BatchResults struct {
	Results []Result `json:"results"`
}

// RawValuesType is the other form of that answer, and of Changes, which spares both ends the JSON of values. It is the document
// on one line, with each value left empty, and then the bytes of all the values in the same order.
const RawValuesType = "application/vnd.kvd.raw-values"

// A Result says what became of an Op.
type Result struct {
	// Status is what the same request would have got alone: 200, 300 or 404 for a get, 204 for a write.
	Status int `json:"status"`
	// Error is the cause of any status from 400 up.
	Error string `json:"error,omitempty"`
	// Outcome is set on a write that failed.
	Outcome Outcome `json:"outcome,omitempty"`
	// Deferred says that the batch ran out of room or time before this operation,
	// and so before all later ones on its key. The status is 503. Send them again:
	// no batch defers all of its operations.
	Deferred bool `json:"deferred,omitempty"`

	// Siblings holds the values that a get found, oldest first.
	Siblings []Sibling `json:"siblings,omitempty"`
	// Data is what a fetch found.
	Data *Data `json:"data,omitempty"`
	// Context comes with the values, with a set or a map, and with the 404 of a deleted or expired key.
	Context string `json:"context,omitempty"`
	// ETag, without quotes, names the values that a get found, or the one that a conditional put stored.
	ETag string `json:"etag,omitempty"`
	// Fence comes with a conditional write that succeeded, and is greater than that of every
	// earlier one to the key. It is a string in JSON, as a float cannot hold it.
	Fence int64 `json:"fence,omitempty,string"`

	Request string   `json:"request,omitempty"`
	Chain   []string `json:"chain,omitempty"`
	Sloppy  bool     `json:"sloppy,omitempty"`
}

// A Sibling is one of a key's values.
type Sibling struct {
	Content  Content   `json:"content"`
	VTag     string    `json:"vtag"`
	Modified time.Time `json:"modified"`
	// Size is the length of the value in an answer of RawValuesType.
	Size int `json:"size,omitempty"`
	// WholeSize is the length of the stored value, if the get had a Range.
	WholeSize *int64 `json:"whole_size,omitempty"`
	// Value holds the value before it is put into JSON, and after it is taken out.
	Value []byte `json:"-"`
}

// An Outcome says what is known about a failed write. It is also the header X-Kvd-Outcome.
type Outcome string

// The outcomes.
const (
	NotApplied Outcome = "not-applied"
	Unknown    Outcome = "unknown"
)

// A Quorum is "one", "quorum", "all", or a count. In JSON a count may also be a number.
type Quorum string

// UnmarshalJSON implements json.Unmarshaler.
func (q *Quorum) UnmarshalJSON(data []byte) error {
	if _, err := strconv.Atoi(string(data)); err == nil {
		*q = Quorum(data)
	} else if json.Unmarshal(data, (*string)(q)) != nil {
		return errors.New(`a quorum must be "one", "quorum", "all" or an integer`)
	}
	return nil
}

// A TTL is the seconds until a value expires, or Never. Zero leaves that to the bucket.
type TTL int64

const (
	// Never overrides a bucket's ttl. It is written "never".
	Never TTL = -1
	// MaxTTL is a hundred years.
	MaxTTL TTL = 100 * 365 * 24 * 60 * 60
)

// ParseTTL reads the form that String gives, which is that of the header X-Kvd-TTL.
func ParseTTL(text string) (TTL, error) {
	if text == "never" {
		return Never, nil
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < 1 || TTL(n) > MaxTTL {
		return 0, fmt.Errorf(`a ttl must be "never" or whole seconds from 1 to %d`, MaxTTL)
	}
	return TTL(n), nil
}

// String returns the seconds, or "never".
func (t TTL) String() string {
	if t == Never {
		return "never"
	}
	return strconv.FormatInt(int64(t), 10)
}

// MarshalJSON implements json.Marshaler.
func (t TTL) MarshalJSON() ([]byte, error) {
	if t == Never {
		return json.Marshal(t.String())
	}
	return []byte(t.String()), nil
}

// UnmarshalJSON implements json.Unmarshaler.
func (t *TTL) UnmarshalJSON(data []byte) (err error) {
	switch text := string(data); text {
	case "null":
	case `"never"`:
		*t = Never
	default:
		*t, err = ParseTTL(text)
	}
	return err
}
