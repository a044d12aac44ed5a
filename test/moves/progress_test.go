package moves

import (
	"strings"
	"testing"
	"time"

	"github.com/kvd/kvd/test/internal/stage"
)

func TestProgressHoldsWhenAJoinerRestarts(t *testing.T) {
	const rate = 20_000
	stage.Run(t, stage.Config{Nodes: 2, Partitions: 64, TransferRate: rate}, func(t *testing.T, s *stage.Stage) {
		s.Fill(300, strings.Repeat(".", 2000))
		joiner := s.NewMachine()
		s.Start(joiner)
		s.Pass(15 * time.Second)
		held := s.Hold(stage.Exchanges())
		s.Pass(time.Second)
		before := *s.Status(0).Move
		if before.CopiesDone == 0 || before.CopiesDone == before.Copies {
			t.Fatalf("half way through, the move is %+v", before)
		}
		expectNoLoss := func(when string, via int) {
			t.Helper()
			if now := *s.Status(via).Move; now.CopiesDone != before.CopiesDone || now.Bytes != before.Bytes {
				t.Errorf("%s, n%d says %+v; it was %+v", when, via, now, before)
			}
		}

		s.Crash(joiner)
		s.Pass(time.Minute)
		expectNoLoss("while the joiner is down", 0)
		if move := s.Status(0).Move; move.BytesPerSecond != 0 || move.SecondsLeft != 0 {
			t.Errorf("nothing is moving, and the status says %+v", move)
		}
		s.Start(joiner)
		s.Until("the joiner is back", func() bool { return s.Warning(0, "member-down")+s.Warning(1, "member-down") == "" })
		for via := range 3 {
			expectNoLoss("after the restart", via)
		}

		held.Release()
		s.Pass(4 * time.Second)
		after, asked := *s.Status(1).Move, time.Now()
		if after.BytesPerSecond < rate*2/3 || after.BytesPerSecond > rate*3/2 {
			t.Errorf("the rate is %d, and the limit %d", after.BytesPerSecond, rate)
		}
		s.WaitSettled()
		if left := time.Since(asked).Seconds(); float64(after.SecondsLeft) < left/2 || float64(after.SecondsLeft) > left*2 {
			t.Errorf("the estimate was %d s, and %.0f s were left", after.SecondsLeft, left)
		}

		// The next move begins at nothing.
		s.Hold(stage.Exchanges())
		s.Restart(joiner)
		s.Start(s.NewMachine())
		s.Until("the next move is known", func() bool { return s.Status(0).Move != nil })
		if move := s.Status(0).Move; move.CopiesDone != 0 || move.Bytes != 0 {
			t.Errorf("a move that has yet to begin is at %+v", move)
		}
	})
}

func TestAMoveWithNoCopyLeftHasNoEstimate(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 2}, func(t *testing.T, s *stage.Stage) {
		s.Put(0, "k", "v")
		copying := s.Hold(stage.Exchanges())
		s.Start(s.NewMachine())
		s.Hold(stage.Proposals())
		s.Pass(time.Second)
		copying.Release()
		s.Until("the copy is complete", func() bool { return s.Status(0).Move.CopiesDone == 1 })
		if move := s.Status(0).Move; move.SecondsLeft != 0 {
			t.Errorf("the move is %+v", move)
		}
	})
}

func TestStoredProgressFinishesNoMove(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 2}, func(t *testing.T, s *stage.Stage) {
		s.Put(0, "k", "v", stage.ByAll)
		copying, joiner := s.Hold(stage.Exchanges()), s.NewMachine()
		s.Start(joiner)
		finishing := s.Hold(stage.Proposals())
		s.Pass(time.Second)
		copying.Release()
		s.Until("the copy is complete", func() bool { return s.Status(0).Move.CopiesDone == 1 })
		s.Pass(time.Second)

		// The disk may have lost the copy while the joiner was down, so it must exchange again.
		s.Crash(joiner)
		s.Pass(time.Minute) // until no member is still proposing on its earlier word
		copying = s.Hold(stage.Exchanges())
		s.Start(joiner)
		finishing.Lift()
		s.Pass(time.Minute)
		if status := s.Status(0); status.Settled || status.Move.CopiesDone != 1 {
			t.Fatalf("the move should be open, with its copy shown as done: %+v", status.Move)
		}
		copying.Release()
		s.WaitSettled()
	})
}
