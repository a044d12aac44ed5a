package transport

import "github.com/kvd/kvd/ring"

// peer is an entry of the address book.
type peer struct {
	addr  string
	links [laneCount]*link
}

func (t *Transport) newPeer(id ring.NodeID, addr string) *peer {
	p := &peer{addr: addr}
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

// Found records that id is running at addr now. It replaces any other address,
// and the next Send dials even if a dial has just failed.
func (t *Transport) Found(id ring.NodeID, addr string) {
	if id == 0 || id == t.self || checkAddr(addr) != nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	p := t.peers[id]
	if p == nil {
		t.peers[id] = t.newPeer(id, addr)
		return
	}
	p.addr = addr
	for _, l := range p.links {
		l.found(addr)
	}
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

// Forget drops a peer's address and the connections to it. Frames still queued
// for it are reported as undelivered.
func (t *Transport) Forget(id ring.NodeID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if p := t.peers[id]; p != nil && id != t.self {
		delete(t.peers, id)
		for _, l := range p.links {
			l.found("")
		}
	}
}
