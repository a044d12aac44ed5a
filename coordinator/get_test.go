package coordinator

import (
	"strings"
	"testing"

	"github.com/kvd/kvd/internal/cluster/peer"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/vclock"
)

func reading(t *testing.T, self ring.NodeID, want Quorums) (*script, *get) {
	g := newGet(wire.Read{Key: testKey}, began, want)
	return play(t, self, g), g
}

func TestAReadAsksItselfFirstAndAnotherOwnerWhenOneIsSlow(t *testing.T) {
	s, g := reading(t, c, defaults)
	s.at(0).want("Read c", "Read a")
	s.from(c, found(1)).want()
	s.from(c, found(1)).want() // no node counts twice
	s.at(hedgeAfter - 1).want()
	s.at(hedgeAfter).want("Read b")
	s.at(resendAfter).want("Read a")
	s.from(b, found(1)).want("done")
	s.check(g.failure == nil && !g.sloppy && len(g.result(false, began).Values) == 1, "%+v", g)
}

func TestAReadThatFindsADifferenceAnswersOnlyAfterItsWriteBack(t *testing.T) {
	s, g := reading(t, a, defaults)
	s.at(0).want("Read a", "Read b")
	s.from(a, found(1)).want()
	s.from(b, found(2)).want("Store a", "Store b", "Store c")
	back := s.storeTo(c)
	s.check(back.Purpose == wire.WriteBack && back.Began == began && back.Copy.Object.Equal(found(1, 2).Copy.Object), "%+v", back)
	s.from(a, stored).want()
	s.from(c, &wire.Stored{Twins: []vclock.Dot{{Actor: 2, Time: 2}}}).want("done")
	result := g.result(false, began)
	s.check(len(result.Values) == 1 && result.Values[0].Dot.Time == 1, "the twin is shown: %+v", result)
	s.check(result.Context.Clock.Covers(vclock.Dot{Actor: 2, Time: 2}), "the context lacks the twin")
}

func TestAReadFailsIfItsWriteBackDoes(t *testing.T) {
	s, g := reading(t, a, ownersMajority)
	s.at(0).want("Read a", "Read b")
	s.from(a, found(1)).want()
	s.from(b, found()).want("Store a", "Store b", "Store c")
	s.from(a, stored).want()
	s.at(timeout).want("done")
	s.check(g.failure != nil && strings.Contains(g.failure.Cause, s.name(b)+": no answer in time"), "%+v", g.failure)
}

func TestCannotTellIsNotAnAnswerAndNoFallbackStandsInForIt(t *testing.T) {
	s, g := reading(t, a, defaults)
	damaged := wire.Refuse(wire.CannotTell, "damaged")
	s.at(0).want("Read a", "Read b")
	s.from(a, damaged).want("Read c")
	s.from(b, found()).want()
	s.from(c, damaged).want("done")
	s.check(g.failure != nil, "the key was taken for absent")
}

func TestAFallbackCountsOnlyOnceTooFewOwnersCanBeReached(t *testing.T) {
	s, g := reading(t, a, defaults)
	s.at(0).want("Read a", "Read b")
	s.from(a, found(1)).want()
	s.from(b, unreachable).want("Read c")
	s.from(c, unreachable).want("Read d")
	s.from(d, found(1)).want("done")
	s.check(g.failure == nil && g.sloppy, "%+v", g)
}

func TestFallbacksAloneNeitherSayNotFoundNorPassHintsOn(t *testing.T) {
	for _, hint := range []*wire.Found{found(), found(1)} {
		s, g := reading(t, d, defaults)
		s.at(0).want("Read a", "Read b")
		s.from(a, unreachable).want("Read c")
		s.from(b, unreachable).want("Read d")
		s.from(c, unreachable).want("Read e")
		s.from(d, hint).want()
		s.from(e, found()).want("done")
		s.check((g.failure != nil) == hint.Copy.Object.Absent(), "%+v", g)
	}
}

func TestASloppyReadHasTimeForItsWriteBackWhileTwoOwnersAreSilent(t *testing.T) {
	s, g := reading(t, a, defaults)
	s.at(0).want("Read a", "Read b")
	s.from(a, found(1)).want()
	s.at(hedgeAfter).want("Read c")
	s.at(timeout/2+hedgeAfter).want("Read d", "Read b", "Read c")
	s.from(d, found()).want("Store a", "Store b", "Store c")
	s.from(a, stored).want()
	s.at(timeout*3/4).want("Store d", "Store b", "Store c")
	s.from(d, stored).want("done")
	s.check(g.failure == nil && g.sloppy, "%+v", g)
}

func TestAQuorumOfOwnersCountsAnswersNotTheFailureDetector(t *testing.T) {
	s, g := reading(t, a, ownersMajority)
	s.dead = []ring.NodeID{b, c}
	s.at(0).want("Read a", "Read b")
	s.from(a, found(1)).want()
	s.at(hedgeAfter).want("Read c")
	s.at(2 * hedgeAfter).want()
	s.from(c, found(1)).want("done")
	s.check(g.failure == nil && !g.sloppy, "%+v", g)
}

func TestAReadStartsAfreshWithBothSetsWhenAMoveBegins(t *testing.T) {
	s, g := reading(t, c, defaults)
	s.at(0).want("Read c", "Read a")
	old := s.last[a].tag
	s.from(c, found(1)).want()
	s.from(a, stale).want("Read b")
	s.moving().at(1).want("Read c", "Read a", "Read b")
	s.event(peer.Reply{From: b, Tag: old, Body: found(1)}).want()
	s.from(c, found(1)).want()
	s.from(a, found(1)).want() // a majority of the old owners, but not of the new
	s.from(b, found(1)).want("done")
	s.check(g.failure == nil && s.last[b].send.(*wire.Read).Epoch == s.state.Epoch(), "%+v", g)
}

func TestARemovedOwnerIsNotAskedButStillCountsTowardTheSizeOfAMajority(t *testing.T) {
	s, _ := reading(t, a, ownersMajority)
	s.adopt(s.state.Remove(c, false)).at(0).want("Read a", "Read b")
	s.from(a, found(1)).want()
	s.at(hedgeAfter).want("Read e")
	s.from(e, found(1)).want()
	s.from(b, found(1)).want("done")
}
