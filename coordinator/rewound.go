package coordinator

import (
	"context"
	"slices"

	"github.com/kvd/kvd/internal/cluster/peer"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
)

// A cluster whose members have all been put back from snapshots cannot know that, but a reader's bookmark
// does: it has places that the members' disks have never reached. Each event was on a majority of its key's
// owners. So while fewer members than that have been rewound, the others give them back what they had. Once
// as many have, the reader may hold a state that no longer exists, and no event will ever tell it so.

// errLost is the error for a reader that may hold what the cluster no longer has. Clients know it by its first words.
func errLost(since string) error {
	return &Error{Reason: Gone, Cause: "the cluster may have lost writes, as " + since + " since the cursor was given; begin again without one"}
}

// tolerates returns how many members may be rewound without the loss of an event.
func (b Bookmark) tolerates(state *ring.State) int { return min(state.Replicas(), len(b.Places)) / 2 }

func (b Bookmark) checkRewound(state *ring.State, rewound []ring.NodeID) error {
	if len(rewound) > b.tolerates(state) {
		return errLost("members have been started from old copies of their data")
	}
	return nil
}

func withMember(ids []ring.NodeID, id ring.NodeID) []ring.NodeID {
	if slices.Contains(ids, id) {
		return ids
	}
	return append(slices.Clip(ids), id)
}

// rewound adds the members that have said so in this poll to those of earlier ones. It also reports whether every member has answered.
func (p *poll) rewound(earlier []ring.NodeID) (all []ring.NodeID, complete bool) {
	all, complete = earlier, true
	for _, m := range p.state.Members() {
		if a := p.answer(m.ID); a == nil {
			complete = false
		} else if a.Rewound {
			all = withMember(all, m.ID)
		}
	}
	return all, complete
}

// checkLater is for a bookmark of a later epoch than this node's. Usually the node is behind,
// and a reply makes it fetch that epoch. But the whole cluster may have gone back to an earlier one.
func (c *Coordinator) checkLater(ctx context.Context, state *ring.State, from Bookmark) error {
	var ids []ring.NodeID
	for _, m := range state.Members() {
		ids = append(ids, m.ID)
	}
	rewound, silent := from.Rewound, len(ids)
	peer.Gather(ctx, c.cfg.Hub, ids, &wire.CheckPlaces{Places: from.Places}, resendAfter, func(id ring.NodeID, a *wire.Changes, err error) bool {
		if silent--; err == nil && a.Rewound {
			rewound = withMember(rewound, id)
		}
		return len(rewound)+silent > from.tolerates(state)
	})
	return from.checkRewound(state, rewound)
}
