package fakenet

import (
	"context"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
)

// host is one run of one machine. It knows all that it has open, for kill.
type host struct {
	faults *Faults
	name   string
	killed chan struct{}
	// thawed is nil unless the host is frozen, and is closed by Thaw.
	thawed atomic.Pointer[chan struct{}]

	mu   sync.Mutex
	open map[io.Closer]bool // nil once killed
}

func (h *host) errKilled() error { return fmt.Errorf("host %s was killed: %w", h.name, net.ErrClosed) }

func (h *host) dead() bool {
	select {
	case <-h.killed:
		return true
	default:
		return false
	}
}

func (h *host) kill() {
	h.mu.Lock()
	open := h.open
	h.open = nil
	close(h.killed)
	h.mu.Unlock()
	// Listeners go first, so that a peer that sees its connection end cannot redial.
	for c := range open {
		if _, ok := c.(net.Listener); ok {
			_ = c.Close()
		}
	}
	for c := range open {
		_ = c.Close()
	}
}

// own records c, or closes it if the host is dead.
func (h *host) own(c io.Closer) error {
	h.mu.Lock()
	alive := h.open != nil
	if alive {
		h.open[c] = true
	}
	h.mu.Unlock()
	if !alive {
		_ = c.Close()
		return h.errKilled()
	}
	return nil
}

func (h *host) close(c io.Closer) error {
	h.mu.Lock()
	delete(h.open, c)
	h.mu.Unlock()
	return c.Close()
}

func (h *host) Listen(addr string) (net.Listener, error) {
	if h.dead() {
		return nil, h.errKilled()
	}
	l, err := h.faults.inner.Listen(addr)
	if err != nil {
		return nil, err
	}
	if err := h.own(l); err != nil {
		return nil, err
	}
	h.faults.mu.Lock()
	defer h.faults.mu.Unlock()
	h.faults.names[addr], h.faults.names[l.Addr().String()] = h.name, h.name
	return &hostListener{l, h}, nil
}

func (h *host) Dial(ctx context.Context, addr string) (net.Conn, error) {
	if err := h.awaitThaw(ctx); err != nil {
		return nil, opError("dial", address(addr), err)
	}
	for !h.dead() {
		r, cut, healed := h.routeTo(addr)
		if !cut {
			return h.dial(ctx, r, addr)
		}
		select {
		case <-healed:
		case <-h.killed:
		case <-ctx.Done():
			return nil, opError("dial", address(addr), ctx.Err())
		}
	}
	return nil, h.errKilled()
}

func (h *host) routeTo(addr string) (r route, cut bool, healed <-chan struct{}) {
	h.faults.mu.RLock()
	defer h.faults.mu.RUnlock()
	r = route{h.name, h.faults.names[addr]}
	return r, h.faults.cuts[r], h.faults.healed
}

func (h *host) dial(ctx context.Context, r route, addr string) (net.Conn, error) {
	conn, err := h.faults.inner.Dial(ctx, addr)
	if err != nil {
		return nil, err
	}
	conn = &freezableConn{conn, h}
	if err := h.own(conn); err != nil {
		return nil, err
	}
	if r.to == "" { // the listener is newer than the dial
		r, _, _ = h.routeTo(addr)
	}
	return &dialedConn{hostConn: hostConn{conn, h}, route: r, addr: addr, turn: make(chan struct{}, 1)}, nil
}

type hostListener struct {
	net.Listener
	host *host
}

func (l *hostListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	conn = &freezableConn{conn, l.host}
	if err := l.host.own(conn); err != nil {
		return nil, err
	}
	return &hostConn{conn, l.host}, nil
}

func (l *hostListener) Close() error { return l.host.close(l.Listener) }

type hostConn struct {
	net.Conn
	host *host
}

func (c *hostConn) Close() error { return c.host.close(c.Conn) }
