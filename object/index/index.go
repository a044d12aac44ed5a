// Package index orders the rows that listings and secondary indexes are made of.
//
// A row's position is its type, bucket, index, term and key name, encoded so that
// comparing bytes compares those in turn. Every key that holds a value has one row
// whose index and term are empty, for listings. Stored data depends on all this.
package index

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"strconv"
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

func (r Row) indexStart() []byte { return appendOrdered(r.bucketStart(), r.Term.Name) }

func (r Row) termStart() []byte {
	if !numeric(r.Term.Name) {
		return appendOrdered(r.indexStart(), r.Term.Value)
	}
	n, _ := strconv.ParseInt(r.Term.Value, 10, 64) // object.Content vouches for it
	return binary.BigEndian.AppendUint64(r.indexStart(), uint64(n)^signBit)
}

const (
	signBit = 1 << 63
	// A string ends in terminator, which sorts before any byte of a longer one.
	terminator  = "\x00\x01"
	escapedZero = "\x00\xff"
)

func numeric(index string) bool { return strings.HasSuffix(index, "_int") }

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
	r.Term.Name, rest, _ = cutOrdered(r.Key.Name)
	if !numeric(r.Term.Name) {
		r.Term.Value, r.Key.Name, ok = cutOrdered(rest)
	} else if len(rest) >= 8 {
		ok = true
		r.Term.Value, r.Key.Name = strconv.FormatInt(int64(binary.BigEndian.Uint64([]byte(rest[:8]))^signBit), 10), rest[8:]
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
func Terms(of object.Key, index, low, high string) Range {
	start := func(term string) []byte { return Row{of, object.Pair{Name: index, Value: term}}.termStart() }
	return Range{start(low), startingWith(start(high)).To}
}
