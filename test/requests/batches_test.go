package requests

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kvd/kvd/internal/base/budget"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/internal/node"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/test/internal/stage"
	"github.com/kvd/kvd/test/internal/workload"
	"github.com/kvd/kvd/vclock"
)

// A batch's plain puts share a goroutine and a mailbox. Each must fare as it would alone. The times here are simulated.

// plainPuts returns puts to n keys, of which the script's is the first.
func (s *script) plainPuts(n int) []workload.BatchedPut {
	puts := make([]workload.BatchedPut, n)
	for i := range puts {
		if puts[i] = (workload.BatchedPut{Key: s.key, Value: fmt.Sprint("v", i)}); i > 0 {
			puts[i].Key.Name = fmt.Sprint("k", i)
		}
	}
	return puts
}

func makeKeyed(puts []workload.BatchedPut) {
	for i := range puts {
		puts[i].IdempotencyKey = puts[i].Value
	}
}

// warmUp has a node's disk record the time, as on a busy node. On an idle one every put waits for that by itself.
func (s *script) warmUp(via int) {
	s.TryGet(via, "any", stage.Query("r=1&timeout=1"))
	synctest.Wait()
}

func (s *script) tryPutAll(via int, puts []workload.BatchedPut, query string) []response {
	s.t.Helper()
	responses, err := s.Client(via).PutAll(s.t.Context(), puts, query)
	s.require(err == nil, "no response: %v", err)
	return responses
}

func (s *script) putAll(via int, puts []workload.BatchedPut, query string) (took time.Duration) {
	s.t.Helper()
	s.warmUp(via)
	start := time.Now()
	for _, r := range s.tryPutAll(via, puts, query) {
		s.succeeded(r)
	}
	return time.Since(start)
}

// showsAll checks that each key has the value of its put, and no other.
func (s *script) showsAll(via int, puts []workload.BatchedPut) {
	s.t.Helper()
	for _, put := range puts {
		one := *s
		one.key = put.Key
		one.shows(via, "", put.Value)
	}
}

func TestBatchedPutsGoAroundAFrozenOwner(t *testing.T) {
	for _, via := range []int{ownerA, outsider} {
		setup{nodes: 4}.playInBothModes(t, func(s *script) {
			puts := s.plainPuts(70)
			makeKeyed(puts[:35])
			s.Net.Freeze(stage.Name(ownerB))
			defer s.Net.Thaw(stage.Name(ownerB))

			took := s.putAll(via, puts, "")

			s.require(took < 400*time.Millisecond, "the batch took %v, as if nothing were hedged", took)
			s.showsAll(ownerC, puts)
		})
	}
}

func TestBatchedPutsEndAtTheirTimeoutWithAnUnknownOutcome(t *testing.T) {
	for _, via := range []int{ownerA, outsider} {
		setup{nodes: 4}.play(t, func(s *script) {
			s.warmUp(via)
			s.Hold(stage.Any[*wire.Stored]())
			s.Hold(stage.Any[*wire.Answer]())
			start := time.Now()

			for _, r := range s.tryPutAll(via, s.plainPuts(70), "timeout=1000") {
				s.failed(r, http.StatusServiceUnavailable, workload.Unknown)
			}

			s.require(time.Since(start) == time.Second, "the batch took %v", time.Since(start))
		})
	}
}

func TestAFewSlowPutsHoldUpNoOthersOfTheirBatch(t *testing.T) {
	setup{nodes: 3}.play(t, func(s *script) {
		puts := s.plainPuts(500)
		slow := func(name string) bool { return strings.HasSuffix(name, "50") || strings.HasSuffix(name, "00") }
		s.warmUp(ownerA)
		s.Hold(stage.Such(func(m *wire.Store) bool { return slow(m.Key.Name) }))
		sent := s.Watch(stage.Such(func(m *wire.Store) bool { return m.Key.Name == "k499" }))
		early := make(chan bool, 1)
		time.AfterFunc(100*time.Millisecond, func() { early <- len(sent.Caught()) > 0 })

		responses := s.tryPutAll(ownerA, puts, "timeout=1000")

		s.require(<-early, "the last put was held up")
		for i, r := range responses {
			if slow(puts[i].Key.Name) {
				s.failed(r, http.StatusServiceUnavailable, workload.Unknown)
			} else {
				s.succeeded(r)
			}
		}
	})
}

