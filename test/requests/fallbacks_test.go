package requests

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/internal/node"
	"github.com/kvd/kvd/test/internal/stage"
	"github.com/kvd/kvd/test/internal/workload"
)

func (s *script) awaitHintsDelivered() {
	s.t.Helper()
	for _, i := range s.Running() {
		s.Until("the hints are delivered", func() bool { return s.Status(i).Hints == 0 })
	}
}

func (s *script) awaitSeemDown(observer int, nodes ...int) {
	s.t.Helper()
	s.Until("the failure detector has noticed", func() bool { return s.SeemDown(observer, nodes...) })
}

func (s *script) requireSloppy(r response, want bool) {
	s.t.Helper()
	s.require(r.Sloppy == want, "X-Kvd-Sloppy is %t, want %t", r.Sloppy, want)
}

// riak_kv#388 and #1835.
func TestPrimaryQuorumsCountAnswersFromOwners(t *testing.T) {
	setup{nodes: 5, sloppy: true, mode: lastWriteWins}.play(t, func(s *script) {
		s.requireSloppy(s.put(ownerA, "first", options{Query: "pw=quorum"}), false)
		s.Partition(ownerB, ownerC)
		hinted := s.Watch(stage.Any[*wire.Stored]().From(outsider, otherOutsider))

		s.failed(s.tryPut(ownerA, "second", options{Query: "pw=quorum&timeout=200"}), http.StatusServiceUnavailable, workload.Unknown)
		s.require(len(hinted.Caught()) == 2, "%d fallbacks answered, want 2", len(hinted.Caught()))
		s.failed(s.tryGet(ownerA, "pr=quorum&timeout=200"), http.StatusServiceUnavailable, "")

		s.requireSloppy(s.put(ownerA, "third", options{Query: "pw=1&timeout=200"}), true)
		s.requireSloppy(s.shows(ownerA, "pr=1&timeout=200", "third"), true)
		s.require(!s.SeemDown(ownerA, ownerB), "the failure detector is too quick for the schedule")
	})
}

func TestAFallbackDoesNotCountWhileEnoughOwnersAnswer(t *testing.T) {
	setup{nodes: 4, sloppy: true, mode: siblings}.play(t, func(s *script) {
		s.Crash(ownerC)
		s.awaitSeemDown(ownerA, ownerC)
		slow := s.Hold(stores.To(ownerB))

		finish := s.startPut(ownerA, "v", options{})
		s.require(s.Status(outsider).Hints == 1, "the fallback holds no hint")
		deliver(s.caught(slow))

		s.requireSloppy(s.succeeded(finish()), false)
	})
}

func TestNoNodeCountsTwice(t *testing.T) {
	setup{nodes: 4, sloppy: true, mode: siblings}.play(t, func(s *script) {
		s.Partition(ownerB, ownerC)
		s.failed(s.tryPut(ownerA, "v", options{Query: "w=3"}), http.StatusServiceUnavailable, workload.Unknown)
		s.require(s.Status(outsider).Hints == 1, "the fallback holds no hint")
	})
}

func TestFallbacksWithNothingCannotSayNotFound(t *testing.T) {
	setup{nodes: 5, sloppy: true, mode: siblings}.play(t, func(s *script) {
		s.put(ownerA, "v", options{})
		s.Partition(firstOwners...)
		answered := s.Watch(stage.Any[*wire.Found]().From(otherOutsider))

		s.failed(s.tryGet(outsider, "timeout=200"), http.StatusServiceUnavailable, "")

		s.caught(answered)
	})
}

func TestAnOriginStandsInForOwnersThatHaveJustFallenSilent(t *testing.T) {
	setup{nodes: 5, sloppy: true, mode: siblings}.play(t, func(s *script) {
		s.Partition(firstOwners...)
		s.requireSloppy(s.put(outsider, "v", options{Query: "timeout=2000"}), true)
		s.require(!s.SeemDown(outsider, ownerA), "the failure detector is too quick for the schedule")
	})
}

