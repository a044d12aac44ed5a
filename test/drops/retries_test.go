package drops

import (
	"net/http"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/test/internal/stage"
	"github.com/kvd/kvd/test/internal/workload"
)

var keyed = stage.Keyed("once")

// retryIsGone checks that a retry is turned away without a claim about its first try, and leaves the key without a value.
func (s script) retryIsGone(via int, opts ...stage.Option) {
	s.t.Helper()
	if r := s.answers(s.TryPut(via, "k", "old", opts...), http.StatusGone); r.Outcome == workload.NotApplied {
		s.t.Fatalf("the retry denies its first try: %v", r)
	}
	s.Expect(s.Get(via, "k"))
}

func TestAKeyedRetryFromBeforeADropBringsNothingBack(t *testing.T) {
	inEachMode(t, func(s script) {
		s.Hold(stage.Exchanges())
		missed := s.Hold(stage.Any[*wire.Store]().To(2))
		s.Put(0, "k", "old", keyed)
		missed.Lift()
		s.drop(0)
		s.Until("the space is back", func() bool { return len(s.Storers("k")) == 0 })

		s.retryIsGone(2, keyed)
	})
}

func TestARetryOfAWriteThatWasReplacedBeforeADropBringsNothingBack(t *testing.T) {
	inEachMode(t, func(s script) {
		s.Put(0, "k", "old", keyed)
		s.Put(0, "k", "newer", stage.Over(s.Get(0, "k")))
		s.drop(0)

		s.retryIsGone(1, keyed)
	})
}

func TestAConditionalRetryFromBeforeADropIsNotJudgedAgain(t *testing.T) {
	inEachMode(t, func(s script) {
		refused := stage.Keyed("refused")
		s.Put(0, "k", "old", keyed, ifAbsent)
		s.answers(s.TryPut(0, "k", "old", refused, ifAbsent), http.StatusPreconditionFailed)
		s.drop(0)

		s.retryIsGone(1, keyed, ifAbsent)
		s.retryIsGone(1, refused, ifAbsent)
		s.Put(1, "k", "new", ifAbsent)
	})
}

// The first try comes after the drop, through a node that has yet to hear of that, and leaves a receipt there.
func TestTheReceiptOfAnUnawareOwnerDoesNotUndoAnAcknowledgedRetry(t *testing.T) {
	inEachMode(t, func(s script) {
		release := s.keepUnaware(2)
		s.drop(0)
		s.TryPut(2, "k", "new", keyed, stage.Query("timeout=200"))
		s.Put(0, "k", "new", keyed)

		release()

		s.Pass(20 * time.Second)
		s.Expect(s.Get(2, "k", stage.ByAll), "new")
		s.Put(2, "k", "new", keyed)
	})
}

func TestWhatARetryNeedsOfADroppedBucketMovesAndIsThenForgotten(t *testing.T) {
	play(t, stage.Config{SweepInterval: time.Minute, RetryWindow: 5 * time.Minute}, func(s script) {
		s.Put(0, "k", "old", keyed, stage.ByAll)
		s.drop(0)
		for first := range 3 {
			s.Add()
			s.Leave(first)
		}

		s.retryIsGone(3, keyed)

		s.Within(10*time.Minute, "the receipts are forgotten", s.Forgotten)
		if !s.All(func(status admin.Status) bool { return status.Keys == 0 }) {
			s.t.Fatal("a dropped key has moved")
		}
	})
}

func TestOnlyAWeakKeyedWriteToADroppedBucketNeedsNoMajority(t *testing.T) {
	play(t, stage.Config{}, func(s script) {
		s.drop(0)
		s.Crash(1)
		s.Crash(2)

		s.Put(0, "k", "new", keyed, stage.Query("w=1"))

		s.answers(s.TryPut(0, "other", "v", keyed, stage.Query("timeout=500")), http.StatusServiceUnavailable)
		if s.Stores(0, "other") {
			s.t.Fatal("a write at the default quorum was minted without asking a majority")
		}
	})
}
