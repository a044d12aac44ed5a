package main

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/kvd/kvd/pbapi/riakpb"
)

// The numbers of the fields in riak.proto that pbStore uses.
const (
	fieldBucket, fieldKey, fieldR, fieldPutContent protowire.Number = 1, 2, 3, 4
	fieldValue, fieldContentType                   protowire.Number = 1, 2
	fieldGotContent                                protowire.Number = 1
)

// pbBufferBytes is also the largest answer that a pbStore can read.
const pbBufferBytes = 16 << 10

// A pbStore is a load.Store for single keys over Protocol Buffers. As in Riak's clients, each
// request has a connection to itself. It encodes by hand, to leave the processor to the nodes.
type pbStore struct {
	conns []*pbConn
	// r is the quorum of gets, or 0 for the bucket's.
	r uint64
}

type pbConn struct {
	socket         net.Conn
	in             *bufio.Reader
	frame, content []byte
}

// dialPB returns a store that must be closed, even after an error.
func dialPB(addresses []string, clients int) (s pbStore, err error) {
	for i := range clients {
		socket, err := net.Dial("tcp", addresses[i%len(addresses)])
		if err != nil {
			return s, err
		}
		s.conns = append(s.conns, &pbConn{socket: socket, in: bufio.NewReaderSize(socket, pbBufferBytes)})
	}
	return s, nil
}

func (s pbStore) close() {
	for _, c := range s.conns {
		_ = c.socket.Close()
	}
}

func (s pbStore) Get(_ context.Context, client int, keys []string) error {
	c := s.conns[client]
	c.begin(riakpb.CodeGetRequest, keys[0])
	if s.r > 0 {
		c.frame = protowire.AppendVarint(protowire.AppendTag(c.frame, fieldR, protowire.VarintType), s.r)
	}
	answer, err := c.exchange(riakpb.CodeGetResponse)
	for err == nil {
		number, _, length := protowire.ConsumeField(answer)
		switch {
		case length < 0:
			return errors.New("not found")
		case number == fieldGotContent:
			return nil
		}
		answer = answer[length:]
	}
	return err
}

func (s pbStore) Put(_ context.Context, client int, keys []string, values [][]byte) error {
	c := s.conns[client]
	c.begin(riakpb.CodePutRequest, keys[0])
	c.content = appendField(appendField(c.content[:0], fieldValue, values[0]), fieldContentType, "application/octet-stream")
	c.frame = appendField(c.frame, fieldPutContent, c.content)
	_, err := c.exchange(riakpb.CodePutResponse)
	return err
}

func appendField[T string | []byte](b []byte, number protowire.Number, value T) []byte {
	return append(protowire.AppendVarint(protowire.AppendTag(b, number, protowire.BytesType), uint64(len(value))), value...)
}

func (c *pbConn) begin(code riakpb.Code, key string) {
	c.frame = riakpb.AppendHeader(c.frame[:0], riakpb.Header{Code: code})
	c.frame = appendField(appendField(c.frame, fieldBucket, bucket), fieldKey, key)
}

// exchange sends the frame, and returns an answer that is valid until the next call.
func (c *pbConn) exchange(wanted riakpb.Code) ([]byte, error) {
	binary.BigEndian.PutUint32(c.frame, uint32(len(c.frame)-4))
	code, answer, err := c.roundTrip()
	switch {
	case err != nil:
		_ = c.socket.Close() // a late answer must not pass for the next
		return nil, err
	case code == wanted:
		return answer, nil
	}
	var refusal riakpb.ErrorResponse
	err = proto.Unmarshal(answer, &refusal)
	return nil, errors.Join(fmt.Errorf("code %d: %s", code, refusal.Message), err)
}

func (c *pbConn) roundTrip() (riakpb.Code, []byte, error) {
	_ = c.socket.SetDeadline(time.Now().Add(patience))
	if _, err := c.socket.Write(c.frame); err != nil {
		return 0, nil, err
	}
	header, err := riakpb.ReadHeader(c.in)
	if err != nil {
		return 0, nil, err
	}
	answer, err := c.in.Peek(int(header.Size))
	_, _ = c.in.Discard(len(answer)) // they are in the buffer
	return header.Code, answer, err
}
