package requests

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/internal/node"
	"github.com/kvd/kvd/test/internal/rig"
	"github.com/kvd/kvd/test/internal/stage"
)

func TestAChosenWriteIsFinishedBeforeAnotherIsJudged(t *testing.T) {
	setup{nodes: 4}.playInBothModes(t, func(s *script) {
		// Owner A has applied the write, so a read may have shown it. The others cannot know.
		s.leaveApplied("first", ifAbsent())
		s.Crash(ownerA)

		s.refused(s.tryAt(ownerC, "second", ifAbsent()))

		s.shows(ownerB, "", "first")
	})
}

func TestAnOwnerAcceptsNoBallotBelowOneThatItHasPromisedOrAccepted(t *testing.T) {
	for _, when := range []string{"promised", "accepted"} {
		t.Run(when, func(t *testing.T) {
			setup{nodes: 4}.playInBothModes(t, func(s *script) {
				lowAccepts, highAccepts := s.Hold(accepts.From(ownerA)), s.Hold(accepts.From(ownerC))
				apart := s.Hold(anyOf(prepares, stores).To(ownerA))
				low := s.startAt(ownerA, "low", ifAbsent())
				high := s.startAt(ownerC, "high", ifAbsent())
				s.caught(highAccepts)
				retries := s.Hold(prepares.From(ownerA))

				order := []*rig.Trap{lowAccepts, highAccepts}
				if when == "accepted" {
					slices.Reverse(order)
				}
				deliver(s.caught(order[0], ownerB))
				deliver(s.caught(order[1], ownerB))

				s.succeeded(high.finish())
				apart.Lift()
				lowAccepts.Lift()
				retries.Release()
				s.refused(low.finish())
				s.shows(ownerB, "r=all", "high")
			})
		})
	}
}

func TestARestartDoesNotUndoAPromise(t *testing.T) {
	setup{nodes: 4}.playInBothModes(t, func(s *script) {
		lowPrepares, highAccepts := s.Hold(prepares.From(ownerC)), s.Hold(accepts.From(ownerA))
		apart := s.Hold(anyOf(prepares, accepts, stores).From(ownerA, ownerC).To(ownerA, ownerC))
		low := s.startAt(ownerC, "low", within(20_000, ifAbsent()))
		// A repeat of this would not do: one that finds the owner down is the last.
		late := s.caught(lowPrepares, ownerB)
		high := s.startAt(ownerA, "high", within(20_000, ifAbsent()))
		s.caught(highAccepts)
		s.Restart(ownerB)
		s.Pass(2 * time.Second)

		lowPrepares.Lift()
		deliver(late)
		s.Pass(2 * time.Second)
		highAccepts.Lift()
		s.Pass(2 * time.Second)
		apart.Lift()

		a, b := low.finish(), high.finish()
		s.require(a.OK() != b.OK(), "the writes got %s and %s, want one winner", a, b)
	})
}

func TestARefusedWriteThatOneOwnerHadAcceptedNeverTakesEffect(t *testing.T) {
	setup{nodes: 4}.playInBothModes(t, func(s *script) {
		s.leaveAccepted("refused", once(ifAbsent()))
		s.without(ownerA, func() {
			s.put(ownerB, "plain", options{})
			s.refused(s.tryAt(ownerB, "refused", once(ifAbsent())))
			s.delete(ownerB, options{})
		})

		s.without(ownerC, func() { s.succeeded(s.tryAt(ownerA, "later", ifAbsent())) })

		s.refused(s.tryAt(ownerA, "refused", once(ifAbsent())))
		s.shows(ownerB, "r=all", "later")
	})
}

func TestARetryOfAReplacedConditionalWriteSucceedsWithNoEffect(t *testing.T) {
	setup{nodes: 4}.playInBothModes(t, func(s *script) {
		var first response
		s.without(ownerC, func() {
			first = s.succeeded(s.tryAt(ownerA, "first", once(ifAbsent())))
			s.succeeded(s.tryAt(ownerA, "second", ifStill(first)))
		})

		retry := s.tryAt(ownerC, "first", once(ifAbsent()))

		s.require(s.fence(retry) == s.fence(first), "the tries got the fences %d and %d", s.fence(first), s.fence(retry))
		s.shows(ownerC, "r=all", "second")
	})
}

