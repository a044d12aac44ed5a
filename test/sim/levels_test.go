package sim

import (
	"sync"
	"time"

	"github.com/kvd/kvd/internal/cluster/peer"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/test/internal/rig"
)

const (
	// A node is sure to be still waiting for an answer that takes no longer than promptly.
	promptly = 500 * time.Millisecond
	// maxWarnings allows for answers to fetches that were given up.
	maxWarnings = 3
)

// stirState keeps the state changing.
func (w *world) stirState() {
	for w.pause(w.length / 4) {
		w.touchState(nil)
	}
}

// An outdated process is one whose cluster goes on to a feature level that it does not know. As
// there is no such level yet, the changes that reach it are relabelled. It must neither vote
// for one nor store one, and must stop once one is chosen. A restart then stands for the upgrade.
type outdated struct {
	*world
	machine *rig.Machine
	since   time.Time

	mu sync.Mutex
	// raised says of each request to accept a change whether it was relabelled.
	raised map[wire.Address]bool
	asked  map[wire.Address]time.Time
	// warnings counts the moments at which it has been told of a chosen change.
	warnings int
	warnedAt time.Time
}

func (w *world) outdate(i int) peer.Tap {
	o := &outdated{
		world: w, machine: w.cluster.Machine(i), since: time.Now().Add(w.dice.upTo(w.length)),
		raised: map[wire.Address]bool{}, asked: map[wire.Address]time.Time{},
	}
	return o.hear
}

func (o *outdated) hear(p peer.Passage) {
	if p.Peer == p.Self {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	address := p.Header.ReplyTo
	due := o.troubled.Load() && o.calm.Err() == nil && time.Now().After(o.since) && alive(o.machine.Node())
	switch m := p.Body.(type) {
	case *wire.Accept:
		if _, repeated := o.raised[address]; !repeated {
			o.raised[address] = due
		}
		if !p.Sent && o.raised[address] {
			m.Delta.Level = ring.MaxLevel + 1
		}
	case *wire.Vote:
		if p.Sent && m.Granted && o.raised[address] {
			o.t.Errorf("%s votes for a change of a level that it does not know", o.machine.Name)
		}
	case *wire.GetState:
		o.asked[address] = time.Now()
	case *wire.State:
		if due && !p.Sent && m.Delta.From != 0 {
			m.Delta.Level = ring.MaxLevel + 1
			o.warn(o.asked[address])
		}
	}
	if p.State != nil && p.State.Level() > ring.MaxLevel {
		o.t.Errorf("%s has stored a state of level %d", o.machine.Name, p.State.Level())
	}
}

func (o *outdated) warn(askedAt time.Time) {
	if time.Since(askedAt) > promptly || !askedAt.After(o.warnedAt) {
		return
	}
	o.warnedAt = time.Now()
	if o.warnings++; o.warnings == maxWarnings {
		o.t.Errorf("%s runs on in a cluster of a level that it does not know", o.machine.Name)
	}
}
