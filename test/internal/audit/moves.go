package audit

import (
	"slices"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/vclock"
)

// A refill is the work of a new owner to get a moving partition.
type refill struct {
	// began is its hybrid time when it first compared the partition with another's.
	began vclock.Time
	// tried holds the least that each source has said of the tries that it remembers.
	tried map[ring.NodeID]vclock.Time
}

// onRefilled hears of each partition for which a process reports that its part in a move is done.
func onRefilled(a *auditor, f func(place, refill)) {
	type move struct {
		place
		since ring.Epoch
	}
	moveOf := func(c call, p ring.Partition) move { return move{place{c.process, p}, c.state.Placement(p).Since} }
	refills := map[move]refill{}
	onSend(a, func(c call, m *wire.Compare) {
		for _, p := range m.Partitions {
			if _, begun := refills[moveOf(c, p)]; !begun {
				refills[moveOf(c, p)] = refill{c.header.Time, map[ring.NodeID]vclock.Time{}}
			}
		}
	})
	onReply(a, func(c call, _ *wire.Compare, r *wire.Roots) {
		for p, root := range r.Roots {
			tried := refills[moveOf(c, p)].tried
			if least, said := tried[c.peer]; tried != nil && (!said || root.Tried < least) {
				tried[c.peer] = root.Tried
			}
		}
	})
	onAnswer(a, func(c call, _ *wire.GetProgress, r *wire.Progress) {
		if !r.Complete || r.Layout != c.state.Layout() {
			return
		}
		for _, p := range c.state.Held(c.id) {
			if slices.Contains(c.state.Placement(p).Next, c.id) {
				f(place{c.process, p}, refills[moveOf(c, p)])
			}
		}
	})
}
