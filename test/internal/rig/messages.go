package rig

import (
	"slices"
	"sync"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/test/internal/fakenet"
)

// A Message is a decoded frame on its way between two nodes. What a node sends
// to itself does not cross the network.
type Message struct {
	fakenet.Frame
	Header wire.Header
	Body   wire.Message
}

// Is reports whether m's body is an M.
func Is[M wire.Message](m Message) bool {
	_, ok := m.Body.(M)
	return ok
}

// Intercept shows take every message, concurrently. One for which it returns
// true arrives only if and when its Deliver is called.
func (c *Cluster) Intercept(take func(Message) bool) (remove func()) {
	return c.Net.Intercept(func(f fakenet.Frame) bool {
		header, body, err := wire.Decode(f.Data)
		if err != nil {
			c.t.Errorf("%s sent %s a bad frame: %v", f.From, f.To, err)
			return false
		}
		return take(Message{f, header, body})
	})
}

// A Trap collects the messages that match.
type Trap struct {
	// BeforeLift, unless nil, is called by Lift while the trap is still in place.
	BeforeLift func()

	remove func()
	mu     sync.Mutex
	caught []Message
}

// Hold keeps matching messages from arriving.
func (c *Cluster) Hold(match func(Message) bool) *Trap { return c.trap(match, true) }

// Watch records matching messages and lets them pass.
func (c *Cluster) Watch(match func(Message) bool) *Trap { return c.trap(match, false) }

func (c *Cluster) trap(match func(Message) bool, hold bool) *Trap {
	t := &Trap{}
	t.remove = c.Intercept(func(m Message) bool {
		if !match(m) {
			return false
		}
		t.mu.Lock()
		defer t.mu.Unlock()
		t.caught = append(t.caught, m)
		return hold
	})
	return t
}

// Caught returns the messages so far.
func (t *Trap) Caught() []Message {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.caught)
}

// Lift removes the trap, and returns what it caught without delivering it.
func (t *Trap) Lift() []Message {
	if t.BeforeLift != nil {
		t.BeforeLift()
	}
	t.remove()
	return t.Caught()
}

// Release removes the trap and delivers what it caught.
func (t *Trap) Release() {
	t.remove()
	for _, m := range t.Caught() {
		m.Deliver()
	}
}
