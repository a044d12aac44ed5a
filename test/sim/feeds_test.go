package sim

import (
	"fmt"
	"strings"
	"time"

	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/test/internal/workload"
)

// A long retention outlasts a run's faults, and a short one lets tombstones go among them.
const shortRetention, longRetention = time.Second, 20 * time.Second

func (s scenario) retention() time.Duration {
	return oneOf(newDice(s.seed, 31), shortRetention, shortRetention, longRetention)
}

// follow gives each of the workload's buckets one or two followers.
func (s scenario) follow(cfg *workload.Config, buckets [][]workload.Target) {
	cfg.Absence = s.length
	for i, keys := range buckets {
		for range oneOf(newDice(s.seed, 32+uint64(i)), 1, 2) {
			cfg.Following = append(cfg.Following, keys[0].Key)
		}
	}
}

// turnOnFeeds does so at once, or at a random moment among the faults.
func (w *world) turnOnFeeds(buckets []workload.Key) {
	props := fmt.Sprintf(`{"changes":true,"changes_retention":%.0f}`, w.retention().Seconds())
	for _, bucket := range buckets {
		delay := oneOf(w.dice, 0, w.dice.upTo(w.length))
		w.all.Go(func() {
			for tasks.Sleep(w.ended, delay, nil) && w.client(w.anyMachine()).SetProps(w.ended, bucket, props) != nil {
				delay = 100 * time.Millisecond
			}
		})
	}
}

// checkRestarts demands a cause for each 410 from before the clocks were hurried.
func (w *world) checkRestarts(restarts []workload.Restart, hurried time.Duration) {
	for _, r := range restarts {
		switch {
		case strings.Contains(r.Cause, "allow_mult") && r.Bucket.Bucket == changingBucket:
		case strings.Contains(r.Cause, "changes_retention") && (r.At > hurried || w.has(skew) || w.has(jumps) || r.At-r.CaughtUp > w.retention()):
		default:
			w.t.Errorf("a follower of %s that had caught up at %s was refused at %s: %s", r.Bucket.Bucket, r.CaughtUp, r.At, r.Cause)
		}
	}
}
