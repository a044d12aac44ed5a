package requests

import (
	"context"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/internal/node"
	"github.com/kvd/kvd/test/internal/stage"
	"github.com/kvd/kvd/test/internal/workload"
)

func TestASweepThatEndsDuringABallotDoesNotLoseAPlainWrite(t *testing.T) {
	setup{nodes: 4, mode: lastWriteWins, settings: func(n *node.Settings) { n.SweepInterval = sweepInterval }}.play(t, func(s *script) {
		var read response
		s.without(ownerB, func() {
			s.put(ownerA, "old", options{})
			read = s.shows(ownerA, "", "old")
		})
		collects := s.Hold(stage.SweepStep(wire.Collect))
		s.caught(collects)
		delayed, drains := s.Hold(forwards), s.Watch(stage.SweepStep(wire.Drain))
		plain := s.startPut(outsider, "plain", options{})
		s.Pass(time.Millisecond)
		collects.Release()
		s.caught(drains)
		mark := s.State(ownerA).Swept()
		s.Hold(prepares.To(ownerC))
		slow := s.Hold(writeBacks.From(ownerA))
		swap := s.startAt(ownerA, "swapped", within(20_000, ifStill(read)))
		s.caught(slow)
		delayed.Release()
		s.succeeded(plain())
		s.shows(ownerB, "r=all", "plain")
		s.exchanges.Lift()
		s.Until("the sweep has finished", func() bool { return s.State(ownerA).Swept() > mark })

		slow.Release()

		r := swap.finish()
		s.require(r.OK() || r.Status == http.StatusPreconditionFailed, "the swap got %s", r)
		s.shows(ownerC, "r=all", "plain")
	})
}

func TestAMendedOwnerDoesNotDenyAWriteThatWasItsOwnReceipt(t *testing.T) {
	setup{nodes: 4}.playInBothModes(t, func(s *script) {
		s.without(ownerC, func() {
			s.succeeded(s.tryAt(ownerA, "first", once(ifAbsent())))
			s.refused(s.tryAt(ownerA, "other", ifAbsent()))
		})
		read := s.succeeded(s.tryGet(ownerA, "r=1"))
		s.without(ownerB, func() { s.put(ownerA, "plain", options{Context: read.Context}) })
		s.Machine(ownerB).Disk.Corrupt(func(row []byte) bool { return row[0] == 'd' && wire.Section(row[3]) == wire.Objects })
		s.shows(ownerB, "", "plain")
		s.require(s.Machine(ownerB).Node().Host.Usage().Damaged == 1, "owner B has not noticed the damage")
		s.Until("owner B has the object again", func() bool { return s.Machine(ownerB).Node().Host.Usage().Damaged == 0 })

		s.without(ownerA, func() {
			r := s.tryAt(ownerC, "first", within(1000, once(ifAbsent())))
			s.require(r.Status == http.StatusServiceUnavailable, "got %s, want 503", r)
			s.awaitMended(ownerB)
			s.succeeded(s.tryAt(ownerC, "first", once(ifAbsent())))
		})
	})
}

func TestARetryThatAppliesItsWriteDoesNotSayNotApplied(t *testing.T) {
	setup{nodes: 4}.playInBothModes(t, func(s *script) {
		s.leaveChosen("v", once(ifAbsent()))
		s.shows(ownerA, "r=all")

		// The write is applied at owner C alone, and no proposer hears of that.
		s.Hold(prepares.To(ownerC))
		lost := s.Hold(anyOf(applies.To(ownerA, ownerB), acks))
		r := s.tryPut(outsider, "v", within(400, once(ifAbsent())))
		s.Pass(resendsEnd)
		s.lose(lost)

		s.shows(ownerA, "r=all", "v")
		s.failed(r, http.StatusServiceUnavailable, workload.Unknown)
	})
}

func TestARenewalThatLandsLateLeavesALeaseOneHolder(t *testing.T) {
	setup{nodes: 4}.playInBothModes(t, func(s *script) {
		lease := ifAbsent()
		lease.Header.Set("X-Kvd-TTL", "2")
		renewal := once(ifStill(s.put(ownerA, "held", lease)))
		renewal.Header.Set("X-Kvd-TTL", "60")
		s.leaveAccepted("renewed", renewal)
		s.Pass(10 * time.Second)
		s.shows(ownerB, "r=all")

		successor, renewed := s.tryAt(ownerA, "successor", lease), s.tryAt(ownerB, "renewed", renewal)

		// Which of them wins depends on whether owner A's promise is among the first two.
		if successor.OK() {
			s.refused(renewed)
			s.shows(ownerB, "r=all", "successor")
			return
		}
		s.refused(successor)
		s.succeeded(renewed)
		s.shows(ownerB, "r=all", "renewed")
	})
}

