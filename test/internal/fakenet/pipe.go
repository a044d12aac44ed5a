package fakenet

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"
)

// pipeSize is how much a writer can get ahead of its reader.
const pipeSize = 256 << 10

var errBrokenPipe = errors.New("broken pipe")

// pipe is one direction of a connection. It holds memory only for unread
// bytes, and a timer only while someone waits.
type pipe struct {
	mu             sync.Mutex
	changed        sync.Cond
	unread         []byte
	reader, writer pipeEnd
}

type pipeEnd struct {
	closed   bool
	deadline time.Time
}

func (e *pipeEnd) err() error {
	switch {
	case e.closed:
		return net.ErrClosed
	case !e.deadline.IsZero() && !time.Now().Before(e.deadline):
		return os.ErrDeadlineExceeded
	}
	return nil
}

func newPipe() *pipe {
	p := new(pipe)
	p.changed.L = &p.mu
	return p
}

func (p *pipe) change(apply func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	apply()
	p.changed.Broadcast()
}

// wait releases the lock until something changes or the deadline passes.
func (p *pipe) wait(deadline time.Time) {
	if !deadline.IsZero() {
		defer time.AfterFunc(time.Until(deadline), func() { p.change(func() {}) }).Stop()
	}
	p.changed.Wait()
}

func (p *pipe) read(into []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for {
		if err := p.reader.err(); err != nil {
			return 0, err
		}
		if len(p.unread) > 0 || len(into) == 0 {
			n := copy(into, p.unread)
			if p.unread = p.unread[n:]; len(p.unread) == 0 {
				p.unread = nil
			}
			p.changed.Broadcast()
			return n, nil
		}
		if p.writer.closed {
			return 0, io.EOF
		}
		p.wait(p.reader.deadline)
	}
}

func (p *pipe) write(data []byte) (written int, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for {
		if err := p.writer.err(); err != nil {
			return written, err
		}
		if p.reader.closed {
			return written, errBrokenPipe
		}
		if n := min(len(data)-written, pipeSize-len(p.unread)); n > 0 {
			p.unread = append(p.unread, data[written:written+n]...)
			written += n
			p.changed.Broadcast()
		}
		if written == len(data) {
			return written, nil
		}
		p.wait(p.writer.deadline)
	}
}

// pipeConn is one end of a connection in Memory.
type pipeConn struct {
	in, out       *pipe
	local, remote address
}

func connect(from, to address) (near, far net.Conn) {
	there, back := newPipe(), newPipe()
	return &pipeConn{in: back, out: there, local: from, remote: to},
		&pipeConn{in: there, out: back, local: to, remote: from}
}

func (c *pipeConn) Read(into []byte) (int, error) {
	n, err := c.in.read(into)
	if err != nil && !errors.Is(err, io.EOF) {
		err = opError("read", c.remote, err)
	}
	return n, err
}

func (c *pipeConn) Write(data []byte) (int, error) {
	n, err := c.out.write(data)
	if err != nil {
		err = opError("write", c.remote, err)
	}
	return n, err
}

func (c *pipeConn) Close() error {
	c.in.change(func() { c.in.reader.closed, c.in.unread = true, nil })
	c.out.change(func() { c.out.writer.closed = true })
	return nil
}

func (c *pipeConn) LocalAddr() net.Addr  { return c.local }
func (c *pipeConn) RemoteAddr() net.Addr { return c.remote }

func (c *pipeConn) SetDeadline(at time.Time) error {
	return errors.Join(c.SetReadDeadline(at), c.SetWriteDeadline(at))
}

func (c *pipeConn) SetReadDeadline(at time.Time) error {
	c.in.change(func() { c.in.reader.deadline = at })
	return nil
}

func (c *pipeConn) SetWriteDeadline(at time.Time) error {
	c.out.change(func() { c.out.writer.deadline = at })
	return nil
}
