package cli

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/base/tasks"
)

const (
	// pollEvery must be well under the second for which a node that has left still answers.
	pollEvery = 100 * time.Millisecond
	// silenceLimit lets the watched node restart without failing the command.
	silenceLimit = 30 * time.Second
)

// await polls until the status shows that the goal is reached. It skips any status older than the
// change's epoch. Silence never counts as success, even of a leaver: it may have crashed instead.
func await(ctx context.Context, poll func(context.Context) (admin.Status, error), g goal, epoch uint64, shown *progress) error {
	defer shown.clear()
	var move admin.Move
	for heard := time.Now(); ; {
		status, err := poll(ctx)
		switch {
		case ctx.Err() != nil:
		case err != nil && time.Since(heard) >= silenceLimit:
			return fmt.Errorf("cannot tell whether the change has finished: %w\nask another member with kvd status --url URL", err)
		case err != nil:
			shown.show(admin.Move{Copies: move.Copies, CopiesDone: move.CopiesDone, Bytes: move.Bytes, WaitingFor: []string{err.Error()}})
		case status.Cluster != cmp.Or(g.cluster, status.Cluster):
			return fmt.Errorf("cannot tell whether the change has finished: %s, which answers now, is in another cluster", status.Node)
		default:
			heard, g.cluster = time.Now(), status.Cluster
			if status.Epoch < epoch {
				break
			}
			if done, err := g.reached(status); done || err != nil {
				return err
			}
			if status.Move != nil {
				move = *status.Move
				shown.show(move)
			}
		}
		if !tasks.Sleep(ctx, pollEvery, nil) {
			return fmt.Errorf("stopped waiting: %w\nthe move goes on; kvd status shows it, and kvd cancel turns it back", context.Cause(ctx))
		}
	}
}
