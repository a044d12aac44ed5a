package sim

import (
	"errors"
	"slices"
	"time"

	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/internal/cluster/witness"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/storage"
	"github.com/kvd/kvd/test/internal/fakedisk"
	"github.com/kvd/kvd/test/internal/workload"
)

const (
	// lookEvery is how often the disks are searched for witnesses.
	lookEvery = 150 * time.Millisecond
	// aloneFor is the least that an old copy serves before the cuts around it change.
	aloneFor = time.Second
	// straddlers is how many reads begin up to straddleFor before that.
	straddlers, straddleFor = 3, 40 * time.Millisecond
	// An old copy then meets so many faults of its own, each within flurryPause of the last.
	flurry, flurryPause = 10, 400 * time.Millisecond
)

// A backup is a copy of a member's disk.
type backup struct {
	id   ring.NodeID
	disk *fakedisk.Disk
}

// A snapshot is a backup that is known to be old.
type snapshot struct {
	backup
	// heartbeat is the count on the copy, and witnesses the machines that have durably seen a later one.
	heartbeat uint64
	witnesses []string
}

// withSnapshot copies a member's disk, and later passes that to use, which reports whether it did harm.
//
// An old copy can be found out only by a witness. So a snapshot is used once every other machine has
// durably seen its member run on: whichever of them the faults then leave in reach is a witness.
func (w *world) withSnapshot(use func(*machine, snapshot) bool) (used bool) {
	for !used && w.pause(w.length/8) {
		m := w.anyMachine()
		if !m.Running() {
			continue
		}
		s := snapshot{backup: backup{m.Node().ID(), m.disk.Load().Clone()}}
		w.journal.note("the disk of %s is copied", m.Name)
		// Opening the log has advanced the count by one.
		s.heartbeat = w.witnessOn(s.disk).Heartbeat().Count - 1
		for wait := lookEvery + w.dice.mostlyShort(w.length/4); s.witnesses == nil; wait = lookEvery {
			if !tasks.Sleep(w.calm, wait, nil) {
				return false
			}
			s.witnesses = w.witnessesOf(m, s)
		}
		w.harming.Lock()
		if id, ok := w.spare(m); ok && id == s.id && use(m, s) {
			w.harm, w.lostCopies, used = &harm{machine: m}, true, true
		}
		w.harming.Unlock()
	}
	return used
}

// witnessesOf names all the machines but m, or none unless each knows the snapshot to be old.
func (w *world) witnessesOf(m *machine, s snapshot) (names []string) {
	for _, other := range w.othersThan(m) {
		if w.witnessOn(other.disk.Load()).Seen(s.id).Count <= s.heartbeat {
			return nil
		}
		names = append(names, other.Name)
	}
	return names
}

func (w *world) othersThan(m *machine) []*machine {
	return slices.DeleteFunc(w.inService(), func(other *machine) bool { return other == m })
}

// witnessOn returns the heartbeats that are durable on a disk.
func (w *world) witnessOn(disk *fakedisk.Disk) (log *witness.Log) {
	w.onDisk(disk.Clone(), func(db *storage.DB) (err error) {
		if log, err = witness.Open(witness.Config{DB: db}); err != nil {
			return err
		}
		return log.Advance(w.ended)
	})
	return log
}

// onDisk opens a healthy disk that no node is using.
func (w *world) onDisk(disk *fakedisk.Disk, use func(*storage.DB) error) {
	db, err := storage.Open(storage.Config{Engine: disk.Open()})
	if err == nil {
		err = errors.Join(use(db), db.Close())
	}
	if err != nil {
		w.t.Fatal(err)
	}
}

// putBack restarts a machine on an old copy of its disk. Left in peace, that would catch
// up within milliseconds. So it often starts alone, and then has more trouble than the others.
func (w *world) putBack() {
	var old *machine
	back := make(chan struct{})
	if !w.withSnapshot(func(m *machine, s snapshot) bool {
		old = m
		return m.interrupt(outage{disk: s.disk, meanwhile: func() {
			defer close(back)
			w.journal.note("%s goes back to the copy of its disk", m.Name)
			// Its peers must have noticed that their connections are gone.
			time.Sleep(time.Millisecond)
			w.follow(m, s)
			w.isolate(m, oneOf(w.dice, 0.4, 1, 1, 1), w.dice.chance(0.35))
		}})
	}) {
		return
	}
	<-back
	for !old.Running() {
		if !w.pause(lookEvery) {
			break
		}
	}
	tasks.Sleep(w.calm, aloneFor+w.dice.upTo(aloneFor), nil)
	// Some reads are under way at the moment when it can reach a witness.
	for targets, left := w.workload().Targets, straddlers; left > 0; left-- {
		key := oneOf(w.dice, targets...).Key
		w.faulting.Go(func() { _, _ = w.client(old).Get(w.calm, key, workload.Options{}) }) // only its messages matter
	}
	w.pause(straddleFor)
	w.rewire(old)
	for left := flurry; left > 0 && w.pause(flurryPause); left-- {
		oneOf(w.dice, (*world).rewire, (*world).bounce, (*world).crashAnother, (*world).leave, (*world).touchState, (*world).touchState)(w, old)
	}
	w.mendNetwork()
}
