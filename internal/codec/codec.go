// Package codec is msgpack for bytes that cannot be trusted.
//
// Structs are encoded as maps, or if they are Coded as arrays. Either way a later
// version may add fields, and an earlier one skips them. Their encoding is not
// stable enough to hash.
package codec

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/vmihailenco/msgpack/v5"
)

// A workspace is all that one call would otherwise allocate.
type workspace struct {
	out   output
	in    input
	spare []byte
	enc   *msgpack.Encoder
	dec   *msgpack.Decoder
	coder Coder
}

// maxSpare bounds the buffer that a workspace keeps.
const maxSpare = 64 << 10

type output []byte

func (o *output) Write(b []byte) (int, error) {
	*o = append(*o, b...)
	return len(b), nil
}

func (o *output) WriteByte(b byte) error {
	*o = append(*o, b)
	return nil
}

type input struct {
	bytes.Reader
	data []byte
}

// take passes over n bytes, which check has found to be there, and returns them.
func (in *input) take(n int) ([]byte, error) {
	end, err := in.Seek(int64(n), io.SeekCurrent)
	return in.data[int(end)-n : end : end], err
}

var workspaces = sync.Pool{New: func() any {
	w := &workspace{}
	w.enc, w.dec = msgpack.NewEncoder(&w.out), msgpack.NewDecoder(&w.in)
	w.enc.UseCompactInts(true)
	return w
}}

func (w *workspace) release() {
	w.out, w.in = nil, input{}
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
	return encode(w, dst, v)
}

// Lend shows use the encoding of v, of about so many bytes, which it must not keep.
func Lend[T any](v T, size int, use func([]byte)) {
	w := workspaces.Get().(*workspace)
	defer w.release()
	encoded := encode(w, slices.Grow(w.spare[:0], size), v)
	if use(encoded); cap(encoded) <= maxSpare {
		w.spare = encoded
	}
}

func encode[T any](w *workspace, dst []byte, v T) []byte {
	w.out = dst
	var err error
	if coded, ok := any(v).(Coded); ok {
		err = w.code(coded, Coder{enc: w.enc, left: 1})
	} else {
		err = w.enc.Encode(v)
	}
	if err != nil {
		panic(fmt.Sprintf("cannot encode %T: %v", v, err))
	}
	return w.out
}

// Decode fills the zero value that into points at from data, which must hold
// exactly one encoded value. The slices of bytes in a Coded value are parts of data.
func Decode[T any](data []byte, into T) error {
	if err := check(data); err != nil {
		return err
	}
	w := workspaces.Get().(*workspace)
	defer w.release()
	w.in.data = data
	w.in.Reset(data)
	if coded, ok := any(into).(Coded); ok {
		return w.code(coded, Coder{dec: w.dec, in: &w.in, left: 1})
	}
	return w.dec.Decode(into)
}
