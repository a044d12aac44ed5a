package coordinator

import (
	"slices"
	"testing"

	"github.com/kvd/kvd/internal/cluster/peer"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/vclock"
)

var (
	content = &object.Content{}
	crowded = &wire.Answer{Refusal: wire.Refuse(wire.TooManySiblings, "too many")}
)

const spareActor = 77

func writing(t *testing.T, self ring.NodeID, w Write) (*script, *put) {
	w.Key, w.Quorums, w.ReadQuorums = testKey, defaults, defaults
	p := newPut(w, began, spareActor)
	return play(t, self, p), p
}

func (s *script) failed(p *put, reason Reason, mayHaveApplied bool) {
	s.t.Helper()
	s.check(p.err != nil && p.err.Reason == reason && p.err.MayHaveApplied == mayHaveApplied, "got %#v", p.err)
}

func TestAnOwnerMintsThenWaitsForAQuorumAndHintsForOneThatIsDown(t *testing.T) {
	s, p := writing(t, b, Write{Content: content, Context: &vclock.Context{Timestamp: began + 50}})
	s.dead = []ring.NodeID{a}
	s.at(0).want("mint")
	sibling := s.last[0].mint.Sibling
	s.check(!sibling.Repeatable && sibling.Stamp.Time > began+50, "%+v", sibling)
	s.minted(found(1)).want("Store b", "Store c", "Store a", "Store d")
	s.from(b, stored).want()
	s.from(d, stored).want() // c may still answer, so the fallback does not count
	s.from(c, stored).want("done")
	s.check(p.err == nil && !p.ack.Sloppy && slices.Equal(p.ack.Chain, []string{"b"}), "%+v, %v", p.ack, p.err)
}

func TestHavingMintedAnOwnerSendsTheSameCopyToTheNewOwners(t *testing.T) {
	s, p := writing(t, c, Write{Content: content})
	s.at(0).want("mint")
	s.minted(found(1)).want("Store c", "Store a", "Store b")
	s.from(c, stored).want()
	s.from(a, stale).want()
	s.moving().adopt(s.state.Finish()).at(1).want("Store a", "Store b", "Store e")
	s.check(s.storeTo(e).Copy.Object.Equal(found(1).Copy.Object) && s.storeTo(e).Began == began, "%+v", s.storeTo(e))
	s.from(a, stored).want() // what c stored counts no more
	s.from(e, stored).want("done")
	s.check(p.err == nil, "%v", p.err)
}

func TestAHedgeCarriesTheSameStampAndTheLastHopAnswersTheOrigin(t *testing.T) {
	s, p := writing(t, e, Write{Content: content})
	s.at(0).want("Forward a")
	s.at(hedgeAfter).want("Forward b")
	first, second := s.forwardTo(a).Write.Sibling, s.forwardTo(b).Write.Sibling
	s.check(first == second && first.Repeatable, "%+v, then %+v", first, second)
	s.event(peer.Reply{From: d, Tag: s.last[a].tag, Body: &wire.Answer{Chain: []wire.Hop{hopAt(e), hopAt(a), hopAt(d)}}}).want("done")
	s.check(p.err == nil && slices.Equal(p.ack.Chain, []string{"e", "a", "d"}), "%+v, %v", p.ack, p.err)
}

func TestAWriteIsNotAppliedOnlyIfEveryAttemptWasRefusedBeforeMinting(t *testing.T) {
	for _, minted := range []bool{false, true} {
		s, p := writing(t, a, Write{Content: content})
		full := wire.Refuse(wire.DiskFull, "full")
		s.at(0).want("mint")
		s.minted(full).want("Forward b")
		s.from(b, &wire.Answer{Refusal: full, Minted: minted}).want("Forward c")
		s.from(c, unreachable).want("done")
		s.failed(p, DiskFull, minted)
	}
}

func TestARefusalAfterALostAnswerIsNotCertain(t *testing.T) {
	s, p := writing(t, e, Write{Content: content})
	s.at(0).want("Forward a")
	s.at(hedgeAfter).want("Forward b")
	s.from(b, crowded).want("done")
	s.failed(p, TooManySiblings, true)
}

