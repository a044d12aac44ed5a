package node

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/internal/cluster/peer"
	"github.com/kvd/kvd/internal/cluster/transport"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/vclock"
)

const (
	// A node stores its heartbeat, and those of its peers, this often while it serves requests, and while it is idle.
	busyAdvance = 200 * time.Millisecond
	idleAdvance = time.Second
	// confirmTimeout is how long a starting node waits for a member that does not
	// answer. It leaves that one time to look for an older process at this node's last address.
	confirmTimeout = 1500 * time.Millisecond
	// goodbyeTimeout is how long a stopping node waits for its peers' last heartbeats.
	goodbyeTimeout = 250 * time.Millisecond
)

// confirmIdentity gives every member in reach the chance to say that this node is
// a second process with one identity, or runs on an old copy of its data. Both come
// out in the handshakes, so all that it takes is a message to each.
func (n *Node) confirmIdentity(ctx context.Context) error {
	var probes sync.WaitGroup
	for _, addr := range []string{n.formerAddr, n.settings.Advertise} {
		if addr == "" {
			continue
		}
		probes.Go(func() {
			if there, err := n.transport.Identify(ctx, addr); err == nil && there.Clones(n.transport.Process()) {
				n.cloned(&transport.CloneError{OriginalAddr: addr})
			}
		})
	}
	n.exchangeHeartbeats(ctx, n.others(n.consensus.State()), confirmTimeout)
	// A founder's copy from when it was alone knows of nobody to ask, so it waits to be called.
	if n.founder.Load() {
		tasks.Sleep(ctx, listenFirst, nil)
	}
	probes.Wait()
	if err := context.Cause(n.running); err != nil {
		return err
	}
	return context.Cause(ctx)
}

// exchangeHeartbeats makes this node and its peers witnesses of each other as they are now.
func (n *Node) exchangeHeartbeats(ctx context.Context, peers []ring.NodeID, timeout time.Duration) {
	if len(peers) == 0 || n.witness.Advance(ctx) != nil { // a disk that fails stops the node
		return
	}
	peer.Gather(ctx, n.hub, peers, &wire.Advance{}, timeout, func(ring.NodeID, *wire.OK, error) bool { return true })
	_ = n.witness.Advance(ctx)
}

// advanceHeartbeat keeps a copy of the running node's directory from passing for the present for long.
func (n *Node) advanceHeartbeat(ctx context.Context) {
	served := n.host.Served()
	for wait := busyAdvance; tasks.Sleep(ctx, wait, nil); {
		wait = idleAdvance
		if now := n.host.Served(); now != served {
			served, wait = now, busyAdvance
		}
		if n.consensus.State().Size() > 1 {
			_ = n.witness.Advance(ctx) // a disk that fails stops the node
		}
	}
}

func (n *Node) cloned(err *transport.CloneError) {
	n.stop(fmt.Errorf("%w, so one of the two runs on a copy of the other's data directory; "+
		"to use the copy in %s as a separate cluster, run kvd recover on it first", err, n.settings.DataDir))
}

func (n *Node) fellBehind(counted bool) {
	n.log.Warn("this node was started from an old copy of its data; it does not count until it has caught up with the other owners")
	if counted {
		// Requests under way may hold this node's own answers, which must not make a quorum now.
		n.hub.Abandon()
	}
	n.jobs.FellBehind()
}

// checkSwept acts on a state whose last sweep's fence this member lacks. No
// sweep finishes without every member's fence, so its disk is an old copy.
//
// The copy holds every tombstone from before the last sweep that it knows of. So it cannot
// bring deleted data back, and may catch up, unless the cluster has since forgotten newer ones.
func (n *Node) checkSwept(ctx context.Context, next *ring.State) error {
	if n.host.Fenced() >= vclock.Time(next.Swept()) {
		return nil
	}
	if next.Horizon() > n.witness.Swept() {
		return n.refuseOldCopy("the cluster has since forgotten deletes that it does not know of")
	}
	if err := n.witness.FallBehind(ctx); err != nil {
		return err
	}
	// No tombstone beside it protects a hint. One this old has long been delivered, and may hold a deleted value.
	for hint, err := range n.host.Hints(ctx) {
		if err == nil && hint.Copy.Object.Clock.Latest() <= vclock.Time(next.Horizon()) {
			err = n.host.DropHint(ctx, hint)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (n *Node) forked() {
	_ = n.refuseOldCopy("it has run as a cluster of its own, so what was written to it meanwhile is nowhere else")
}

// refuseOldCopy stops the node, and returns why.
func (n *Node) refuseOldCopy(reason string) error {
	err := fmt.Errorf("%s is an old copy of this node's data: %s; start on an empty directory with --replace %s --join PEER",
		n.settings.DataDir, reason, n.name)
	n.stop(err)
	return err
}
