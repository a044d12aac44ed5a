package fakenet

import (
	"io"
	"slices"
	"sync"

	"github.com/kvd/kvd/internal/cluster/transport"
)

// Faults puts named hosts on a network, and breaks what passes between them.
// To use it in a testing/synctest bubble, create it there.
type Faults struct {
	inner transport.Network

	mu           sync.RWMutex
	hosts        map[string]*host
	names        map[string]string // of the host that last listened at each address
	cuts         map[route]bool    // false once healed
	healed       chan struct{}     // closed and replaced by each Heal
	severed      []io.Closer       // streams that have lost bytes to a cut
	interceptors []*interceptor
}

type route struct{ from, to string }

type interceptor struct{ take func(Frame) bool }

// NewFaults wraps a network, real or not.
func NewFaults(inner transport.Network) *Faults {
	return &Faults{
		inner:  inner,
		hosts:  map[string]*host{},
		names:  map[string]string{},
		cuts:   map[route]bool{},
		healed: make(chan struct{}),
	}
}

// Host returns one machine's view of the network. Faults know a listener by
// the address that it bound, so that is the spelling to dial.
func (f *Faults) Host(name string) transport.Network { return f.host(name) }

func (f *Faults) host(name string) *host {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.hosts[name] == nil {
		f.hosts[name] = &host{faults: f, name: name, killed: make(chan struct{}), open: map[io.Closer]bool{}}
	}
	return f.hosts[name]
}

// Cut makes all that one host sends to another vanish, and its dials hang.
// Frames still flow the other way, on old connections and new.
func (f *Faults) Cut(from, to string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.cuts[route{from, to}] = true
}

// EverCut reports whether there has been a cut between two hosts, in either direction.
func (f *Faults) EverCut(a, b string) bool {
	f.mu.RLock()
	defer f.mu.RUnlock()
	_, there := f.cuts[route{a, b}]
	_, back := f.cuts[route{b, a}]
	return there || back
}

// Heal undoes every Cut. Hanging dials complete. A lane has lost only whole
// frames and carries on; any other connection that lost bytes is closed.
func (f *Faults) Heal() {
	f.mu.Lock()
	for r := range f.cuts {
		f.cuts[r] = false
	}
	close(f.healed)
	f.healed = make(chan struct{})
	severed := f.severed
	f.severed = nil
	f.mu.Unlock()
	for _, conn := range severed {
		_ = conn.Close()
	}
}

// Kill closes a host's listeners and connections, as if its process had been
// killed. That view stays dead, and the next Host gives a new one.
func (f *Faults) Kill(name string) {
	f.mu.Lock()
	h := f.hosts[name]
	delete(f.hosts, name)
	f.mu.Unlock()
	if h != nil {
		h.kill()
	}
}

// Intercept shows take every frame of the Requests and Background lanes that is not
// cut off, until remove is called. If take returns true the frame is its to
// deliver or drop, and interceptors added later do not see it.
//
// It is called concurrently, on the senders' writers: while it blocks, that
// lane waits.
func (f *Faults) Intercept(take func(Frame) bool) (remove func()) {
	return f.intercept(take, false)
}

// Preempt is Intercept, ahead of all the interceptors that there are.
func (f *Faults) Preempt(take func(Frame) bool) (remove func()) { return f.intercept(take, true) }

func (f *Faults) intercept(take func(Frame) bool, first bool) (remove func()) {
	added := &interceptor{take}
	f.mu.Lock()
	defer f.mu.Unlock()
	place := len(f.interceptors)
	if first {
		place = 0
	}
	f.interceptors = slices.Insert(slices.Clone(f.interceptors), place, added)
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.interceptors = slices.DeleteFunc(slices.Clone(f.interceptors), func(i *interceptor) bool { return i == added })
	}
}

func (f *Faults) intercepted(frame Frame) bool {
	f.mu.RLock()
	interceptors := f.interceptors // replaced, never changed
	f.mu.RUnlock()
	return slices.ContainsFunc(interceptors, func(i *interceptor) bool { return i.take(frame) })
}

func (f *Faults) isCut(r route) bool {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.cuts[r]
}

// loses reports whether bytes on a stream vanish. Once some have, all later
// ones must, or the reader would see a stream with a hole in it.
func (f *Faults) loses(conn io.Closer, r route, severed *bool) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.cuts[r] && !*severed {
		*severed = true
		f.severed = append(f.severed, conn)
	}
	return *severed
}
