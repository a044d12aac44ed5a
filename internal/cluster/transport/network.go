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
	return new(net.ListenConfig).Listen(context.Background(), "tcp", addr)
}

// Dial connects to a TCP port. The context bounds only the connecting.
func (TCP) Dial(ctx context.Context, addr string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", addr)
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
