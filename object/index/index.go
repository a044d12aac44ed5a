// Package index orders the rows that listings and secondary indexes are made of.
//
// A row's position is its type, bucket, index, term and key name, encoded so that
// comparing bytes compares those in turn. Every key that holds a value has one row
// whose index and term are empty, for listings. Stored data depends on all this.
package index

import (
	"bytes"
	"errors"
	"slices"
	"strings"

	"github.com/kvd/kvd/object"
)

// A Row says that a key has a term.
type Row struct {
	Key  object.Key
	Term object.Pair
}

// Position returns the row's place in the order.
func (r Row) Position() []byte { return append(r.termStart(), r.Key.Name...) }

func (r Row) bucketStart() []byte { return object.Key{Type: r.Key.Type, Bucket: r.Key.Bucket}.Bytes() }

func (r Row) termStart() []byte {
	if object.IsIntIndex(r.Term.Name) {
		return appendInteger(append(r.bucketStart(), r.Term.Name...), r.Term.Value)
	}
	return appendOrdered(appendOrdered(r.bucketStart(), r.Term.Name), r.Term.Value)
}

const (
	// A string ends in terminator, which sorts before any byte of a longer one.
	terminator  = "\x00\x01"
	escapedZero = "\x00\xff"
)

func appendOrdered(b []byte, s string) []byte {
	return append(append(b, strings.ReplaceAll(s, "\x00", escapedZero)...), terminator...)
}

func cutOrdered(s string) (first, rest string, ok bool) {
	first, rest, ok = strings.Cut(s, terminator)
	return strings.ReplaceAll(first, escapedZero, "\x00"), rest, ok
}

var errMalformed = errors.New("malformed index row")

// Parse reverses Position.
func Parse(position []byte) (r Row, err error) {
	var rest string
	var ok bool
	r.Key, err = object.SplitKey(position)
	if err != nil {
		return Row{}, err
	}
	// No index has a zero byte in its name.
	if name, _, _ := strings.Cut(r.Key.Name, "\x00"); object.IsIntIndex(name) {
		r.Term.Name = name
		r.Term.Value, r.Key.Name, ok = cutInteger(r.Key.Name[len(name):])
	} else {
		r.Term.Name, rest, _ = cutOrdered(r.Key.Name)
		r.Term.Value, r.Key.Name, ok = cutOrdered(rest)
	}
	if !ok {
		return Row{}, errMalformed
	}
	return r, r.Key.Validate()
}

// After returns the least position that follows the given one.
func After(position []byte) []byte { return append(slices.Clip(position), 0) }

// A Range is the positions from From up to, but not including, To.
type Range struct{ From, To []byte }

// Within returns the part of r that is also in o.
func (r Range) Within(o Range) Range {
	return Range{slices.MaxFunc([][]byte{r.From, o.From}, bytes.Compare), slices.MinFunc([][]byte{r.To, o.To}, bytes.Compare)}
}

// Empty reports whether the range has no position.
func (r Range) Empty() bool { return bytes.Compare(r.From, r.To) >= 0 }

// startingWith returns the positions that have a prefix.
func startingWith(prefix []byte) Range {
	for end := len(prefix); end > 0; end-- {
		if prefix[end-1] < 0xff {
			return Range{prefix, append(slices.Clone(prefix[:end-1]), prefix[end-1]+1)}
		}
	}
	// Only the longest type and bucket, all of 0xff, get here. No index name starts with 0xff.
	return Range{prefix, bytes.Repeat([]byte{0xff}, 2*(1+object.MaxBucketBytes)+1)}
}

// Type returns all rows of a type's buckets.
func Type(name string) Range { return startingWith(append([]byte{byte(len(name))}, name...)) }

// Bucket returns all rows of the key's bucket.
func Bucket(of object.Key) Range { return startingWith(Row{Key: of}.bucketStart()) }

// Names returns the listing rows of the keys that start with prefix's name, and
// lie from low to high. An empty high is no bound.
func Names(prefix object.Key, low, high string) Range {
	named := func(name string) []byte {
		return Row{Key: object.Key{Type: prefix.Type, Bucket: prefix.Bucket, Name: name}}.Position()
	}
	all := startingWith(named(prefix.Name))
	bounds := Range{named(low), all.To}
	if high != "" {
		bounds.To = After(named(high))
	}
	return all.Within(bounds)
}

// Terms returns the rows of one index of the key's bucket, with terms from low to high.
// No term is empty, so an empty low or high is no bound.
func Terms(of object.Key, index, low, high string) Range {
	start := func(term string) []byte { return Row{of, object.Pair{Name: index, Value: term}}.termStart() }
	// However the name of an index ends, the first byte of that is a zero.
	all := startingWith(append(Row{Key: of}.bucketStart(), index+"\x00"...))
	if low != "" {
		all.From = start(low)
	}
	if high != "" {
		all.To = startingWith(start(high)).To
	}
	return all
}
