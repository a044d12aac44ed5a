package sim

import (
	"context"
	"sync"
	"time"

	"github.com/kvd/kvd/internal/node"
	"github.com/kvd/kvd/test/internal/fakenet"
)

// clone runs a second process for a while, on a copy of a member's disk, and cut off from some of the machines.
// If the original is out of reach it may take the member's place, and then clients use it too.
func (w *world) clone() {
	w.withSnapshot(func(original *machine, s snapshot) bool {
		i := w.cluster.NewMachine()
		clone := &machine{Machine: w.cluster.Machine(i), number: i}
		w.equip(clone, s.disk)
		clone.Skew.Store(int64(original.skew))
		w.journal.note("%s starts as a clone of %s", clone.Name, original.Name)
		w.isolate(clone, 0.3, false)
		if w.dice.chance(0.5) {
			// Then only their peers can tell that there are two.
			w.cut(clone, original, false)
		}
		original.cloned.Store(true)
		original.elder.Store(original.Node())
		w.follow(clone, s)
		w.placeGuard.Store(new(w.guardPlace(original, clone)))
		life, cancel := context.WithCancel(context.Background())
		w.faulting.Go(func() {
			err := w.live(life, clone, func(settings *node.Settings) { settings.Name = original.Name })
			w.journal.note("the clone %s has stopped: %v", clone.Name, err)
		})
		w.faulting.Go(func() {
			w.pause(w.length)
			w.cluster.Net.Kill(clone.Name)
			clone.Disk.Crash()
			cancel()
		})
		return true
	})
}

// guardPlace returns a check that no peer takes frames from a clone while it can reach the original.
func (w *world) guardPlace(original, clone *machine) func(fakenet.Frame) {
	elder, acquainted := original.Node(), w.acquaintedWith(original)
	var once sync.Once
	return func(f fakenet.Frame) {
		if f.From == clone.Name {
			w.all.Go(func() {
				// The original may be in the middle of a crash.
				time.Sleep(time.Millisecond)
				for _, m := range acquainted() {
					if m.Name == f.To && alive(elder) {
						once.Do(func() { w.t.Errorf("%s takes frames from a clone of %s, which it can reach", m.Name, original.Name) })
					}
				}
			})
		}
	}
}

// acquaintedWith notes the nodes that know a member at m's address. It returns a
// function that lists the machines of those that have run on, and never been cut off from m.
func (w *world) acquaintedWith(m *machine) func() []*machine {
	nodes := map[*machine]*node.Node{}
	for _, other := range w.othersThan(m) {
		if n := other.Node(); alive(n) {
			if member, ok := n.State().Named(m.Name); ok && n.Transport.Addrs()[member.ID] == m.peerAddr {
				nodes[other] = n
			}
		}
	}
	return func() []*machine {
		return w.where(func(other *machine) bool {
			if !alive(nodes[other]) || w.cluster.Net.EverCut(m.Name, other.Name) {
				return false
			}
			_, member := nodes[other].State().Named(m.Name)
			return member
		})
	}
}

// alive reports whether n, which may be nil, has not begun to stop.
func alive(n *node.Node) bool { return n != nil && n.Running.Err() == nil }
