package pbapi

import (
	"google.golang.org/protobuf/proto"

	"github.com/kvd/kvd/pbapi/riakpb"
)

// send puts a frame in the connection's buffer. The message is nil if the code has none.
func (c *conn) send(code riakpb.Code, message proto.Message) error {
	_ = c.socket.SetWriteDeadline(c.transferDeadline())
	return riakpb.WriteFrame(c.out, code, message)
}

// sendPieces is send for a message that is encoded already, in pieces so that they need not be copied together.
func (c *conn) sendPieces(code riakpb.Code, pieces [][]byte) error {
	header := riakpb.Header{Code: code}
	for _, piece := range pieces {
		header.Size += int64(len(piece))
	}
	_ = c.socket.SetWriteDeadline(c.transferDeadline())
	_, err := c.out.Write(riakpb.AppendHeader(c.out.AvailableBuffer(), header))
	for _, piece := range pieces {
		_, err = c.out.Write(piece) // the buffer keeps its first error
	}
	return err
}
