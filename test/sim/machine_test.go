package sim

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/internal/node"
	"github.com/kvd/kvd/storage/storagetest"
	"github.com/kvd/kvd/test/internal/fakedisk"
	"github.com/kvd/kvd/test/internal/rig"
)

const (
	// restartAfter is how long a supervisor waits after a node has failed to start.
	restartAfter = 300 * time.Millisecond
	// A sync always takes some time, or nothing would ever be in flight on a disk.
	fastestSync, usualSync = 100 * time.Microsecond, 2 * time.Millisecond
	// firstMachineStream is above the streams of the scenario, the network and the faults.
	firstMachineStream = 16
	slowestSync        = 150 * time.Millisecond
)

// tooOld is in the error of a node whose disk is from before deletes that have been forgotten.
const tooOld = "is an old copy"

var errKilled = errors.New("killed by the simulation")

// A machine has a supervisor, which keeps its node running until the cluster is done with it.
type machine struct {
	*rig.Machine
	number        int
	url, peerAddr string
	// skew is the clock's usual offset, to which it returns after a jump.
	skew time.Duration

	outages chan outage
	disk    atomic.Pointer[fakedisk.Disk]
	retired atomic.Bool
	// cloned says that a second process has been started. It must never displace elder, the node that was running by then.
	cloned atomic.Bool
	elder  atomic.Pointer[node.Node]
	// firstBackup is from when the machine was the whole cluster, if it ever was.
	firstBackup atomic.Pointer[backup]
}

// An outage stops a node, which starts again when meanwhile returns.
type outage struct {
	orderly, wipe bool
	// disk, if set, takes the place of the machine's.
	disk      *fakedisk.Disk
	meanwhile func()
}

func (w *world) addMachine() *machine {
	i := w.cluster.NewMachine()
	m := &machine{Machine: w.cluster.Machine(i), number: i, outages: make(chan outage)}
	m.url, m.peerAddr = "http://"+m.HTTPAddr, m.PeerAddr
	if w.has(skew) {
		m.skew = w.dice.upTo(2*maxSkew) - maxSkew
		m.Skew.Store(int64(m.skew))
	}
	w.equip(m, fakedisk.New())
	w.mu.Lock()
	defer w.mu.Unlock()
	w.machines = append(w.machines, m)
	w.all.Go(func() { w.supervise(m) })
	return m
}

// equip gives a machine that is down a disk. Its nodes draw their IDs, actors and jitter from the seed.
func (w *world) equip(m *machine, disk *fakedisk.Disk) {
	if m.Random == nil {
		m.Random = newDice(w.seed, firstMachineStream+uint64(m.number))
	}
	m.Disk = disk
	m.Disk.SetSyncDelay(func() time.Duration {
		if w.has(slowDisks) && w.calm.Err() == nil && w.dice.chance(0.2) {
			return fastestSync + w.dice.mostlyShort(slowestSync)
		}
		return fastestSync + w.dice.upTo(usualSync)
	})
	if w.has(powerCuts) {
		m.Disk.UseJournal(w.dice, w.weakPower())
	}
	m.disk.Store(m.Disk)
}

// interrupt begins an outage, unless the machine is in one.
func (m *machine) interrupt(o outage) bool {
	select {
	case m.outages <- o:
		return true
	default:
		return false
	}
}

func (w *world) supervise(m *machine) {
	defer m.retired.Store(true)
	replace := ""
	wipe := func() {
		w.equip(m, fakedisk.New())
		replace = m.Name
	}
	for w.ended.Err() == nil {
		life, cancel := context.WithCancel(context.Background())
		exit := make(chan error, 1)
		go func() { exit <- w.live(life, m, func(s *node.Settings) { s.Replace = replace }) }()
		kill := func() {
			w.cluster.Net.Kill(m.Name)
			m.Disk.Crash()
			cancel()
			w.journal.note("%s has been stopped: %v", m.Name, <-exit)
		}
		select {
		case <-w.ended.Done():
			kill()
		case o := <-m.outages:
			if o.orderly && m.Running() {
				_ = m.Node().Close() // it may be stopping for another reason
			}
			kill()
			if o.wipe {
				wipe()
			} else if o.disk != nil {
				w.equip(m, o.disk)
			}
			o.meanwhile()
			w.journal.note("%s starts again", m.Name)
		case err := <-exit:
			cancel()
			if !w.mayRestart(m, err) {
				return
			}
			if strings.Contains(err.Error(), tooOld) {
				wipe()
			}
			tasks.Sleep(w.ended, restartAfter, nil)
		}
	}
}

// live runs a node until it stops by itself or ctx ends, and returns why it stopped.
func (w *world) live(ctx context.Context, m *machine, edit func(*node.Settings)) error {
	if err := w.cluster.TryStart(ctx, m.number, edit); err != nil {
		return err
	}
	n := m.Node()
	if n.State().Size() == 1 {
		m.firstBackup.Store(&backup{n.ID(), m.Disk.Clone()})
	}
	tasks.Sleep(ctx, 1000*time.Hour, n.Done())
	n.Stop(errKilled)
	return n.Err()
}

// mayRestart judges a node that has stopped by itself. It may do so only because
// it has left or been removed, cannot join just now, has lost its power, is outdated, or because of a copy of its disk.
func (w *world) mayRestart(m *machine, err error) bool {
	w.journal.note("%s has stopped: %v", m.Name, err)
	says := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(err.Error(), phrase) })
	}
	switch {
	case err == nil || says("cannot return", "has left", "removed"):
		return false
	case says("cannot replace"):
		_, member := w.newest().Named(m.Name) // a stray may have left in its name
		return member
	case says("cannot join", storagetest.ErrStopped.Error()):
		return true
	case says("feature level") && w.has(newLevels):
		return true
	case says(tooOld) && (w.has(oldCopies) || w.has(clones)):
		return true
	case says("already running") && m.cloned.Load() && (says("cannot start") || m.Node() != m.elder.Load()):
		return true
	}
	w.t.Errorf("%s stopped for no good reason: %v", m.Name, err)
	return false
}
