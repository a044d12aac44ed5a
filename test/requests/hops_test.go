package requests

import (
	"net/http"
	"slices"
	"testing"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/test/internal/rig"
	"github.com/kvd/kvd/test/internal/stage"
	"github.com/kvd/kvd/test/internal/workload"
)

// The scenarios here and in retries_test.go are those of riak_kv#1754.

// roomToMove has three owners, three heirs, and a bystander that never owns the key.
var roomToMove = setup{nodes: 7, mode: siblings}

var firstOwners = []int{ownerA, ownerB, ownerC}

// succession works out who will own the key when its first owners have left, and who will not.
func (s *script) succession() (heirs []int, bystander int) {
	s.t.Helper()
	state := s.State(ownerA)
	for _, i := range firstOwners {
		m, _ := state.Named(stage.Name(i))
		var err error
		state, err = state.Leave(m.ID, false)
		s.require(err == nil, "cannot plan: %v", err)
	}
	heirs = s.numbers(state.Placement(0).Next)
	return heirs, slices.IndexFunc(s.Running(), func(i int) bool { return i > ownerC && !slices.Contains(heirs, i) })
}

// moveToHeirs has the first owners hand the key over and drop it. They stay up until the trap is lifted.
func (s *script) moveToHeirs(heirs []int) (departures *rig.Trap) {
	s.t.Helper()
	departures = s.Hold(stage.Accepts(func(next *ring.State) bool { return len(next.Members()) < s.Size() }))
	for _, i := range firstOwners {
		s.Change(ownerA, admin.Change{Action: admin.Leave, Name: stage.Name(i)})
	}
	s.exchanges.Lift()
	for _, i := range slices.Concat(firstOwners, heirs) {
		s.Until("the heirs own the key", func() bool { return slices.Equal(s.numbers(s.placement(i).Owners), heirs) })
	}
	for _, i := range firstOwners {
		s.Until("the old copies are dropped", func() bool { return s.Status(i).Keys == 0 })
	}
	s.stopExchanges()
	return departures
}

// seeOff returns when the first owners have left the cluster and stopped.
func (s *script) seeOff(departures *rig.Trap) {
	s.t.Helper()
	departures.Lift()
	s.Until("the first owners have left", func() bool { return s.Running()[0] > ownerC })
	s.WaitSettled()
}

// staleOrigin moves the key to new owners behind the back of a node that never owns it.
func (s *script) staleOrigin() (origin int, heirs []int) {
	s.t.Helper()
	heirs, origin = s.succession()
	s.Hold(states.To(origin))
	s.moveToHeirs(heirs)
	believed := s.placement(origin)
	s.require(slices.Equal(s.numbers(believed.All()), firstOwners), "the origin has heard of the move")
	return origin, heirs
}

func (s *script) requireThreeHops(r response, origin int, heirs []int) {
	s.t.Helper()
	s.require(len(r.Chain) == 3 && r.Chain[0] == stage.Name(origin) && among(r.Chain[1], firstOwners) && among(r.Chain[2], heirs),
		"the chain is %v, want the origin, an old owner and a new one", r.Chain)
}

func TestTheThirdHopAnswersTheOrigin(t *testing.T) {
	roomToMove.playInBothModes(t, func(s *script) {
		origin, heirs := s.staleOrigin()
		forwarded, answered, stored := s.Watch(forwards), s.Watch(answers), s.Watch(stores)

		r := s.put(origin, "v", options{})

		s.requireThreeHops(r, origin, heirs)
		s.require(len(forwarded.Caught()) == 2, "the write was forwarded %d times, want 2", len(forwarded.Caught()))
		got := answered.Caught()
		s.require(len(got) == 1 && got[0].From == r.Chain[2] && got[0].To == stage.Name(origin),
			"want one answer, from the last hop to the origin; there were %d", len(got))
		s.requireDots(r, stored, 1)
		s.shows(heirs[0], "r=all", "v")
	})
}

func TestARefusalAtTheThirdHopReachesTheOrigin(t *testing.T) {
	roomToMove.playInBothModes(t, func(s *script) {
		origin, heirs := s.staleOrigin()
		s.fillDisks(heirs...)
		forwarded, answered := s.Watch(forwards.From(origin)), s.Watch(answers.From(heirs...).To(origin))

		r := s.tryPut(origin, "v", options{})

		s.failed(r, http.StatusInsufficientStorage, workload.NotApplied)
		s.requireThreeHops(r, origin, heirs)
		s.require(len(answered.Caught()) == len(forwarded.Caught()),
			"%d attempts got %d answers from the last hop", len(forwarded.Caught()), len(answered.Caught()))
		s.requireAbsentAt(heirs...)
	})
}

func TestALostAnswerFromTheThirdHopBringsNothingBack(t *testing.T) {
	roomToMove.playInBothModes(t, func(s *script) {
		origin, heirs := s.staleOrigin()
		answer, stored := s.Hold(answers.To(origin)), s.Watch(stores)
		finish := s.startPut(origin, "old", options{})
		retries := s.Hold(forwards.From(origin))
		s.lose(answer)
		s.shows(heirs[0], "r=all", "old")
		want := threeNewerWrites(s, heirs[0])

		deliver(s.caught(retries))

		r := s.succeeded(finish())
		s.requireThreeHops(r, origin, heirs)
		s.requireDots(r, stored, 1)
		s.shows(heirs[0], "r=all", want...)
	})
}

func TestAWriteMintedByAStaleRingGoesToTheNewOwnersWithTheSameDot(t *testing.T) {
	setup{nodes: 4, mode: siblings}.play(t, func(s *script) {
		news := s.Hold(states.To(ownerA))
		s.Change(ownerB, admin.Change{Action: admin.Leave, Name: stage.Name(ownerC)})
		s.require(!s.State(ownerA).Moving(), "the owner has heard of the move")
		refused, stored := s.Watch(stage.Refusals(wire.Stale).To(ownerA)), s.Watch(stores)

		finish := s.startPut(ownerA, "v", keyed)
		s.require(len(refused.Caught()) > 0, "no owner refused the stale request")
		news.Release()

		s.requireDots(s.succeeded(finish()), stored, 1)
		s.require(s.copyAt(outsider).State == "value", "the new owner did not get the write")
	})
}
