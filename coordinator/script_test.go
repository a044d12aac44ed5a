package coordinator

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/cluster/peer"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/vclock"
)

const (
	began   vclock.Time = 100
	timeout             = 5 * time.Second
)

// Transcripts run on five nodes: a, b and c own the key, and d and e are its fallbacks.
var (
	fiveNodes     = settle(5)
	roles         = slices.Concat(fiveNodes.Placement(0).Owners, fiveNodes.Fallbacks(0))
	a, b, c, d, e = roles[0], roles[1], roles[2], roles[3], roles[4]
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func settle(nodes ring.NodeID) *ring.State {
	last := ring.Member{ID: nodes, Name: nodes.String(), Weight: 1}
	if nodes == 1 {
		return must(ring.Found(1, last, 1, 3))
	}
	return must(must(settle(nodes - 1).Join(last)).Finish())
}

func hopAt(id ring.NodeID) wire.Hop {
	return wire.Hop{ID: id, Name: string(rune('a' + slices.Index(roles, id)))}
}

var (
	testKey     = object.Key{Bucket: "b", Name: "k"}
	defaults    = Quorums{Answers: Majority, Sloppy: true}
	stored      = &wire.Stored{}
	unreachable = wire.Refuse(wire.Unreachable, "no route")
	stale       = wire.Refuse(wire.Stale, "old epoch")
)

// A script feeds a machine events. Each is followed by the effects that it must have.
type script struct {
	t *testing.T
	*env
	machine machine
	last    map[ring.NodeID]effect // a mint or a reservation is under 0
	dead    []ring.NodeID
	got     []string
}

func play(t *testing.T, self ring.NodeID, m machine) *script {
	s := &script{t: t, machine: m, last: map[ring.NodeID]effect{}}
	s.env = &env{self: hopAt(self), state: fiveNodes, limit: timeout, down: func(id ring.NodeID) bool { return slices.Contains(s.dead, id) }}
	return s
}

func (s *script) adopt(state *ring.State, err error) *script {
	s.state = must(state, err)
	return s
}

// moving has c leave, so that the key moves to a, b and e.
func (s *script) moving() *script { return s.adopt(s.state.Leave(c, false)) }

func (s *script) event(reply peer.Reply) *script {
	done := s.machine.step(s.env, reply)
	s.got = nil
	for _, effect := range s.effects {
		line := "mint"
		if effect.reserve > 0 {
			line = "reserve"
		} else if effect.mint == nil {
			line = fmt.Sprintf("%s %s", strings.TrimPrefix(fmt.Sprintf("%T", effect.send), "*wire."), hopAt(effect.to).Name)
		}
		s.last[effect.to], s.got = effect, append(s.got, line)
	}
	if s.effects = nil; done {
		s.got = append(s.got, "done")
	}
	return s
}

func (s *script) at(now time.Duration) *script {
	s.elapsed = now
	return s.event(peer.Reply{})
}

// from answers the last message that a node was sent.
func (s *script) from(id ring.NodeID, m wire.Message) *script {
	return s.event(peer.Reply{From: id, Tag: s.last[id].tag, Body: m})
}

func (s *script) minted(m wire.Message) *script { return s.from(0, m) }

func (s *script) want(effects ...string) {
	s.t.Helper()
	if !slices.Equal(s.got, effects) {
		s.t.Fatalf("at %s: got %q; want %q", s.elapsed, s.got, effects)
	}
}

func (s *script) check(ok bool, format string, args ...any) {
	s.t.Helper()
	if !ok {
		s.t.Fatalf(format, args...)
	}
}

func (s *script) storeTo(id ring.NodeID) *wire.Store { return s.last[id].send.(*wire.Store) }

func (s *script) forwardTo(id ring.NodeID) *wire.Forward { return s.last[id].send.(*wire.Forward) }

// found is a replica's answer with concurrent values, each minted and stamped at the time given.
func found(times ...vclock.Time) *wire.Found {
	var o object.Object
	for _, at := range times {
		o = o.Write(object.Sibling{
			Dot: vclock.Dot{Actor: vclock.Actor(at), Time: at}, Stamp: object.Stamp{Time: at, Request: object.RequestID{byte(at)}},
			Content: &object.Content{},
		}, vclock.Clock{})
	}
	return &wire.Found{Copy: wire.Copy{Object: o}}
}
