package lifecycle

import (
	"context"
	"fmt"
	"slices"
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
func (m *Member) confirmIdentity(ctx context.Context) error {
	var probes sync.WaitGroup
	for _, addr := range []string{m.formerAddr, m.cfg.Advertise} {
		if addr == "" {
			continue
		}
		probes.Go(func() {
			if there, err := m.Transport.Identify(ctx, addr); err == nil && there.Clones(m.Transport.Process()) {
				m.Cloned(&transport.CloneError{OriginalAddr: addr})
			}
		})
	}
	m.exchangeHeartbeats(ctx, m.Others(m.Consensus.State()), confirmTimeout)
	// A founder's copy from when it was alone knows of nobody to ask, so it waits to be called.
	if m.founder.Load() {
		tasks.Sleep(ctx, listenFirst, nil)
	}
	probes.Wait()
	if err := context.Cause(m.Running); err != nil {
		return err
	}
	return context.Cause(ctx)
}

// exchangeHeartbeats makes this node and its peers witnesses of each other as they are now.
func (m *Member) exchangeHeartbeats(ctx context.Context, peers []ring.NodeID, timeout time.Duration) {
	if len(peers) == 0 {
		return
	}
	err := m.Witness.Advance(ctx)
	if err != nil {
		return // a disk that fails stops the node
	}
	peer.Gather(ctx, m.Hub, peers, &wire.Advance{}, timeout, func(ring.NodeID, *wire.OK, error) bool { return true })
	_ = m.Witness.Advance(ctx)
}

// advanceHeartbeat keeps a copy of the running node's directory from passing for the present for long.
func (m *Member) advanceHeartbeat(ctx context.Context) {
	served := m.Host.Served()
	for wait := busyAdvance; tasks.Sleep(ctx, wait, nil); {
		wait = idleAdvance
		if now := m.Host.Served(); now != served {
			served, wait = now, busyAdvance
		}
		if m.Consensus.State().Size() > 1 {
			_ = m.Witness.Advance(ctx) // a disk that fails stops the node
		}
	}
}

// Cloned stops a node that is the younger of two with one identity.
func (m *Member) Cloned(err *transport.CloneError) {
	m.Halt(fmt.Errorf("%w, so one of the two runs on a copy of the other's data directory; "+
		"to use the copy in %s as a separate cluster, run kvd recover on it first", err, m.cfg.DataDir))
}

// FellBehind acts on the news that the node is an old copy, which may have counted until now.
func (m *Member) FellBehind(counted bool) {
	m.Log.Warn("this node was started from an old copy of its data; it does not count until it has caught up with the other owners")
	if counted {
		// Requests under way may hold this node's own answers, which must not make a quorum now.
		m.Hub.Abandon()
	}
	m.Jobs.FellBehind()
}

// checkSwept acts on a state whose last sweep's fence this member lacks. No
// sweep finishes without every member's fence, so its disk is an old copy.
//
// The copy holds every tombstone from before the last sweep that it knows of. So it cannot
// bring deleted data back, and may catch up, unless the cluster has since forgotten newer ones.
func (m *Member) checkSwept(ctx context.Context, next *ring.State) error {
	if m.Host.Fenced() >= vclock.Time(next.Swept()) {
		return nil
	}
	if next.Horizon() > m.Witness.Swept() {
		return m.refuseOldCopy("the cluster has since forgotten deletes that it does not know of")
	}
	if err := m.Witness.FallBehind(ctx); err != nil {
		return err
	}
	// No tombstone beside it protects a hint. One this old has long been delivered, and may hold a deleted value.
	for hint, err := range m.Host.Hints(ctx) {
		if err == nil && hint.Copy.Object.Clock.Latest() <= vclock.Time(next.Horizon()) {
			err = m.Host.DropHint(ctx, hint)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Forked stops an old copy that has gone on as a cluster of its own.
func (m *Member) Forked() {
	_ = m.refuseOldCopy("it has run as a cluster of its own, so what was written to it meanwhile is nowhere else")
}

// refuseOldCopy stops the node, and returns why.
func (m *Member) refuseOldCopy(reason string) error {
	err := fmt.Errorf("%s is an old copy of this node's data: %s; start on an empty directory with --replace %s --join PEER",
		m.cfg.DataDir, reason, m.name)
	m.Halt(err)
	return err
}

// SayGoodbye makes a node that stops in good order and its peers witnesses of each other's last state.
func (m *Member) SayGoodbye() {
	ctx, cancel := context.WithTimeout(context.Background(), goodbyeTimeout)
	defer cancel()
	m.exchangeHeartbeats(ctx, slices.DeleteFunc(m.Others(m.Consensus.State()), m.Hub.Down), goodbyeTimeout)
}
