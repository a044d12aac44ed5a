// Package node is the only place where kvd's parts are wired together. It is
// given a network, a disk and a wall clock, so that tests can replace them.
package node

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/kvd/kvd/coordinator"
	"github.com/kvd/kvd/handoff"
	"github.com/kvd/kvd/httpapi"
	"github.com/kvd/kvd/internal/admin/credentials"
	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/internal/cluster/clock"
	"github.com/kvd/kvd/internal/cluster/gossip"
	"github.com/kvd/kvd/internal/cluster/membership"
	"github.com/kvd/kvd/internal/cluster/peer"
	"github.com/kvd/kvd/internal/cluster/transport"
	"github.com/kvd/kvd/internal/cluster/witness"
	"github.com/kvd/kvd/internal/node/metrics"
	"github.com/kvd/kvd/internal/service"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/storage"
	"github.com/kvd/kvd/storage/meta"
	"github.com/kvd/kvd/vclock"
	"github.com/kvd/kvd/vnode"
)

// A Machine is what a node runs on. A zero field means the real thing.
type Machine struct {
	Network transport.Network
	// Disk opens the engine; the default is Badger in the data directory.
	Disk func() (storage.Engine, error)
	// Wall may jump, as when an operator sets it. Monotonic only measures the time that passes.
	Wall, Monotonic func() time.Time
	// Random draws IDs, actors and jitter. It must be safe for concurrent use.
	Random rand.Source
}

// A Node is one running member of a cluster.
type Node struct {
	settings Settings
	log      *slog.Logger
	identity identity
	name     string
	random   *rand.Rand
	// formerAddr is the peer address that the node had before, if that was another.
	formerAddr string
	// founder is set while the node is alone in a cluster that it founded at its present, fixed address.
	founder atomic.Bool

	credentials *credentials.Dir
	tasks       *tasks.Group
	db          *storage.DB
	clock       *clock.Clock
	witness     *witness.Log
	transport   *transport.Transport
	gossip      *gossip.Gossip
	hub         *peer.Hub
	consensus   *membership.Consensus
	host        *vnode.Host
	coordinator *coordinator.Coordinator
	jobs        *handoff.Service
	service     *service.Service
	handler     http.Handler
	server      *server

	metrics  *metrics.Set
	requests requestCounts

	tokens  atomic.Pointer[tokenTable]
	gate    gate
	joining tasks.Mutex
	// current is closed once the node has checked its stored state against its peers'.
	current chan struct{}
	// served is a partition for which the node last found a quorum.
	served atomic.Uint32
	// watched is when an operator last asked for the status or a change.
	watched atomic.Pointer[time.Time]

	// running ends, with the cause, when the node begins to stop; done when it has.
	running context.Context
	stop    context.CancelCauseFunc
	done    chan struct{}
	err     error
}

// identity is what makes a data directory a node.
type identity struct {
	ID ring.NodeID
	// Gone says that the node has left its cluster, and the cluster knows.
	Gone bool
}

// Start returns once the node is a member of a cluster and serves requests. The
// context bounds only that.
func Start(ctx context.Context, settings Settings, m Machine) (*Node, error) {
	settings = settings.withDefaults()
	if err := settings.validate(); err != nil {
		return nil, err
	}
	creds, err := settings.openCredentials()
	if err != nil {
		return nil, err
	}
	m = m.withDefaults(settings)
	n := &Node{
		random: rand.New(m.Random), settings: settings, log: settings.Logger, credentials: creds,
		tasks: tasks.NewGroup(), joining: tasks.NewMutex(), done: make(chan struct{}), current: make(chan struct{}),
	}
	n.running, n.stop = context.WithCancelCause(context.Background())
	n.metrics = metrics.New(n.readMetrics)
	n.gate.close(errStarting)
	ctx, cancel := n.whileRunning(ctx)
	defer cancel()

	err = n.assemble(ctx, m)
	if err == nil {
		err = n.takePlace(ctx)
	}
	if err != nil {
		n.stop(err)
		n.shutDown()
		return nil, context.Cause(n.running)
	}
	n.catchUpAtStart(ctx)
	n.gate.open()
	go func() {
		<-n.running.Done()
		n.shutDown()
	}()
	return n, nil
}

