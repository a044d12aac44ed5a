package audit

import (
	"slices"
	"time"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/vclock"
)

// A process is one run of a node, from its start to its end.
type process struct {
	name string
	id   ring.NodeID
	disk *disk
	image
	// started is the time that its disk had reserved when it began, if it was a member by then.
	started vclock.Time
	// syncs holds the places of its last two syncs among the events, the earlier first.
	syncs [2]int

	// state, fenced and lagged are the most that its messages have shown.
	state  *ring.State
	fenced vclock.Time
	lagged bool
	vnodes table[ring.Partition, vnode]
	// The state was adopted at adoptedAt. Until that instant, the last sweep's mark was sweptBefore.
	adoptedAt   time.Duration
	sweptBefore vclock.Time

	asked   map[wire.Address]wire.Message
	serving map[wire.Address]*arrival
}

// A vnode is a process's standing in one partition.
type vnode struct {
	// outsider says that it is no owner, and outsiderSince from when.
	outsider      bool
	outsiderSince time.Duration
	// outsiderAt is the latest hybrid time at which it was none, and gainedAfter what that was when it last became one.
	outsiderAt, gainedAfter vclock.Time
	// losses counts the times that it has lost records, or regained the partition.
	losses int
}

// A place is one process's share of a partition.
type place struct {
	process   *process
	partition ring.Partition
}

// A loss is the discovery that a replica lacks something which it had stored.
type loss struct {
	place
	// notBefore is an event that came before the discovery.
	notBefore int
	// ofOldCopy says that the whole disk has gone back in time. Otherwise records are damaged.
	ofOldCopy bool
}

func newProcess(name string, d *disk) *process {
	return &process{
		name: name, disk: d, image: newImage(), vnodes: table[ring.Partition, vnode]{},
		asked: map[wire.Address]wire.Message{}, serving: map[wire.Address]*arrival{},
	}
}

func (p *process) epoch() ring.Epoch {
	if p.state == nil {
		return 0
	}
	return p.state.Epoch()
}

// surelySwept returns the mark of a sweep that everything which a process does in this instant knows of.
func (a *auditor) surelySwept(p *process) vclock.Time {
	if p.state == nil || p.adoptedAt == a.now {
		return p.sweptBefore
	}
	return vclock.Time(p.state.Swept())
}

func (a *auditor) adopt(p *process, state *ring.State) {
	p.sweptBefore, p.adoptedAt = a.surelySwept(p), a.now
	p.state, p.disk.joined = state, true
	for partition := range ring.Partition(state.Partitions()) {
		v, outsider := p.vnodes.at(partition), !state.Placement(partition).Has(p.id)
		switch {
		case outsider && !v.outsider:
			v.outsiderSince = a.now
		case v.outsider && !outsider:
			v.losses, v.gainedAfter = v.losses+1, v.outsiderAt
		}
		v.outsider = outsider
	}
	// A lone node is founding the cluster, or has been restored from then and makes up epochs of its own, unless the others have gone.
	if a.states[state.Epoch()] == nil && (state.Size() > 1 || a.someHaveGone(state)) {
		a.states[state.Epoch()] = state
		a.swept, a.horizon = max(a.swept, vclock.Time(state.Swept())), max(a.horizon, vclock.Time(state.Horizon()))
		a.onState.call(state)
	}
}

func (a *auditor) someHaveGone(state *ring.State) bool {
	for id := range a.processes {
		if state.Fate(id) != 0 {
			return true
		}
	}
	return false
}

// noteHeader learns what a process says of itself.
func (a *auditor) noteHeader(p *process, h wire.Header) {
	p.fenced = max(p.fenced, h.Fenced)
	if p.state == nil {
		return
	}
	for partition := range ring.Partition(p.state.Partitions()) {
		if v := p.vnodes.at(partition); v.outsider {
			v.outsiderAt = h.Time
		}
		if h.Lagging && !p.lagged {
			a.onLoss.call(loss{place{p, partition}, a.seq, true})
		}
	}
	p.lagged = p.lagged || h.Lagging
}

// locate needs a process that is in a cluster.
func (p *process) locate(key object.Key) place { return place{p, p.state.Locate(key.Hash())} }

func (pl place) vnode() *vnode { return pl.process.vnodes.at(pl.partition) }

func placementOf(state *ring.State, key object.Key) ring.Placement {
	return state.Placement(state.Locate(key.Hash()))
}

// servedAsOwner reports whether the process owned a key both when the call arrived and now.
func (c call) servedAsOwner(key object.Key) bool {
	return c.arrival.state != nil && placementOf(c.arrival.state, key).Has(c.id) && placementOf(c.state, key).Has(c.id)
}

// others lists the nodes that share a partition with one, and have not been removed.
func others(state *ring.State, partition ring.Partition, self ring.NodeID) []ring.NodeID {
	return slices.DeleteFunc(slices.Clone(state.Placement(partition).All()), func(id ring.NodeID) bool {
		return id == self || state.Fate(id) == ring.Removed
	})
}
