// Package pbclient is one connection to a node's Protocol Buffers API, for tests.
package pbclient

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"math"
	"net"

	"google.golang.org/protobuf/proto"

	"github.com/kvd/kvd/pbapi/riakpb"
)

// A Conn carries one request at a time. A message is nil if its code has none.
type Conn struct {
	net.Conn
	reader *bufio.Reader
}

// Over speaks on a socket.
func Over(socket net.Conn) *Conn { return &Conn{socket, bufio.NewReader(socket)} }

// An Error is an error frame.
type Error struct{ *riakpb.ErrorResponse }

func (e Error) Error() string { return string(e.Message) }

// Send writes one frame.
func (c *Conn) Send(code riakpb.Code, request proto.Message) error {
	frame, err := riakpb.AppendFrame(nil, code, request)
	if err == nil {
		_, err = c.Write(frame)
	}
	return err
}

// Receive reads one frame, which must be an Error or have the wanted code.
func (c *Conn) Receive(want riakpb.Code, response proto.Message) error {
	code, encoded, err := riakpb.ReadFrame(c.reader, math.MaxInt32)
	switch {
	case err != nil:
		return err
	case code == riakpb.CodeError:
		failure := Error{new(riakpb.ErrorResponse)}
		if err := proto.Unmarshal(encoded, failure.ErrorResponse); err != nil {
			return err
		}
		return failure
	case code != want || response == nil && len(encoded) > 0:
		return fmt.Errorf("got the code %d and %d bytes, want the code %d", code, len(encoded), want)
	case response == nil:
		return nil
	}
	return proto.Unmarshal(encoded, response)
}

// Call sends a request, and receives the first frame of its answer.
func (c *Conn) Call(code riakpb.Code, request, response proto.Message) error {
	if err := c.Send(code, request); err != nil {
		return err
	}
	switch code {
	case riakpb.CodeGetTypeRequest:
		return c.Receive(riakpb.CodePropsResponse, response)
	case riakpb.CodeSetTypeRequest:
		return c.Receive(riakpb.CodeSetPropsResponse, response)
	case riakpb.CodeStartTLS:
		return c.Receive(code, response)
	}
	return c.Receive(code+1, response)
}

// AskForAdditions has responses carry kvd's own fields.
func (c *Conn) AskForAdditions() error {
	return c.Call(riakpb.CodeSetClientIDRequest, &riakpb.ClientID{Id: []byte("test"), Additions: new(true)}, nil)
}

// StartTLS encrypts all that follows.
func (c *Conn) StartTLS(config *tls.Config) error {
	if err := c.Call(riakpb.CodeStartTLS, nil, nil); err != nil {
		return err
	}
	secured := tls.Client(c.Conn, config)
	*c = *Over(secured)
	return secured.Handshake()
}

// LogIn shows a token's secret.
func (c *Conn) LogIn(secret string) error {
	return c.Call(riakpb.CodeAuthRequest, &riakpb.AuthRequest{User: []byte("anyone"), Password: []byte(secret)}, nil)
}
