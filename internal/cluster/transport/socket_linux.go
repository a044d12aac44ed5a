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
// TCPConn, it takes one writer at a time.
type socket struct {
	*net.TCPConn
	raw syscall.RawConn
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
	return &socket{tcp, raw}
}

func (s *socket) Read(b []byte) (int, error) {
	if len(b) == 0 {
		return 0, nil
	}
	n, err := s.call("read", syscall.SYS_READ, s.raw.Read, b)
	raceReceived(b[:n])
	if n == 0 && err == nil {
		err = io.EOF
	}
	return n, err
}

func (s *socket) Write(b []byte) (written int, err error) {
	raceSending(b)
	for n := 0; written < len(b) && err == nil; written += n {
		n, err = s.call("write", syscall.SYS_WRITE, s.raw.Write, b[written:])
	}
	return written, err
}

// call repeats a system call whenever whenReady finds the socket ready, until it has a result.
func (s *socket) call(op string, trap uintptr, whenReady func(func(fd uintptr) bool) error, b []byte) (int, error) {
	var result struct {
		n     uintptr
		errno syscall.Errno
	}
	err := whenReady(func(fd uintptr) bool {
		for result.errno = syscall.EINTR; result.errno == syscall.EINTR; {
			result.n, _, result.errno = syscall.RawSyscall(trap, fd, uintptr(unsafe.Pointer(&b[0])), uintptr(min(len(b), maxSocketCall)))
		}
		return result.errno != syscall.EAGAIN
	})
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		failure.Op = op // net/http goes by it
		return 0, failure
	}
	if result.errno != 0 {
		return 0, &net.OpError{Op: op, Net: "tcp", Source: s.LocalAddr(), Addr: s.RemoteAddr(), Err: os.NewSyscallError(op, result.errno)}
	}
	return int(result.n), err
}
