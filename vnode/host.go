// Package vnode is a node's part as a replica. A vnode holds one partition: it
// mints dots, merges copies, and keeps receipts, index rows and a hash tree in
// step with them. A Host runs all of a node's vnodes, and its hints.
//
// A replica answers only from durable state.
package vnode

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/kvd/kvd/internal/base/budget"
	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/internal/cluster/clock"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/storage"
	"github.com/kvd/kvd/storage/meta"
	"github.com/kvd/kvd/vclock"
)

// Config is what a Host runs on.
type Config struct {
	Self  ring.NodeID
	DB    *storage.DB
	Clock *clock.Clock
	// State returns the current cluster state.
	State func() *ring.State
	// Behind says why the node must not count as an owner of a partition, if so.
	Behind func(ring.Partition) error
	// Random draws actors.
	Random *rand.Rand
	Log    *slog.Logger

	// MaxSiblings and MaxSiblingBytes bound what writes may add to one key.
	MaxSiblings     int
	MaxSiblingBytes int64
	// MaxHintBytes bounds the hints held for other nodes.
	MaxHintBytes int64
}

// A Host runs a node's vnodes over its one DB.
type Host struct {
	cfg     Config
	started vclock.Time
	// resumed says that the node was in a cluster before it started.
	resumed    bool
	hints      hints
	logs       changeLogs
	memory     *budget.Budget
	duplicates atomic.Int64
	served     atomic.Int64
	// uncounted wakes KeepCounts.
	uncounted tasks.Signal

	// harmed is false only if no vnode has had a damaged record or a gap since the node started.
	harmed atomic.Bool

	fencing tasks.Mutex
	// fence is in force at once; fenced follows it when it is durable.
	fence, fenced atomic.Int64

	mu     sync.Mutex
	vnodes map[ring.Partition]*vnode
}

// A vnode is the replica of one partition.
type vnode struct {
	*Host
	partition ring.Partition
	// lock is held from reading a row until its change is submitted, but not
	// while that syncs. Admission checks are made under it, so whoever takes it
	// after a new epoch or fence comes after all that was admitted before.
	lock tasks.Mutex
	tree tree
	run  atomic.Pointer[run]

	// promises and forgotPromises need the lock: see agree.go.
	promises       map[object.Key]promise
	forgotPromises vclock.Time
	tries          tries
	// gaps counts the losses that exchanges have yet to make up for: see gaps.go.
	gaps atomic.Int64
	// countings is odd while the partition is uncounted, and never goes back. recount needs the lock: see recount.go.
	countings atomic.Int64
	recount   *recount
	// filter knows the receipt rows, unless it is nil. nextFilter is being built: see filter.go.
	filter, nextFilter atomic.Pointer[filter]
}

// A run is a stretch of time in which a vnode has lost nothing that it stored.
// Its actor therefore never covers a dot of its own that it has not seen.
type run struct {
	actor vclock.Actor
	began vclock.Time
}

func (h *Host) newRun(began vclock.Time) *run {
	return &run{vclock.Actor(h.cfg.Random.Uint64()), began}
}

// Open loads the hash trees, which are stored with the rows that they sum up.
func Open(ctx context.Context, cfg Config) (*Host, error) {
	fenced, err := meta.Load[vclock.Time](cfg.DB, meta.Fence)
	if err != nil {
		return nil, err
	}
	cfg.Clock.Raise(fenced)
	h := &Host{cfg: cfg, started: cfg.Clock.Now(), resumed: cfg.State() != nil, fencing: tasks.NewMutex(), vnodes: map[ring.Partition]*vnode{}}
	h.memory, h.uncounted = budget.New(mediumMergeMemory, largeMergeMemory), tasks.NewSignal()
	h.fence.Store(int64(fenced))
	h.fenced.Store(int64(fenced))
	if err := errors.Join(h.dropUnfoundedFilters(), h.loadTrees(ctx), h.loadHints(ctx), h.loadGaps(), h.loadLogs()); err != nil {
		return nil, err
	}
	if err := h.loadUncounted(ctx); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(h.all(), func(v *vnode) bool { return v.tree.totals()[wire.Objects].Damaged > 0 || v.gaps.Load() > 0 }) {
		h.harmed.Store(true)
	}
	return h, nil
}

func (h *Host) vnode(p ring.Partition) *vnode {
	h.mu.Lock()
	defer h.mu.Unlock()
	v := h.vnodes[p]
	if v == nil {
		v = &vnode{Host: h, partition: p, lock: tasks.NewMutex()}
		v.run.Store(h.newRun(h.started))
		v.filter.Store(&filter{size: minFilterWords})
		if h.resumed {
			v.tries.forget(h.started)
		}
		h.vnodes[p] = v
	}
	return v
}