func TestWithNoOwnerInReachTheOriginMintsAsAFallback(t *testing.T) {
	seen := found(began + 5).Copy.Object.Context()
	s, p := writing(t, e, Write{Content: content, Context: &seen})
	s.at(0).want("Forward a")
	s.from(a, unreachable).want("Forward b")
	s.from(b, unreachable).want("Forward c")
	s.from(c, unreachable).want("Store a", "Store b", "Store c")
	s.from(a, unreachable).want("Store d")
	s.from(b, unreachable).want("Store e")
	s.from(d, stored).want()
	s.from(e, stored).want()
	s.from(c, unreachable).want("done")
	dot := s.storeTo(d).Copy.Object.Siblings[0].Dot
	s.check(p.err == nil && p.ack.Sloppy && dot.Actor == spareActor && dot.Time > seen.Latest(), "%+v, %v, %v", p.ack, p.err, dot)
}

func TestARefusalAfterStandingInIsNotCertain(t *testing.T) {
	s, p := writing(t, e, Write{Content: content})
	s.dead = []ring.NodeID{c}
	s.at(0).want("Forward a")
	s.from(a, unreachable).want("Forward b")
	s.from(b, unreachable).want("Forward c")
	slow := s.last[c].tag
	s.at(3*hedgeAfter).want("Store a", "Store b", "Store c", "Store d")
	s.from(d, stored).want()
	s.event(peer.Reply{From: c, Tag: slow, Body: crowded}).want("done")
	s.failed(p, TooManySiblings, true)
}

func TestAKeyedRetryThatFindsAReceiptMintsNothing(t *testing.T) {
	for _, w := range []Write{
		{Keyed: true, Content: content, LastWriteWins: true},
		{Keyed: true}, // a delete without a context
	} {
		s, p := writing(t, a, w)
		since := found(2)
		since.Copy.Receipts = []wire.Receipt{{Dot: vclock.Dot{Actor: 2, Time: 1}}}
		s.at(0).want("Read a", "Read b")
		s.from(a, since).want()
		s.from(b, found(2)).want("Store a", "Store b", "Store c")
		spread := s.storeTo(c).Copy
		s.check(spread.Object.Equal(since.Copy.Object) && slices.Equal(spread.Receipts, since.Copy.Receipts), "%+v", spread)
		s.from(a, stored).want()
		s.from(c, stored).want("done")
		s.check(p.err == nil, "%v", p.err)
	}
}

func TestADeleteWithoutAContextReplacesWhatItReads(t *testing.T) {
	s, _ := writing(t, a, Write{})
	ahead := found(began + 5)
	s.at(0).want("Read a", "Read b")
	s.from(a, ahead).want()
	s.from(b, ahead).want("mint")
	w := s.last[0].mint
	s.check(w.Seen.Equal(ahead.Copy.Object.Clock) && w.Sibling.Stamp.Time > began+5, "%+v", w)

	s, p := writing(t, a, Write{})
	s.at(0).want("Read a", "Read b")
	s.from(a, found()).want()
	s.from(b, found()).want("done")
	s.failed(p, NotFound, false)
	s.check(!p.err.Sloppy, "got %+v, though two owners answered", *p.err)
}

func TestARelayNeverLoopsAndStopsAtTheFifthHop(t *testing.T) {
	s := play(t, e, nil)
	for want, passed := range map[ring.NodeID][]ring.NodeID{a: {d, e}, b: {a, e}, c: {d, a, b, e}, 0: {7, 8, 9, d, e}} {
		var chain []wire.Hop
		for _, id := range passed {
			chain = append(chain, wire.Hop{ID: id})
		}
		next, refusal := nextHop(s.env, &wire.Forward{Write: wire.Write{Key: testKey}}, chain)
		s.check(next == want && (refusal != nil) == (want == 0), "after %s: %v, %v", passed, next, refusal)
	}
}

func TestADeleteThatFindsNothingSaysIfAFallbackCounted(t *testing.T) {
	s, p := writing(t, a, Write{})
	s.at(0).want("Read a", "Read b")
	s.from(a, found()).from(b, unreachable).want("Read c")
	s.from(c, unreachable).want("Read d")
	s.from(d, found()).want("done")
	s.failed(p, NotFound, false)
	s.check(p.err.Sloppy, "got %+v, want it sloppy", *p.err)
}
