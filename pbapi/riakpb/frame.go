// Package riakpb holds the messages of Riak's Protocol Buffers API, and reads and writes
// their frames. It serves both ends of a connection, and links nothing else of kvd.
//
// A frame is a length of four bytes, big-endian, then a Code, then a message. The length
// counts the code. Requests have no IDs, and are answered in order.
//
// After a change to riak.proto, go generate rewrites riak.pb.go. That needs protoc.
package riakpb

//go:generate sh -c "protoc --plugin=protoc-gen-go=$(go tool -modfile=../../tools/go.mod -n protoc-gen-go) -I ../.. --go_out=../.. --go_opt=paths=source_relative pbapi/riakpb/riak.proto"

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"

	"google.golang.org/protobuf/proto"
)

const lengthBytes = 4

// ErrNoCode is the error for a frame whose length is zero.
var ErrNoCode = errors.New("a frame has the length 0, which leaves no room for its code")

// A Header is the start of a frame.
type Header struct {
	Code Code
	// Size is the bytes of the message that follows.
	Size int64
}

// ReadHeader reads as far as a frame's message. The error is io.EOF only between frames.
func ReadHeader(r *bufio.Reader) (Header, error) {
	b, err := r.Peek(lengthBytes)
	if len(b) == 0 {
		return Header{}, err
	}
	if err != nil {
		return Header{}, withinFrame(err)
	}
	length := binary.BigEndian.Uint32(b)
	if length == 0 {
		return Header{}, ErrNoCode
	}
	_, _ = r.Discard(lengthBytes) // they are in the buffer
	code, err := r.ReadByte()
	return Header{Code: Code(code), Size: int64(length) - 1}, withinFrame(err)
}

// ReadFrame returns the next frame's code and its encoded message, which may have at most limit bytes.
// After an error the connection is of no further use.
func ReadFrame(r *bufio.Reader, limit int64) (Code, []byte, error) {
	h, err := ReadHeader(r)
	if err != nil {
		return 0, nil, err
	}
	if h.Size > limit {
		return 0, nil, fmt.Errorf("a frame has %d bytes; the limit is %d", h.Size, limit)
	}
	message := make([]byte, h.Size)
	_, err = io.ReadFull(r, message)
	return h.Code, message, withinFrame(err)
}

func withinFrame(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// AppendHeader appends the start of a frame, whose size must fit its length.
func AppendHeader(b []byte, h Header) []byte {
	return append(binary.BigEndian.AppendUint32(b, uint32(h.Size+1)), byte(h.Code))
}

// AppendFrame appends a whole frame. The message is nil if the code has none.
func AppendFrame(b []byte, code Code, message proto.Message) ([]byte, error) {
	size := int64(proto.Size(message))
	if size >= math.MaxUint32 {
		return b, fmt.Errorf("a message of %d bytes does not fit a frame", size)
	}
	return proto.MarshalOptions{UseCachedSize: true}.MarshalAppend(AppendHeader(b, Header{code, size}), message)
}

// WriteFrame is AppendFrame for a writer, which it does not flush.
func WriteFrame(w *bufio.Writer, code Code, message proto.Message) error {
	frame, err := AppendFrame(w.AvailableBuffer(), code, message)
	if err == nil {
		_, err = w.Write(frame)
	}
	return err
}
