package gossip

import (
	"context"
	"slices"
	"time"

	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/ring"
)

// A process that starts at a member's address on an empty disk learns whose place that is only by being
// called. Probes and searches pick whom they call at random, and so may leave it out for any length of time.
//
// So the members also stand in a circle, by ID. In every round each calls those after it, as far as
// the first that answers, which does the same. No member goes uncalled while another is running.

const (
	// headStart is how long a member that may be running has to answer, before the next is called too.
	headStart = 100 * time.Millisecond
	// maxHeadStarts keeps a round within the time for which a founder listens, however many members have just died.
	maxHeadStarts = 5
)

// rollCall is this node's part in one round. Rounds may overlap.
func (g *Gossip) rollCall(ctx context.Context) {
	circle := after(g.cfg.Self, g.cfg.Members())
	// As a rule a ping will do, which needs no new connection.
	if len(circle) == 0 || g.answersPing(ctx, circle[0]) {
		return
	}
	unanswered, answered := context.WithCancel(ctx)
	defer answered()
	headStarts := 0
	for _, id := range circle {
		if unanswered.Err() != nil {
			return
		}
		g.workers.Go(func() {
			// The handshake says whom this node expects there.
			if conn, err := g.cfg.Transport.OpenStream(ctx, id); err == nil {
				answered()
				_ = conn.Close()
			}
		})
		if !g.Down(id) && headStarts < maxHeadStarts {
			headStarts++
			tasks.Sleep(unanswered, headStart, nil)
		}
	}
}

// after lists the other members, going round the circle from self.
func after(self ring.NodeID, members []ring.NodeID) []ring.NodeID {
	circle := slices.DeleteFunc(slices.Sorted(slices.Values(members)), func(id ring.NodeID) bool { return id == self })
	next, _ := slices.BinarySearch(circle, self)
	return slices.Concat(circle[next:], circle[:next])
}

func (g *Gossip) answersPing(ctx context.Context, id ring.NodeID) bool {
	run, running := g.roster.running(id)
	if !running {
		return false
	}
	// Only the carrier's Shutdown can interrupt a ping, and that comes after the workers have ended.
	outcome := make(chan error, 1)
	go func() {
		_, err := g.list.Ping(run.String(), g.carrier.from)
		outcome <- err
	}()
	select {
	case err := <-outcome:
		return err == nil
	case <-ctx.Done():
		return false
	}
}
