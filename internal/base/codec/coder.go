package codec

import (
	"encoding"
	"errors"
	"slices"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// Coded is a type on a hot path, which lists its fields instead of leaving them to reflection.
type Coded interface{ Code(*Coder) }

// A Coder either encodes or decodes the fields that it is shown, so one function
// describes both directions. It stops at its first error.
type Coder struct {
	// b is what has been encoded, or what is left to decode.
	b        []byte
	decoding bool
	// left is how many values the current array has yet to take or give.
	left int
	err  error

	// If splitting, parts holds what has been encoded before b: see AppendParts.
	splitting bool
	parts     [][]byte

	spare []byte   // for WithEncoding
	small [72]byte // room for most values of Binary
}

// trustedLength is how many elements a list may claim room for before they are decoded.
const trustedLength = 256

var (
	errFieldCount = errors.New("a struct has not the number of fields that it declares")
	errType       = errors.New("a field has another type or size than it should")
	errRange      = errors.New("an integer is out of range")
)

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
	case c.decoding:
		n = c.readArray()
	default:
		c.b = appendArray(c.b, n)
	}
	outer, c.left = c.left, n
	return n, outer
}

func (c *Coder) endArray(outer int) {
	if !c.decoding && c.left != 0 && c.err == nil {
		c.err = errFieldCount
	}
	for ; c.left > 0 && c.err == nil; c.left-- {
		c.b, c.err = skip(c.b, maxDepth) // a later version's field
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
	if c.decoding && n > 0 {
		*list = make([]T, 0, min(n, trustedLength))
	}
	for i := 0; i < n && c.err == nil; i++ {
		if c.decoding {
			*list = slices.Grow(*list, 1)[:i+1]
		}
		code(c, &(*list)[i])
	}
	c.endArray(outer)
}

// Optional codes a pointer that may be nil.
func Optional[T any](c *Coder, p **T, code func(*Coder, *T)) {
	if c.decoding && c.left > 0 && len(c.b) > 0 && c.b[0] != msgpcode.Nil {
		*p = new(T)
	}
	switch {
	case *p != nil:
		code(c, *p)
	case !c.next():
	case c.decoding:
		c.readHead()
	default:
		c.b = append(c.b, msgpcode.Nil)
	}
}

// Int codes any integer. All 64 bits survive, whatever their sign.
func Int[T ~int | ~int64 | ~uint8 | ~uint16 | ~uint64](c *Coder, p *T) {
	switch {
	case !c.next():
	case c.decoding:
		n := c.readInt()
		*p = T(n)
		if int64(*p) != n {
			c.err = errRange
		}
	default:
		c.b = appendInt(c.b, int64(*p))
	}
}

// Bool codes a flag.
func (c *Coder) Bool(p *bool) {
	switch {
	case !c.next():
	case c.decoding:
		code, _ := c.readHead()
		c.Expect(code == msgpcode.True || code == msgpcode.False)
		*p = code == msgpcode.True
	case *p:
		c.b = append(c.b, msgpcode.True)
	default:
		c.b = append(c.b, msgpcode.False)
	}
}

// String codes text, which need not be UTF-8.
func (c *Coder) String(p *string) {
	switch {
	case !c.next():
	case c.decoding:
		*p = string(c.readBytes())
	default:
		c.b = appendString(c.b, *p)
	}
}

// Bytes codes a slice of bytes.
func (c *Coder) Bytes(p *[]byte) {
	switch {
	case !c.next():
	case c.decoding:
		*p = c.readBytes()
	case c.splitting && len(*p) >= minPart:
		c.b = appendSized(c.b, msgpcode.Bin16, len(*p))
		c.parts, c.b = append(c.parts, c.b, *p), c.b[len(c.b):]
	default:
		c.b = appendBytes(c.b, *p)
	}
}

// Fixed codes bytes whose number is known.
func (c *Coder) Fixed(b []byte) {
	switch {
	case !c.next():
	case c.decoding:
		found := c.readBytes()
		c.Expect(len(found) == len(b))
		copy(b, found)
	default:
		c.b = appendBytes(c.b, b)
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
	if !c.decoding && c.err == nil {
		b, c.err = v.AppendBinary(c.small[:0])
	}
	c.Bytes(&b)
	if c.decoding && c.err == nil && b != nil {
		c.err = v.UnmarshalBinary(b)
	}
}
