package coordinator

import (
	"slices"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/vclock"
)

// A Bookmark is how far a reader has come in a bucket's feed.
//
// Its invariant is that the reader has been given each key in a state no older than a member's
// own, if that member's row for the key is at or before its place.
type Bookmark struct {
	Cluster ring.ClusterID
	// Epoch is one in which the reader could go on. It is 0 for a new reader.
	Epoch  ring.Epoch
	Places map[ring.NodeID]wire.Place
	// Rewound lists the members that have been found behind their places, since the last step in which all answered
	// and had caught up. Spare is how many could be so without a loss, by the owners from before them.
	Rewound []ring.NodeID
	Spare   int
	// Awaited names states that the last step with changes gave before all their owners had reported them.
	// It spares the later reports a read, and keeps them from making a majority of their own, and a second event.
	Awaited []uint64
	// The reader needs no deletion from before Complete, and if Whole no other change either.
	Complete vclock.Time
	Whole    bool
	// Goal, unless it has no Ends, is what the reader is working toward.
	Goal Goal
	// AsOf is when the last step began that reached the ends of the logs of a majority of each partition's owners.
	AsOf vclock.Time
	// Skipped, unless it is 0, is when the reader leapt to the ends of the logs, and so was not given what they held.
	Skipped vclock.Time
	// Newest is the mode in which it has been shown the keys. A change of that alters keys without any event.
	Newest bool
}

// A Goal lets a reader that never quite catches up become complete up to a mark all the same.
type Goal struct {
	// Mark had spread before the logs had these Ends, which cover the ring of the Layout.
	Mark   vclock.Time
	Layout ring.Epoch
	Ends   map[ring.NodeID]wire.Place
}

// conclude sets what a step has proved, given the members whose answers have been passed whole.
func (p *poll) conclude(step *Step, passed map[ring.NodeID]bool, began vclock.Time) {
	ended := func(id ring.NodeID) bool { return passed[id] && p.answer(id).Ended() }
	covered := p.covers(func(id ring.NodeID, partition ring.Partition) bool { return ended(id) && p.counts(id, partition) })
	if next := &step.Next; covered {
		next.AsOf = began
		next.adopt(vclock.Time(p.state.Spread()))
	} else {
		p.pursue(next)
	}
	backlog, moved := false, len(step.Changes) > 0
	for id := range p.members {
		backlog = backlog || p.answer(id) != nil && !ended(id)
		moved = moved || step.Next.Places[id] != p.places[id]
	}
	step.CaughtUp = covered || len(step.Changes) > 0 && p.waits() && !backlog
	step.Stuck = !covered && backlog && !moved
}

// adopt takes a mark that had spread before the logs ended where the reader has now passed. A row that
// has moved further on since is of a later change, which no member will pass over.
func (b *Bookmark) adopt(mark vclock.Time) {
	b.Complete, b.Whole, b.Goal = max(b.Complete, mark), true, Goal{}
}

// pursue adopts the goal's mark if the reader has reached it, and sets a new goal if it never can.
func (p *poll) pursue(b *Bookmark) {
	reachable := func(id ring.NodeID, _ ring.Partition) bool {
		end, has := b.Goal.Ends[id]
		return has && b.Goal.Layout == p.state.Layout() && (p.answer(id) == nil || p.answer(id).Through.Run == end.Run)
	}
	reached := func(id ring.NodeID, partition ring.Partition) bool {
		end, at := b.Goal.Ends[id], b.Places[id]
		return reachable(id, partition) && at.Run == end.Run && at.Seq >= end.Seq
	}
	switch {
	case p.covers(reached):
		b.adopt(b.Goal.Mark)
	case !p.covers(reachable):
		b.Goal = Goal{Mark: vclock.Time(p.state.Spread()), Layout: p.state.Layout(), Ends: map[ring.NodeID]wire.Place{}}
		for id := range p.members {
			if a := p.answer(id); a != nil && a.End != 0 && len(a.CannotTell) == 0 {
				b.Goal.Ends[id] = wire.Place{Run: a.Through.Run, Seq: a.End}
			}
		}
		if !p.covers(reachable) {
			b.Goal = Goal{}
		}
	}
}

// awaited reports whether the reader has been given the very version of each report.
func (b Bookmark) awaited(n *news) bool {
	return !slices.ContainsFunc(n.reports, func(r report) bool { return !slices.Contains(b.Awaited, n.stateID(r.version)) })
}

// had reports whether the reader has been given o, which a member holds with its row at a place.
func (b Bookmark) had(member ring.NodeID, at *wire.Place, o object.Object) bool {
	place := b.Places[member]
	return at != nil && at.Run == place.Run && at.Seq <= place.Seq && o.Clock.Latest() > b.Skipped
}