func TestAnOwnerThatStartedWithAWrongClockAgreesOnceThatIsRight(t *testing.T) {
	for _, skew := range []time.Duration{24 * time.Hour, -24 * time.Hour, 59 * time.Second} {
		t.Run(skew.String(), func(t *testing.T) {
			setup{nodes: 4, mode: lastWriteWins}.play(t, func(s *script) {
				last := s.put(outsider, "first", ifAbsent())
				s.Machine(ownerB).Skew.Store(int64(skew))
				s.Restart(ownerB)
				for range 3 {
					last = s.put(outsider, "wrong", ifStill(last))
					s.Pass(time.Second)
				}
				s.Machine(ownerB).Skew.Store(0)
				s.Pass(20 * time.Second)
				last = s.put(outsider, "right", ifStill(last))
				s.Crash(ownerC)
				s.put(outsider, "needed", ifStill(last))
			})
		})
	}
}

func TestAShortTimeoutDoesNotFailOtherConditionalWrites(t *testing.T) {
	setup{nodes: 4, mode: lastWriteWins}.play(t, func(s *script) {
		s.put(ownerA, "v", options{})
		always := options{Header: http.Header{"If-Match": {"*"}}}
		slow := s.Hold(prepares)
		s.startAt(ownerA, "ahead", within(1000, always))
		// The patient write is queued at owner A behind a whole proposal's worth of hasty ones.
		for range 64 {
			s.startPut(ownerB, "hasty", within(400, always))
		}
		s.Pass(400 * time.Millisecond)
		patient := s.startAt(ownerA, "patient", within(20_000, always))
		s.Pass(2 * time.Second)

		slow.Release()

		s.succeeded(patient.finish())
	})
}

func TestAConditionalDeleteIsNotRefusedForThePutThatSharesItsProposal(t *testing.T) {
	setup{nodes: 4, mode: lastWriteWins}.play(t, func(s *script) {
		held := ifStill(s.put(ownerA, "v", ifAbsent()))
		s.fillDisks(firstOwners...)
		slow := s.Hold(prepares)
		s.startAt(ownerA, "ahead", ifAbsent())
		s.startAt(ownerA, "next", held)
		release := s.steer(ownerA, func(ctx context.Context) (response, error) { return s.Client(outsider).Delete(ctx, s.key, held) })

		slow.Release()

		s.succeeded(release.finish())
	})
}

// Owner A's disk is nearly full, so the first write is chosen by B and C alone, and B forgets its vote before C casts its own.
func TestAVoteThatHasBeenLostDoesNotMakeTwoWinners(t *testing.T) {
	for name, forget := range map[string]func(s *script) (later func()){
		"to damage": func(s *script) func() {
			return func() {
				s.Machine(ownerB).Disk.Corrupt(func(row []byte) bool { return row[0] == 'd' })
				s.shows(ownerB, "")
				s.awaitMended(ownerB)
			}
		},
		"to an old copy": func(s *script) func() {
			old := s.Machine(ownerB).Disk.Clone()
			s.Pass(7 * time.Second)
			return func() {
				s.Crash(ownerB)
				s.Machine(ownerB).Disk = old
				s.exchanges.Lift()
				s.Start(ownerB)
				s.Until("owner B has caught up", func() bool { return s.Machine(ownerB).Node().Witness.Lag() == nil })
				s.stopExchanges()
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			setup{nodes: 4}.playInBothModes(t, func(s *script) {
				s.fillDisks(ownerA)
				lose := forget(s)
				late := s.Hold(lastVotes.From(ownerA))
				s.Hold(firstVotes.To(ownerC))
				first := s.startAt(ownerA, "first", within(20_000, ifAbsent()))
				s.caught(late)
				lose()
				s.Hold(prepares.From(ownerB).To(ownerC))
				secondAccepts := s.Hold(accepts.From(ownerB))
				second := s.startAt(ownerB, "second", within(20_000, ifAbsent()))
				s.caught(secondAccepts)
				// Owner A's next ballot must learn from C what became of the first write.
				s.Hold(prepares.From(ownerA).To(ownerB))

				late.Release()
				synctest.Wait()
				secondAccepts.Release()

				a, b := first.finish(), second.finish()
				s.require(!a.OK() || !b.OK(), "both creates succeeded: %s and %s", a, b)
			})
		})
	}
}

// The context kills the write that only owner C has, and that write's cut must not kill the conditional one in turn.
func TestAConditionalWriteBeatsWhatItsContextCovers(t *testing.T) {
	setup{nodes: 4, mode: lastWriteWins}.play(t, func(s *script) {
		s.put(ownerA, "old", options{})
		s.Pass(time.Second)
		s.putUnseen(ownerC, "unseen", options{})
		read := s.shows(ownerC, "r=1", "unseen")

		s.without(ownerC, func() {
			s.succeeded(s.tryAt(ownerA, "new", options{Context: read.Context, Header: http.Header{"If-Match": {"*"}}}))
		})

		s.shows(ownerA, "r=all", "new")
	})
}

