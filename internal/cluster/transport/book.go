package transport

import (
	"cmp"
	"context"
	"time"

	"github.com/kvd/kvd/ring"
)

// probeTimeout is how long the process at a member's known address has to show
// that it is still there, before another address takes its place.
const probeTimeout = 700 * time.Millisecond

// peer is an entry of the address book. Frames are taken from a node only while
// it is in the book, and only from the process at that address.
type peer struct {
	addr string
	// run is that of the process which last introduced itself, if any has.
	run   uint64
	links [laneCount]*link
	// atAddr ends when addr is replaced or forgotten, and with it the peer's connections to this node.
	atAddr    context.Context
	leaveAddr context.CancelFunc
}

func (t *Transport) newPeer(id ring.NodeID, addr string) *peer {
	p := &peer{addr: addr}
	p.atAddr, p.leaveAddr = context.WithCancel(t.ctx)
	for lane := range laneCount {
		p.links[lane] = &link{t: t, to: id, lane: lane, addr: addr}
	}
	return p
}

// Addrs returns a copy of the address book, this node included.
func (t *Transport) Addrs() map[ring.NodeID]string {
	t.mu.RLock()
	defer t.mu.RUnlock()
	addrs := make(map[ring.NodeID]string, len(t.peers))
	for id, p := range t.peers {
		addrs[id] = p.addr
	}
	return addrs
}

func (t *Transport) lookUp(id ring.NodeID) (addr string, run uint64) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if p := t.peers[id]; p != nil {
		return p.addr, p.run
	}
	return "", 0
}

// Learn records hearsay, which counts only if no address is known for id.
func (t *Transport) Learn(id ring.NodeID, addr string) {
	if id == 0 || checkAddr(addr) != nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.peers[id] == nil {
		t.peers[id] = t.newPeer(id, addr)
	}
}

// Found says that id has been seen running at addr. The next Send dials even if a
// dial has just failed. Another address is replaced soon, unless id still answers there.
func (t *Transport) Found(id ring.NodeID, addr string) {
	if id == 0 || id == t.self || checkAddr(addr) != nil {
		return
	}
	err := t.move(Process{ID: id, Addr: addr}, addr)
	if err != nil {
		return
	}
	t.mu.RLock()
	defer t.mu.RUnlock()
	if !t.closed {
		t.readers.Go(func() { t.claim(Process{ID: id, Cluster: t.cluster(), Addr: addr}) })
	}
}

// claim enters a process in the book, and returns a context that lasts for as long
// as it is there. If an older process with the same identity is running at the
// address known so far, that one stays, and claim returns its address instead.
func (t *Transport) claim(p Process) (entered context.Context, rival string) {
	for entered == nil {
		known, run := t.lookUp(p.ID)
		if known != "" && (known != p.Addr || run != 0 && run != p.Run) {
			asked := time.Now()
			there, err := t.Identify(t.ctx, known)
			p.Uptime += time.Since(asked)
			// Hearsay names no run, so only the address can show that it is about that very process.
			same := p.Run == 0 && there.Addr == p.Addr
			if err == nil && !same && there.Clones(p) && there.Uptime >= p.Uptime {
				return nil, known
			}
		}
		entered = t.move(p, known)
	}
	return entered, ""
}

// move changes a peer's address, provided that it is still from, or unknown. It
// returns the context of the new address, or nil if the book has changed meanwhile.
func (t *Transport) move(found Process, from string) context.Context {
	id, to := found.ID, found.Addr
	t.mu.Lock()
	defer t.mu.Unlock()
	p := t.peers[id]
	switch {
	case p == nil:
		p = t.newPeer(id, to)
		t.peers[id] = p
	case p.addr == to:
	case p.addr != from:
		return nil
	default:
		p.leaveAddr()
		p.addr = to
		p.atAddr, p.leaveAddr = context.WithCancel(t.ctx)
	}
	p.run = cmp.Or(found.Run, p.run)
	for _, l := range p.links {
		l.found(to)
	}
	return p.atAddr
}

// HangUp ends the connections to a peer that has gone silent. After a
// partition TCP can wait minutes to retransmit, where a new dial works at once.
func (t *Transport) HangUp(id ring.NodeID) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if p := t.peers[id]; p != nil {
		for _, l := range p.links {
			l.hangUp()
		}
	}
}

// Forget drops a peer's address, and ends the connections in both directions. A
// peer that is still running therefore dials again, which teaches the way back.
// Frames still queued for it are reported as undelivered.
func (t *Transport) Forget(id ring.NodeID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if p := t.peers[id]; p != nil && id != t.self {
		delete(t.peers, id)
		p.leaveAddr()
		for _, l := range p.links {
			l.found("")
		}
	}
}