func TestAPutThatWaitsForTheClockHoldsUpNoOtherOfItsBatch(t *testing.T) {
	setup{nodes: 3, mode: siblings}.play(t, func(s *script) {
		puts := s.plainPuts(3)
		puts[1].Key.Bucket = "registers"
		s.Hold(stage.Any[*wire.GetTime]())
		s.Machine(ownerA).Skew.Store(int64(time.Hour))
		s.put(ownerA, "needs no trusted clock", options{Query: "timeout=10000"})

		responses := s.tryPutAll(ownerA, puts, "timeout=1000")

		s.succeeded(responses[0])
		s.failed(responses[1], http.StatusServiceUnavailable, workload.NotApplied)
		s.succeeded(responses[2])
	})
}

func TestBatchedPutsWaitForRoomInTheDisksQueue(t *testing.T) {
	for _, full := range [][]int{{ownerA}, {ownerB, ownerC}} {
		setup{nodes: 3, mode: siblings}.play(t, func(s *script) {
			// These are more than the group that is syncing and the queue for bulk work can hold together.
			puts := s.plainPuts(330)
			for i := range puts {
				puts[i].Value += strings.Repeat("x", 56<<10)
			}
			const stall = 200 * time.Millisecond
			s.warmUp(ownerA)
			for _, i := range full {
				time.AfterFunc(stall, s.Machine(i).Disk.Hold())
			}

			took := s.putAll(ownerA, puts, "")

			s.require(took >= stall, "the batch took only %v", took)
			s.showsAll(ownerB, puts)
		})
	}
}

func TestBatchedPutsReplaceLargeRecords(t *testing.T) {
	for _, via := range []int{ownerA, outsider} {
		setup{nodes: 4}.play(t, func(s *script) {
			puts, large := s.plainPuts(6), strings.Repeat("x", 2*budget.Small)
			for _, put := range puts[:4] {
				one := *s
				one.key = put.Key
				one.put(ownerA, large, options{Query: "w=all"})
			}
			makeKeyed(puts[2:])
			puts[5].Value = large

			s.putAll(via, puts, "w=all")

			s.showsAll(ownerC, puts)
		})
	}
}

func TestABatchedPutReplacesACounter(t *testing.T) {
	for _, via := range []int{ownerA, outsider} {
		setup{nodes: 4, mode: siblings}.play(t, func(s *script) {
			s.update(ownerA, increment(1, ""))
			s.setMode(lastWriteWins)
			s.Pass(time.Second)
			puts, agreed := s.plainPuts(5), s.Watch(stage.Any[*wire.AcceptKey]())

			s.putAll(via, puts, "")

			s.require(len(agreed.Caught()) > 0, "the counter was replaced without agreement")
			s.showsAll(ownerB, puts)
		})
	}
}

func TestBatchedPutsFindTheOwnersFromAStaleRing(t *testing.T) {
	roomToMove.play(t, func(s *script) {
		origin, heirs := s.staleOrigin()
		puts := s.plainPuts(10)
		s.warmUp(origin)

		for _, r := range s.tryPutAll(origin, puts, "") {
			s.requireThreeHops(s.succeeded(r), origin, heirs)
		}

		s.showsAll(heirs[0], puts)
	})
}

// A sweep waits for every operation that has begun.
func TestBatchedPutsLeaveNothingForASweepToWaitFor(t *testing.T) {
	setup{nodes: 3, settings: func(n *node.Settings) { n.SweepInterval, n.RetryWindow = time.Second, time.Second }}.play(t, func(s *script) {
		puts := s.plainPuts(3)
		future := vclock.Context{Timestamp: vclock.Time(time.Now().Add(time.Hour).UnixNano())}
		puts[1].Context = future.Token(object.Key{Bucket: puts[1].Key.Bucket, Name: puts[1].Key.Name}.Bytes())
		s.warmUp(ownerA)

		responses := s.tryPutAll(ownerA, puts, "")

		s.succeeded(responses[0])
		s.failed(responses[1], http.StatusBadRequest, workload.NotApplied)
		s.require(strings.Contains(responses[1].Body, "from the future"), "got %v", responses[1])
		s.succeeded(responses[2])
		s.delete(ownerA, options{})
		s.exchanges.Lift()
		s.Until("the tombstone is forgotten", s.Forgotten)
	})
}

func TestTheRetryOfBatchedKeyedPutsHasNoEffect(t *testing.T) {
	setup{nodes: 4}.playInBothModes(t, func(s *script) {
		puts := s.plainPuts(5)
		makeKeyed(puts)
		s.putAll(ownerA, puts, "")
		s.put(ownerC, puts[0].Value, options{IdempotencyKey: puts[0].IdempotencyKey})
		s.showsAll(ownerB, puts)
		s.replace(ownerB, "newer")

		s.putAll(outsider, puts, "")
		s.putAll(ownerC, puts, "")

		s.shows(ownerB, "", "newer")
		s.showsAll(ownerB, puts[1:])
	})
}
