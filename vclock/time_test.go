package vclock

import (
	"slices"
	"sync"
	"testing"
)

func TestHybridTimeFollowsTheWallButNeverGoesBack(t *testing.T) {
	var h Hybrid
	for _, step := range []struct{ raise, wall, want Time }{
		{0, 100, 100}, {0, 100, 101}, {0, 50, 102}, {200, 150, 201}, {10, 150, 202}, {0, 300, 300},
	} {
		h.Raise(step.raise)
		if got := h.Tick(step.wall); got != step.want {
			t.Fatalf("%+v: got %d", step, got)
		}
	}
}

func TestConcurrentTicksAreDistinct(t *testing.T) {
	var h Hybrid
	var wg sync.WaitGroup
	ticks := make([]Time, 4000)
	for part := range slices.Chunk(ticks, 1000) {
		wg.Go(func() {
			for i := range part {
				h.Raise(Time(i))
				part[i] = h.Tick(1)
			}
		})
	}
	wg.Wait()
	slices.Sort(ticks)
	if distinct := len(slices.Compact(ticks)); distinct != len(ticks) {
		t.Fatalf("%d of %d ticks are distinct", distinct, len(ticks))
	}
}
