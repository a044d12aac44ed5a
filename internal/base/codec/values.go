package codec

import (
	"encoding/binary"
	"math"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// These read and write a Coder's values in place. The library's own calls go
// through a stream, a byte at a time, and copy each value.

// appendSized appends the code for 2 bytes and n, or else the next code, which is for 4.
func appendSized(b []byte, code16 byte, n int) []byte {
	if n <= math.MaxUint16 {
		return binary.BigEndian.AppendUint16(append(b, code16), uint16(n))
	}
	return binary.BigEndian.AppendUint32(append(b, code16+1), uint32(n))
}

func appendArray(b []byte, n int) []byte {
	if n <= int(msgpcode.FixedArrayMask) {
		return append(b, msgpcode.FixedArrayLow|byte(n))
	}
	return appendSized(b, msgpcode.Array16, n)
}

func appendString(b []byte, s string) []byte {
	if len(s) <= int(msgpcode.FixedStrMask) {
		return append(append(b, msgpcode.FixedStrLow|byte(len(s))), s...)
	}
	return append(appendSized(b, msgpcode.Str16, len(s)), s...)
}

func appendBytes(b, value []byte) []byte {
	switch {
	case value == nil:
		return append(b, msgpcode.Nil)
	case len(value) <= math.MaxUint8:
		return append(append(b, msgpcode.Bin8, byte(len(value))), value...)
	}
	return append(appendSized(b, msgpcode.Bin16, len(value)), value...)
}

func appendInt(b []byte, n int64) []byte {
	switch {
	case n < 0 || n > math.MaxInt32:
		return binary.BigEndian.AppendUint64(append(b, msgpcode.Int64), uint64(n))
	case n <= int64(msgpcode.PosFixedNumHigh):
		return append(b, byte(n))
	}
	return appendSized(b, msgpcode.Uint16, int(n))
}

// Expect stops the coder with an error unless a field is as it should be.
func (c *Coder) Expect(ok bool) {
	if !ok && c.err == nil {
		c.err = errType
	}
}

// readHead passes over a value's code and length. The length is 0 after an error.
func (c *Coder) readHead() (code byte, length int) {
	s, rest, err := cutShape(c.b)
	if err != nil {
		c.err = err
		return msgpcode.Nil, 0
	}
	code, c.b = c.b[0], rest
	return code, int(s.length)
}

func (c *Coder) take(n int) (taken []byte) {
	taken, c.b = c.b[:n:n], c.b[n:]
	return taken
}

func (c *Coder) readArray() int {
	code, n := c.readHead()
	c.Expect(msgpcode.IsFixedArray(code) || code == msgpcode.Array16 || code == msgpcode.Array32)
	if c.err != nil {
		return 0
	}
	return n
}

func (c *Coder) readBytes() []byte {
	code, n := c.readHead()
	if code == msgpcode.Nil {
		return nil
	}
	c.Expect(msgpcode.IsString(code) || msgpcode.IsBin(code))
	return c.take(n)
}

func (c *Coder) readInt() int64 {
	code, size := c.readHead()
	if msgpcode.IsFixedNum(code) {
		return int64(int8(code))
	}
	c.Expect(code >= msgpcode.Uint8 && code <= msgpcode.Int64)
	if c.err != nil {
		return 0
	}
	var n int64
	for i, b := range c.take(size) {
		n = n<<8 | int64(b)
		if i == 0 && code >= msgpcode.Int8 {
			n = int64(int8(b))
		}
	}
	return n
}
