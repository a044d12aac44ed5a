package requests

import (
	"fmt"
	"net/http"
	"slices"
	"testing/synctest"

	"github.com/kvd/kvd/internal/wire"
	"github.com/kvd/kvd/test/internal/rig"
	"github.com/kvd/kvd/test/internal/workload"
	"github.com/kvd/kvd/vclock"
)

// A match picks messages.
type match = func(rig.Message) bool

var (
	forwards match = rig.Is[*wire.Forward]
	answers  match = rig.Is[*wire.Answer]
	reads    match = rig.Is[*wire.Read]
	stores   match = rig.Is[*wire.Store]
	// states are how a node learns of a new epoch.
	states match = rig.Is[*wire.State]

	writeBacks = storesFor(wire.WriteBack)
	hints      = storesFor(wire.Hint)
)

func name(i int) string { return fmt.Sprintf("n%d", i) }

func among(host string, nodes []int) bool {
	return slices.ContainsFunc(nodes, func(i int) bool { return name(i) == host })
}

func from(nodes ...int) match { return func(m rig.Message) bool { return among(m.From, nodes) } }
func to(nodes ...int) match   { return func(m rig.Message) bool { return among(m.To, nodes) } }

func where[M wire.Message](holds func(M) bool) match {
	return func(m rig.Message) bool {
		body, ok := m.Body.(M)
		return ok && holds(body)
	}
}

func storesFor(purpose wire.Purpose) match {
	return where(func(m *wire.Store) bool { return m.Purpose == purpose })
}

func refusals(code wire.Code) match {
	return where(func(m *wire.Refusal) bool { return m.Code == code })
}

func allOf(matches []match) match {
	return func(m rig.Message) bool {
		return !slices.ContainsFunc(matches, func(picks match) bool { return !picks(m) })
	}
}

// hold stops the messages that all matches pick.
func (s *script) hold(matches ...match) *rig.Trap { return s.Hold(allOf(matches)) }

// watch records them.
func (s *script) watch(matches ...match) *rig.Trap { return s.Watch(allOf(matches)) }

// caught returns the first message in a trap that all matches pick, waiting for one if need be.
func (s *script) caught(trap *rig.Trap, matches ...match) rig.Message {
	s.t.Helper()
	i := -1
	s.await("the schedule's next message is sent", func() bool {
		i = slices.IndexFunc(trap.Caught(), allOf(matches))
		return i >= 0
	})
	return trap.Caught()[i]
}

// lose removes a trap, which must have caught something, and drops that for good.
func (s *script) lose(trap *rig.Trap) {
	s.t.Helper()
	synctest.Wait()
	s.require(len(trap.Lift()) > 0, "the message that should have been lost was never sent")
}

// deliver lets a held message arrive, and have all the effects that take no time.
func deliver(m rig.Message) {
	m.Deliver()
	synctest.Wait()
}

// dotsOf lists the dots that the Stores in a trap show for the request with the given ID.
func dotsOf(request string, trap *rig.Trap) (dots []vclock.Dot) {
	for _, m := range trap.Caught() {
		for _, r := range m.Body.(*wire.Store).Copy.Receipts {
			if r.Request.String() == request && !slices.Contains(dots, r.Dot) {
				dots = append(dots, r.Dot)
			}
		}
	}
	return dots
}

func (s *script) requireDots(r response, trap *rig.Trap, want int) {
	s.t.Helper()
	dots := dotsOf(r.RequestID, trap)
	s.require(len(dots) == want, "the request was given the dots %v, want %d", dots, want)
}

// putUnseen leaves a write at one owner alone, as a request that failed may.
func (s *script) putUnseen(owner int, value string, o options) response {
	s.t.Helper()
	spread := s.hold(stores, from(owner))
	o.Query = "pw=quorum&timeout=100"
	r := s.tryPut(owner, value, o)
	s.lose(spread)
	s.failed(r, http.StatusServiceUnavailable, workload.Unknown)
	return r
}
