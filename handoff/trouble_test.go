package handoff

import (
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestFailuresThatLastAreWarnedOfButNotEachTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var logged strings.Builder
		job := trouble{log: slog.New(slog.NewTextHandler(&logged, nil)), message: "repair is incomplete"}
		for _, step := range []struct {
			failing  time.Duration
			warnings int
		}{{20 * time.Second, 0}, {20 * time.Second, 0}, {time.Minute, 1}, {11 * time.Minute, 4}} {
			for end := time.Now().Add(step.failing); time.Now().Before(end); time.Sleep(repairEvery) {
				job.note(errors.New("b: it is down"))
			}
			job.note(nil)
			if got := strings.Count(logged.String(), `WARN msg="repair is incomplete" err="b: it is down"`); got != step.warnings {
				t.Fatalf("after failing for %s there are %d warnings, want %d", step.failing, got, step.warnings)
			}
		}
	})
}