func (m Machine) withDefaults(s Settings) Machine {
	if m.Network == nil {
		m.Network = transport.TCP{}
	}
	if m.Disk == nil {
		m.Disk = badgerIn(s.DataDir, s.LowMemory, s.Logger)
	}
	if m.Wall == nil {
		m.Wall = time.Now
	}
	if m.Monotonic == nil {
		m.Monotonic = time.Now
	}
	if m.Random == nil {
		m.Random = systemRandom{}
	}
	return m
}

type systemRandom struct{}

func (systemRandom) Uint64() uint64 { return rand.Uint64() }

func badgerIn(dir string, small bool, log *slog.Logger) func() (storage.Engine, error) {
	return func() (storage.Engine, error) {
		return storage.OpenBadger(storage.BadgerConfig{Dir: dir, Log: log, Small: small})
	}
}

func openDB(disk func() (storage.Engine, error), log *slog.Logger, onSync func(time.Duration)) (*storage.DB, error) {
	engine, err := disk()
	if err != nil {
		return nil, err
	}
	return storage.Open(storage.Config{Engine: engine, Log: log, OnSync: onSync})
}

// whileRunning returns a context that also ends when the node begins to stop.
func (n *Node) whileRunning(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	release := context.AfterFunc(n.running, func() { cancel(context.Cause(n.running)) })
	return ctx, func() {
		release()
		cancel(nil)
	}
}

func (n *Node) assemble(ctx context.Context, m Machine) (err error) {
	if n.db, err = openDB(m.Disk, n.log, n.metrics.Synced); err != nil {
		return err
	}
	n.tasks.Go(n.watchDisk)
	if err = n.loadIdentity(ctx); err != nil {
		return err
	}
	stored, err := membership.Load(n.db)
	if err != nil {
		return err
	}
	if err = n.openClock(ctx, m, stored); err != nil {
		return err
	}
	s, self, run := n.settings, n.identity.ID, n.randomID()
	if n.witness, err = witness.Open(witness.Config{DB: n.db, Run: run, State: stored, OnLag: n.fellBehind}); err != nil {
		return err
	}
	peers := transport.Config{Network: m.Network, Addr: s.PeerAddr, Advertise: s.Advertise, Self: self, Run: run, Witness: n.witness, Log: n.log}
	if n.credentials.SecuresPeers() {
		peers.Secure = n.credentials.SecurePeer
	}
	if n.transport, err = transport.Listen(peers); err != nil {
		return err
	}
	if err = n.assembleCore(ctx); err != nil {
		return err
	}
	if err = cmp.Or(n.loadAddresses(), n.loadFounding()); err != nil {
		return err
	}
	n.gossip, err = gossip.Start(gossip.Config{
		Transport: n.transport, Self: self, Boot: int64(n.clock.Now()), Seeds: s.Join, Former: n.formerAddr, Random: n.random, Log: n.log,
		Epoch: n.epoch, Members: func() []ring.NodeID { return membership.IDs(n.consensus.State()) },
		OnEpoch: n.consensus.Heard, OnAlive: func(ring.NodeID) { n.jobs.Returned() },
	})
	if err != nil {
		return err
	}
	n.transport.Serve(transport.Handlers{
		Cluster: n.cluster, Name: n.memberName, Cloned: n.cloned, Mistaken: n.mistaken, Receive: n.hub.Receive, Greet: n.greet,
	})
	n.tasks.Go(n.clock.Renew)
	n.tasks.Go(func(ctx context.Context) { n.clock.Watch(ctx, n.surveyClocks, n.log) })
	n.tasks.Go(func(ctx context.Context) { n.credentials.Follow(ctx, n.log) })
	n.service = service.New(service.Config{
		Store: n.coordinator, Cluster: n, Gate: &n.gate, Observe: n.record, MaxValueBytes: s.MaxValueBytes, Log: n.log,
	})
	n.handler = n.metrics.Counting(httpapi.New(httpapi.Config{Service: n.service, Admin: n, Metrics: n.metrics, Log: n.log}))
	n.server, err = n.serve(m.Network)
	return err
}

