package moves

import (
	"bytes"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/test/internal/rig"
	"github.com/kvd/kvd/test/internal/stage"
)

// bulky pads a value so that a few fill a batch.
var bulky = strings.Repeat(".", 128<<10)

// An echo repeats all earlier requests and batches of a transfer, newest first,
// around each new batch. They overlap with it, and some are from before a restart.
type echo struct {
	receiver int
	// allowed is how many more new batches may arrive.
	allowed atomic.Int64

	mu    sync.Mutex
	past  []rig.Message
	pulls []wire.Range
}

func (e *echo) take(m rig.Message) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if stage.Any[*wire.Pull]().From(e.receiver)(m) {
		e.past, e.pulls = append(e.past, m), append(e.pulls, m.Body.(*wire.Pull).Range)
	}
	seen := func(old rig.Message) bool { return old.Header.Reply && old.Header.ReplyTo == m.Header.ReplyTo }
	if !stage.Any[*wire.Rows]().To(e.receiver)(m) {
		return false
	}
	if slices.ContainsFunc(e.past, seen) {
		return e.allowed.Load() < 0
	}
	replay := slices.Clone(e.past)
	slices.Reverse(replay)
	e.past = append(e.past, m)
	if e.allowed.Add(-1) >= 0 {
		replay = slices.Concat(replay, []rig.Message{m, m}, replay[len(replay)-1:])
	}
	go func() {
		for _, old := range replay {
			old.Deliver()
		}
	}()
	return true
}

// RATIS-2278.
func TestATransferSurvivesRepeatedAndStaleBatchesAndRestartsOfBothSides(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 4}, func(t *testing.T, s *stage.Stage) {
		first, _, leaver, heir := cast(t, s)
		keys := s.Fill(16, bulky)
		e := &echo{receiver: heir}
		s.Intercept(e.take)
		s.StartLeave(first, leaver)
		for _, victim := range []int{leaver, heir} {
			before := s.Status(heir).Keys
			e.allowed.Store(1)
			s.Until("one more batch is in", func() bool { return s.Status(heir).Keys > before })
			if s.Status(heir).Keys == int64(len(keys)) {
				t.Fatal("the transfer ended before a restart")
			}
			s.Restart(victim)
		}
		e.allowed.Store(math.MaxInt64)
		s.AwaitLeft(leaver)
		s.ExpectWhole(keys, bulky)

		e.mu.Lock()
		defer e.mu.Unlock()
		for i, next := range e.pulls[1:] {
			prev := e.pulls[i]
			if next.Leaves[0] < prev.Leaves[0] || next.Exchange == prev.Exchange && bytes.Compare(next.From, prev.From) < 0 {
				t.Errorf("the cursor went back from %+v to %+v", prev, next)
			}
		}
	})
}

// RATIS-2278.
func TestABatchForAnotherRangeCompletesNothing(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 4}, func(t *testing.T, s *stage.Stage) {
		first, second, leaver, heir := cast(t, s)
		keys := s.Fill(10, bulky)
		// Every answer but the first is replaced by the first, which then claims to end its range.
		var mu sync.Mutex
		var stale *wire.Rows
		swapped := 0
		undo := s.Intercept(func(m rig.Message) bool {
			mu.Lock()
			defer mu.Unlock()
			if !stage.Any[*wire.Rows]().To(heir)(m) {
				return false
			}
			if stale == nil {
				stale = &wire.Rows{Range: m.Body.(*wire.Rows).Range}
				return false
			}
			swapped++
			m.Data = wire.Encode(m.Header, stale)
			go m.Deliver()
			return true
		})
		s.StartLeave(first, leaver)
		s.Until("three batches were stale", func() bool {
			mu.Lock()
			defer mu.Unlock()
			return swapped >= 3
		})
		if !s.State(second).Moving() {
			t.Fatal("a stale batch completed the transfer")
		}
		undo()
		s.AwaitLeft(leaver)
		s.ExpectWhole(keys, bulky)
	})
}
