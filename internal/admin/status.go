package admin

import (
	"context"
	"slices"
	"time"

	"github.com/kvd/kvd/internal/admin/lifecycle"
	"github.com/kvd/kvd/internal/cluster/peer"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/storage"
)

// progressTimeout is how long the status waits for the disk, and for the members' reports on a move.
const progressTimeout = 500 * time.Millisecond

// Status describes the cluster as this node sees it, without the members' reports. Overview adds those.
func (a *Admin) Status(ctx context.Context) (Status, error) {
	if err := a.Gate.Err(); err != nil {
		return Status{}, err
	}
	a.MarkWatched()
	state := a.Consensus.State()
	return a.describeCluster(ctx, state, a.reach(ctx, state)), nil
}

func (a *Admin) reach(ctx context.Context, state *ring.State) map[ring.NodeID]bool {
	return a.Hub.Reach(ctx, a.Up(state), lifecycle.AskTimeout, nil)
}

func (a *Admin) describeCluster(ctx context.Context, state *ring.State, alive map[ring.NodeID]bool) Status {
	usage, addrs := a.Host.Usage(), a.Transport.Addrs()
	a.awaitDisk(ctx)
	status := Status{
		Service: a.describeService(state, alive),
		Node:    a.Name(), Cluster: state.Cluster().String(), Epoch: uint64(state.Epoch()), Settled: state.Settled(),
		Replicas: state.Replicas(), Partitions: state.Partitions(),
		Keys: usage.Keys, Bytes: usage.Bytes, Hints: usage.Hints, Tombstones: usage.Tombstones, Receipts: usage.Receipts,
		Requests: a.Traffic.totals(), Warnings: append(a.clusterWarnings(state, alive), about(a.Name(), a.ownWarnings(usage))...),
	}
	for _, m := range state.Members() {
		status.Members = append(status.Members, Member{
			Name: m.Name, State: m.Phase.String(), Alive: alive[m.ID], Partitions: len(state.Held(m.ID)),
			ID: m.ID.String(), Peer: addrs[m.ID], Zone: m.Zone, Weight: m.Weight, Ring: ringOf(state, m.ID),
		})
	}
	if _, wrong := a.Clock.Doubt(); wrong != nil {
		status.Service = Service{State: Unavailable, FailingShare: 1, Text: "Reads and writes fail for 100% of the keys: " + wrong.Error()}
	}
	if !state.Settled() {
		status.Move = a.surveyMove(ctx, state, alive)
	}
	return status
}

// awaitDisk lets what has been counted become durable, and so readable. A disk
// that is slow must not keep the status from an operator.
func (a *Admin) awaitDisk(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, progressTimeout)
	defer cancel()
	_ = a.DB.Write(ctx, &storage.Batch{})
}

// ringOf returns an Member's Ring.
func ringOf(state *ring.State, id ring.NodeID) string {
	marks := make([]byte, state.Partitions())
	for p := range marks {
		placement := state.Placement(ring.Partition(p))
		switch owns, next := slices.Contains(placement.Owners, id), slices.Contains(placement.Next, id); {
		case owns && (next || placement.Next == nil):
			marks[p] = 'o'
		case owns:
			marks[p] = '-'
		case next:
			marks[p] = '+'
		default:
			marks[p] = '.'
		}
	}
	return string(marks)
}

// Survey is Status for the metrics, with how far each member's clock is ahead. Scrapes are
// regular, so it takes the failure detector's word, and waits for no member that seems down.
func (a *Admin) Survey(ctx context.Context) (Status, map[string]time.Duration) {
	state, alive := a.Consensus.State(), map[ring.NodeID]bool{}
	for _, id := range a.Up(state) {
		alive[id] = true
	}
	return a.describeCluster(ctx, state, alive), a.clockOffsets(ctx, state)
}

func (a *Admin) clockOffsets(ctx context.Context, state *ring.State) map[string]time.Duration {
	offsets, asked := map[string]time.Duration{}, a.Clock.Wall()
	peer.Gather(ctx, a.Hub, a.Up(state), &wire.GetTime{}, progressTimeout, func(from ring.NodeID, t *wire.Time, err error) bool {
		if err == nil && from != a.ID() {
			offsets[lifecycle.NameIn(state, from)] = time.Duration(t.Wall - (asked + (a.Clock.Wall()-asked)/2))
		}
		return true
	})
	return offsets
}
