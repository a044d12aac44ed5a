// Package connlimit keeps a listener's connections from using up the descriptors
// that the rest of the process needs, without letting idle ones shut out the busy.
package connlimit

import (
	"container/list"
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// grace is how long a connection must have been idle to be shed. A caller that
	// has just connected, or just been answered, is about to speak.
	grace = 250 * time.Millisecond
	// recountAfter is how long a count of the process's descriptors is trusted.
	recountAfter = time.Second
	// leastConns is how many connections a pool takes however few descriptors are left.
	leastConns = 4
)

// A Pool is the connections of one listener. When it is full, a newcomer takes the
// place of the one that has been idle longest, or waits until there is one.
type Pool struct {
	share float64
	most  int

	mu    sync.Mutex
	conns map[net.Conn]*list.Element // each one's place in order
	order list.List                  // of *entry, by when each last fell idle

	freed   chan struct{}
	crowded atomic.Bool

	// Only Admit uses these. Others is the descriptors that are not the pool's.
	others  int
	counted time.Time
}

type entry struct {
	conn  net.Conn
	idle  bool
	since time.Time
}

// New returns a pool that takes a share of the descriptors that the rest of the
// process leaves free, and at most so many.
func New(share float64, most int) *Pool {
	return &Pool{share: share, most: most, conns: map[net.Conn]*list.Element{}, freed: make(chan struct{}, 1)}
}

// Share returns that share of all the descriptors that the process may have.
func Share(share float64) int { return max(leastConns, int(share*float64(descriptorLimit()))) }

// Admit adds a connection, as idle, once there is room. If ctx ends first it closes the
// connection, and returns false. Only the goroutine that accepts connections may call it.
func (p *Pool) Admit(ctx context.Context, conn net.Conn) bool {
	defer p.crowded.Store(false)
	for {
		admitted, shed, wait := p.tryAdmit(conn, p.capacity())
		if admitted {
			return true
		}
		if shed != nil {
			_ = shed.Close()
			continue
		}
		p.crowded.Store(true)
		select {
		case <-p.freed:
		case <-time.After(wait):
		case <-ctx.Done():
			_ = conn.Close()
			return false
		}
	}
}

// tryAdmit admits the connection, or removes one to be closed, or says how long to wait.
func (p *Pool) tryAdmit(conn net.Conn, capacity int) (admitted bool, shed net.Conn, wait time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.conns) < capacity {
		p.conns[conn] = p.order.PushBack(&entry{conn, true, time.Now()})
		return true, nil, 0
	}
	for place := p.order.Front(); place != nil; place = place.Next() {
		oldest := place.Value.(*entry)
		if !oldest.idle {
			continue
		}
		wait = grace - time.Since(oldest.since)
		if wait > 0 {
			return false, nil, wait
		}
		p.order.Remove(place)
		delete(p.conns, oldest.conn)
		return false, oldest.conn, 0
	}
	return false, nil, grace
}

func (p *Pool) capacity() int {
	p.mu.Lock()
	own := len(p.conns)
	p.mu.Unlock()
	limit := descriptorLimit()
	// Counting lists every descriptor, which a small pool is not worth.
	if own >= limit/64 && time.Since(p.counted) >= recountAfter {
		if open, err := openDescriptors(); err == nil {
			p.others = max(0, open-own)
		}
		p.counted = time.Now()
	}
	return min(p.most, max(leastConns, int(p.share*float64(limit-p.others))))
}

// SetIdle says whether a connection may be shed. It returns false for one that has been.
func (p *Pool) SetIdle(conn net.Conn, idle bool) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	place, held := p.conns[conn]
	if !held {
		return false
	}
	e := place.Value.(*entry)
	e.idle = idle
	if idle {
		e.since = time.Now()
		p.order.MoveToBack(place)
	}
	return true
}

// Release gives up a connection's place, and does not close it.
func (p *Pool) Release(conn net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if place := p.conns[conn]; place != nil {
		p.order.Remove(place)
	}
	delete(p.conns, conn)
	select {
	case p.freed <- struct{}{}:
	default:
	}
}

// Crowded reports whether a newcomer is waiting. Busy connections should then take turns.
func (p *Pool) Crowded() bool { return p.crowded.Load() }

// Listener returns a listener that admits each connection before it hands it over.
func (p *Pool) Listener(inner net.Listener) net.Listener {
	open, stop := context.WithCancel(context.Background())
	return &listener{inner, p, open, stop}
}

type listener struct {
	net.Listener
	pool *Pool
	open context.Context
	stop context.CancelFunc
}

func (l *listener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	admitted := l.pool.Admit(l.open, conn)
	if !admitted {
		return nil, net.ErrClosed
	}
	return conn, nil
}

func (l *listener) Close() error {
	l.stop()
	return l.Listener.Close()
}
