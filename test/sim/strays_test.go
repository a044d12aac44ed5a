package sim

import (
	"context"
	"sync"
	"time"

	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/internal/cluster/peer"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/internal/node"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/storage"
	"github.com/kvd/kvd/test/internal/fakedisk"
	"github.com/kvd/kvd/test/internal/fakenet"
)

const (
	// A stray sweeps so often that, on its own, it soon has a later epoch than the cluster, by strayLead.
	straySweeps, strayLead = 5 * time.Millisecond, 5
	// strayFor is the longest that a stray runs alone, and then among the members.
	strayFor = 3 * time.Second
	// hangFor is how long a false start lasts once its disk hangs.
	hangFor = 100 * time.Millisecond
)

// A stray is a process that should not be there, at the peer address of
// a machine that is down. It is given no peers to join, and no client knows of it.
type stray struct {
	disk *fakedisk.Disk
	tap  peer.Tap
	// apart gives it a network of its own.
	apart bool
	// started is called if it gets to serve. It is killed when that returns, or when ctx ends first.
	started func(*node.Node)
}

func (w *world) runStray(ctx context.Context, m *machine, s stray) {
	kill := sync.OnceFunc(func() {
		w.cluster.Net.Kill(m.Name)
		s.disk.Crash()
	})
	defer kill()
	defer context.AfterFunc(ctx, kill)()
	settings := node.Settings{DataDir: m.Dir, Name: m.Name, PeerAddr: m.peerAddr, LowMemory: true}
	w.settings(m.number, &settings)
	settings.Join, settings.SweepInterval = nil, straySweeps
	equipment := node.Machine{
		Network: w.cluster.Net.Host(m.Name), Random: m.Random, Tap: s.tap,
		Time: func() (wall, monotonic time.Time) { return time.Now().Add(time.Duration(m.Skew.Load())), time.Now() },
		Disk: func() (storage.Engine, error) { return s.disk.Open(), nil },
	}
	s.disk.SetSyncDelay(func() time.Duration { return fastestSync })
	if s.apart {
		equipment.Network = fakenet.NewMemory()
	} else {
		w.audit.Equip(m.Name, s.disk, &equipment)
	}
	n, err := node.Start(ctx, settings, equipment)
	if err == nil {
		s.started(n)
		kill()
		n.Stop(errKilled)
		err = n.Err()
	}
	w.journal.note("the stray on %s is gone: %v", m.Name, err)
}

// blunder wipes the founder, and tries a wrong way to bring it back before the right one.
func (w *world) blunder() {
	if !w.pause(w.length / 4) {
		return
	}
	m := w.where(func(m *machine) bool { return m.number == 0 })[0]
	if first := m.firstBackup.Load(); first != nil && first.id == m.Node().ID() && w.dice.chance(0.5) {
		w.wipeAnd(m, func() { w.restoreFounder(m, first.disk) })
	} else {
		w.wipeAnd(m, func() { w.foundAgain(m) })
	}
}

// foundAgain starts m as if it were the first node. It must not found a second cluster while the first is calling it.
func (w *world) foundAgain(m *machine) {
	w.journal.note("%s starts empty, with no peer to join", m.Name)
	callers := w.acquaintedWith(m)
	w.runStray(w.ended, m, stray{disk: fakedisk.New(), started: func(*node.Node) {
		for _, caller := range callers() {
			w.t.Errorf("%s has founded a second cluster, in reach of %s", m.Name, caller.Name)
		}
	}})
}

// restoreFounder starts m on its disk from when it was the whole cluster. Mostly it
// first carries on as such, out of everybody's reach, until it has a later epoch than the others.
func (w *world) restoreFounder(m *machine, disk *fakedisk.Disk) {
	w.journal.note("%s starts from its first backup", m.Name)
	if w.dice.chance(0.8) {
		w.runStray(w.ended, m, stray{disk: disk, apart: true, started: func(n *node.Node) {
			ctx, cancel := context.WithTimeout(w.ended, strayFor)
			defer cancel()
			_, _ = n.Consensus.Await(ctx, func(s *ring.State) bool { return s.Epoch() > w.newest().Epoch()+strayLead }) // it may stay behind
		}})
	}
	w.runStray(w.ended, m, stray{disk: disk, started: func(n *node.Node) { tasks.Sleep(w.ended, w.dice.upTo(strayFor), n.Done()) }})
}

// startFalsely makes several members old copies at once, as when a cluster is restored from snapshots of
// different ages, but without losing a write. Each starts on a spare copy of its disk, which hangs
// as soon as it has sent its peers a heartbeat, and then goes back to the disk that it had.
func (w *world) startFalsely() {
	if !w.pause(w.length / 2) {
		return
	}
	w.harming.Lock()
	defer w.harming.Unlock()
	first := w.anyMachine()
	if _, ok := w.spare(first); !ok {
		return
	}
	w.harm, w.lostCopies = &harm{machine: first}, true
	for _, m := range w.running() {
		// Where records rot too, no sound owner is left to mend them from.
		if w.dice.chance(0.6) || w.has(corruption) {
			m.interrupt(outage{meanwhile: func() { w.startAndHang(m) }})
		}
	}
}

func (w *world) startAndHang(m *machine) {
	w.journal.note("%s makes a false start", m.Name)
	ctx, cancel := context.WithTimeout(w.ended, strayFor)
	defer cancel()
	disk := m.Disk.Clone()
	w.runStray(ctx, m, stray{disk: disk, started: func(*node.Node) {}, tap: func(p peer.Passage) {
		if _, greets := p.Body.(*wire.Advance); greets && p.Sent {
			disk.Hold()
			time.AfterFunc(hangFor, cancel)
		}
	}})
}
