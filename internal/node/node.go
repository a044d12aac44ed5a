// Package node is the only place where kvd's parts are wired together. It is
// given a network, a disk and a wall clock, so that tests can replace them.
package node

import (
	"context"
	"math/rand/v2"
	"net/http"

	"github.com/kvd/kvd/coordinator"
	"github.com/kvd/kvd/handoff"
	"github.com/kvd/kvd/httpapi"
	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/admin/credentials"
	"github.com/kvd/kvd/internal/admin/lifecycle"
	"github.com/kvd/kvd/internal/admin/usage"
	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/internal/cluster/clock"
	"github.com/kvd/kvd/internal/cluster/gossip"
	"github.com/kvd/kvd/internal/cluster/membership"
	"github.com/kvd/kvd/internal/cluster/peer"
	"github.com/kvd/kvd/internal/cluster/transport"
	"github.com/kvd/kvd/internal/cluster/witness"
	"github.com/kvd/kvd/internal/node/metrics"
	"github.com/kvd/kvd/internal/service"
	"github.com/kvd/kvd/pbapi"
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
	Time clock.Source
	// Random draws IDs, actors and jitter. It must be safe for concurrent use.
	Random rand.Source
	// Tap, unless it is nil, listens to the node's messages.
	Tap peer.Tap
}

// A Node is one running member of a cluster. It embeds admin.Admin, which embeds
// lifecycle.Member, which embeds lifecycle.Parts: DB, Hub, Host and the like are fields of that.
type Node struct {
	*admin.Admin
	settings    Settings
	credentials *credentials.Dir
	coordinator *coordinator.Coordinator
	service     *service.Service
	handler     http.Handler
	server      *server
	pb          *pbapi.Server // nil unless the settings ask for it

	metrics *metrics.Set
	recent  *usage.Recorder

	// done is closed once the node has stopped, and err is then why.
	done chan struct{}
	err  error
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
	n := &Node{settings: settings, credentials: creds, recent: usage.NewRecorder(), done: make(chan struct{})}
	n.Admin = admin.New(lifecycle.New(settings.membership()), creds)
	n.Parts = lifecycle.Parts{Log: settings.Logger, Random: rand.New(m.Random), Tasks: tasks.NewGroup()}
	n.metrics = metrics.New(n.readMetrics)
	ctx, cancel := n.WhileRunning(ctx)
	defer cancel()

	err = n.assemble(ctx, m)
	if err == nil {
		err = n.TakePlace(ctx)
	}
	if err != nil {
		n.Halt(err)
		n.shutDown()
		return nil, context.Cause(n.Running)
	}
	n.CatchUpAtStart(ctx)
	n.Gate.Open()
	go func() {
		<-n.Running.Done()
		n.shutDown()
	}()
	return n, nil
}

func (m Machine) withDefaults(s Settings) Machine {
	if m.Network == nil {
		m.Network = transport.TCP{}
	}
	if m.Disk == nil {
		m.Disk = func() (storage.Engine, error) {
			return storage.OpenBadger(storage.BadgerConfig{Dir: s.DataDir, Log: s.Logger, Small: s.LowMemory})
		}
	}
	if m.Time == nil {
		m.Time = clock.System
	}
	if m.Random == nil {
		m.Random = systemRandom{}
	}
	return m
}

type systemRandom struct{}

func (systemRandom) Uint64() uint64 { return rand.Uint64() }

func (n *Node) assemble(ctx context.Context, m Machine) (err error) {
	engine, err := m.Disk()
	if err != nil {
		return err
	}
	n.DB, err = storage.Open(storage.Config{Engine: engine, Log: n.Log, OnSync: n.metrics.Synced})
	if err != nil {
		return err
	}
	n.Tasks.Go(n.watchDisk)
	err = n.LoadIdentity(ctx)
	if err != nil {
		return err
	}
	stored, err := membership.Load(n.DB)
	if err != nil {
		return err
	}
	err = n.openClock(ctx, m, stored)
	if err != nil {
		return err
	}
	s, self, run := n.settings, n.ID(), n.RandomID()
	n.Witness, err = witness.Open(witness.Config{DB: n.DB, Run: run, State: stored, OnLag: n.FellBehind})
	if err != nil {
		return err
	}
	peers := transport.Config{Network: m.Network, Addr: s.PeerAddr, Advertise: s.Advertise, Self: self, Run: run, Witness: n.Witness, Log: n.Log}
	if n.credentials.SecuresPeers() {
		peers.Secure = n.credentials.SecurePeer
	}
	n.Transport, err = transport.Listen(peers)
	if err != nil {
		return err
	}
	err = n.assembleCore(ctx, stored, m.Tap)
	if err != nil {
		return err
	}
	n.Gossip, err = gossip.Start(gossip.Config{
		Transport: n.Transport, Self: self, Boot: int64(n.Clock.Now()), Seeds: s.Join, Former: n.FormerAddr(), Random: n.Random, Log: n.Log,
		Epoch: n.Epoch, Members: func() []ring.NodeID { return membership.IDs(n.Consensus.State()) },
		OnEpoch: n.Consensus.Heard, OnAlive: func(ring.NodeID) { n.Jobs.Returned() },
	})
	if err != nil {
		return err
	}
	n.Transport.Serve(transport.Handlers{
		Cluster: n.Cluster, Name: n.MemberName, Cloned: n.Cloned, Mistaken: n.Mistaken, Receive: n.Hub.Receive, Greet: n.Greet,
	})
	n.Tasks.Go(n.Clock.Renew)
	n.Tasks.Go(n.Host.KeepCounts)
	n.Tasks.Go(func(ctx context.Context) { n.Clock.Watch(ctx, n.SurveyClocks, n.Log) })
	n.Tasks.Go(func(ctx context.Context) { n.credentials.Follow(ctx, n.Log) })
	n.service = service.New(service.Config{
		Coordinator: n.coordinator, Cluster: n.Admin, Gate: &n.Gate, Observe: n.record, MaxValueBytes: s.MaxValueBytes, Log: n.Log,
	})
	n.handler = n.metrics.Counting(httpapi.New(httpapi.Config{Service: n.service, Admin: n.Admin, Usage: usage.NewReporter(n.Member), Metrics: n.metrics, Log: n.Log}))
	if err := n.servePB(m.Network); err != nil {
		return err
	}
	n.server, err = n.serve(m.Network)
	return err
}

