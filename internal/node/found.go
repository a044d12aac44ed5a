package node

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/kvd/kvd/internal/admin"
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

// listenFirst is longer than a cluster's members leave a missing one uncalled.
const listenFirst = 2500 * time.Millisecond

// hasFixedAddr reports whether the peer address was chosen, and so may be one that a member has had before.
func (s Settings) hasFixedAddr() bool {
	_, port, _ := net.SplitHostPort(cmp.Or(s.Advertise, s.PeerAddr))
	return port != "0"
}

// loadFounding reads the fixed address at which the node founded a cluster that has had no second member.
func (n *Node) loadFounding() error {
	addr, err := meta.Load[string](n.db, meta.Founding)
	n.founder.Store(addr == n.transport.Addr() && n.consensus.State() != nil)
	return err
}

// found makes the node the only member of a new cluster, after listening for so long.
func (n *Node) found(ctx context.Context, listen time.Duration) error {
	if n.settings.hasFixedAddr() {
		n.founder.Store(true)
		if !tasks.Sleep(ctx, listen, nil) {
			return context.Cause(ctx)
		}
		if err := meta.Save(ctx, n.db, meta.Founding, n.transport.Addr()); err != nil {
			return err
		}
	}
	state, err := ring.Found(ring.ClusterID(n.randomID()), n.describe(ring.Member{}), n.settings.Partitions, n.settings.Replicas)
	if err != nil {
		return err
	}
	return n.consensus.Enter(ctx, nil, state)
}

// endFounding says that the node is not alone any more, so no stranger's call can stop it.
// Its heartbeat has stood still so far, and now sets a copy from that time apart.
func (n *Node) endFounding(ctx context.Context) error {
	n.founder.Store(false)
	return cmp.Or(meta.Save(ctx, n.db, meta.Founding, ""), n.witness.Advance(ctx))
}

// mistaken stops a lone founder at whose address another cluster expects a member.
func (n *Node) mistaken(member, caller string) {
	if !n.founder.Load() {
		return
	}
	advice := fmt.Sprintf("if its data is lost, start this node with --join %s --replace %s", caller, member)
	if n.consensus.State() != nil {
		advice = fmt.Sprintf("if its data is lost, start a node on an empty directory with --join %s --replace %s; "+
			"to read what has been written to %s meanwhile, start that on another --peer and --http address", caller, member, n.settings.DataDir)
	}
	n.stop(fmt.Errorf("%s is the address of %s, a member of another cluster, so this node must not serve a cluster of its own there: %s",
		n.transport.Addr(), member, advice))
}

// checkPlaceIsFree refuses a nameless joiner at a member's address. It is most
// likely that member with a new disk, and the cluster would wait for the old one for ever.
func (n *Node) checkPlaceIsFree(cluster foundCluster) error {
	if s := n.settings; s.Name != "" || s.Replace != "" || !s.hasFixedAddr() {
		return nil
	}
	for _, m := range cluster.State.Members() {
		if m.ID != n.identity.ID && cluster.reply.Addrs[m.ID] == n.transport.Addr() {
			return admin.Refusal(fmt.Sprintf("cannot join: %s is the address of the member %s, whose data is not in %s; "+
				"if that is lost, add --replace %s; to join as a further member, give this node a --name",
				n.transport.Addr(), m.Name, n.settings.DataDir, m.Name))
		}
	}
	return nil
}

// joinList returns the Join addresses in a form that nodes can compare.
func (s Settings) joinList() []string { return slices.Compact(slices.Sorted(slices.Values(s.Join))) }

// isFounder reports whether this node is the one to found a cluster, given the new
// nodes that have answered at the Join addresses with the same list as its own.
func (n *Node) isFounder(waiting map[string]ring.NodeID) bool {
	self, others := false, false
	for _, addr := range n.settings.Join {
		id, answered := waiting[addr]
		if !answered || id < n.identity.ID {
			return false
		}
		self, others = self || id == n.identity.ID, others || id != n.identity.ID
	}
	return self && others
}
