package coordinator

import (
	"fmt"
	"slices"

	"github.com/kvd/kvd/internal/cluster/peer"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
)

// A survey puts a question to every member. Its answers cover the ring when they come
// from a majority of each partition's owners: of both sets while it moves.
type survey struct {
	tag     uint32
	state   *ring.State
	members map[ring.NodeID]*contact
	// checked has the partitions that stand for all: one of each placement, and those for which some answer does not count.
	checked []ring.Partition
}

func newSurvey(e *env) survey {
	s := survey{tag: e.newTag(), state: e.state, members: map[ring.NodeID]*contact{}, checked: slices.Clip(e.state.Samples())}
	for _, m := range e.state.Members() {
		s.members[m.ID] = &contact{id: m.ID}
	}
	return s
}

func (s *survey) take(reply peer.Reply) {
	if reply.Tag != s.tag {
		return
	}
	s.members[reply.From].take(reply.Body)
	switch a := reply.Body.(type) {
	case *wire.Scanned:
		s.checked = append(s.checked, a.CannotTell...)
	case *wire.Changes:
		s.checked = append(s.checked, a.CannotTell...)
	}
}

// A standing says whether a node has given an answer that counts for a partition.
type standing func(ring.NodeID, ring.Partition) bool

// cover reports whether the answers that count cover the ring. If they no longer can, it says why.
func (s *survey) cover(e *env, counts standing) (covered bool, failure *wire.Refusal) {
	covered = true
	for _, p := range s.checked {
		placement := s.state.Placement(p)
		for _, set := range [...][]ring.NodeID{placement.Owners, placement.Next} {
			answers, awaited := 0, 0
			for _, id := range set {
				if c := s.members[id]; counts(id, p) {
					answers++
				} else if c != nil && (c.asks == 0 || c.waiting()) {
					awaited++
				}
			}
			if len(set) == 0 || answers > len(set)/2 {
				continue
			}
			covered = false
			if e.expired() || answers+awaited <= len(set)/2 {
				return false, s.explain(e, p, set, counts)
			}
		}
	}
	return covered, nil
}

// covers is cover for a survey that has ended.
func (s *survey) covers(counts standing) bool {
	covered, _ := s.cover(&env{state: s.state}, counts)
	return covered
}

func (s *survey) explain(e *env, p ring.Partition, set []ring.NodeID, counts standing) *wire.Refusal {
	var missing []*contact
	for _, id := range set {
		switch c := s.members[id]; {
		case c == nil || counts(id, p):
		case answered(c):
			missing = append(missing, &contact{id: id, asks: 1, refusal: wire.Refuse(wire.CannotTell, "its copy is damaged, or has yet to catch up")})
		default:
			missing = append(missing, c)
		}
	}
	failure := summarizeFailures(e, missing)
	failure.Cause = fmt.Sprintf("too few owners of partition %d answered, so the result would be incomplete (%s)", p, failure.Cause)
	return failure
}