func TestADelayedTryOfARefusedCreateHasNoEffect(t *testing.T) {
	for name, o := range map[string]options{"keyed": once(ifAbsent()), "hedged": ifAbsent()} {
		t.Run(name, func(t *testing.T) {
			setup{nodes: 4}.playInBothModes(t, func(s *script) {
				s.put(ownerA, "taken", options{})
				held := s.Hold(prepares.From(ownerB))
				create := s.startAt(ownerB, "late", o)
				delayed := s.caught(create.tries, ownerC)
				held.Release()
				s.refused(create.finish())
				s.delete(ownerA, options{})

				deliver(delayed)
				s.Pass(time.Second)

				s.shows(ownerA, "r=all")
			})
		})
	}
}

func TestARefusalIsNotForgottenWhileOnlyOneOwnerHasAppliedIt(t *testing.T) {
	setup{nodes: 4}.playInBothModes(t, func(s *script) {
		s.put(ownerA, "taken", options{})
		s.leaveApplied("refused", once(ifAbsent()))
		s.without(ownerC, func() {
			s.refused(s.tryAt(ownerA, "refused", once(ifAbsent())))
			s.refused(s.tryAt(ownerA, "other", ifAbsent()))
		})
		s.delete(ownerA, options{})

		s.without(ownerA, func() { s.refused(s.tryAt(ownerC, "refused", once(ifAbsent()))) })
	})
}

func TestAChosenWriteMovesWithItsPartition(t *testing.T) {
	for _, m := range []mode{siblings, lastWriteWins} {
		setup{nodes: 7, mode: m}.play(t, func(s *script) {
			heirs, _ := s.succession()
			s.leaveChosen("first", ifAbsent())
			s.seeOff(s.moveToHeirs(heirs))

			s.refused(s.tryPut(heirs[0], "second", ifAbsent()))

			s.shows(heirs[1], "r=all", "first")
		})
	}
}

func TestAPlainWriteThatRacesWithAConditionalOneIsNotLost(t *testing.T) {
	for name, plain := range map[string]func(*script) []string{
		"put":    func(s *script) []string { s.put(ownerB, "plain", options{}); return []string{"plain"} },
		"delete": func(s *script) []string { s.delete(ownerB, options{}); return nil },
	} {
		t.Run(name, func(t *testing.T) {
			setup{nodes: 4, mode: lastWriteWins}.play(t, func(s *script) {
				s.put(ownerA, "old", options{})
				read := s.shows(ownerA, "", "old")
				s.Pass(time.Second)
				judged := s.Hold(accepts)
				swap := s.startAt(ownerA, "swapped", ifStill(read))
				want := plain(s)

				judged.Release()

				s.succeeded(swap.finish())
				s.shows(ownerC, "r=all", want...)
			})
		})
	}
}

func TestAConditionSeesAPlainWriteThatItsProposerMissed(t *testing.T) {
	setup{nodes: 4}.playInBothModes(t, func(s *script) {
		first := s.succeeded(s.tryAt(ownerA, "first", ifAbsent()))
		s.without(ownerA, func() { s.replace(ownerB, "plain") })

		s.refused(s.tryAt(ownerA, "second", ifStill(first)))

		s.shows(ownerA, "r=all", "plain")
	})
}

func TestWhatARefusalSawIsShownFromThenOn(t *testing.T) {
	setup{nodes: 4}.playInBothModes(t, func(s *script) {
		s.putUnseen(ownerA, "unseen", options{})

		s.without(ownerC, func() { s.refused(s.tryAt(ownerA, "refused", ifAbsent())) })

		s.Crash(ownerA)
		s.shows(ownerB, "", "unseen")
	})
}

