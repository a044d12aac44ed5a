// Package codec is msgpack for bytes that cannot be trusted.
//
// Structs are encoded as maps, or if they are Coded as arrays. Either way a later
// version may add fields, and an earlier one skips them. Their encoding is not
// stable enough to hash.
package codec

import (
	"bytes"
	"fmt"
	"sync"

	"github.com/vmihailenco/msgpack/v5"
)

// A workspace is all that one call would otherwise allocate.
type workspace struct {
	out   bytes.Buffer
	in    bytes.Reader
	enc   *msgpack.Encoder
	dec   *msgpack.Decoder
	coder Coder
}

var workspaces = sync.Pool{New: func() any {
	w := &workspace{}
	w.enc, w.dec = msgpack.NewEncoder(&w.out), msgpack.NewDecoder(&w.in)
	w.enc.UseCompactInts(true)
	return w
}}

func (w *workspace) release() {
	w.out, w.in = bytes.Buffer{}, bytes.Reader{}
	workspaces.Put(w)
}

func (w *workspace) code(v Coded, c Coder) error {
	w.coder = c
	v.Code(&w.coder)
	return w.coder.err
}

// Append appends the encoding of v to dst. Only a type that msgpack cannot
// represent fails to encode, which is a programming error, so it panics.
func Append[T any](dst []byte, v T) []byte {
	w := workspaces.Get().(*workspace)
	defer w.release()
	w.out = *bytes.NewBuffer(dst)
	var err error
	if coded, ok := any(v).(Coded); ok {
		err = w.code(coded, Coder{enc: w.enc, left: 1})
	} else {
		err = w.enc.Encode(v)
	}
	if err != nil {
		panic(fmt.Sprintf("cannot encode %T: %v", v, err))
	}
	return w.out.Bytes()
}

// Decode fills the zero value that into points at from data, which must hold
// exactly one encoded value. The result shares no memory with data.
func Decode[T any](data []byte, into T) error {
	if err := check(data); err != nil {
		return err
	}
	w := workspaces.Get().(*workspace)
	defer w.release()
	w.in.Reset(data)
	if coded, ok := any(into).(Coded); ok {
		return w.code(coded, Coder{dec: w.dec, left: 1})
	}
	return w.dec.Decode(into)
}
