package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/cluster/clock"
	"github.com/kvd/kvd/internal/cluster/peer"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/storage"
	"github.com/kvd/kvd/vnode"
)

// progressTimeout is how long the status waits for the disk, and for the members' reports on a move.
const progressTimeout = 500 * time.Millisecond

func (n *Node) markWatched() {
	now := time.Now()
	n.watched.Store(&now)
}

// Status describes the cluster as this node sees it.
func (n *Node) Status(ctx context.Context) (admin.Status, error) {
	if err := n.gate.err(); err != nil {
		return admin.Status{}, err
	}
	n.markWatched()
	state := n.consensus.State()
	return n.describeCluster(ctx, state, n.hub.Reach(ctx, n.up(state), askTimeout, nil)), nil
}

func (n *Node) describeCluster(ctx context.Context, state *ring.State, alive map[ring.NodeID]bool) admin.Status {
	usage, addrs := n.host.Usage(), n.transport.Addrs()
	n.awaitDisk(ctx)
	status := admin.Status{
		Service: n.describeService(state, alive),
		Node:    n.name, Cluster: state.Cluster().String(), Epoch: uint64(state.Epoch()), Settled: state.Settled(),
		Replicas: state.Replicas(), Partitions: state.Partitions(),
		Keys: usage.Keys, Bytes: usage.Bytes, Hints: usage.Hints, Tombstones: usage.Tombstones, Receipts: usage.Receipts,
		Requests: n.requests.totals(), Warnings: n.warnings(state, usage, alive),
	}
	for _, m := range state.Members() {
		status.Members = append(status.Members, admin.Member{
			Name: m.Name, State: m.Phase.String(), Alive: alive[m.ID], Partitions: len(state.Held(m.ID)),
			ID: m.ID.String(), Peer: addrs[m.ID], Zone: m.Zone, Weight: m.Weight, Ring: ringOf(state, m.ID),
		})
	}
	if _, wrong := n.clock.Doubt(); wrong != nil {
		status.Service = admin.Service{State: admin.Unavailable, FailingShare: 1, Text: "Reads and writes fail for 100% of the keys: " + wrong.Error()}
	}
	if !state.Settled() {
		status.Move = n.surveyMove(ctx, state, alive)
	}
	return status
}

// awaitDisk lets what has been counted become durable, and so readable. A disk
// that is slow must not keep the status from an operator.
func (n *Node) awaitDisk(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, progressTimeout)
	defer cancel()
	_ = n.db.Write(ctx, &storage.Batch{})
}

// ringOf returns an admin.Member's Ring.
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

func (n *Node) surveyMove(ctx context.Context, state *ring.State, alive map[ring.NodeID]bool) *admin.Move {
	move := &admin.Move{WaitingFor: []string{}}
	waitFor := func(id ring.NodeID, why string) { move.WaitingFor = append(move.WaitingFor, nameIn(state, id)+" "+why) }
	for p := range ring.Partition(state.Partitions()) {
		move.Copies += len(gainers(state.Placement(p)))
	}
	var up []ring.NodeID
	for _, m := range state.Members() {
		if alive[m.ID] {
			up = append(up, m.ID)
		} else {
			waitFor(m.ID, "is down: start it, remove it, or cancel the move")
		}
	}
	var elapsed time.Duration
	peer.Gather(ctx, n.hub, up, &wire.GetProgress{}, progressTimeout, func(from ring.NodeID, p *wire.Progress, err error) bool {
		if err != nil {
			waitFor(from, "does not report its progress: "+err.Error())
			return true
		}
		if p.Stall != "" {
			waitFor(from, "is held up: "+p.Stall)
		}
		move.CopiesDone, move.Bytes, elapsed = move.CopiesDone+p.Copied, move.Bytes+p.Bytes, max(elapsed, p.Elapsed)
		return true
	})
	slices.Sort(move.WaitingFor)
	move.CopiesDone = min(move.CopiesDone, move.Copies) // a report may be about a newer epoch
	if seconds := elapsed.Seconds(); seconds > 0 {
		move.BytesPerSecond = int64(float64(move.Bytes) / seconds)
		if move.CopiesDone > 0 && len(move.WaitingFor) == 0 {
			move.SecondsLeft = 1 + int64(seconds*float64(move.Copies-move.CopiesDone)/float64(move.CopiesDone))
		}
	}
	return move
}

func (n *Node) warnings(state *ring.State, usage vnode.Usage, alive map[ring.NodeID]bool) []admin.Warning {
	warnings := []admin.Warning{}
	warnIf := func(holds bool, code, text string) {
		if holds {
			warnings = append(warnings, admin.Warning{Code: code, Text: text})
		}
	}
	down := func(id ring.NodeID) bool { return !alive[id] }
	members, voters := state.Members(), state.Voters()
	for _, m := range members {
		warnIf(down(m.ID), "member-down", m.Name+" is down; nothing deleted is forgotten until it returns or is removed")
	}
	warnIf(len(slices.DeleteFunc(slices.Clone(voters), down)) <= len(voters)/2, "no-majority",
		"most voters are down, so members and bucket settings cannot change")
	warnIf(len(members) < state.Replicas(), "few-members",
		fmt.Sprintf("each key has %d of the %d copies wanted; add nodes", len(members), state.Replicas()))
	warnIf(n.db.NearlyFull(), "disk-nearly-full", "this node's disk is nearly full, so it refuses new values")
	warnIf(usage.HintsFull, "hints-full", "this node has no room for more hints")
	if usage.Damaged > 0 {
		for key, err := range n.host.Damaged() {
			warnIf(err != nil, "damaged-records", fmt.Sprintf("%d damaged records on this node cannot be listed: %v", usage.Damaged, err))
			warnIf(err == nil, "damaged-records", fmt.Sprintf(
				"%d damaged records on this node wait to be mended, such as %s; if no other owner has a key, write it again", usage.Damaged, key))
			break
		}
	}
	warnIf(n.witness.Lag() != nil, "old-copy", fmt.Sprint("this node was started from an old copy of its data, and does not count until it has caught up; ",
		"it waits for ", cmp.Or(n.jobs.CatchUpStall(), errors.New("the other members"))))
	doubted, wrong := n.clock.Doubt()
	warnIf(wrong != nil, "clock-wrong", fmt.Sprint(wrong))
	warnIf(doubted && wrong == nil, "clock-unchecked", "no peer has confirmed this node's clock since it jumped or the node started")
	ahead := time.Duration(n.clock.Now() - n.clock.Wall())
	warnIf(!doubted && ahead > clock.MaxSkew, "clock-set-back", fmt.Sprintf(
		"the clock has been set back by %s; until it has caught up, expiry and forgetting stand still", ahead.Round(time.Second)))
	failure := n.jobs.SweepFailure()
	warnIf(failure != nil, "sweep-abandoned", fmt.Sprint("the last sweep was abandoned: ", failure))
	return warnings
}
