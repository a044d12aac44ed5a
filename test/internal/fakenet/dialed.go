package fakenet

import (
	"bytes"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/kvd/kvd/internal/cluster/transport"
)

// deliverTimeout is how long Deliver waits for a receiver that does not read.
const deliverTimeout = 5 * time.Second

// Frame is a frame on its way from one host to another.
type Frame struct {
	From, To string
	Lane     transport.Lane
	Data     []byte

	conn *dialedConn
}

// Hello returns what the sender said when it made the frame's connection.
func (f Frame) Hello() transport.Hello { return *f.conn.lane.Load() }

// Deliver sends Data on to the receiver, past all interceptors. It may be
// called at any time, from any goroutine, and more than once. The frame arrives
// even if its sender has died, provided that the route is not cut now and the
// receiver is up at the same address.
func (f Frame) Deliver() {
	c := f.conn
	if c.host.faults.isCut(c.route) {
		return
	}
	data := transport.AppendFrame(nil, f.Data)
	deadline := time.Now().Add(deliverTimeout)
	if c.forward(data, deadline) == nil {
		return
	}

	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	conn, err := c.host.faults.inner.Dial(ctx, c.addr)
	if err != nil {
		return
	}
	defer func() { _ = conn.Close() }()
	hello := *c.lane.Load()
	hello.Addr = "" // the sender may have moved since
	if conn.SetDeadline(deadline) == nil && hello.Introduce(conn, c.addr) == nil {
		_, _ = conn.Write(data)
	}
}

// dialedConn applies the faults of both directions, since only the dialer's end
// knows both names. It treats a lane as frames, and anything else as a stream.
type dialedConn struct {
	hostConn
	route route
	addr  string

	lane          atomic.Pointer[transport.Hello] // nil for a stream
	writeDeadline atomic.Pointer[time.Time]
	turn          chan struct{} // held to write whole frames; a mutex would stop a fake clock
	begun         atomic.Bool
	partial       []byte // the start of a frame; a lane has one writer

	lostOut, lostIn bool // guarded by the lock of Faults
}

func (c *dialedConn) Read(into []byte) (int, error) {
	for {
		n, err := c.Conn.Read(into)
		if n == 0 || c.lane.Load() != nil || !c.host.faults.loses(c, route{c.route.to, c.route.from}, &c.lostIn) {
			return n, err
		}
	}
}

func (c *dialedConn) Write(data []byte) (int, error) {
	if c.host.dead() {
		return 0, c.host.errKilled()
	}
	if hello := c.lane.Load(); hello != nil {
		return c.writeFrames(hello.Lane, data)
	}
	first := !c.begun.Swap(true)
	if c.host.faults.loses(c, c.route, &c.lostOut) {
		return len(data), nil
	}
	if first { // the transport writes its whole opening at once
		if hello, err := transport.ReadHello(bytes.NewReader(data)); err == nil && hello.CarriesFrames() {
			c.lane.Store(&hello)
		}
	}
	return c.Conn.Write(data)
}

func (c *dialedConn) writeFrames(lane transport.Lane, data []byte) (int, error) {
	faults := c.host.faults
	c.partial = append(c.partial, data...)
	for {
		frame, rest, ok := transport.CutFrame(c.partial)
		if !ok {
			break
		}
		whole := c.partial[:len(c.partial)-len(rest)]
		c.partial = rest
		if faults.isCut(c.route) ||
			lane != transport.Gossip && faults.intercepted(Frame{c.route.from, c.route.to, lane, frame, c}) {
			continue
		}
		var deadline time.Time
		if at := c.writeDeadline.Load(); at != nil {
			deadline = *at
		}
		if err := c.forward(whole, deadline); err != nil {
			return 0, err
		}
	}
	if len(c.partial) == 0 {
		c.partial = nil
	}
	return len(data), nil
}

// forward writes one encoded frame. Nothing may follow part of a frame, so a
// failure closes the connection.
func (c *dialedConn) forward(encoded []byte, deadline time.Time) error {
	c.turn <- struct{}{}
	defer func() { <-c.turn }()
	err := c.Conn.SetWriteDeadline(deadline)
	if err == nil {
		_, err = c.Conn.Write(encoded)
	}
	if err != nil {
		_ = c.Close()
	}
	return err
}

func (c *dialedConn) SetDeadline(at time.Time) error {
	return errors.Join(c.SetReadDeadline(at), c.SetWriteDeadline(at))
}

func (c *dialedConn) SetWriteDeadline(at time.Time) error {
	if c.lane.Load() == nil {
		return c.Conn.SetWriteDeadline(at)
	}
	c.writeDeadline.Store(&at)
	return nil
}
