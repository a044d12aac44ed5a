// Package codec is msgpack for bytes that cannot be trusted.
//
// Structs are encoded as maps, so a later version may add fields and an earlier
// one skips them. Their encoding is not stable enough to hash.
package codec

import (
	"bytes"
	"fmt"

	"github.com/vmihailenco/msgpack/v5"
)

// Append appends the encoding of v to dst. Only a type that msgpack cannot
// represent fails to encode, which is a programming error, so it panics.
func Append[T any](dst []byte, v T) []byte {
	buf := bytes.NewBuffer(dst)
	enc := msgpack.GetEncoder()
	defer msgpack.PutEncoder(enc)
	enc.Reset(buf)
	enc.UseCompactInts(true)
	if err := enc.Encode(v); err != nil {
		panic(fmt.Sprintf("cannot encode %T: %v", v, err))
	}
	return buf.Bytes()
}

// Decode fills the value that into points at from data, which must hold exactly
// one encoded value. The result shares no memory with data.
func Decode[T any](data []byte, into T) error {
	if err := check(data); err != nil {
		return err
	}
	return msgpack.Unmarshal(data, into)
}
