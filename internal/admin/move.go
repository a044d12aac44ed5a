package admin

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/kvd/kvd/internal/admin/lifecycle"
	"github.com/kvd/kvd/internal/cluster/peer"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
)

// lastProgress is what each member last reported to this node. It stands in for a
// member that is silent, whose copies are still on its disk.
type lastProgress struct {
	mu sync.Mutex
	of map[ring.NodeID]wire.Progress
}

func (l *lastProgress) note(id ring.NodeID, p wire.Progress) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.of == nil {
		l.of = map[ring.NodeID]wire.Progress{}
	}
	l.of[id] = p
}

// recall returns nothing if the members or owners have changed since.
func (l *lastProgress) recall(id ring.NodeID, layout ring.Epoch) wire.Progress {
	l.mu.Lock()
	defer l.mu.Unlock()
	if p := l.of[id]; p.Layout == layout {
		return p
	}
	return wire.Progress{}
}

func (a *Admin) surveyMove(ctx context.Context, state *ring.State, alive map[ring.NodeID]bool) *Move {
	move := &Move{WaitingFor: []string{}}
	waitFor := func(id ring.NodeID, why string) {
		move.WaitingFor = append(move.WaitingFor, lifecycle.NameIn(state, id)+" "+why)
	}
	count := func(p wire.Progress) { move.CopiesDone, move.Bytes = move.CopiesDone+p.Copied, move.Bytes+p.Bytes }
	gains := map[ring.NodeID]bool{}
	for p := range ring.Partition(state.Partitions()) {
		for _, id := range gainers(state.Placement(p)) {
			gains[id] = true
			move.Copies++
		}
	}
	var up []ring.NodeID
	for _, m := range state.Members() {
		if alive[m.ID] {
			up = append(up, m.ID)
		} else {
			waitFor(m.ID, "is down: start it, remove it, or cancel the move")
			count(a.progress.recall(m.ID, state.Layout()))
		}
	}
	// Each member has its own time, since one that was down has not been working for as long as the others.
	var elapsed time.Duration
	peer.Gather(ctx, a.Hub, up, &wire.GetProgress{}, progressTimeout, func(from ring.NodeID, p *wire.Progress, err error) bool {
		if err != nil {
			waitFor(from, "does not report its progress: "+err.Error())
			count(a.progress.recall(from, state.Layout()))
			return true
		}
		if p.Stall != "" {
			waitFor(from, "is held up: "+p.Stall)
		}
		a.progress.note(from, *p)
		count(*p)
		if p.Elapsed > 0 {
			move.BytesPerSecond += int64(float64(p.Bytes) / p.Elapsed.Seconds())
		}
		if gains[from] {
			elapsed = max(elapsed, p.Elapsed)
		}
		return true
	})
	slices.Sort(move.WaitingFor)
	move.CopiesDone = min(move.CopiesDone, move.Copies) // a report may be about a newer epoch
	if left := move.Copies - move.CopiesDone; left > 0 && move.CopiesDone > 0 && len(move.WaitingFor) == 0 {
		move.SecondsLeft = 1 + int64(elapsed.Seconds()*float64(left)/float64(move.CopiesDone))
	}
	return move
}
