package identity

import (
	"context"
	"log/slog"
	"os"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/test/internal/rig"
	"github.com/kvd/kvd/test/internal/stage"
)

func TestARecoveredOldCopyDoesNotWaitForItsFormerWitness(t *testing.T) {
	// Recovery works on directories, so this cluster is a real one.
	s := stage.On(t, rig.New(t, rig.Config{Nodes: 3}))
	stop(t, s, c)
	old := t.TempDir()
	if err := os.CopyFS(old, os.DirFS(s.Machine(c).Dir)); err != nil {
		t.Fatal(err)
	}
	s.Start(c)
	s.Put(b, "k", "kept", stage.ByAll)
	stop(t, s, a)
	stop(t, s, c)
	s.Machine(c).Dir = old
	s.Start(c)
	awaitOldCopyWarning(t, s, c, true)
	stop(t, s, b)
	stop(t, s, c)

	cfg := admin.RecoverConfig{DataDir: old, From: []string{s.Machine(b).Dir}, Log: slog.New(slog.DiscardHandler)}
	if _, err := admin.Recover(t.Context(), cfg); err != nil {
		t.Fatal(err)
	}
	s.Start(c)
	awaitOldCopyWarning(t, s, c, false)
	s.Expect(s.Get(c, "k"), "kept")
}

// awaitOldCopyWarning waits, in real time, until a node has the warning or has lost it.
func awaitOldCopyWarning(t *testing.T, s *stage.Stage, i int, want bool) {
	t.Helper()
	for start := time.Now(); (s.Warning(i, "old-copy") != "") != want; time.Sleep(10 * time.Millisecond) {
		if time.Since(start) > 20*time.Second {
			t.Fatalf("the warning of n%d is still %q", i, s.Warning(i, "old-copy"))
		}
	}
}

func TestAnOldCopyDoesNotWaitForAWitnessThatNeverJoined(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 3}, func(t *testing.T, s *stage.Stage) {
		s.Put(a, "k", "kept", stage.ByAll)
		old := s.Machine(c).Disk.Clone()
		s.Crash(a)
		s.Crash(b)

		// With most voters down the newcomer stays a guest, and only it sees c go on.
		guest, gaveUp := s.NewMachine(), make(chan error)
		joining, giveUp := context.WithCancel(t.Context())
		defer giveUp()
		go func() { gaveUp <- s.TryStart(joining, guest) }()
		s.Pass(15 * time.Second)
		s.Crash(c)
		s.Machine(c).Disk = old
		s.Start(c)
		s.Until("the guest has shown c its loss", func() bool { return s.Warning(c, "old-copy") != "" })
		s.Pass(5 * time.Second)
		giveUp()
		wantError(t, <-gaveUp, "gave up joining")

		s.Restart(c)
		s.Start(a)
		s.Start(b)
		s.Until("c has caught up", func() bool { return s.Warning(c, "old-copy") == "" })
		s.Crash(a)
		s.Expect(s.Get(c, "k"), "kept")
	})
}
