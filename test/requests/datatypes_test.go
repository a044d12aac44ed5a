package requests

import (
	"context"
	"encoding/binary"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/internal/service"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/object/datatype"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/test/internal/rig"
	"github.com/kvd/kvd/test/internal/stage"
	"github.com/kvd/kvd/test/internal/workload"
	"github.com/kvd/kvd/vclock"
)

// enoughToFold is more updates than a key keeps unfolded.
const enoughToFold = 20

func (s *script) serve(via int, call func(context.Context, *service.Request) error) error {
	r, err := s.Machine(via).Node().Service().Admit(s.t.Context(), service.Trusted, service.Data)
	if err != nil {
		return err
	}
	defer r.Release()
	return call(s.t.Context(), r)
}

// useType moves the script's key to a new bucket type.
func (s *script) useType(kind datatype.Kind) {
	s.t.Helper()
	s.key.Type = kind.String() + "s"
	err := s.serve(ownerA, func(ctx context.Context, r *service.Request) error {
		return r.SetProps(ctx, ring.Scope{Type: s.key.Type}, service.Props{"datatype": kind.String()}, 0)
	})
	s.require(err == nil, "cannot create the type: %v", err)
	s.Pass(time.Second)
}

func (s *script) tryUpdate(via int, u service.Update) error {
	u.Key = service.KeyOf(s.key.Type, s.key.Bucket, s.key.Name)
	return s.serve(via, func(ctx context.Context, r *service.Request) error {
		_, err := r.Update(ctx, u)
		return err
	})
}

func (s *script) update(via int, u service.Update) {
	s.t.Helper()
	err := s.tryUpdate(via, u)
	s.require(err == nil, "an update through n%d failed: %v", via, err)
}

func (s *script) fetch(via int) (fetched service.Fetched) {
	s.t.Helper()
	err := s.serve(via, func(ctx context.Context, r *service.Request) (err error) {
		fetched, err = r.Fetch(ctx, service.Read{Key: service.KeyOf(s.key.Type, s.key.Bucket, s.key.Name)})
		return err
	})
	s.require(err == nil || service.AsError(err).Kind == service.NotFound, "a fetch through n%d failed: %v", via, err)
	return fetched
}

func increment(n int64, idempotencyKey string) service.Update {
	return service.Update{Op: datatype.Op{Kind: datatype.Counter, Increment: n}, IdempotencyKey: idempotencyKey}
}

func (s *script) countUp(via, times int) {
	s.t.Helper()
	for range times {
		s.update(via, increment(1, ""))
	}
}

func (s *script) counts(via int, want int64) {
	s.t.Helper()
	got := s.fetch(via).Value.Counter
	s.require(got == want, "a fetch through n%d counts %d, want %d", via, got, want)
}

func (s *script) awaitFold() {
	s.t.Helper()
	s.Until("the updates are folded", func() bool { return len(s.copyAt(ownerB).Siblings) < enoughToFold })
}

// Each fold begins with updates that the other has not seen, so neither's snapshot could stand for both.
func TestTwoOwnersThatFoldAtOnceCountEachIncrementOnce(t *testing.T) {
	setup{nodes: 4}.play(t, func(s *script) {
		s.useType(datatype.Counter)
		s.countUp(ownerA, enoughToFold/2)
		apart := s.Hold(anyOf(stores, reads, accepts, prepares).From(ownerA, ownerC).To(ownerA, ownerC))
		views := anyOf(stage.Any[*wire.KeyPromise](), stage.Any[*wire.Found]())
		earlier, later := s.Hold(views.To(ownerA)), s.Hold(views.To(ownerC))
		unseen, alone := s.Hold(stage.Stores(wire.NewValue).To(ownerB)), increment(1, "")
		alone.Options.W = "1"
		for _, via := range []int{ownerA, ownerC} {
			for range enoughToFold / 2 {
				s.update(via, alone)
			}
			s.Pass(100 * time.Millisecond)
		}
		unseen.Lift()

		for _, held := range []*rig.Trap{later, earlier, apart, unseen} {
			held.Release()
			s.Pass(100 * time.Millisecond)
		}
		s.Pass(time.Second)

		s.counts(ownerB, 3*enoughToFold/2)
		s.countUp(ownerB, 1) // for the updates that came after both folds
		s.awaitFold()
		s.counts(ownerB, 3*enoughToFold/2+1)
	})
}

