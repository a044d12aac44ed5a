// Package witness tells a node that its disk has gone back in time, as when an
// old copy of its data directory is put back.
//
// A node cannot see that by itself, since the copy is as sound as the original
// was. So each node keeps a counter on its disk, advances it as it runs, and puts
// it in every message. Its peers store the latest that they have seen, and show
// it whenever a connection is made. A node that is shown a heartbeat which its disk
// does not remember has lost all that it did since the copy was taken.
//
// For example, c's directory is copied at heartbeat 40, and b later sees c at heartbeat 55.
// The copy is put back and started. As b and c connect, b shows 55, while c's disk
// says that this run ended at 40. So c has a [Lag], and counts toward no quorum
// until it has caught up.
package witness

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/storage"
	"github.com/kvd/kvd/storage/meta"
)

// maxRuns is how many runs a node remembers. A heartbeat of an earlier one is taken
// for a sign of loss, which costs only a needless catching up.
const maxRuns = 64

// A Heartbeat is a point in the history of one node's disk. The zero Heartbeat is none.
type Heartbeat struct {
	// Count grows for as long as the node lives. It is durable before anyone sees it.
	Count uint64 `msgpack:"c"`
	// Run is drawn at each start. Without it, an old copy that had run alone for
	// long enough would count past what it had lost.
	Run uint64 `msgpack:"r"`
}

// record is what a Log stores.
type record struct {
	// Runs holds the last heartbeat of each run that this disk accounts for. The present run is last.
	Runs []Heartbeat
	// Behind says that some of them are known only from a peer, and have yet to be made up for.
	Behind bool
	// Witness is the peer that showed the latest of those, and Cluster is the one that this node had started in.
	Witness ring.NodeID
	Cluster ring.ClusterID
	// Swept is the mark of the last sweep that this disk knew of before it was found to be behind.
	Swept int64
	Seen  map[ring.NodeID]Heartbeat
}

// Config is what a Log needs.
type Config struct {
	DB *storage.DB
	// Run is random.
	Run uint64
	// State is the cluster state that the node starts with; nil if it has none.
	State *ring.State
	// OnLag is called when the node has stopped counting, with whether it had counted before in this run.
	OnLag func(counted bool)
}

// A Log holds a node's own heartbeats, and those that it has seen of its peers.
type Log struct {
	cfg       Config
	heartbeat atomic.Pointer[Heartbeat]
	lag       atomic.Pointer[Lag]
	confirmed atomic.Bool

	// storing is held from a change of runs until that is durable.
	storing tasks.Mutex
	runs    []Heartbeat
	swept   int64
	cluster ring.ClusterID

	mu   sync.Mutex
	seen map[ring.NodeID]Heartbeat
}

// Open loads the log. The run begins with the first Advance, and has no heartbeat until
// then, so that starts which fail early do not crowd out the runs that peers have seen.
func Open(cfg Config) (*Log, error) {
	r, err := meta.Load[record](cfg.DB, meta.Witness)
	if err != nil {
		return nil, err
	}
	l := &Log{cfg: cfg, storing: tasks.NewMutex(), swept: r.Swept, seen: map[ring.NodeID]Heartbeat{}}
	maps.Copy(l.seen, r.Seen)
	first := Heartbeat{Run: cfg.Run}
	if len(r.Runs) > 0 {
		first.Count = r.Runs[len(r.Runs)-1].Count
	}
	l.runs = slices.Concat(r.Runs, []Heartbeat{first})
	if cfg.State != nil {
		l.cluster = cfg.State.Cluster()
	}
	if r.Cluster != l.cluster {
		// The directory has been recovered into a new cluster, where the witness can never answer.
		r.Witness = 0
	}
	if r.Behind {
		l.lag.Store(&Lag{Witness: r.Witness})
	} else if cfg.State != nil {
		l.swept = cfg.State.Swept()
	}
	l.heartbeat.Store(&Heartbeat{})
	return l, nil
}

// Heartbeat returns the node's latest heartbeat.
func (l *Log) Heartbeat() Heartbeat { return *l.heartbeat.Load() }

// Saw records a peer's heartbeat. It is durable after the next Advance.
//
// A peer sends nothing on a connection before it has stored what the handshake
// showed it, so a heartbeat of a new run may safely replace the evidence of an old one.
func (l *Log) Saw(id ring.NodeID, m Heartbeat) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if m.Count > l.seen[id].Count {
		l.seen[id] = m
	}
}

// Seen returns the latest heartbeat that this node has seen of a peer.
func (l *Log) Seen(id ring.NodeID) Heartbeat {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.seen[id]
}

// All returns the latest heartbeats of all peers, and of this node, which has the given ID.
func (l *Log) All(self ring.NodeID) map[ring.NodeID]Heartbeat {
	l.mu.Lock()
	defer l.mu.Unlock()
	all := maps.Clone(l.seen)
	all[self] = l.Heartbeat()
	return all
}

// Forget drops the heartbeats of the nodes that have left or been removed.
func (l *Log) Forget(state *ring.State) {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.seen, func(id ring.NodeID, _ Heartbeat) bool { return state.Fate(id) != 0 })
}

// Advance stores a new heartbeat, and the heartbeats that have been seen of peers.
func (l *Log) Advance(ctx context.Context) error {
	return l.storing.Do(ctx, func() error { return l.store(ctx) })
}

// Check takes a heartbeat that a peer has seen of this node. If the disk does not
// account for it, the node has durably stopped counting when Check returns.
func (l *Log) Check(ctx context.Context, peer ring.NodeID, shown Heartbeat) error {
	if shown.Count == 0 || shown.Run == l.cfg.Run {
		return nil
	}
	return l.storing.Do(ctx, func() error {
		if slices.ContainsFunc(l.runs, func(m Heartbeat) bool { return m.Run == shown.Run && m.Count >= shown.Count }) {
			return nil
		}
		// Catching up makes up for that run, so the same heartbeat must not start it again.
		present := l.runs[len(l.runs)-1]
		present.Count = max(present.Count, shown.Count)
		l.runs = append(l.runs[:len(l.runs)-1], shown, present)
		return l.fallBehind(ctx, peer)
	})
}

// FallBehind is Check for a node that has other proof that its disk is an old copy.
func (l *Log) FallBehind(ctx context.Context) error {
	return l.storing.Do(ctx, func() error { return l.fallBehind(ctx, 0) })
}

func (l *Log) fallBehind(ctx context.Context, witness ring.NodeID) error {
	l.lag.Store(&Lag{Witness: witness})
	l.cfg.OnLag(l.confirmed.Load())
	return l.store(ctx)
}

// Swept returns the mark of the last sweep that this disk knew of before it was found to be behind.
func (l *Log) Swept() int64 { return l.swept }

// store must be called while holding storing. It does not give up with its
// context, since callers rely on memory never being ahead of the disk.
func (l *Log) store(ctx context.Context) error {
	l.runs = l.runs[max(0, len(l.runs)-maxRuns):]
	l.runs[len(l.runs)-1].Count++
	l.mu.Lock()
	r := record{Runs: l.runs, Cluster: l.cluster, Swept: l.swept, Seen: maps.Clone(l.seen)}
	l.mu.Unlock()
	if lag := l.lag.Load(); lag != nil {
		r.Behind, r.Witness = true, lag.Witness
	}
	if err := meta.Save(context.WithoutCancel(ctx), l.cfg.DB, meta.Witness, r); err != nil {
		return err
	}
	heartbeat := l.runs[len(l.runs)-1]
	l.heartbeat.Store(&heartbeat)
	return nil
}
