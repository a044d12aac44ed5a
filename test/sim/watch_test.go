package sim

import (
	"github.com/kvd/kvd/internal/cluster/peer"
	"github.com/kvd/kvd/internal/node"
	"github.com/kvd/kvd/test/internal/fakenet"
)

// watch holds a process that starts on machine i to the rules about copies, levels and memory.
func (w *world) watch(i int, m *node.Machine) {
	taps := []peer.Tap{w.watchSources(i)}
	if m.Tap != nil {
		taps = append(taps, m.Tap)
	}
	if l := w.laggard.Load(); l != nil && l.machine.number == i {
		taps = append(taps, l.hear)
	}
	if w.has(largeValues) {
		taps = append(taps, w.watchRoom(i))
	}
	if w.has(jams) {
		name := w.cluster.Machine(i).Name
		taps = append(taps, func(p peer.Passage) {
			if j := w.jam.Load(); j != nil {
				j.hear(name, p)
			}
		})
	}
	if w.has(newLevels) && w.dice.chance(0.4) {
		taps = append(taps, w.outdate(i))
	}
	m.Tap = func(p peer.Passage) {
		for _, tap := range taps {
			tap(p)
		}
	}
}

// watchFrame is the first interceptor, so it sees every frame that is not cut off.
func (w *world) watchFrame(f fakenet.Frame) (taken bool) {
	w.watchLane(f)
	if l := w.laggard.Load(); l != nil {
		l.noteHandshake(f)
	}
	if guard := w.placeGuard.Load(); guard != nil {
		(*guard)(f)
	}
	j := w.jam.Load()
	return j != nil && j.hold(f)
}