func TestATwinThatTurnsUpAfterTheFoldDoesNotCount(t *testing.T) {
	setup{nodes: 4}.play(t, func(s *script) {
		s.useType(datatype.Counter)
		s.without(ownerC, func() {
			s.update(ownerA, increment(100, "once"))
			s.countUp(ownerA, enoughToFold)
			s.awaitFold()
		})
		s.requireAbsentAt(ownerC)

		s.update(ownerC, increment(100, "once"))

		s.without(ownerA, func() { s.counts(ownerC, 100+enoughToFold) })
		s.without(ownerC, func() { s.counts(ownerA, 100+enoughToFold) })
	})
}

func TestARetriedAddDoesNotUndoItsRemoval(t *testing.T) {
	add, remove := adding("a"), removingA("remove")
	add.IdempotencyKey = "add"
	for _, others := range []int{0, enoughToFold} {
		setup{nodes: 4}.play(t, func(s *script) {
			s.useType(datatype.Set)
			s.without(ownerC, func() {
				s.update(ownerA, add)
				s.update(ownerA, remove)
				for range others {
					s.update(ownerA, adding("b"))
				}
				s.awaitFold()
			})

			s.update(ownerC, add)
			s.update(ownerC, remove)

			got := s.fetch(ownerC).Value.Members
			s.require(!slices.Contains(got, "a"), "the set has %q", got)
			remove := remove
			remove.IdempotencyKey = "another"
			err := s.tryUpdate(ownerB, remove)
			s.require(err != nil && service.AsError(err).Kind == service.NotPresent, "removing it again gave %v", err)
		})
	}
}

// In the default type only a read can tell that the key holds a counter.
func TestADeleteIsNotUndoneByAFoldThatHadBegun(t *testing.T) {
	for _, typed := range []bool{true, false} {
		setup{nodes: 4, mode: siblings}.play(t, func(s *script) {
			if typed {
				s.useType(datatype.Counter)
			}
			folding := s.Hold(lastVotes)
			s.countUp(ownerA, enoughToFold)
			s.caught(folding)
			deletion := s.start(func(ctx context.Context) (response, error) { return s.Client(ownerA).Delete(ctx, s.key, options{}) })

			folding.Release()

			s.succeeded(deletion())
			s.counts(ownerB, 0)
			s.countUp(ownerC, 1)
			s.counts(ownerB, 1)
		})
	}
}

// Owner C would mint the delete, and has never heard of the counter.
func TestADeleteThroughAnOwnerThatLacksTheCounterRemovesIt(t *testing.T) {
	setup{nodes: 4, mode: siblings}.play(t, func(s *script) {
		var read response
		s.without(ownerC, func() {
			s.countUp(ownerA, 3)
			read = s.succeeded(s.tryGet(ownerA, ""))
			s.countUp(ownerA, enoughToFold)
			s.awaitFold()
		})
		s.requireAbsentAt(ownerC)

		s.delete(ownerC, options{Context: read.Context})

		s.counts(ownerB, 0)
	})
}

// The snapshot is stamped after the put, and has counts from before it.
func TestALateLastWriteWinsPutReplacesAFoldedCounter(t *testing.T) {
	setup{nodes: 4, mode: siblings}.play(t, func(s *script) {
		s.countUp(ownerA, 3)
		s.setMode(lastWriteWins)
		late := s.Hold(forwards)
		put := s.startPut(outsider, "plain", options{})
		s.setMode(siblings)
		s.countUp(ownerA, enoughToFold)
		s.awaitFold()
		s.require(len(late.Caught()) == 1, "the put was forwarded %d times", len(late.Caught()))

		late.Release()

		s.succeeded(put())
		s.counts(ownerB, 0)
		s.shows(ownerB, "", "plain")
	})
}

func TestAPutThatHasNotSeenACounterLeavesItAlone(t *testing.T) {
	setup{nodes: 4, mode: siblings}.play(t, func(s *script) {
		s.put(ownerA, "old", options{})
		read := s.shows(ownerA, "", "old")
		s.countUp(ownerA, 3)

		s.put(ownerA, "new", options{Context: read.Context})

		s.counts(ownerB, 3)
	})
}

func adding(member string) service.Update {
	return service.Update{Op: datatype.Op{Kind: datatype.Set, Adds: []string{member}}}
}

func removingA(idempotencyKey string) service.Update {
	return service.Update{Op: datatype.Op{Kind: datatype.Set, Removes: []string{"a"}}, IdempotencyKey: idempotencyKey}
}

// sloppily makes a keyed removal a plain write, whose tries may be twins.
func sloppily(u service.Update) service.Update {
	u.Options.SloppyQuorum = new(true)
	return u
}

