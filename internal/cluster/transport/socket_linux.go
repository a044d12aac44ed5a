package transport

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"unsafe"
)

// maxSocketCall keeps each system call short, since the scheduler waits for it.
const maxSocketCall = 256 << 10

// A socket reads and writes without telling Go's scheduler. These calls never block,
// but told of them it would wake its monitor thread and move goroutines to other
// threads, which on a busy machine costs more than the calls do. Unlike a
// TCPConn, it takes one reader and one writer at a time.
type socket struct {
	*net.TCPConn
	reading, writing direction
}

// A direction makes a socket's reads, or its writes. It holds the call in progress, so that none allocates.
type direction struct {
	op   string
	trap uintptr
	// whenReady calls try whenever it finds the socket ready, until that returns true.
	whenReady func(try func(fd uintptr) bool) error
	try       func(fd uintptr) bool

	b         []byte
	impatient bool
	n         uintptr
	errno     syscall.Errno
}

func direct(conn net.Conn) net.Conn {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return conn
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return conn
	}
	s := &socket{
		TCPConn: tcp,
		reading: direction{op: "read", trap: syscall.SYS_READ, whenReady: raw.Read},
		writing: direction{op: "write", trap: syscall.SYS_WRITE, whenReady: raw.Write},
	}
	s.reading.try, s.writing.try = s.reading.syscall, s.writing.syscall
	return s
}

func (s *socket) Read(b []byte) (int, error) {
	if len(b) == 0 {
		return 0, nil
	}
	n, err := s.call(&s.reading, b)
	raceReceived(b[:n])
	if n == 0 && err == nil {
		err = io.EOF
	}
	return n, err
}

func (s *socket) Write(b []byte) (written int, err error) {
	raceSending(b)
	for n := 0; written < len(b) && err == nil; written += n {
		n, err = s.call(&s.writing, b[written:])
	}
	return written, err
}

// tryWrite writes what it can without waiting. It leaves any failure for Write to find.
func (s *socket) tryWrite(b []byte) int {
	raceSending(b)
	s.writing.impatient = true
	n, _ := s.call(&s.writing, b)
	s.writing.impatient = false
	return n
}

func (s *socket) call(d *direction, b []byte) (int, error) {
	d.b = b
	err := d.whenReady(d.try)
	d.b = nil
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		failure.Op = d.op // net/http goes by it
		return 0, failure
	} else if err != nil {
		return 0, err
	}
	if d.errno != 0 {
		return 0, &net.OpError{Op: d.op, Net: "tcp", Source: s.LocalAddr(), Addr: s.RemoteAddr(), Err: os.NewSyscallError(d.op, d.errno)}
	}
	return int(d.n), nil
}

// syscall reports whether the call has its result.
func (d *direction) syscall(fd uintptr) bool {
	for d.errno = syscall.EINTR; d.errno == syscall.EINTR; {
		d.n, _, d.errno = syscall.RawSyscall(d.trap, fd, uintptr(unsafe.Pointer(&d.b[0])), uintptr(min(len(d.b), maxSocketCall)))
	}
	return d.errno != syscall.EAGAIN || d.impatient
}
