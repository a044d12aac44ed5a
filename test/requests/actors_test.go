package requests

import (
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/internal/node"
	"github.com/kvd/kvd/test/internal/stage"
)

// In these scenarios a node mints without holding an earlier write of its own. If
// its new dot covered the old one, that write would be lost (riak_kv#679).

// holdDisk blocks a node's syncs. The read first has it reserve the time in which to begin requests.
func (s *script) holdDisk(i int) (release func()) {
	s.tryGet(i, "r=1")
	release = s.Machine(i).Disk.Hold()
	s.t.Cleanup(release)
	return release
}

func TestTwoWritesMintedWhileTheFirstIsSyncingAreBothKept(t *testing.T) {
	setup{nodes: 3, mode: siblings}.play(t, func(s *script) {
		release := s.holdDisk(ownerA)
		s.put(ownerA, "first", options{})
		s.put(ownerA, "second", options{})
		s.requireAbsentAt(ownerA)
		s.require(len(s.copyAt(ownerB).Clock) == 1, "the writes were not minted by one actor")

		release()

		s.shows(ownerA, "r=all", "first", "second")
	})
}

// clogDisk holds ownerA's syncs and fills its queue: each small write elsewhere makes it
// rewrite a record that is just too small to count as bulk work.
func (s *script) clogDisk() (release func()) {
	s.t.Helper()
	fillers := [...]script{*s, *s}
	for i, name := range []string{"large", "larger"} {
		fillers[i].key.Name = name
		fillers[i].putUnseen(ownerA, strings.Repeat("v", 230<<10), options{})
	}
	release = s.holdDisk(ownerA)
	for i, busy := 0, s.Watch(stage.Refusals(wire.Busy).From(ownerA)); len(busy.Caught()) == 0; i++ {
		fillers[i%len(fillers)].put(ownerB, "v", options{})
	}
	return release
}

func TestAWriteWhoseBatchWasRefusedSurvivesTheOwnersNext(t *testing.T) {
	setup{nodes: 3, mode: siblings}.play(t, func(s *script) {
		release := s.clogDisk()
		first := s.put(ownerA, "first", options{})
		release()
		synctest.Wait()
		s.requireAbsentAt(ownerA)

		second := s.put(ownerA, "second", options{})

		s.shows(ownerA, "r=all", "first", "second")
		s.require(len(first.Chain) == 2 && len(second.Chain) == 1, "the chains are %v and %v; only the first was to be passed on", first.Chain, second.Chain)
	})
}

func TestAWriteAfterACrashSparesTheOneThatTheDiskForgot(t *testing.T) {
	setup{nodes: 3, mode: siblings}.play(t, func(s *script) {
		for _, value := range []string{"first", "second", "third"} {
			release := s.holdDisk(ownerA)
			r := s.put(ownerA, value, options{})
			s.require(len(r.Chain) == 1, "another owner minted: the chain is %v", r.Chain)
			s.Crash(ownerA)
			release()
			s.Start(ownerA)
			s.requireAbsentAt(ownerA)
		}
		s.shows(ownerB, "r=all", "first", "second", "third")
	})
}

func TestAWriteOnACorruptRecordSparesWhatTheRecordHeld(t *testing.T) {
	setup{nodes: 3, mode: siblings}.play(t, func(s *script) {
		s.put(ownerA, "first", options{})
		s.Hold(stage.Any[*wire.Inspect]()) // no mending
		rotten := s.Machine(ownerA).Disk.Corrupt(func(row []byte) bool { return row[0] == 'd' })
		s.require(rotten == 1, "%d records were corrupted, want 1", rotten)
		s.failed(s.tryGet(ownerA, "r=all"), http.StatusServiceUnavailable, "")

		r := s.put(ownerA, "second", options{})

		s.require(len(r.Chain) == 1, "another owner minted: the chain is %v", r.Chain)
		s.shows(ownerB, "", "first", "second")
	})
}

// gainAndMint starts to make a third owner of a node, and has it mint before it has received anything.
func (s *script) gainAndMint(gainer int, values ...string) {
	s.t.Helper()
	s.Change(ownerA, admin.Change{Action: admin.SetReplicas, Replicas: 3})
	s.requireAbsentAt(gainer)
	oldOwners := s.Hold(forwards)
	for _, value := range values {
		s.put(gainer, value, options{})
	}
	s.lose(oldOwners)
}

func TestAWriteAfterRegainingAPartitionSparesTheOneThatWasDropped(t *testing.T) {
	setup{nodes: 3, mode: siblings}.play(t, func(s *script) {
		smaller, err := s.State(ownerA).SetReplicas(2)
		s.require(err == nil, "cannot plan: %v", err)
		staying := s.numbers(smaller.Placement(0).Next)
		loser := ownerA + ownerB + ownerC - staying[0] - staying[1]
		s.put(loser, "first", options{})
		s.exchanges.Lift()
		s.Change(ownerA, admin.Change{Action: admin.SetReplicas, Replicas: 2})
		s.WaitSettled()
		s.Until("the copy is dropped", func() bool { return s.Status(loser).Keys == 0 })
		s.stopExchanges()

		s.gainAndMint(loser, "second")

		s.shows(ownerA, "r=all", "first", "second")
	})
}

// A sweep lets an owner cover all older dots with a floor, but only an owner that took part in it.
func TestANewOwnerDoesNotClaimToHaveSeenWhatASweepSpread(t *testing.T) {
	twoCopies := func(s *node.Settings) {
		quickSweeps(s)
		s.Replicas = 2
	}
	setup{nodes: 3, mode: siblings, settings: twoCopies}.play(t, func(s *script) {
		const gainer = 2
		s.put(ownerA, "swept", options{})
		s.exchanges.Lift()
		s.Until("a sweep has finished", func() bool { return s.State(gainer).Swept() > 0 })
		s.stopExchanges()

		s.gainAndMint(gainer, "first", "second")

		s.shows(ownerA, "r=all", "swept", "first", "second")
	})
}

func TestTwoWritesMintedByAFallbackAreBothKept(t *testing.T) {
	setup{nodes: 5, sloppy: true, mode: siblings}.play(t, func(s *script) {
		s.Partition(firstOwners...)
		s.awaitSeemDown(outsider, firstOwners...)
		for _, value := range []string{"first", "second"} {
			r := s.put(outsider, value, options{})
			s.require(r.Sloppy && len(r.Chain) == 1, "the origin did not stand in: the chain is %v", r.Chain)
		}
		s.Net.Heal()
		s.awaitHintsDelivered()
		s.shows(ownerA, "r=all", "first", "second")
	})
}