func (s *script) has(members ...string) {
	s.t.Helper()
	got := s.fetch(ownerB).Value.Members
	s.require(slices.Equal(got, members), "the set has %q, want %q", got, members)
}

func TestARetriedRemovalSparesWhatWasAddedAfterItsFirstTry(t *testing.T) {
	setup{nodes: 4}.play(t, func(s *script) {
		s.useType(datatype.Set)
		s.without(ownerC, func() {
			s.update(ownerA, adding("a"))
			s.update(ownerA, sloppily(removingA("once")))
			s.update(ownerA, adding("a"))
		})
		s.Hold(anyOf(anyOf(reads, stores).To(ownerC), forwards.To(ownerA, ownerB)))

		s.update(outsider, sloppily(removingA("once")))

		s.Pass(time.Millisecond) // the other owners may have answered before C's own disk
		s.require(len(s.copyAt(ownerC).Siblings) == 1, "the retry made no twin")
		s.has("a")
		s.update(outsider, removingA("once"))
		s.has("a")
	})
}

func TestARemovalWhoseRetryFindsTheFirstTryOnOneOwnerIsNotLost(t *testing.T) {
	setup{nodes: 4}.play(t, func(s *script) {
		s.useType(datatype.Set)
		s.update(ownerA, adding("a"))
		remove := sloppily(removingA("once"))
		s.Hold(stores.From(ownerA))
		s.require(s.tryUpdate(ownerA, remove) != nil, "the first try reached a quorum")
		elsewhere := s.Hold(anyOf(reads.To(ownerB, ownerC), forwards.To(ownerA)))
		remove.Options.R = "1"

		s.update(outsider, remove)

		elsewhere.Lift()
		s.without(ownerA, func() { s.has() })
	})
}

// Owner A answers the retry's read, gets the first try, and then reports that in answer to the write-back.
func TestARemovalWhoseFirstTryLandsDuringItsRetryIsNotLost(t *testing.T) {
	setup{nodes: 4}.play(t, func(s *script) {
		s.useType(datatype.Set)
		s.without(ownerB, func() { s.update(ownerA, adding("a")) })
		remove := sloppily(removingA("once"))
		remove.Options.PR = "quorum"
		s.Hold(anyOf(reads.From(outsider).To(ownerC), forwards.To(ownerA), stores.From(ownerA), stores.From(outsider).To(ownerC)))
		writeBack := s.Hold(stores.From(outsider).To(ownerA))
		var tries sync.WaitGroup
		defer tries.Wait()
		var err error
		retried := make(chan struct{})
		tries.Go(func() {
			defer close(retried)
			err = s.tryUpdate(outsider, remove)
		})
		s.caught(writeBack)
		s.Hold(reads.From(ownerA).To(ownerB))
		tries.Go(func() { _ = s.tryUpdate(ownerA, remove) }) // it reaches no other node
		s.Until("the first try is minted", func() bool { return len(s.copyAt(ownerA).Siblings) == 2 })
		s.Hold(anyOf(prepares, accepts, stage.Any[*wire.Propose]()).To(ownerA))

		writeBack.Release()

		<-retried
		s.require(err == nil, "the retry failed: %v", err)
		s.without(ownerA, func() { s.has() })
	})
}

// The fold has judged the first try, which does not cover the second addition, and knows nothing of the retry.
func TestAFoldThatOverlapsARetriedRemovalDoesNotUndoIt(t *testing.T) {
	setup{nodes: 4}.play(t, func(s *script) {
		s.useType(datatype.Set)
		s.update(ownerA, adding("a"))
		alone := s.Hold(anyOf(stores, prepares, accepts, stage.Any[*wire.Propose]()).From(ownerA))
		s.require(s.tryUpdate(ownerA, removingA("once")) != nil, "the first try reached a quorum")
		alone.Lift()
		s.without(ownerA, func() { s.update(ownerB, adding("a")) })
		s.Hold(anyOf(reads.From(outsider).To(ownerA), forwards.To(ownerA, ownerB)))
		sent := s.Hold(anyOf(forwards.To(ownerC), stage.Any[*wire.Propose]()).From(outsider))
		var retry sync.WaitGroup
		retry.Go(func() {
			if err := s.tryUpdate(outsider, removingA("once")); err != nil {
				s.t.Error(err)
			}
		})
		s.caught(sent)
		folding := s.Hold(lastVotes)
		s.Hold(anyOf(stores, prepares, accepts, stage.Any[*wire.Propose]()).From(ownerA, ownerB).To(ownerC))
		for range enoughToFold {
			s.update(ownerA, adding("b"))
		}
		s.caught(folding)
		sent.Release()
		s.Pass(200 * time.Millisecond)
		during := s.fetch(ownerB).Value.Members

		folding.Release()

		retry.Wait()
		s.Pass(time.Second)
		after := s.fetch(ownerB).Value.Members
		s.require(slices.Contains(during, "a") || !slices.Contains(after, "a"), "the set has %q, and had %q", after, during)
		s.require(slices.Equal(after, []string{"b"}), "the set has %q after a removal that saw both additions", after)
	})
}