func TestAKeyThatWasOnlyRefusedLeavesNothingBehind(t *testing.T) {
	setup{nodes: 4, mode: lastWriteWins, settings: quickSweeps}.play(t, func(s *script) {
		s.refused(s.tryPut(ownerA, "v", options{Header: http.Header{"If-Match": {"*"}}}))
		s.require(s.Status(ownerB).Keys == 0 && !s.Forgotten(), "the status is %+v", s.Status(ownerB))
		s.key.Name = "abandoned"
		s.leaveAccepted("v", ifAbsent())

		s.exchanges.Lift()

		s.Until("no owner has a row", func() bool {
			return len(s.rowsAt(ownerA))+len(s.rowsAt(ownerB))+len(s.rowsAt(ownerC)) == 0
		})
	})
}

func (s *script) rowsAt(owner int) [][]byte { return s.Machine(owner).Disk.Keys([]byte{'d'}) }

func TestARefusedWriteNeverTakesEffectWhoeverForgetsFirst(t *testing.T) {
	setup{nodes: 4, settings: quickSweeps}.playInBothModes(t, func(s *script) {
		s.leaveAccepted("refused", once(ifAbsent()))
		s.without(ownerA, func() {
			s.put(ownerB, "plain", options{})
			s.refused(s.tryAt(ownerB, "refused", once(ifAbsent())))
			s.delete(ownerB, options{})
		})

		s.exchanges.Lift()

		s.Until("owner B has forgotten", func() bool { return len(s.rowsAt(ownerB)) == 0 })
		s.succeeded(s.tryAt(ownerA, "later", ifAbsent()))
		s.shows(ownerB, "r=all", "later")
	})
}

func TestATryThatArrivesAfterItsRefusalIsForgottenHasNoEffect(t *testing.T) {
	setup{nodes: 4, mode: siblings, settings: quickSweeps}.play(t, func(s *script) {
		s.put(ownerA, "taken", options{})
		held := s.Hold(prepares.From(ownerB))
		create := s.startAt(ownerB, "late", ifAbsent())
		delayed := s.caught(create.tries, ownerC)
		held.Release()
		s.refused(create.finish())
		s.delete(ownerA, options{})
		s.exchanges.Lift()
		s.Until("all is forgotten", s.Forgotten)

		// It is sent anew, as if it had been held up after the checks on its frame.
		create.tries.Lift()
		box := s.Machine(outsider).Node().Hub.Open(1)
		defer box.Close()
		box.Send(s.Machine(ownerC).Node().ID(), 0, delayed.Body)
		s.Pass(time.Second)

		s.shows(ownerA, "r=all")
	})
}

func (s *script) awaitSweep() {
	s.t.Helper()
	now := time.Now().UnixNano()
	s.Until("a sweep has finished", func() bool {
		return !slices.ContainsFunc(s.Running(), func(i int) bool { return s.State(i).Swept() <= now })
	})
}

func TestASweepVoidsAProposalThatWasNeverApplied(t *testing.T) {
	setup{nodes: 4, settings: func(n *node.Settings) { n.SweepInterval = sweepInterval }}.playInBothModes(t, func(s *script) {
		s.leaveChosen("abandoned", ifAbsent())
		s.exchanges.Lift()
		s.awaitSweep()

		s.put(ownerA, "later", ifAbsent())

		s.shows(ownerB, "r=all", "later")
	})
}

// The write is finished under a ballot after the sweep's mark, but its dot is from before.
func TestASweepDoesNotKillAWriteThatIsBeingFinished(t *testing.T) {
	setup{nodes: 4, mode: siblings, settings: func(n *node.Settings) { n.SweepInterval = 2 * sweepInterval }}.play(t, func(s *script) {
		s.put(ownerA, "old", options{})
		swap := once(ifStill(s.shows(ownerA, "", "old")))
		s.leaveChosen("swapped", swap)
		s.caught(s.Watch(stage.SweepStep(wire.Exchange)))
		s.leaveChosen("swapped", swap)
		mark := s.State(ownerB).Swept()
		s.exchanges.Lift()
		s.Until("the sweep has finished", func() bool { return s.State(ownerB).Swept() > mark })
		s.put(ownerB, "plain", options{})

		s.put(ownerB, "swapped", swap)

		s.shows(ownerC, "r=all", "plain", "swapped")
	})
}

