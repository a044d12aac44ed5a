package requests

import (
	"net/http"
	"slices"
	"testing/synctest"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/test/internal/rig"
	"github.com/kvd/kvd/test/internal/stage"
	"github.com/kvd/kvd/test/internal/workload"
	"github.com/kvd/kvd/vclock"
)

var (
	forwards = stage.Any[*wire.Forward]()
	answers  = stage.Any[*wire.Answer]()
	reads    = stage.Any[*wire.Read]()
	stores   = stage.Any[*wire.Store]()
	// states are how a node learns of a new epoch.
	states = stage.Any[*wire.State]()

	writeBacks = stage.Stores(wire.WriteBack)
	hints      = stage.Stores(wire.Hint)
)

// caught returns the first message in a trap, or the first that is for one of the nodes, waiting if need be.
func (s *script) caught(trap *rig.Trap, receivers ...int) rig.Message {
	s.t.Helper()
	i := -1
	s.Until("the schedule's next message is sent", func() bool {
		i = slices.IndexFunc(trap.Caught(), func(m rig.Message) bool { return len(receivers) == 0 || among(m.To, receivers) })
		return i >= 0
	})
	return trap.Caught()[i]
}

func among(node string, nodes []int) bool {
	return slices.ContainsFunc(nodes, func(i int) bool { return stage.Name(i) == node })
}

// lose removes a trap, which must have caught something, and drops that for good.
func (s *script) lose(trap *rig.Trap) {
	s.t.Helper()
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
func (s *script) putUnseen(owner int, value string, o options) {
	s.t.Helper()
	spread := s.Hold(stores.From(owner))
	o.Query = "pw=quorum&timeout=100"
	r := s.tryPut(owner, value, o)
	s.lose(spread)
	s.failed(r, http.StatusServiceUnavailable, workload.Unknown)
}
