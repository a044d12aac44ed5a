package stage

import (
	"slices"
	"testing/synctest"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/test/internal/rig"
)

// A Match picks messages for a trap.
type Match func(rig.Message) bool

// Any matches every M.
func Any[M wire.Message]() Match { return rig.Is[M] }

// Such matches each M that passes the check.
func Such[M wire.Message](check func(M) bool) Match {
	return func(m rig.Message) bool {
		body, ok := m.Body.(M)
		return ok && check(body)
	}
}

// From narrows the match to some senders.
func (match Match) From(nodes ...int) Match {
	return func(m rig.Message) bool { return among(m.From, nodes) && match(m) }
}

// To narrows the match to some receivers.
func (match Match) To(nodes ...int) Match {
	return func(m rig.Message) bool { return among(m.To, nodes) && match(m) }
}

func among(name string, nodes []int) bool {
	return slices.ContainsFunc(nodes, func(i int) bool { return Name(i) == name })
}

// Stores matches the copies that are sent for a purpose.
func Stores(purpose wire.Purpose) Match {
	return Such(func(m *wire.Store) bool { return m.Purpose == purpose })
}

// Refusals matches those with the code.
func Refusals(code wire.Code) Match {
	return Such(func(m *wire.Refusal) bool { return m.Code == code })
}

// SweepStep matches the driver's requests for a step, which show that every member has finished the one before.
func SweepStep(step wire.Step) Match {
	return Such(func(m *wire.Sweep) bool { return m.Step == step })
}

// Exchanges matches the message that opens an exchange. Holding it stops repair, moves and sweeps.
func Exchanges() Match { return Any[*wire.Compare]() }

// Proposals matches the message that opens an agreement. Holding it keeps a
// move whose copies are complete, or a sweep whose steps are, from finishing.
func Proposals() Match { return Any[*wire.Prepare]() }

// Accepts matches the second phase of an agreement on new members or placements that pass the check.
func Accepts(check func(*ring.State) bool) Match {
	return Such(func(m *wire.Accept) bool {
		var proposed ring.State
		return m.Delta.Topology != nil && proposed.UnmarshalBinary(m.Delta.Topology) == nil && check(&proposed)
	})
}

// Hold keeps matching messages from arriving.
func (s *Stage) Hold(match Match) *rig.Trap { return whenQuiet(s.Cluster.Hold, match) }

// Watch records matching messages and lets them pass.
func (s *Stage) Watch(match Match) *rig.Trap { return whenQuiet(s.Cluster.Watch, match) }

// whenQuiet sets a trap, and has it lifted, only once all that takes no time has happened. A request is
// answered while its messages to other replicas may still be queued, and the scheduler would decide their fate.
func whenQuiet(set func(func(rig.Message) bool) *rig.Trap, match Match) *rig.Trap {
	synctest.Wait()
	trap := set(match)
	trap.BeforeLift = synctest.Wait
	return trap
}

// Await waits until a trap has caught something, and returns the first.
func (s *Stage) Await(what string, trap *rig.Trap) rig.Message {
	s.t.Helper()
	s.Until(what, func() bool { return len(trap.Caught()) > 0 })
	return trap.Caught()[0]
}

// AwaitCopied waits until some nodes tell node via that their part in its current move is complete.
func (s *Stage) AwaitCopied(via int, nodes ...int) {
	s.t.Helper()
	layout := s.State(via).Layout()
	reports := s.Watch(Such(func(m *wire.Progress) bool { return m.Complete && m.Layout == layout }))
	defer reports.Lift()
	for _, i := range nodes {
		s.Until(Name(i)+" has its copies", func() bool {
			s.Status(via)
			return slices.ContainsFunc(reports.Caught(), Any[*wire.Progress]().From(i))
		})
	}
}