func TestKeyedRemovalsAreFoldedAndKeepTheLimits(t *testing.T) {
	setup{nodes: 4}.play(t, func(s *script) {
		s.useType(datatype.Set)
		s.update(ownerA, adding("0"))
		swap := func(out, in string) service.Update {
			return service.Update{Op: datatype.Op{Kind: datatype.Set, Removes: []string{out}, Adds: []string{in}}, IdempotencyKey: out}
		}
		for i := range enoughToFold {
			s.update(outsider, swap(strconv.Itoa(i), strconv.Itoa(i+1)))
		}
		s.awaitFold()
		last := strconv.Itoa(enoughToFold)
		s.has(last)
		s.update(ownerA, adding(strings.Repeat("x", datatype.MaxBytes/2)))

		err := s.tryUpdate(outsider, swap(last, strings.Repeat("y", datatype.MaxBytes/2)))

		s.require(err != nil && service.AsError(err).Kind == service.BadInput, "passing the limit gave %v", err)
		s.require(slices.Contains(s.fetch(ownerB).Value.Members, last), "the refused update took effect")
	})
}

func TestARemovalThatReadFromAFallbackSaysSo(t *testing.T) {
	setup{nodes: 4}.play(t, func(s *script) {
		s.useType(datatype.Set)
		s.allowFallbacks()
		s.update(ownerA, adding("a"))
		s.Hold(reads.To(ownerB, ownerC))

		r, err := s.Client(ownerA).Do(s.t.Context(), http.MethodPost, "/types/sets/buckets/b/datatypes/k", `{"remove":"a"}`,
			options{Header: http.Header{"Content-Type": {"application/json"}}})

		s.require(err == nil, "no response: %v", err)
		s.requireSloppy(s.succeeded(r), true)
	})
}

func TestAGetAndAPutCarryACounter(t *testing.T) {
	for _, typed := range []bool{true, false} {
		setup{nodes: 4, mode: siblings}.play(t, func(s *script) {
			if typed {
				s.useType(datatype.Counter)
				s.failed(s.tryPut(ownerA, "5", options{}), http.StatusBadRequest, workload.NotApplied)
			}
			s.countUp(ownerA, 3)
			saved := s.succeeded(s.tryGet(outsider, ""))
			s.countUp(ownerB, enoughToFold)

			s.put(outsider, saved.Values[0], options{Header: http.Header{"Content-Type": {saved.Header.Get("Content-Type")}}})

			s.countUp(ownerC, 1)
			s.counts(outsider, 4)
		})
	}
}

func TestAHotCounterRefusesNothingAndStaysSmall(t *testing.T) {
	const clients, each = 40, 10
	setup{nodes: 4}.play(t, func(s *script) {
		s.useType(datatype.Counter)
		var all sync.WaitGroup
		for client := range clients {
			all.Go(func() {
				for i := range each {
					u := increment(2, "")
					if client%5 == 0 {
						u.IdempotencyKey = string([]byte{'A' + byte(client), 'a' + byte(i)})
					}
					if err := s.tryUpdate(client%4, u); err != nil {
						s.t.Error(err)
					}
				}
			})
		}
		all.Wait()

		s.counts(outsider, 2*clients*each)
		s.Until("few updates are left", func() bool { return len(s.copyAt(ownerB).Siblings) < enoughToFold })
	})
}

func TestUpdatesOfOneValueTakeTurnsButDoNotWaitLongForThoseThatHang(t *testing.T) {
	setup{nodes: 4}.play(t, func(s *script) {
		s.useType(datatype.Counter)
		toC := s.Hold(stores.To(ownerC))
		var hanging sync.WaitGroup
		defer hanging.Wait()
		for i := range 5 {
			u := increment(1, strconv.Itoa(i))
			u.Options.W = "all"
			hanging.Go(func() { _ = s.tryUpdate(ownerA, u) }) // the count shows what became of it
		}
		s.Pass(10 * time.Millisecond)
		s.counts(ownerA, 2)
		began := time.Now()

		s.update(ownerA, increment(10, "quick"))

		s.require(time.Since(began) < time.Second, "the update took %v", time.Since(began))
		s.counts(ownerA, 15)
		toC.Release()
	})
}