// assembleCore builds the parts that speak the protocol. They refer to each
// other, but none is used before all exist.
func (n *Node) assembleCore(ctx context.Context, stored *ring.State, tap peer.Tap) (err error) {
	s, self := n.settings, n.ID()
	state := func() *ring.State { return n.Consensus.State() }
	n.Hub = peer.NewHub(peer.Config{
		Self: self, Transport: n.Transport, Clock: n.Clock, Witness: n.Witness, Random: n.Random, Tasks: n.Tasks, Log: n.Log,
		State: state, Handle: n.handle, ReadCached: n.readCached, Tap: tap,
		CatchUp: func(ctx context.Context, from ring.NodeID, e ring.Epoch) error {
			return n.Consensus.CatchUp(ctx, from, e)
		},
		Heard:  func(from ring.NodeID, e ring.Epoch) { n.Consensus.Heard(from, e) },
		Fenced: func() vclock.Time { return n.Host.Fenced() },
		Down:   func(id ring.NodeID) bool { return n.Gossip.Down(id) },
	})
	n.Consensus, err = membership.Open(membership.Config{
		DB: n.DB, Hub: n.Hub, Tasks: n.Tasks, Random: n.Random, Behind: n.Witness.BehindAsVoter,
		PrepareForState: n.PrepareForState, Learn: n.Transport.Learn, Stop: n.Halt,
	}, stored)
	if err != nil {
		return err
	}
	if err := n.Load(); err != nil {
		return err
	}
	n.Host, err = vnode.Open(ctx, vnode.Config{
		Self: self, DB: n.DB, Clock: n.Clock, State: state, Behind: n.Witness.Behind, Random: n.Random, Log: n.Log,
		MaxSiblings: s.MaxSiblings, MaxSiblingBytes: s.MaxSiblingBytes, MaxHintBytes: s.MaxHintBytes,
	})
	if err != nil {
		return err
	}
	n.coordinator = coordinator.New(coordinator.Config{
		Name: n.Name(), Hub: n.Hub, Clock: n.Clock, Random: n.Random, Tasks: n.Tasks, Mint: n.Host.Mint, Fits: n.Host.Fits,
		Read: n.Host.Read, Unsynced: n.Host.Unsynced, Watch: n.Consensus.Watch,
	})
	n.Jobs = handoff.New(handoff.Config{
		DB: n.DB, Hub: n.Hub, Consensus: n.Consensus, Host: n.Host, Clock: n.Clock, Witness: n.Witness, Random: n.Random, Tasks: n.Tasks, Log: n.Log,
		Forked: n.Forked, RetryWindow: s.RetryWindow, SweepInterval: s.SweepInterval, TransferRate: s.TransferRate,
	})
	return nil
}

// openClock drops the time of a node that has never been in a cluster. Nothing
// depends on it, and it may come from the wrong clock for which a join was refused.
func (n *Node) openClock(ctx context.Context, m Machine, state *ring.State) (err error) {
	if state == nil {
		err = meta.Save(ctx, n.DB, meta.Clock, vclock.Time(0))
	}
	if err == nil {
		n.Clock, err = clock.Open(ctx, n.DB, m.Time)
	}
	return err
}

// URL returns where the node serves HTTP.
func (n *Node) URL() string { return n.server.url }

// PeerAddr returns where other nodes reach this one.
func (n *Node) PeerAddr() string { return n.Transport.Addr() }

// Service returns the rules beneath every protocol, for callers in this process.
func (n *Node) Service() *service.Service { return n.service }

// Handler returns the HTTP API.
func (n *Node) Handler() http.Handler { return n.handler }

// State returns the cluster state that the node has stored.
func (n *Node) State() *ring.State { return n.Consensus.State() }
