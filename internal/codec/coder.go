package codec

import (
	"encoding"
	"errors"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// Coded is a type on a hot path, which lists its fields instead of leaving them to reflection.
type Coded interface{ Code(*Coder) }

// A Coder either encodes or decodes the fields that it is shown, so one function
// describes both directions. It stops at its first error.
type Coder struct {
	enc *msgpack.Encoder
	dec *msgpack.Decoder
	in  *input
	// left is how many values the current array has yet to take or give.
	left int
	err  error
	// small is room for most values of Binary.
	small [72]byte
}

var errFieldCount = errors.New("a struct has not the number of fields that it declares")

// next reports whether there is a value to encode or decode. A field that an
// earlier version did not write keeps its zero value.
func (c *Coder) next() bool {
	c.left--
	return c.err == nil && c.left >= 0
}

// array opens an array, of n values if it is being encoded. It returns the
// length, and what to give to endArray.
func (c *Coder) array(n int) (length, outer int) {
	switch {
	case !c.next():
		n = 0
	case c.enc != nil:
		c.err = c.enc.EncodeArrayLen(n)
	default:
		n, c.err = c.dec.DecodeArrayLen()
	}
	outer, c.left = c.left, max(n, 0)
	return c.left, outer
}

func (c *Coder) endArray(outer int) {
	if c.enc != nil && c.left != 0 && c.err == nil {
		c.err = errFieldCount
	}
	for ; c.left > 0 && c.err == nil; c.left-- {
		c.err = c.dec.Skip() // a later version's field
	}
	c.left = outer
}

// Struct codes so many fields as an array. Fields may only ever be added at the end.
func (c *Coder) Struct(fields int, code func()) {
	_, outer := c.array(fields)
	code()
	c.endArray(outer)
}

// List codes a slice. An empty one is decoded as nil.
func List[T any](c *Coder, list *[]T, code func(*Coder, *T)) {
	n, outer := c.array(len(*list))
	if c.dec != nil && n > 0 {
		*list = make([]T, n) // check has found the values to be there
	}
	for i := 0; i < n && c.err == nil; i++ {
		code(c, &(*list)[i])
	}
	c.endArray(outer)
}

// Optional codes a pointer that may be nil.
func Optional[T any](c *Coder, p **T, code func(*Coder, *T)) {
	if c.dec != nil && c.err == nil && c.left > 0 {
		if first, err := c.dec.PeekCode(); err == nil && first != msgpcode.Nil {
			*p = new(T)
		}
	}
	switch {
	case *p != nil:
		code(c, *p)
	case !c.next():
	case c.enc != nil:
		c.err = c.enc.EncodeNil()
	default:
		c.err = c.dec.DecodeNil()
	}
}

// Int codes any integer. All 64 bits survive, whatever their sign.
func Int[T ~int | ~int64 | ~uint8 | ~uint16 | ~uint64](c *Coder, p *T) {
	switch {
	case !c.next():
	case c.enc != nil:
		c.err = c.enc.EncodeInt(int64(*p))
	default:
		var n int64
		n, c.err = c.dec.DecodeInt64()
		if *p = T(n); int64(*p) != n {
			c.err = errors.New("an integer is out of range")
		}
	}
}

// Bool codes a flag.
func (c *Coder) Bool(p *bool) {
	switch {
	case !c.next():
	case c.enc != nil:
		c.err = c.enc.EncodeBool(*p)
	default:
		*p, c.err = c.dec.DecodeBool()
	}
}

// String codes text, which need not be UTF-8.
func (c *Coder) String(p *string) {
	switch {
	case !c.next():
	case c.enc != nil:
		c.err = c.enc.EncodeString(*p)
	default:
		*p, c.err = c.dec.DecodeString()
	}
}

// Bytes codes a slice of bytes.
func (c *Coder) Bytes(p *[]byte) {
	switch {
	case !c.next():
	case c.enc != nil:
		c.err = c.enc.EncodeBytes(*p)
	default:
		var n int
		if n, c.err = c.dec.DecodeBytesLen(); c.err == nil && n >= 0 {
			*p, c.err = c.in.take(n)
		}
	}
}

// Fixed codes bytes whose number is known.
func (c *Coder) Fixed(b []byte) {
	switch {
	case !c.next():
	case c.enc != nil:
		c.err = c.enc.EncodeBytes(b)
	default:
		if n, err := c.dec.DecodeBytesLen(); err != nil || n != len(b) {
			c.err = errors.New("a field of fixed size has another")
		} else {
			c.err = c.dec.ReadFull(b)
		}
	}
}

// A Binary has an encoding of its own.
type Binary interface {
	encoding.BinaryAppender
	encoding.BinaryUnmarshaler
}

// Binary codes a value by its own encoding.
func (c *Coder) Binary(v Binary) {
	var b []byte
	if c.enc != nil && c.err == nil {
		b, c.err = v.AppendBinary(c.small[:0])
	}
	if c.Bytes(&b); c.dec != nil && c.err == nil && b != nil {
		c.err = v.UnmarshalBinary(b)
	}
}