func (h *Host) vnodeOf(key object.Key) *vnode { return h.vnode(h.cfg.State().Locate(key.Hash())) }

func (h *Host) all() []*vnode {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.SortedFunc(maps.Values(h.vnodes), func(a, b *vnode) int { return cmp.Compare(a.partition, b.partition) })
}

func (v *vnode) restart() { v.run.Store(v.newRun(v.cfg.Clock.Now())) }

// Adopt prepares for the cluster state next, before it replaces prev (nil if none).
func (h *Host) Adopt(prev, next *ring.State) error {
	regains := false
	for _, p := range next.Held(h.cfg.Self) {
		if prev == nil || prev.Cluster() != next.Cluster() || !prev.Placement(p).Has(h.cfg.Self) {
			h.vnode(p).restart()
			regains = regains || h.vnode(p).tree.totals()[wire.Objects].Rows > 0
		}
	}
	if regains && h.logs.count.Load() > 0 {
		return h.noteRegained()
	}
	return nil
}

func (v *vnode) held() bool {
	state := v.cfg.State()
	return int(v.partition) < state.Partitions() && state.Placement(v.partition).Has(v.cfg.Self)
}

func (v *vnode) notHeld() error {
	return wire.Refuse(wire.Stale, "the node does not own partition %d", v.partition)
}

// checkCaughtUp refuses a request while the vnode may lack what it has acknowledged. The
// code makes the sender turn to other owners at once, and ask this one again later.
func (v *vnode) checkCaughtUp() error {
	if err := v.cfg.Behind(v.partition); err != nil {
		return wire.Refuse(wire.Stale, "%v", err)
	}
	return nil
}

// checkEpoch refuses a request whose sender chose its quorum by owners that have since changed.
func (v *vnode) checkEpoch(epoch ring.Epoch) error {
	if since := v.cfg.State().Placement(v.partition).Since; epoch < since {
		return wire.Refuse(wire.Stale, "partition %d changed owners in epoch %d", v.partition, since)
	}
	return nil
}

// checkFence refuses state that may have been read before something was forgotten.
func (h *Host) checkFence(began vclock.Time) error {
	if int64(began) <= h.fence.Load() {
		return wire.Refuse(wire.Fenced, "the operation was held up for so long that a sweep has overtaken it")
	}
	return nil
}

func (h *Host) checkSpace() error {
	if h.cfg.DB.NearlyFull() {
		return errDiskFull()
	}
	return nil
}

func errDiskFull() error {
	return wire.Refuse(wire.DiskFull, "the disk is nearly full; reads and deletes still work")
}

// submit queues a batch, and says in the protocol's terms why it could not.
func (h *Host) submit(b *storage.Batch) (*storage.Commit, error) {
	commit, err := h.cfg.DB.Submit(b)
	switch {
	case errors.Is(err, storage.ErrBusy):
		return nil, wire.Refuse(wire.Busy, "too many writes are waiting for the disk")
	case errors.Is(err, storage.ErrNoSpace):
		return nil, errDiskFull()
	}
	return commit, err
}

// sync waits until all that has been submitted is durable.
func (h *Host) sync(ctx context.Context) error { return h.cfg.DB.Write(ctx, &storage.Batch{}) }

// retryWhileBusy runs f in the vnode's lock, for bulk work, which waits out a busy disk.
func (v *vnode) retryWhileBusy(ctx context.Context, f func() error) error {
	for {
		err := v.lock.Do(ctx, f)
		if err == nil || wire.AsRefusal(err).Code != wire.Busy {
			return err
		}
		if err := v.sync(ctx); err != nil {
			return err
		}
	}
}

// Fenced returns the mark of the latest sweep whose fence this node has stored.
func (h *Host) Fenced() vclock.Time { return vclock.Time(h.fenced.Load()) }

// Fence refuses, from now on and for good, operations begun at or before mark.
// It returns when those that were admitted earlier are durable.
func (h *Host) Fence(ctx context.Context, mark vclock.Time) error {
	return h.fencing.Do(ctx, func() error {
		if mark <= h.Fenced() {
			return nil
		}
		h.cfg.Clock.Raise(mark)
		mark = max(mark, vclock.Time(h.fence.Load()))
		h.fence.Store(int64(mark))
		locks := []tasks.Mutex{h.hints.lock}
		for _, v := range h.all() {
			locks = append(locks, v.lock)
		}
		for _, lock := range locks {
			if err := lock.Barrier(ctx); err != nil {
				return err
			}
		}
		if err := meta.Save(ctx, h.cfg.DB, meta.Fence, mark); err != nil {
			return err
		}
		h.fenced.Store(int64(mark))
		return nil
	})
}
