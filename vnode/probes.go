package vnode

import (
	"slices"
	"sync"

	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/vclock"
)

// maxProbes is how many probes a vnode remembers.
const maxProbes = 1024

// probes remembers the latest tries of keyed writes that asked for a receipt and found none.
//
// Such a try goes on to be minted with its own stamp, even if an earlier try has been stored
// meanwhile. Say that a first try is stamped 10, and its retry 20. A conditional write that
// replaces the first try must be stamped after 20, or the retry would undo it when it lands.
// The retry asked a majority of the owners, so one that the proposer asks remembers it.
// If that owner has forgotten it, the conditional write still wins by object.Sibling.Follows.
type probes struct {
	mu   sync.Mutex
	ring []probe
	next int
}

type probe struct {
	request object.RequestID
	began   vclock.Time
}

// add remembers a probe, before it has looked for its receipt. It returns what to give to remove.
func (p *probes) add(asked probe) (place int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	place, p.next = p.next, (p.next+1)%maxProbes
	if place == len(p.ring) {
		p.ring = append(p.ring, probe{})
	}
	p.ring[place] = asked
	return place
}

// remove drops a probe that has found a receipt, and so will not be minted.
func (p *probes) remove(place int, asked probe) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ring[place] == asked {
		p.ring[place] = probe{}
	}
}

// latest returns the latest stamp that a retry of one of o's writes is known to have drawn, or 0.
func (p *probes) latest(o object.Object) vclock.Time {
	if !slices.ContainsFunc(o.Siblings, object.Sibling.Restampable) {
		return 0
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	var latest vclock.Time
	for _, s := range o.Siblings {
		for _, asked := range p.ring {
			if asked.request == s.Stamp.Request {
				latest = max(latest, asked.began)
			}
		}
	}
	return latest
}
