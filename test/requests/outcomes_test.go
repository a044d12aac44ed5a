package requests

import (
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/node"
	"github.com/kvd/kvd/test/internal/stage"
	"github.com/kvd/kvd/test/internal/workload"
)

func (s *script) crashAndRestart(nodes ...int) {
	s.t.Helper()
	for _, i := range nodes {
		s.Crash(i)
	}
	for _, i := range nodes {
		s.Start(i)
	}
}

func TestAcknowledgedWritesSurviveACrashOfAllNodes(t *testing.T) {
	setup{nodes: 3}.playInBothModes(t, func(s *script) {
		for _, i := range firstOwners {
			s.Machine(i).Disk.SetSyncDelay(func() time.Duration { return time.Duration(1+i) * time.Millisecond })
		}
		s.put(ownerA, "v", options{})

		s.crashAndRestart(firstOwners...)

		s.requireAbsentAt(ownerC)
		s.showsWithout(ownerA, ownerC, "v")
	})
}

func TestAWriteThatIsSyncedOnOneNodeIsNotAcknowledged(t *testing.T) {
	setup{nodes: 3, mode: siblings}.play(t, func(s *script) {
		s.holdDisk(ownerB)
		s.holdDisk(ownerC)
		sent := s.Watch(stores)

		s.failed(s.tryPut(ownerA, "v", options{Query: "timeout=1200"}), http.StatusServiceUnavailable, workload.Unknown)

		// A repeated copy changes nothing, and must wait for the first all the same.
		s.require(len(sent.Caught()) > 2, "the copies were not sent again")
	})
}

func TestTheMintingOwnerCountsOnlyOnceItHasSynced(t *testing.T) {
	setup{nodes: 3, mode: siblings}.play(t, func(s *script) {
		s.put(ownerA, "reserves the time", options{})
		s.holdDisk(ownerA)
		s.holdDisk(ownerC)

		s.failed(s.tryPut(ownerA, "v", options{Query: "timeout=200"}), http.StatusServiceUnavailable, workload.Unknown)
	})
}

func TestAWriteThatReachedNoOwnerIsNotApplied(t *testing.T) {
	setup{nodes: 4, mode: siblings}.play(t, func(s *script) {
		for _, i := range firstOwners {
			s.Crash(i)
		}
		s.awaitSeemDown(outsider, firstOwners...)

		s.failed(s.tryPut(outsider, "v", options{Query: "pw=1"}), http.StatusServiceUnavailable, workload.NotApplied)

		for _, i := range firstOwners {
			s.Start(i)
		}
		s.awaitHintsDelivered()
		s.requireAbsentAt(firstOwners...)
	})
}

func TestOneUnansweredAttemptMakesTheOutcomeUnknown(t *testing.T) {
	setup{nodes: 4, mode: siblings}.play(t, func(s *script) {
		s.fillDisks(ownerB, ownerC)
		late, refused := s.Hold(forwards.To(ownerA)), s.Watch(answers.From(ownerB, ownerC))

		r := s.tryPut(outsider, "v", options{Query: "w=1&timeout=400"})

		s.require(!r.OK() && r.Outcome == workload.Unknown, "got %s, want an unknown outcome", r)
		s.require(len(refused.Caught()) == 2, "%d owners refused, want 2", len(refused.Caught()))
		deliver(s.caught(late))
		s.shows(ownerA, "", "v")
	})
}

func TestAWriteThatWasMintedAndThenRefusedHasAnUnknownOutcome(t *testing.T) {
	setup{nodes: 4, mode: siblings}.play(t, func(s *script) {
		s.fillDisks(ownerB, ownerC)

		s.failed(s.tryPut(outsider, "v", options{}), http.StatusInsufficientStorage, workload.Unknown)

		s.shows(ownerA, "", "v")
	})
}

func twoSiblings(s *node.Settings) { s.MaxSiblings, s.MaxSiblingBytes = 2, 1000 }

func TestARefusalOfTheSecondTryDoesNotHideThatTheFirstCommitted(t *testing.T) {
	setup{nodes: 4, mode: siblings, settings: twoSiblings}.play(t, func(s *script) {
		s.putUnseen(ownerC, "one", options{})
		s.putUnseen(ownerC, "two", options{})
		s.Hold(stores.To(ownerC))
		p := s.stallPut(outsider)

		deliver(s.caught(p.retries, ownerC))

		s.failed(p.finish(), http.StatusConflict, workload.Unknown)
		s.showsWithout(ownerC, ownerA, "old")
	})
}

func TestSiblingLimitsRefuseOnlyWritesThatAddToThem(t *testing.T) {
	setup{nodes: 4, mode: siblings, settings: twoSiblings}.play(t, func(s *script) {
		s.putUnseen(ownerC, "merged", options{})
		missed := s.Hold(stores.To(ownerC))
		s.put(ownerA, "one", options{})
		s.failed(s.tryPut(ownerA, strings.Repeat("v", 1000), options{}), http.StatusConflict, workload.NotApplied)
		s.put(ownerA, "two", options{})
		s.lose(missed)

		full := s.shows(ownerA, "r=all", "merged", "one", "two")
		for _, via := range []int{ownerB, outsider} {
			s.failed(s.tryPut(via, "more", options{}), http.StatusConflict, workload.NotApplied)
		}
		s.shows(ownerA, "r=all", "merged", "one", "two")

		large := strings.Repeat("v", 2000)
		s.put(outsider, large, options{Context: full.Context})
		s.shows(ownerA, "r=all", large)
	})
}

// A journal keeps the lines of several nodes' logs.
type journal struct {
	mu    sync.Mutex
	lines []string
}

func (j *journal) Write(line []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lines = append(j.lines, string(line))
	return len(line), nil
}

func (j *journal) mentions(i int, request string) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.ContainsFunc(j.lines, func(line string) bool {
		return strings.Contains(line, "node="+stage.Name(i)) && strings.Contains(line, "request="+request)
	})
}

func TestARequestsIDIsInTheLogOfEveryNodeThatItTouched(t *testing.T) {
	var log journal
	debug := func(s *node.Settings) {
		s.Logger = slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	}
	setup{nodes: 4, mode: siblings, settings: debug}.play(t, func(s *script) {
		put, get := s.put(outsider, "v", options{}), s.shows(outsider, "r=all", "v")
		s.require(put.RequestID != "" && put.RequestID != get.RequestID, "the IDs are %q and %q", put.RequestID, get.RequestID)
		for _, i := range s.Running() {
			s.require(log.mentions(i, put.RequestID), "%s did not log the write's ID", stage.Name(i))
			s.require(log.mentions(i, get.RequestID), "%s did not log the read's ID", stage.Name(i))
		}
	})
}