// The write's dot is from before the sweep's mark, and it is finished after the sweep's exchanges.
// Owner C misses that, and a refusal then takes the place of the open proposal in its slot.
func TestASweepDoesNotKillAFinishedWriteThatOneOwnerHasMissed(t *testing.T) {
	setup{nodes: 4, mode: siblings, settings: func(n *node.Settings) { n.SweepInterval = 2 * sweepInterval }}.play(t, func(s *script) {
		s.put(ownerA, "old", options{})
		swap := once(ifStill(s.shows(ownerA, "", "old")))
		s.leaveChosen("swapped", swap)
		mark, recording := s.State(ownerC).Swept(), s.Hold(stage.Proposals())
		s.exchanges.Lift()
		s.caught(recording)
		s.stopExchanges()
		s.without(ownerC, func() { s.succeeded(s.tryAt(ownerA, "swapped", swap)) })
		unasked := s.Hold(prepares.To(ownerC))
		s.refused(s.tryAt(ownerA, "other", ifAbsent()))
		unasked.Lift()
		recording.Release()
		s.Until("the sweep has finished", func() bool { return s.State(ownerC).Swept() > mark })

		s.put(ownerC, "plain", options{})

		s.shows(ownerA, "r=all", "plain", "swapped")
	})
}

// Owner A applies the first write, loses it, and is mended before owner C applies it too.
func TestAnAppliedCopyThatHasBeenLostDoesNotMakeTwoWinners(t *testing.T) {
	setup{nodes: 4}.playInBothModes(t, func(s *script) {
		s.leaveApplied("first", once(ifAbsent()))
		late := s.Hold(applies)
		first := s.startAt(ownerA, "first", within(20_000, once(ifAbsent())))
		apply := s.caught(late, ownerC)
		s.Machine(ownerA).Disk.Corrupt(func(row []byte) bool { return row[0] == 'd' })
		s.shows(ownerA, "")
		s.awaitMended(ownerA)
		second := s.startAt(ownerA, "second", within(20_000, ifAbsent()))
		s.Hold(stage.Any[*wire.PrepareKey]().To(ownerC))

		late.Lift()
		deliver(apply)

		a, b := first.finish(), second.finish()
		s.require(!a.OK() || !b.OK(), "both creates succeeded: %s and %s", a, b)
	})
}

// The delete finds a value that is stamped after its own beginning, so it takes its stamp from that value,
// as the swap does. Equal stamps are ordered by request ID, which idempotency keys fix, so that both orders are played.
func TestASwapDoesNotUndoADeleteThatBeganBeforeTheirValue(t *testing.T) {
	orders := map[bool]bool{}
	for _, key := range []string{"a", "b", "c", "d", "e", "f"} {
		setup{nodes: 4, mode: lastWriteWins}.play(t, func(s *script) {
			lookup := s.Hold(reads.From(outsider))
			deletion := s.start(func(ctx context.Context) (response, error) {
				return s.Client(outsider).Delete(ctx, s.key, options{IdempotencyKey: key})
			})
			s.Pass(time.Millisecond)
			s.put(ownerA, "old", options{})
			judged := s.Hold(accepts)
			swap := s.startAt(ownerA, "swapped", options{IdempotencyKey: key, Header: http.Header{"If-Match": {"*"}}})
			s.caught(judged)
			lookup.Release()
			deleted := s.succeeded(deletion())
			s.shows(ownerB, "")

			judged.Release()

			orders[s.succeeded(swap.finish()).RequestID < deleted.RequestID] = true
			s.shows(ownerC, "r=all")
		})
	}
	if len(orders) < 2 {
		t.Error("the request IDs were always in the same order")
	}
}

// The first owner's ballots arrive too late to outbid anyone, so its rival must learn of them by refusing one.
func TestAnOwnerThatAlwaysWinsYieldsToASlowFirstOwner(t *testing.T) {
	setup{nodes: 4, mode: lastWriteWins}.play(t, func(s *script) {
		always := options{Header: http.Header{"If-Match": {"*"}}}
		chain := s.put(outsider, "first", ifAbsent()).Chain
		first := slices.IndexFunc(firstOwners, func(i int) bool { return stage.Name(i) == chain[1] })
		rival := (first + 1) % len(firstOwners)
		slow := s.Hold(prepares.From(first))
		patient := s.startPut(outsider, "patient", always)

		for range 3 {
			s.Pass(10 * time.Millisecond)
			late := slow.Lift()
			slow = s.Hold(prepares.From(first))
			hasty := s.startPut(rival, "hasty", always)
			for _, m := range late {
				deliver(m)
			}
			defer hasty()
		}
		s.Pass(10 * time.Millisecond)
		slow.Release()

		s.succeeded(patient())
		chain = s.put(rival, "polite", always).Chain
		s.require(len(chain) == 2, "the write passed %v, and not the first owner", chain)
	})
}
