// Package codec is msgpack for bytes that cannot be trusted.
//
// Structs are encoded as maps, or if they are Coded as arrays. Either way a later
// version may add fields, and an earlier one skips them. Their encoding is not
// stable enough to hash.
package codec

import (
	"bytes"
	"fmt"
	"slices"
	"sync"

	"github.com/vmihailenco/msgpack/v5"
)

// maxSpare bounds the buffer that a Coder keeps between uses.
const maxSpare = 64 << 10

var coders = sync.Pool{New: func() any { return new(Coder) }}

// run codes v, starting with the given bytes, and returns what they have become.
func (c *Coder) run(v Coded, b []byte, decoding bool) ([]byte, error) {
	c.b, c.decoding, c.left, c.err = b, decoding, 1, nil
	v.Code(c)
	b, c.b = c.b, nil
	return b, c.err
}

// Append appends the encoding of v to dst. Only a type that msgpack cannot
// represent fails to encode, which is a programming error, so it panics.
func Append[T any](dst []byte, v T) []byte {
	var err error
	if coded, ok := any(v).(Coded); ok {
		c := coders.Get().(*Coder)
		defer coders.Put(c)
		dst, err = c.run(coded, dst, false)
	} else {
		out := bytes.NewBuffer(dst)
		enc := msgpack.NewEncoder(out)
		enc.UseCompactInts(true)
		err = enc.Encode(v)
		dst = out.Bytes()
	}
	if err != nil {
		panic(fmt.Sprintf("cannot encode %T: %v", v, err))
	}
	return dst
}

// minPart is the size from which AppendParts does not copy a slice of bytes.
const minPart = 16 << 10

// AppendParts is Append for an encoding that is sent in parts: first, then all of rest.
// The large slices of bytes in v become parts themselves, so they must not change afterwards.
func AppendParts(dst []byte, v Coded) (first []byte, rest [][]byte) {
	c := Coder{splitting: true}
	last, err := c.run(v, dst, false)
	if err != nil {
		panic(fmt.Sprintf("cannot encode %T: %v", v, err))
	}
	c.parts = append(c.parts, last)
	return c.parts[0], c.parts[1:]
}

// WithEncoding shows use the encoding of v, of about so many bytes, which it must not keep.
func WithEncoding(v Coded, size int, use func([]byte)) {
	c := coders.Get().(*Coder)
	defer coders.Put(c)
	encoded, err := c.run(v, slices.Grow(c.spare[:0], size), false)
	if err != nil {
		panic(fmt.Sprintf("cannot encode %T: %v", v, err))
	}
	use(encoded)
	if cap(encoded) <= maxSpare {
		c.spare = encoded
	}
}

// Decode fills the zero value that into points at from data, which must hold
// exactly one encoded value. The slices of bytes in a Coded value are parts of data.
func Decode[T any](data []byte, into T) error {
	coded, ok := any(into).(Coded)
	if !ok {
		if err := check(data); err != nil {
			return err
		}
		return msgpack.Unmarshal(data, into)
	}
	c := coders.Get().(*Coder)
	defer coders.Put(c)
	rest, err := c.run(coded, data, true)
	if err == nil && len(rest) > 0 {
		return errTrailing
	}
	return err
}
