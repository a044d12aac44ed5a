package lifecycle

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/storage/meta"
)

// A node on an empty directory cannot tell a first start from the loss of its
// disk. If it founded a second cluster in a member's place, clients would find
// some of their keys missing, and lose some of their writes. There are two guards.
//
// Nodes that are all given the same Join list, with themselves in it, found a
// cluster only when every one of them is there and new. That is safe whenever one
// of them has kept its disk, even if that one is down.
//
// A node without a Join list has only the other cluster's calls to go by. For as
// long as it is alone, it listens for them at each start, and gives way to them.

// listenFirst is longer than a cluster's members leave one of them uncalled: see gossip's roll call.
const listenFirst = 2500 * time.Millisecond

// loadFounding reads the fixed address at which the node founded a cluster that has had no second member.
func (m *Member) loadFounding() error {
	addr, err := meta.Load[string](m.DB, meta.Founding)
	m.founder.Store(addr == m.Transport.Addr() && m.Consensus.State() != nil)
	return err
}

// found makes the node the only member of a new cluster, after listening for so long.
func (m *Member) found(ctx context.Context, listen time.Duration) error {
	if m.cfg.FixedAddr {
		m.founder.Store(true)
		if !tasks.Sleep(ctx, listen, nil) {
			return context.Cause(ctx)
		}
		if err := meta.Save(ctx, m.DB, meta.Founding, m.Transport.Addr()); err != nil {
			return err
		}
	}
	state, err := ring.Found(ring.ClusterID(m.RandomID()), m.describe(ring.Member{}), m.cfg.Partitions, m.cfg.Replicas)
	if err != nil {
		return err
	}
	return m.Consensus.Enter(ctx, nil, state)
}

// endFounding says that the node is not alone any more, so no stranger's call can stop it.
// Its heartbeat has stood still so far, and now sets a copy from that time apart.
func (m *Member) endFounding(ctx context.Context) error {
	m.founder.Store(false)
	return cmp.Or(meta.Save(ctx, m.DB, meta.Founding, ""), m.Witness.Advance(ctx))
}

// Mistaken stops a lone founder at whose address another cluster expects a member.
func (m *Member) Mistaken(member, caller string) {
	if !m.founder.Load() {
		return
	}
	advice := fmt.Sprintf("if its data is lost, start this node with --join %s --replace %s", caller, member)
	if m.Consensus.State() != nil {
		advice = fmt.Sprintf("if its data is lost, start a node on an empty directory with --join %s --replace %s; "+
			"to read what has been written to %s meanwhile, start that on another --peer and --http address", caller, member, m.cfg.DataDir)
	}
	m.Halt(fmt.Errorf("%s is the address of %s, a member of another cluster, so this node must not serve a cluster of its own there: %s",
		m.Transport.Addr(), member, advice))
}

// checkPlaceIsFree refuses a nameless joiner at a member's address. It is most
// likely that member with a new disk, and the cluster would wait for the old one for ever.
func (m *Member) checkPlaceIsFree(cluster foundCluster) error {
	if s := m.cfg; s.Name != "" || s.Replace != "" || !s.FixedAddr {
		return nil
	}
	for _, other := range cluster.State.Members() {
		if other.ID != m.identity.ID && cluster.reply.Addrs[other.ID] == m.Transport.Addr() {
			return Refusal(fmt.Sprintf("cannot join: %s is the address of the member %s, whose data is not in %s; "+
				"if that is lost, add --replace %s; to join as a further member, give this node a --name",
				m.Transport.Addr(), other.Name, m.cfg.DataDir, other.Name))
		}
	}
	return nil
}

// joinList returns the Join addresses in a form that nodes can compare.
func (s Config) joinList() []string { return slices.Compact(slices.Sorted(slices.Values(s.Join))) }

// isFounder reports whether this node is the one to found a cluster, given the new
// nodes that have answered at the Join addresses with the same list as its own.
func (m *Member) isFounder(waiting map[string]ring.NodeID) bool {
	self, others := false, false
	for _, addr := range m.cfg.Join {
		id, answered := waiting[addr]
		if !answered || id < m.identity.ID {
			return false
		}
		self, others = self || id == m.identity.ID, others || id != m.identity.ID
	}
	return self && others
}
