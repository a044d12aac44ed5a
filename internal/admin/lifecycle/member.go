// Package lifecycle takes a node through its membership: founding or joining a cluster,
// proving at each start that it is who it seems, following the cluster's state, and leaving.
package lifecycle

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/kvd/kvd/handoff"
	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/internal/cluster/clock"
	"github.com/kvd/kvd/internal/cluster/gossip"
	"github.com/kvd/kvd/internal/cluster/membership"
	"github.com/kvd/kvd/internal/cluster/peer"
	"github.com/kvd/kvd/internal/cluster/transport"
	"github.com/kvd/kvd/internal/cluster/witness"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/storage"
	"github.com/kvd/kvd/storage/meta"
	"github.com/kvd/kvd/vnode"
)

// Config holds the settings that bear on membership. They are described in kvd.Config.
type Config struct {
	DataDir, Name, Zone, Replace, Advertise string
	Join                                    []string
	Weight, Partitions, Replicas            int
	// FixedAddr says that the operator chose the peer address.
	FixedAddr bool
}

// Parts are the pieces of a node. They refer to each other and to the Member, so
// whoever builds them fills them in one by one, and uses none before all exist.
type Parts struct {
	Log       *slog.Logger
	Random    *rand.Rand
	Tasks     *tasks.Group
	DB        *storage.DB
	Clock     *clock.Clock
	Witness   *witness.Log
	Transport *transport.Transport
	Gossip    *gossip.Gossip
	Hub       *peer.Hub
	Consensus *membership.Consensus
	Host      *vnode.Host
	Jobs      *handoff.Service
}

// A Member is a node's place in its cluster.
type Member struct {
	Parts
	Gate Gate
	// Running ends when the node must stop, with the cause that was first given to Halt.
	Running context.Context
	Halt    context.CancelCauseFunc

	cfg      Config
	identity Identity
	name     string
	// formerAddr is the peer address that the node had before, if that was another.
	formerAddr string
	// founder is set while the node is alone in a cluster that it founded at its present, fixed address.
	founder atomic.Bool
	joining tasks.Mutex
	// watched is when an operator last asked for the status or a change.
	watched atomic.Pointer[time.Time]
}

// New returns a member whose gate is closed, and which has no parts yet.
func New(cfg Config) *Member {
	m := &Member{cfg: cfg, joining: tasks.NewMutex()}
	m.Running, m.Halt = context.WithCancelCause(context.Background())
	m.Gate.close(errStarting)
	return m
}

// A Refusal is an error that repeating the request will not cure. Any other
// error means that the cluster could not be reached in time.
type Refusal string

// Error returns the sentence.
func (r Refusal) Error() string { return string(r) }

// Refused lets a package recognise a Refusal without importing this one.
func (Refusal) Refused() {}

// ID returns the node's ID.
func (m *Member) ID() ring.NodeID { return m.identity.ID }

// Name returns the node's name.
func (m *Member) Name() string { return m.name }

// FormerAddr returns the peer address that the node had before this start, if that was another.
func (m *Member) FormerAddr() string { return m.formerAddr }

// Load reads what the node has stored of its membership. It needs the transport and the consensus.
func (m *Member) Load() error {
	m.name = cmp.Or(m.cfg.Name, m.MemberName(m.identity.ID), m.cfg.Replace, fmt.Sprintf("node-%.6s", m.identity.ID))
	m.Log = m.Log.With("node", m.name)
	return cmp.Or(m.loadAddresses(), m.loadFounding())
}

// Identity is what makes a data directory a node.
type Identity struct {
	ID ring.NodeID
	// Gone says that the node has left its cluster, and the cluster knows.
	Gone bool
}

// LoadIdentity reads the identity, or gives a new node one.
func (m *Member) LoadIdentity(ctx context.Context) (err error) {
	m.identity, err = meta.Load[Identity](m.DB, meta.Identity)
	if err != nil || m.identity.ID != 0 {
		return err
	}
	m.identity.ID = ring.NodeID(m.RandomID())
	return meta.Save(ctx, m.DB, meta.Identity, m.identity)
}

// RandomID returns a random number other than zero.
func (m *Member) RandomID() uint64 { return max(1, m.Random.Uint64()) }

// WhileRunning returns a context that also ends when the node begins to stop.
func (m *Member) WhileRunning(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	release := context.AfterFunc(m.Running, func() { cancel(context.Cause(m.Running)) })
	return ctx, func() {
		release()
		cancel(nil)
	}
}

// Epoch is zero while the node is in no cluster.
func (m *Member) Epoch() ring.Epoch {
	if state := m.Consensus.State(); state != nil {
		return state.Epoch()
	}
	return 0
}

// Cluster is zero while the node is in no cluster.
func (m *Member) Cluster() ring.ClusterID {
	if state := m.Consensus.State(); state != nil {
		return state.Cluster()
	}
	return 0
}

// MemberName returns nothing for a node that is not a member.
func (m *Member) MemberName(id ring.NodeID) string {
	var member ring.Member
	if state := m.Consensus.State(); state != nil {
		member, _ = state.Member(id)
	}
	return member.Name
}
