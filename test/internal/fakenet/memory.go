// Package fakenet provides networks for tests and simulation: Memory, which
// needs no sockets, and Faults, which breaks any network on command.
package fakenet

import (
	"context"
	"errors"
	"net"
	"strconv"
	"sync"
)

const (
	firstFreePort = 32768
	lastPort      = 65535
	// backlog is how many connections may wait for Accept.
	backlog = 1024
)

var (
	errRefused = errors.New("connection refused")
	errInUse   = errors.New("address already in use")
)

// Memory is a transport.Network within one process. Any host:port can be
// listened on, and is reached by exactly that spelling. To use it in a
// testing/synctest bubble, listen and dial only from inside that bubble.
// The zero value is an empty network.
type Memory struct {
	mu        sync.Mutex
	listeners map[address]*listener
	picked    int // ports handed out, so that one is not soon reused
}

// NewMemory returns an empty network.
func NewMemory() *Memory { return new(Memory) }

type address string

func (address) Network() string  { return "memory" }
func (a address) String() string { return string(a) }

func opError(op string, addr address, err error) error {
	return &net.OpError{Op: op, Net: addr.Network(), Addr: addr, Err: err}
}

// Listen binds addr. Port 0 picks a free port.
func (m *Memory) Listen(addr string) (net.Listener, error) {
	host, port, err := net.SplitHostPort(addr)
	if err != nil {
		return nil, opError("listen", address(addr), err)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	bound := address(addr)
	if port == "0" {
		bound = m.pick(host)
	}
	if m.listeners[bound] != nil {
		return nil, opError("listen", bound, errInUse)
	}
	if m.listeners == nil {
		m.listeners = map[address]*listener{}
	}
	l := &listener{network: m, addr: bound, arrived: sync.NewCond(&m.mu)}
	m.listeners[bound] = l
	return l, nil
}

// pick returns an address on host, which is taken only if all of them are.
func (m *Memory) pick(host string) (addr address) {
	const ports = lastPort - firstFreePort + 1
	for range ports {
		addr = address(net.JoinHostPort(host, strconv.Itoa(firstFreePort+m.picked%ports)))
		m.picked++
		if m.listeners[addr] == nil {
			break
		}
	}
	return addr
}

// Dial connects to a listener, or is refused at once.
func (m *Memory) Dial(ctx context.Context, addr string) (net.Conn, error) {
	if err := ctx.Err(); err != nil {
		return nil, opError("dial", address(addr), err)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	l := m.listeners[address(addr)]
	if l == nil || len(l.waiting) >= backlog {
		return nil, opError("dial", address(addr), errRefused)
	}
	near, far := connect("dialer:1", l.addr)
	l.waiting = append(l.waiting, far)
	l.arrived.Signal()
	return near, nil
}

// listener is guarded by its network's lock.
type listener struct {
	network *Memory
	addr    address
	arrived *sync.Cond
	waiting []net.Conn
	closed  bool
}

func (l *listener) Addr() net.Addr { return l.addr }

func (l *listener) Accept() (net.Conn, error) {
	l.network.mu.Lock()
	defer l.network.mu.Unlock()
	for len(l.waiting) == 0 && !l.closed {
		l.arrived.Wait()
	}
	if l.closed {
		return nil, opError("accept", l.addr, net.ErrClosed)
	}
	conn := l.waiting[0]
	l.waiting[0] = nil
	l.waiting = l.waiting[1:]
	return conn, nil
}

func (l *listener) Close() error {
	l.network.mu.Lock()
	defer l.network.mu.Unlock()
	if l.closed {
		return opError("close", l.addr, net.ErrClosed)
	}
	l.closed = true
	delete(l.network.listeners, l.addr)
	for _, conn := range l.waiting {
		_ = conn.Close()
	}
	l.waiting = nil
	l.arrived.Broadcast()
	return nil
}
