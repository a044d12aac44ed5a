package coordinator

import (
	"context"
	"slices"

	"github.com/kvd/kvd/internal/cluster/membership"
	"github.com/kvd/kvd/internal/cluster/peer"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
)

// A cluster whose members have all been put back from snapshots cannot know that, but a reader's bookmark
// does: it has places that the members' disks have never reached. Each event was on a majority of its key's
// owners. So while fewer members than that have been rewound, the others give them back what they had. Once
// as many have, the reader may hold a state that no longer exists, and no event will ever tell it so.

// errLost is the error for such a reader. Clients know it by its first words, which are api.LostWrites.
func errLost(cause string) error {
	return &Error{Reason: Gone, Cause: "the cluster may have lost writes, as " + cause + " since the cursor was given; begin again without one"}
}

func errRewound() error { return errLost("members have been started from old copies of their data") }

// spareOwners returns how many members are too few to be a majority of any key's owners.
func spareOwners(state *ring.State) int {
	fewest := state.Size()
	for _, p := range state.Samples() {
		fewest = min(fewest, len(state.Placement(p).Owners))
	}
	return fewest / 2
}

func (b *Bookmark) noteRewound(id ring.NodeID) {
	if !slices.Contains(b.Rewound, id) {
		b.Rewound = append(slices.Clip(b.Rewound), id)
	}
}

// checkRewound takes what the members have said of their places in a finished poll.
func (b *Bookmark) checkRewound(p *poll) error {
	allSound := true
	for _, m := range p.state.Members() {
		a := p.answer(m.ID)
		if a != nil && a.Rewound {
			b.noteRewound(m.ID)
		}
		allSound = allSound && a != nil && len(a.CannotTell) == 0
	}
	if len(b.Rewound) > b.Spare {
		return errRewound()
	}
	if allSound || len(b.Rewound) == 0 {
		b.Rewound, b.Spare = nil, spareOwners(p.state)
	}
	return nil
}

// knowsStranger reports whether the bookmark has met a member of which a state, though no earlier, has never heard.
func (b *Bookmark) knowsStranger(state *ring.State) bool {
	for id := range b.Places {
		if _, member := state.Member(id); !member && state.Fate(id) == 0 {
			return true
		}
	}
	return false
}

// askIfRewound is checkRewound for a bookmark that cannot be polled with. It also reports whether most members have answered.
func (c *Coordinator) askIfRewound(ctx context.Context, state *ring.State, b Bookmark) (heardMost bool, err error) {
	ids := membership.IDs(state)
	unheard, rewound := len(ids), 0
	peer.Gather(ctx, c.cfg.Hub, ids, &wire.CheckPlaces{Places: b.Places}, resendAfter, func(id ring.NodeID, a *wire.Changes, err error) bool {
		if err != nil {
			return true
		}
		unheard--
		if a.Rewound {
			rewound++
			b.noteRewound(id)
		}
		heardMost = 2*unheard < len(ids)
		return !heardMost || len(b.Rewound)+unheard > b.Spare
	})
	// The cluster may have been smaller then than the reader knows it.
	if len(b.Rewound) > b.Spare || rewound == len(ids) {
		return true, errRewound()
	}
	return heardMost, nil
}