// assembleCore builds the parts that speak the protocol. They refer to each
// other, but none is used before all exist.
func (n *Node) assembleCore(ctx context.Context) (err error) {
	s, self := n.settings, n.identity.ID
	state := func() *ring.State { return n.consensus.State() }
	n.hub = peer.NewHub(peer.Config{
		Self: self, Transport: n.transport, Clock: n.clock, Witness: n.witness, Random: n.random, Tasks: n.tasks, Log: n.log,
		State: state, Handle: n.handle,
		CatchUp: func(ctx context.Context, from ring.NodeID, e ring.Epoch) error {
			return n.consensus.CatchUp(ctx, from, e)
		},
		Heard:  func(from ring.NodeID, e ring.Epoch) { n.consensus.Heard(from, e) },
		Fenced: func() vclock.Time { return n.host.Fenced() },
		Down:   func(id ring.NodeID) bool { return n.gossip.Down(id) },
	})
	n.consensus, err = membership.Open(membership.Config{
		DB: n.db, Hub: n.hub, Tasks: n.tasks, Random: n.random, Behind: n.witness.BehindAsVoter, Admit: n.admit, Learn: n.transport.Learn, Stop: n.stop,
	})
	if err != nil {
		return err
	}
	n.name = n.chooseName()
	n.log = n.log.With("node", n.name)
	n.host, err = vnode.Open(ctx, vnode.Config{
		Self: self, DB: n.db, Clock: n.clock, State: state, Behind: n.witness.Behind, Random: n.random, Log: n.log,
		MaxSiblings: s.MaxSiblings, MaxSiblingBytes: s.MaxSiblingBytes, MaxHintBytes: s.MaxHintBytes,
	})
	if err != nil {
		return err
	}
	n.coordinator = coordinator.New(coordinator.Config{Name: n.name, Hub: n.hub, Clock: n.clock, Random: n.random, Mint: n.host.Mint})
	n.jobs = handoff.New(handoff.Config{
		Hub: n.hub, Consensus: n.consensus, Host: n.host, Clock: n.clock, Witness: n.witness, Random: n.random, Tasks: n.tasks, Log: n.log,
		Forked: n.forked, RetryWindow: s.RetryWindow, SweepInterval: s.SweepInterval, TransferRate: s.TransferRate,
	})
	return nil
}

func (n *Node) loadIdentity(ctx context.Context) (err error) {
	if n.identity, err = meta.Load[identity](n.db, meta.Identity); err != nil || n.identity.ID != 0 {
		return err
	}
	n.identity.ID = ring.NodeID(n.randomID())
	return meta.Save(ctx, n.db, meta.Identity, n.identity)
}

// openClock drops the time of a node that has never been in a cluster. Nothing
// depends on it, and it may come from the wrong clock for which a join was refused.
func (n *Node) openClock(ctx context.Context, m Machine, state *ring.State) (err error) {
	if state == nil {
		err = meta.Save(ctx, n.db, meta.Clock, vclock.Time(0))
	}
	if err == nil {
		n.clock, err = clock.Open(ctx, n.db, m.Wall, m.Monotonic)
	}
	return err
}

func (n *Node) randomID() uint64 { return max(1, n.random.Uint64()) }

func (n *Node) chooseName() string {
	return cmp.Or(n.settings.Name, n.memberName(n.identity.ID), n.settings.Replace, fmt.Sprintf("node-%.6s", n.identity.ID))
}

func (n *Node) epoch() ring.Epoch {
	if state := n.consensus.State(); state != nil {
		return state.Epoch()
	}
	return 0
}

func (n *Node) cluster() ring.ClusterID {
	if state := n.consensus.State(); state != nil {
		return state.Cluster()
	}
	return 0
}

func (n *Node) memberName(id ring.NodeID) string {
	var member ring.Member
	if state := n.consensus.State(); state != nil {
		member, _ = state.Member(id)
	}
	return member.Name
}

// Name returns the node's name.
func (n *Node) Name() string { return n.name }

// URL returns where the node serves HTTP.
func (n *Node) URL() string { return n.server.url }

// PeerAddr returns where other nodes reach this one.
func (n *Node) PeerAddr() string { return n.transport.Addr() }

// Service returns the rules beneath every protocol, for callers in this process.
func (n *Node) Service() *service.Service { return n.service }

// Handler returns the HTTP API.
func (n *Node) Handler() http.Handler { return n.handler }

// State returns the cluster state that the node has stored.
func (n *Node) State() *ring.State { return n.consensus.State() }