// plantIncrements gives an owner many unfolded increments in one copy. Made one by one, each would carry all those before it.
func (s *script) plantIncrements(owner, count int) {
	s.t.Helper()
	n, key := s.Machine(owner).Node(), service.KeyOf(s.key.Type, s.key.Bucket, s.key.Name)
	held, err := n.Host.Inspect(s.t.Context(), &wire.Inspect{Key: key})
	s.require(err == nil, "cannot read the owner's copy: %v", err)
	var planted object.Object
	like := held.Copy.Object.Siblings[0]
	for i := range count {
		like.Dot = vclock.Dot{Actor: 1, Time: like.Dot.Time + 1}
		binary.BigEndian.PutUint32(like.Stamp.Request[:], uint32(i))
		planted.Siblings = append(planted.Siblings, like)
	}
	planted.Clock = planted.Clock.With(like.Dot)
	rows := []wire.Row{{Key: key, Copy: wire.Copy{Object: planted}}}
	err = n.Host.Merge(s.t.Context(), n.Hub.State().Locate(key.Hash()), rows, like.Dot.Time)
	s.require(err == nil, "cannot plant the increments: %v", err)
}

func TestWithoutAMajorityASloppyCounterTakesUpdatesUpToItsBacklog(t *testing.T) {
	setup{nodes: 5, mode: siblings, sloppy: true}.play(t, func(s *script) {
		s.Crash(ownerB)
		s.Crash(ownerC)
		s.awaitSeemDown(ownerA, ownerB, ownerC)
		s.countUp(ownerA, enoughToFold)
		s.plantIncrements(ownerA, datatype.MaxBacklog-2*enoughToFold)
		s.countUp(ownerA, enoughToFold)

		err := s.tryUpdate(ownerA, increment(1, ""))

		s.require(err != nil && service.AsError(err).Kind == service.Overloaded && !service.AsError(err).MayHaveApplied, "one more gave %v", err)
		s.Start(ownerB)
		s.Pass(5 * time.Second)
		s.countUp(ownerA, 1)
		s.counts(ownerB, datatype.MaxBacklog+1)
	})
}

func TestFallbacksAloneTakeNoMoreThanTheBacklog(t *testing.T) {
	setup{nodes: 5, mode: siblings, sloppy: true}.play(t, func(s *script) {
		s.useType(datatype.Set)
		s.allowFallbacks()
		for _, owner := range []int{ownerA, ownerB, ownerC} {
			s.Crash(owner)
		}
		s.awaitSeemDown(outsider, ownerA, ownerB, ownerC)
		large := adding(strings.Repeat("x", datatype.MaxBacklogBytes/5))
		for range 5 {
			s.update(outsider, large)
		}

		err := s.tryUpdate(outsider, large)

		s.require(err != nil && service.AsError(err).Kind != service.BadInput, "one more gave %v", err)
	})
}

func TestADatatypeIsFixedAndAPrecisionOnlyFalls(t *testing.T) {
	setup{nodes: 3}.play(t, func(s *script) {
		s.useType(datatype.HLL)
		hlls, bucket, plain := ring.Scope{Type: "hlls"}, ring.Scope{Type: "hlls", Bucket: "b"}, ring.Scope{Type: "plain"}
		for _, c := range []struct {
			scope       ring.Scope
			name, value string
			taken       bool
		}{
			{hlls, "datatype", `"hll"`, true}, {hlls, "datatype", `"set"`, false}, {bucket, "datatype", `"set"`, false},
			{bucket, "allow_mult", "false", false}, {hlls, "last_write_wins", "true", false},
			{bucket, "hll_precision", "15", false}, {bucket, "hll_precision", "10", true}, {bucket, "hll_precision", "11", false},
			{plain, "datatype", `"flag"`, false}, {plain, "hll_precision", "10", false}, {plain, "r", "1", true}, {plain, "datatype", `"set"`, false},
			{ring.Scope{Bucket: "b"}, "datatype", `"counter"`, false},
		} {
			err := s.serve(ownerA, func(ctx context.Context, r *service.Request) error {
				return r.SetProps(ctx, c.scope, service.Props{c.name: c.value}, 0)
			})
			s.require((err == nil) == c.taken, "setting %s to %s on %+v gave %v", c.name, c.value, c.scope, err)
		}
	})
}