func TestHintsSurviveACrashOfAllThatHoldThem(t *testing.T) {
	setup{nodes: 5, sloppy: true}.playInBothModes(t, func(s *script) {
		s.Partition(firstOwners...)
		s.awaitSeemDown(outsider, firstOwners...)
		s.requireSloppy(s.put(outsider, "v", options{}), true)
		s.requireSloppy(s.shows(otherOutsider, "timeout=200", "v"), true)
		s.Crash(outsider)
		s.Crash(otherOutsider)
		s.Net.Heal()
		s.requireAbsentAt(firstOwners...)

		s.Start(outsider)
		s.awaitHintsDelivered()

		s.requireSloppy(s.shows(ownerA, "r=all", "v"), false)
	})
}

func TestAFallbackAcknowledgesOnlyWhatItHasSynced(t *testing.T) {
	setup{nodes: 4, sloppy: true, mode: siblings}.play(t, func(s *script) {
		s.Partition(ownerB, ownerC)
		asked := s.Watch(stores.To(outsider))
		s.holdDisk(outsider)

		s.failed(s.tryPut(ownerA, "v", options{Query: "timeout=200"}), http.StatusServiceUnavailable, workload.Unknown)

		s.caught(asked)
	})
}

func TestAHintThatChangesDuringItsDeliveryIsKept(t *testing.T) {
	setup{nodes: 4, sloppy: true, mode: siblings}.play(t, func(s *script) {
		acks := s.Hold(stage.Any[*wire.Stored]().To(outsider))
		s.Hold(stores.From(ownerA).To(ownerB, ownerC))
		s.put(ownerA, "first", options{Query: "timeout=200"})
		s.Until("the owners have stored the hint", func() bool { return len(acks.Caught()) == len(firstOwners) })
		s.put(ownerA, "second", options{Query: "timeout=200"})

		acks.Release()
		s.awaitHintsDelivered()

		s.require(len(s.copyAt(ownerC).Siblings) == 2, "the owner holds %+v, want both writes", s.copyAt(ownerC))
	})
}

func TestHintsAreBoundedOnDisk(t *testing.T) {
	const limit, valueBytes = 16 << 10, 1 << 10
	small := func(s *node.Settings) { s.MaxHintBytes = limit }
	setup{nodes: 4, sloppy: true, mode: siblings, settings: small}.play(t, func(s *script) {
		s.Crash(ownerC)
		s.awaitSeemDown(ownerA, ownerC)
		disk := s.Machine(outsider).Disk
		before := disk.Size()

		for i := range 3 * limit / valueBytes {
			s.key.Name = fmt.Sprint(i)
			s.put(ownerA, strings.Repeat("v", valueBytes), options{})
		}

		grown := disk.Size() - before
		s.require(limit/2 < grown && grown < limit+valueBytes, "hints take %d bytes; the limit is %d", grown, limit)
		s.require(s.Warning(outsider, "hints-full") != "", "the status does not say that hints are full")
		s.Start(ownerC)
		s.awaitHintsDelivered()
		s.require(s.Warning(outsider, "hints-full") == "", "the warning outlasts the hints")
	})
}

func TestAHintGoesToTheNewOwnersAfterAMove(t *testing.T) {
	roomToMove.play(t, func(s *script) {
		heirs, fallback := s.succession()
		handOver := s.Hold(hints)
		s.Hold(forwards)
		s.Partition(fallback)
		s.awaitSeemDown(fallback, firstOwners...)
		spread := s.Hold(stores)
		s.put(fallback, "v", options{Query: "w=1&sloppy_quorum=true"})
		s.Net.Heal()
		s.caught(handOver, ownerA)
		spread.Lift()
		s.seeOff(s.moveToHeirs(heirs))
		s.requireAbsentAt(heirs...)

		s.lose(handOver)
		s.awaitHintsDelivered()

		s.shows(heirs[0], "r=all", "v")
	})
}
