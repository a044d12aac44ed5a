package sim

import (
	"context"
	"errors"
	"slices"

	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/internal/cluster/witness"
	"github.com/kvd/kvd/internal/node"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/storage"
	"github.com/kvd/kvd/test/internal/fakedisk"
)

// A snapshot is a copy of a member's disk.
type snapshot struct {
	machine *machine
	id      ring.NodeID
	disk    *fakedisk.Disk
}

// withSnapshot takes a snapshot of m, or if there is one that can be used by now, passes that to use.
//
// An old copy can be found out only by a witness. So a snapshot is used once every other machine has
// durably seen its member run on: whichever of them the faults then leave in reach is a witness.
func (w *world) withSnapshot(m *machine, use func(snapshot) bool) {
	if w.snapshot == nil {
		if id, ok := w.spare(m); ok && m.Running() && m.Node().State().Fate(id) == 0 {
			w.journal.note("the disk of %s is copied", m.Name)
			w.snapshot = &snapshot{m, id, m.disk.Load().Clone()}
		}
		return
	}
	s := *w.snapshot
	if id, ok := w.spare(s.machine); !ok || id != s.id {
		w.snapshot = nil
		return
	}
	// witnessOn has advanced the count by one.
	copied := w.witnessOn(s.disk).Heartbeat().Count - 1
	unaware := func(other *machine) bool {
		return other != s.machine && w.witnessOn(other.disk.Load()).Seen(s.id).Count <= copied
	}
	if !slices.ContainsFunc(w.inService(), unaware) && use(s) {
		w.harm, w.lostCopies, w.snapshot = &harm{machine: s.machine}, true, nil
	}
}

// witnessOn returns the heartbeats that are durable on a disk.
func (w *world) witnessOn(disk *fakedisk.Disk) *witness.Log {
	db, err := storage.Open(storage.Config{Engine: disk.Clone().Open()})
	if err != nil {
		w.t.Fatal(err)
	}
	log, err := witness.Open(witness.Config{DB: db})
	if err == nil {
		err = log.Advance(w.ended)
	}
	if err := errors.Join(err, db.Close()); err != nil {
		w.t.Fatal(err)
	}
	return log
}

// putBack restarts a machine on an old copy of its disk.
func (w *world) putBack(m *machine) {
	w.withSnapshot(m, func(s snapshot) bool {
		if !s.machine.interrupt(outage{disk: s.disk, meanwhile: w.aWhile()}) {
			return false
		}
		w.journal.note("%s goes back to the copy of its disk", s.machine.Name)
		return true
	})
}

// clone runs a second process for a while, on a copy of a member's disk, and cut off from some of the machines.
// If the original is out of reach it may take the member's place, and then clients use it too.
func (w *world) clone(m *machine) {
	w.withSnapshot(m, func(s snapshot) bool {
		i := w.cluster.NewMachine()
		clone := &machine{Machine: w.cluster.Machine(i), number: i}
		w.equip(clone, s.disk)
		clone.Skew.Store(int64(s.machine.skew))
		w.journal.note("%s starts as a clone of %s", clone.Name, s.machine.Name)
		for _, other := range w.inService() {
			if w.dice.chance(0.3) {
				w.journal.note("cut %s <-> %s", clone.Name, other.Name)
				w.cluster.Net.Cut(clone.Name, other.Name)
				w.cluster.Net.Cut(other.Name, clone.Name)
			}
		}
		s.machine.cloned.Store(true)
		s.machine.elder.Store(s.machine.Node())
		life, cancel := context.WithCancel(context.Background())
		w.faulting.Go(func() {
			err := w.live(life, clone, func(settings *node.Settings) { settings.Name = s.machine.Name })
			w.journal.note("the clone %s has stopped: %v", clone.Name, err)
		})
		lifetime := w.dice.upTo(w.length)
		w.faulting.Go(func() {
			tasks.Sleep(w.calm, lifetime, nil)
			w.cluster.Net.Kill(clone.Name)
			clone.Disk.Crash()
			cancel()
		})
		return true
	})
}
