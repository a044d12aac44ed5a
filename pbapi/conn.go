package pbapi

import (
	"bufio"
	"context"
	"errors"
	"net"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/kvd/kvd/internal/service"
	"github.com/kvd/kvd/pbapi/riakpb"
)

// A conn is one client's connection. Except for idle and accepted, and for in during a watch, only its own goroutine uses it.
type conn struct {
	*Server
	// socket is the accepted connection, or TLS over it.
	accepted, socket net.Conn
	in               *bufio.Reader
	out              *bufio.Writer
	// idle is true between requests. Whoever turns it false decides what becomes
	// of the connection: its goroutine serves a request, and a stopping server closes it.
	idle atomic.Bool
	// finished says that no request may follow the present one.
	finished bool

	login
	clientID []byte
	// additions says that the client has asked for kvd's own fields in responses. Others may fail on them.
	additions bool

	// The rest belongs to the present request, of whose message so many bytes are unread.
	unread  int64
	caller  service.Caller
	request *service.Request // nil unless it has been admitted
	watch   *watch           // nil unless it has called whileConnected
}

func newConn(s *Server, socket net.Conn) *conn {
	return &conn{
		Server: s, accepted: socket, socket: socket, clientID: make([]byte, 4),
		in: bufio.NewReaderSize(socket, bufferBytes), out: bufio.NewWriterSize(socket, bufferBytes),
	}
}

func (c *conn) serve() {
	c.conns.Add(1)
	defer c.close()
	defer context.AfterFunc(c.running, func() { _ = c.accepted.Close() })()
	defer context.AfterFunc(c.accepting, c.closeIfIdle)()
	c.beginLogin()
	for began := time.Now(); !c.finished && c.awaitRequest(); {
		c.answer()
		// While others wait for a place, busy connections take turns.
		c.finished = c.finished || c.cfg.Conns.Crowded() && time.Since(began) >= shortestTurn
	}
}

// close confines a panic to its connection, as net/http does. Otherwise
// a client that repeats its request could end every node in turn.
func (c *conn) close() {
	if cause := recover(); cause != nil {
		c.cfg.Log.Error("panic while serving a Protocol Buffers request", "cause", cause, "stack", string(debug.Stack()))
	}
	_ = c.socket.Close()
	c.cfg.Conns.Release(c.accepted)
	c.conns.Add(-1)
}

func (c *conn) closeIfIdle() {
	if c.idle.CompareAndSwap(true, false) {
		_ = c.accepted.Close()
	}
}

// awaitRequest reports whether a request has begun to arrive. A client that has logged
// in may be silent for any time, since Riak's clients keep their connections in pools.
func (c *conn) awaitRequest() bool {
	c.idle.Store(true)
	if c.accepting.Err() != nil {
		return false
	}
	c.cfg.Conns.SetIdle(c.accepted, true)
	_ = c.socket.SetReadDeadline(c.loginBy)
	if _, err := c.in.Peek(1); err != nil {
		return false
	}
	// A stranger may always be shed, so that strangers cannot shut clients out.
	if !c.cfg.Conns.SetIdle(c.accepted, !c.loginBy.IsZero()) {
		return false // it has just been shed, so the client could get no answer, and would repeat the request
	}
	_ = c.socket.SetReadDeadline(c.transferDeadline())
	return c.idle.CompareAndSwap(true, false)
}

// answer serves one request. A refusal goes out before the rest of the request is skipped.
func (c *conn) answer() {
	if err := c.dispatch(); err != nil {
		c.fail(err)
	} else {
		c.served.Add(1)
	}
	if c.out.Flush() != nil {
		c.finished = true
	}
	if !c.finished && c.unread > 0 {
		_, err := c.in.Discard(int(c.unread))
		c.finished = err != nil
	}
}

func (c *conn) dispatch() error {
	header, err := riakpb.ReadHeader(c.in)
	if errors.Is(err, riakpb.ErrNoCode) {
		return c.hangUp("%v", err)
	} else if err != nil {
		return c.brokeOff(err)
	}
	c.unread = header.Size
	if header.Size > maxSkippedBytes {
		return c.hangUp("a frame claims %d bytes; this port speaks Riak's Protocol Buffers, and neither HTTP nor TLS without STARTTLS", header.Size)
	}
	switch header.Code {
	case riakpb.CodeStartTLS:
		return c.startTLS()
	case riakpb.CodeAuthRequest:
		return c.logIn()
	}
	if err := c.authenticate(); err != nil {
		return err
	}
	route := &routes[header.Code]
	if route.handle == nil {
		return unsupported(header.Code)
	}
	if err := route.checkSize(header.Size, c.cfg.Service); err != nil {
		return err
	}
	return route.namePermission(c.run(route))
}

// run admits a request before its message is read, so that the service counts the memory that this takes.
func (c *conn) run(route *route) (err error) {
	c.request, err = c.cfg.Service.Admit(c.running, c.caller, service.Data)
	if err != nil {
		return err
	}
	defer func() {
		c.endWatch()
		c.request.Release()
		c.request = nil
	}()
	return route.handle(c)
}

// transferDeadline is when a frame that starts now must have been received, or sent.
func (c *conn) transferDeadline() time.Time {
	if !c.loginBy.IsZero() {
		return c.loginBy
	}
	return time.Now().Add(maxTransferTime)
}
