package lifecycle

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/kvd/kvd/internal/cluster/clock"
	"github.com/kvd/kvd/internal/cluster/membership"
	"github.com/kvd/kvd/internal/cluster/peer"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
)

// AskTimeout is how long a peer has to answer a question that needs no work.
const AskTimeout = time.Second

// Others lists the members of state but this node.
func (m *Member) Others(state *ring.State) []ring.NodeID {
	return slices.DeleteFunc(membership.IDs(state), func(id ring.NodeID) bool { return id == m.identity.ID })
}

// Up lists the members that seem to be running.
func (m *Member) Up(state *ring.State) []ring.NodeID {
	return slices.DeleteFunc(membership.IDs(state), m.Hub.Down)
}

// NameIn returns a member's name, or the ID of any other node.
func NameIn(state *ring.State, id ring.NodeID) string {
	member, _ := state.Member(id)
	return cmp.Or(member.Name, id.String())
}

// Answers asks a node itself whether it is running: the failure detector takes seconds to tell.
func (m *Member) Answers(ctx context.Context, id ring.NodeID) bool {
	_, err := peer.Call[*wire.Time](ctx, m.Hub, id, &wire.GetTime{}, AskTimeout)
	return err == nil
}

// CheckSurvivors fails if a dead member may be the only one with some acknowledged
// writes, because the other owners that had them have gone back to old copies.
func (m *Member) CheckSurvivors(ctx context.Context, dead ring.Member) error {
	state := m.Consensus.State()
	m.Hub.Reach(ctx, slices.DeleteFunc(m.Up(state), func(id ring.NodeID) bool { return id == dead.ID }), AskTimeout, nil)
	for _, p := range state.Held(dead.ID) {
		owners := state.Placement(p).Owners
		behind := slices.DeleteFunc(slices.Clone(owners), func(id ring.NodeID) bool { return id == dead.ID || !m.Hub.Lagging(id) })
		if slices.Contains(owners, dead.ID) && len(behind) > 0 && 1+len(behind) > len(owners)/2 {
			return fmt.Errorf("%s was started from an old copy of its data, and %s may be the only one with writes that it has lost",
				NameIn(state, behind[0]), dead.Name)
		}
	}
	return nil
}

// SizesFor returns what a plan needs. One for joining a cluster needs the help of a peer there.
func (m *Member) SizesFor(ctx context.Context, planned *ring.State, addr string) map[ring.Partition]int64 {
	if !planned.Moving() {
		return nil
	}
	if planned.Cluster() == m.Cluster() {
		return m.partitionSizes(ctx, planned)
	}
	if _, reply, err := m.askStranger(ctx, addr, &wire.GetSizes{}); err == nil {
		if sizes, ok := reply.(*wire.Sizes); ok {
			return sizes.Bytes
		}
	}
	return nil
}

// partitionSizes returns the largest copy of each partition among the members that answer.
func (m *Member) partitionSizes(ctx context.Context, state *ring.State) map[ring.Partition]int64 {
	sizes := map[ring.Partition]int64{}
	peer.Gather(ctx, m.Hub, m.Up(state), &wire.GetSizes{}, AskTimeout, func(_ ring.NodeID, held *wire.Sizes, err error) bool {
		if err == nil {
			for p, bytes := range held.Bytes {
				sizes[p] = max(sizes[p], bytes)
			}
		}
		return true
	})
	return sizes
}

// SurveyClocks is the clock.Survey of the other members.
func (m *Member) SurveyClocks(ctx context.Context) (offsets []time.Duration, asked int) {
	peers, agreeing := m.Others(m.Consensus.State()), 0
	peer.Gather(ctx, m.Hub, peers, &wire.GetTime{}, AskTimeout, func(_ ring.NodeID, t *wire.Time, err error) bool {
		if err == nil {
			// A clock that is known to be wrong must not put a right one in doubt.
			if offset := time.Duration(t.Wall - m.Clock.Wall()); offset.Abs() <= clock.MaxSkew {
				offsets, agreeing = append(offsets, offset), agreeing+1
			} else if !t.Disputed {
				offsets = append(offsets, offset)
			}
		}
		return 2*agreeing < len(peers) // once half agree, the rest cannot change the verdict
	})
	return offsets, len(peers)
}
