package object

import (
	"bytes"
	"cmp"
	"encoding/hex"

	"github.com/kvd/kvd/vclock"
)

// A RequestID names one client request, however often it is forwarded or retried.
type RequestID [16]byte

// String returns the ID in hexadecimal.
func (id RequestID) String() string { return hex.EncodeToString(id[:]) }

// A Stamp is given to a write once, by its origin. Stamps order last-write-wins writes.
type Stamp struct {
	Time    vclock.Time
	Request RequestID
}

// Compare orders stamps by time, then request.
func (s Stamp) Compare(t Stamp) int {
	return cmp.Or(cmp.Compare(s.Time, t.Time), bytes.Compare(s.Request[:], t.Request[:]))
}

// A Sibling is one write to a key.
type Sibling struct {
	Dot   vclock.Dot
	Stamp Stamp
	// Repeatable says that the request may reach an owner again, because it is Keyed or its
	// origin has forwarded it. Replicas therefore keep a receipt once this sibling has died.
	Repeatable bool
	// Keyed says that the client sent an idempotency key. It may repeat the request through
	// another origin, which gives the twin a later timestamp.
	Keyed         bool
	LastWriteWins bool
	// Provisional says that a last-write-wins write hides earlier writes, and does not cut them.
	Provisional bool
	// FirstInSecond says that its actor knew of no other change to the key in the second of its stamp, or later.
	FirstInSecond bool
	// Content is nil in a tombstone.
	Content *Content
}

// Restampable reports whether a retry of the write may turn up with a later stamp.
func (s Sibling) Restampable() bool { return s.Keyed && s.LastWriteWins }

// Content is a value and all that was stored with it. It is never modified.
type Content struct {
	Value []byte
	// MediaType and Charset are the Content-Type, as mediatype.Split gives it.
	MediaType string
	Charset   string
	Encoding  string
	Meta      []Pair
	// Indexes holds one pair for each term. A name is in lower case and ends in
	// "_bin" or "_int"; a term of the latter is a decimal integer, as NormalInteger gives it.
	Indexes []Pair
	Links   []Link
	Expires Expiry
	Part    Part
	// Exact is nil unless the type or the metadata was written in another form than that above.
	Exact *Exact
}

// A Part says how much of a key's value a content is. Package datatype puts the parts together.
type Part uint8

// The parts. They are stored: only append.
const (
	Whole Part = iota
	// An Operation is an update of a data type, and a Snapshot the fold of earlier ones.
	// Only an agreed write may replace either.
	Operation
	Snapshot
)

// Part returns that of the content; Whole for a tombstone.
func (s Sibling) Part() Part {
	if s.Content == nil {
		return Whole
	}
	return s.Content.Part
}

// Typed reports whether the sibling is a part of a data type's value.
func (s Sibling) Typed() bool { return s.Part() != Whole }

// A Pair is a named piece of text.
type Pair struct {
	Name  string
	Value string
}

// A Link is a tagged reference to another key.
type Link struct {
	Bucket string
	Key    string
	Tag    string
}

// Size returns the bytes of the value and its metadata; 0 for a tombstone's nil.
func (c *Content) Size() int {
	if c == nil {
		return 0
	}
	size := len(c.Value) + len(c.MediaType) + len(c.Charset) + len(c.Encoding)
	if c.Exact != nil {
		size += len(c.Exact.ContentType) + len(c.Exact.Charset)
	}
	for _, pairs := range [][]Pair{c.Meta, c.Indexes, c.Exact.Entries()} {
		for _, p := range pairs {
			size += len(p.Name) + len(p.Value)
		}
	}
	for _, l := range c.Links {
		size += len(l.Bucket) + len(l.Key) + len(l.Tag)
	}
	return size
}