func TestADamagedOwnerDoesNotDenyWhatItAccepted(t *testing.T) {
	setup{nodes: 4}.playInBothModes(t, func(s *script) {
		s.leaveChosen("first", ifAbsent())
		s.Machine(ownerB).Disk.Corrupt(func(row []byte) bool { return row[0] == 'd' })

		s.without(ownerA, func() {
			r := s.tryAt(ownerC, "second", within(400, ifAbsent()))
			s.require(r.Status == http.StatusServiceUnavailable, "got %s, want 503", r)
			s.awaitMended(ownerB)
			s.refused(s.tryAt(ownerC, "second", ifAbsent()))
		})
	})
}

func TestAKeyThatAllOwnersHaveLostIsNotTakenForAbsent(t *testing.T) {
	setup{nodes: 4}.playInBothModes(t, func(s *script) {
		s.put(ownerA, "first", ifAbsent())
		s.exchanges.Lift()
		for _, owner := range firstOwners {
			s.Machine(owner).Disk.Corrupt(func(row []byte) bool { return row[0] == 'd' })
		}
		s.tryGet(ownerA, "r=all")
		s.Pass(10 * time.Second)

		r := s.tryAt(ownerA, "second", within(400, ifAbsent()))

		s.require(r.Status == http.StatusServiceUnavailable, "got %s, want 503", r)
	})
}

func TestAnOwnerThatHasLostAReceiptDoesNotDenyItsVerdict(t *testing.T) {
	setup{nodes: 4}.playInBothModes(t, func(s *script) {
		s.put(ownerA, "taken", options{})
		s.without(ownerC, func() {
			s.refused(s.tryAt(ownerA, "refused", once(ifAbsent())))
			s.refused(s.tryAt(ownerA, "other", ifAbsent()))
		})
		s.delete(ownerA, options{})
		s.Machine(ownerB).Disk.Corrupt(func(row []byte) bool { return row[0] == 'd' && wire.Section(row[3]) == wire.Receipts })

		s.without(ownerA, func() {
			for range 2 {
				r := s.tryAt(ownerC, "refused", within(400, once(ifAbsent())))
				s.require(r.Status == http.StatusServiceUnavailable, "got %s, want 503", r)
				// After a scrub no corrupt row is left, so only the owner's own note can tell it of the loss.
				for _, err := range s.Machine(ownerB).Node().Host.Scrub(s.t.Context(), 0) {
					s.require(err == nil, "the scrub failed: %v", err)
				}
				s.Restart(ownerB)
				s.Pass(time.Second)
			}
			s.exchanges.Lift()
			s.Pass(10 * time.Second)
			s.refused(s.tryAt(ownerC, "refused", once(ifAbsent())))
		})
	})
}

func TestAnOldCopyDoesNotDenyWhatItAccepted(t *testing.T) {
	setup{nodes: 4}.playInBothModes(t, func(s *script) {
		old := s.Machine(ownerB).Disk.Clone()
		s.Pass(7 * time.Second)
		s.leaveApplied("first", ifAbsent())
		s.Crash(ownerB)
		s.Machine(ownerB).Disk = old
		s.Start(ownerB)

		s.without(ownerA, func() {
			r := s.tryAt(ownerC, "second", within(400, ifAbsent()))
			s.require(r.Status == http.StatusServiceUnavailable, "got %s, want 503", r)
			s.exchanges.Lift()
			s.Until("owner B has caught up", s.Healthy)
			s.refused(s.tryAt(ownerC, "second", ifAbsent()))
		})
		s.shows(ownerC, "r=all", "first")
	})
}
