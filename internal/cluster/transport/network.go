package transport

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"
)

// maxAddr is room for the longest DNS name and a port.
const maxAddr = 260

// Network makes the connections that a Transport runs over.
type Network interface {
	Listen(addr string) (net.Listener, error)
	Dial(ctx context.Context, addr string) (net.Conn, error)
}

// TCP is the operating system's network.
type TCP struct{}

// Listen binds a TCP port.
func (TCP) Listen(addr string) (net.Listener, error) {
	l, err := new(net.ListenConfig).Listen(context.Background(), "tcp", addr)
	if err != nil {
		return nil, err
	}
	return directListener{l}, nil
}

type directListener struct{ net.Listener }

func (l directListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return direct(conn), err
}

// Dial connects to a TCP port. The context bounds only the connecting.
func (TCP) Dial(ctx context.Context, addr string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	return direct(conn), err
}

// checkAddr says why another node could not dial addr.
func checkAddr(addr string) error {
	host, port, err := net.SplitHostPort(addr)
	if err != nil || len(addr) > maxAddr || strings.ContainsFunc(addr, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return fmt.Errorf("%q is not of the form host:port", addr)
	}
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return fmt.Errorf("%q has no port between 1 and 65535", addr)
	}
	if host == "" || net.ParseIP(host).IsUnspecified() {
		return fmt.Errorf("%q names no particular host", addr)
	}
	return nil
}
