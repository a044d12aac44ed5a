package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kvd/kvd/internal/admin/lifecycle"
	"github.com/kvd/kvd/internal/cluster/clock"
	"github.com/kvd/kvd/internal/cluster/peer"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/storage"
	"github.com/kvd/kvd/vnode"
)

// progressTimeout is how long the status waits for the disk, and for the members' reports on a move.
const progressTimeout = 500 * time.Millisecond

// Status describes the cluster as this node sees it.
func (a *Admin) Status(ctx context.Context) (Status, error) {
	if err := a.Gate.Err(); err != nil {
		return Status{}, err
	}
	a.MarkWatched()
	state := a.Consensus.State()
	return a.describeCluster(ctx, state, a.Hub.Reach(ctx, a.Up(state), lifecycle.AskTimeout, nil)), nil
}

func (a *Admin) describeCluster(ctx context.Context, state *ring.State, alive map[ring.NodeID]bool) Status {
	usage, addrs := a.Host.Usage(), a.Transport.Addrs()
	a.awaitDisk(ctx)
	status := Status{
		Service: a.describeService(state, alive),
		Node:    a.Name(), Cluster: state.Cluster().String(), Epoch: uint64(state.Epoch()), Settled: state.Settled(),
		Replicas: state.Replicas(), Partitions: state.Partitions(),
		Keys: usage.Keys, Bytes: usage.Bytes, Hints: usage.Hints, Tombstones: usage.Tombstones, Receipts: usage.Receipts,
		Requests: a.requests(), Warnings: a.warnings(state, usage, alive),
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

func (a *Admin) surveyMove(ctx context.Context, state *ring.State, alive map[ring.NodeID]bool) *Move {
	move := &Move{WaitingFor: []string{}}
	waitFor := func(id ring.NodeID, why string) {
		move.WaitingFor = append(move.WaitingFor, lifecycle.NameIn(state, id)+" "+why)
	}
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
	peer.Gather(ctx, a.Hub, up, &wire.GetProgress{}, progressTimeout, func(from ring.NodeID, p *wire.Progress, err error) bool {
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

func (a *Admin) warnings(state *ring.State, usage vnode.Usage, alive map[ring.NodeID]bool) []Warning {
	warnings := []Warning{}
	warnIf := func(holds bool, code, text string) {
		if holds {
			warnings = append(warnings, Warning{Code: code, Text: text})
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
	warnIf(a.DB.NearlyFull(), "disk-nearly-full", "this node's disk is nearly full, so it refuses new values")
	warnIf(usage.HintsFull, "hints-full", "this node has no room for more hints")
	if usage.Damaged > 0 {
		for key, err := range a.Host.Damaged() {
			warnIf(err != nil, "damaged-records", fmt.Sprintf("%d damaged records on this node cannot be listed: %v", usage.Damaged, err))
			warnIf(err == nil, "damaged-records", fmt.Sprintf(
				"%d damaged records on this node wait to be mended, such as %s; if no other owner has a key, write it again", usage.Damaged, key))
			break
		}
	}
	warnIf(a.Witness.Lag() != nil, "old-copy", fmt.Sprint("this node was started from an old copy of its data, and does not count until it has caught up; ",
		"it waits for ", cmp.Or(a.Jobs.CatchUpStall(), errors.New("the other members"))))
	doubted, wrong := a.Clock.Doubt()
	warnIf(wrong != nil, "clock-wrong", fmt.Sprint(wrong))
	warnIf(doubted && wrong == nil, "clock-unchecked", "no peer has confirmed this node's clock since it jumped or the node started")
	ahead := time.Duration(a.Clock.Now() - a.Clock.Wall())
	warnIf(!doubted && ahead > clock.MaxSkew, "clock-set-back", fmt.Sprintf(
		"the clock has been set back by %s; until it has caught up, expiry and forgetting stand still", ahead.Round(time.Second)))
	failure := a.Jobs.SweepFailure()
	warnIf(failure != nil, "sweep-abandoned", fmt.Sprint("the last sweep was abandoned: ", failure))
	return warnings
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
