package sim

import (
	"slices"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/ring"
)

// A harm is the loss of one machine's copies. Three copies survive one such loss
// between repairs, so there is never a second before the first has been made good.
type harm struct {
	machine *machine
	// lost is the node that must be gone; zero for rot, of which nobody can tell when it has all been found.
	lost ring.NodeID
}

// spare returns m's ID if the cluster can lose its copies now. It needs the lock on harming.
func (w *world) spare(m *machine) (ring.NodeID, bool) {
	state := w.newest()
	repaired := w.harm == nil || w.harm.lost != 0 && state.Fate(w.harm.lost) == ring.Removed && state.Settled() && w.knownBesides(m, state)
	active := slices.DeleteFunc(state.Members(), func(m ring.Member) bool { return m.Phase != ring.Active })
	member, found := state.Named(m.Name)
	return member.ID, repaired && found && member.Phase == ring.Active && len(active) >= state.Replicas()
}

// knownBesides reports whether the state would outlive m's disk.
func (w *world) knownBesides(m *machine, state *ring.State) bool {
	return slices.ContainsFunc(w.inService(), func(other *machine) bool {
		return other != m && other.Node() != nil && other.Node().State().Epoch() >= state.Epoch()
	})
}

// wipe brings a machine back empty, as a new node that replaces the old.
func (w *world) wipe(m *machine) { w.wipeAnd(m, w.aWhile()) }

func (w *world) wipeAnd(m *machine, meanwhile func()) {
	w.harming.Lock()
	defer w.harming.Unlock()
	if id, ok := w.spare(m); ok && m.interrupt(outage{wipe: true, meanwhile: meanwhile}) {
		w.journal.note("%s is wiped", m.Name)
		w.harm, w.lostCopies = &harm{m, id}, true
	}
}

// remove kills a node and has it removed. Then it starts the node again on its old disk, to be turned away.
func (w *world) remove(m *machine) {
	w.harming.Lock()
	defer w.harming.Unlock()
	wait := w.aWhile()
	id, ok := w.spare(m)
	if ok && m.interrupt(outage{meanwhile: func() {
		for !w.change(w.anyMachine(), admin.Change{Action: admin.Remove, Name: m.Name}) {
			if !tasks.Sleep(w.calm, w.length/8, nil) {
				return
			}
		}
		wait()
	}}) {
		w.journal.note("%s is killed, to be removed", m.Name)
		w.harm, w.lostCopies = &harm{m, id}, true
	}
}

// corrupt rots some of a machine's objects, receipts, tree summaries, counts and hints.
func (w *world) corrupt(m *machine) {
	w.harming.Lock()
	defer w.harming.Unlock()
	if w.harm != nil && w.harm.lost == 0 {
		m = w.harm.machine
	} else if _, ok := w.spare(m); !ok {
		return
	}
	w.harm, w.lostCopies = &harm{machine: m}, true
	kinds, share := oneOf(w.dice, "d", "dh", "dthHuU"), oneOf(w.dice, 0.1, 0.5, 1)
	n := m.disk.Load().Corrupt(func(key []byte) bool { return slices.Contains([]byte(kinds), key[0]) && w.dice.chance(share) })
	w.journal.note("%d rows of the kinds %q rot on %s", n, kinds, m.Name)
}
