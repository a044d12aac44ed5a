package sim

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/test/internal/workload"
)

const (
	// events is about how many faults a run injects, beside those on single frames.
	events = 14
	// maxMachines bounds how many are in service at once.
	maxMachines = 6
	year        = 365 * 24 * time.Hour
)

// injectors holds the faults that are events. None blocks; each does nothing if its moment is wrong.
var injectors = map[fault]func(*world, *machine){
	partitions: (*world).partition, slowDisks: (*world).stallDisk, crashes: (*world).crash,
	wipes: (*world).wipe, corruption: (*world).corrupt, removals: (*world).remove, jumps: (*world).jump,
	joins: (*world).join, leaves: (*world).leave, cancels: (*world).cancel, modeChanges: (*world).changeMode,
	newBuckets: (*world).storeProps,
}

// episodes holds the faults that take their own time, and wait for their own moments. Each runs once.
var episodes = map[fault]func(*world){
	oldCopies: (*world).putBack, clones: (*world).clone, falseStarts: (*world).startFalsely, blunders: (*world).blunder,
	oddStates: (*world).forkStates, newLevels: (*world).stirState, largeValues: (*world).useLargeValue, jams: (*world).jamNode,
	overtaking: (*world).overtake, cuedCrashes: (*world).crashOnCue, strandings: (*world).strand, relapses: (*world).relapse,
	stragglers: (*world).straggle, lateNotices: (*world).delayNotices, lostReports: (*world).loseReport, replacements: (*world).replaceCounters,
	stutters: (*world).stutter,
}

// injectFaults returns when the scenario's time is up.
func (w *world) injectFaults() {
	w.troubled.Store(true)
	for _, f := range w.faults {
		if episode := episodes[f]; episode != nil {
			w.faulting.Go(func() { episode(w) })
		}
	}
	enabled := slices.DeleteFunc(slices.Clone(w.faults), func(f fault) bool { return injectors[f] == nil })
	ctx, cancel := context.WithTimeout(w.ended, w.length)
	defer cancel()
	for tasks.Sleep(ctx, w.dice.upTo(2*w.length/events), nil) {
		if machines := w.inService(); len(enabled) > 0 && len(machines) > 0 {
			injectors[oneOf(w.dice, enabled...)](w, oneOf(w.dice, machines...))
		}
	}
}

// aWhile returns a function that waits for a random time, or until the faults end.
func (w *world) aWhile() func() {
	d := time.Millisecond + w.dice.mostlyShort(w.length)
	return func() { tasks.Sleep(w.calm, d, nil) }
}

// pause waits for up to so long, and reports whether the faults go on.
func (w *world) pause(most time.Duration) bool { return tasks.Sleep(w.calm, w.dice.upTo(most), nil) }

// anyMachine returns one that is in service, unless the run has failed so badly that none is.
func (w *world) anyMachine() *machine {
	machines := w.inService()
	if len(machines) == 0 {
		machines = w.where(func(*machine) bool { return true })
	}
	return oneOf(w.dice, machines...)
}

// undoLater runs undo after a while.
func (w *world) undoLater(undo func()) {
	wait := w.aWhile()
	w.faulting.Go(func() {
		wait()
		undo()
	})
}

func (w *world) partition(m *machine) {
	var side, rest []string
	for _, other := range w.inService() {
		if other == m || w.dice.chance(0.2) {
			side = append(side, other.Name)
		} else if w.dice.chance(0.85) { // one that is on neither side reaches both
			rest = append(rest, other.Name)
		}
	}
	way := oneOf(w.dice, "<->", "<->", "->", "<-")
	w.journal.note("cut %v %s %v", side, way, rest)
	for _, a := range side {
		for _, b := range rest {
			if way != "<-" {
				w.cluster.Net.Cut(a, b)
			}
			if way != "->" {
				w.cluster.Net.Cut(b, a)
			}
		}
	}
	w.undoLater(func() {
		w.journal.note("all cuts heal")
		w.cluster.Net.Heal()
	})
}

func (w *world) stallDisk(m *machine) {
	w.journal.note("the disk of %s stalls", m.Name)
	release, d := m.disk.Load().Hold(), w.dice.mostlyShort(2*time.Second)
	w.faulting.Go(func() {
		tasks.Sleep(w.calm, d, nil)
		release()
	})
}

func (w *world) crash(m *machine) {
	victims := []*machine{m}
	if w.dice.chance(0.1) {
		victims = w.inService()
	}
	for _, m := range victims {
		if orderly := w.dice.chance(0.15); m.interrupt(outage{orderly: orderly, meanwhile: w.aWhile()}) {
			w.journal.note("%s goes down (orderly: %t)", m.Name, orderly)
		}
	}
}

// jump moves one machine's clock, always the same one's: a node can only outvote a wrong clock.
func (w *world) jump(m *machine) {
	if w.jumper == nil {
		w.jumper = m
	}
	m = w.jumper
	by := oneOf(w.dice, time.Second, nearJump, nearJump, 2*time.Minute, year) * oneOf[time.Duration](w.dice, -1, 1)
	w.journal.note("the clock of %s is off by %s", m.Name, by)
	m.Skew.Store(int64(m.skew + by))
	w.undoLater(func() {
		w.journal.note("the clock of %s is set right", m.Name)
		m.Skew.Store(int64(m.skew))
	})
}

// join does nothing while an old copy has yet to be found out. A new member is no witness, and would count it toward quorums.
func (w *world) join(*machine) {
	if len(w.inService()) < maxMachines && !w.laggard.Load().unexposed() {
		w.journal.note("%s joins", w.addMachine().Name)
	}
}

func (w *world) leave(m *machine) {
	change := admin.Change{Action: admin.Leave, Name: m.Name}
	via := w.anyMachine()
	w.faulting.Go(func() { w.change(via, change) })
}

// cancel waits for a move, as most are over in a moment.
func (w *world) cancel(via *machine) {
	lag := w.dice.mostlyShort(w.timeout)
	w.faulting.Go(func() {
		for w.newest().Settled() {
			if !tasks.Sleep(w.calm, w.length/200, nil) {
				return
			}
		}
		if tasks.Sleep(w.calm, lag, nil) {
			w.change(via, admin.Change{Action: admin.Cancel})
		}
	})
}

// change asks for a change once, and reports whether it was agreed. A refusal is the cluster's right.
func (w *world) change(via *machine, change admin.Change) bool {
	plan, err := w.client(via).Change(w.calm, change)
	w.journal.note("%s %s through %s: epoch %d, %v", change.Action, change.Name, via.Name, plan.Epoch, err)
	return err == nil
}

func (w *world) changeMode(via *machine) {
	w.faulting.Go(func() {
		props, _ := w.newest().Props(ring.Scope{Bucket: changingBucket})
		mult := props["allow_mult"] != "true"
		err := w.client(via).SetProps(w.calm, workload.Key{Bucket: changingBucket}, fmt.Sprintf(`{"allow_mult":%t}`, mult))
		w.journal.note("allow_mult=%t through %s: %v", mult, via.Name, err)
	})
}
