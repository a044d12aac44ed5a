package handoff

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestBatchesGiveWayTogetherButKeepTheLeastRate(t *testing.T) {
	for took, want := range map[time.Duration]time.Duration{time.Millisecond: 32 * time.Millisecond, time.Minute: 8 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			var p pacer
			var exchanges sync.WaitGroup
			start := time.Now()
			for range 8 {
				exchanges.Go(func() { _ = p.rest(t.Context(), leastRate, took) })
			}
			if exchanges.Wait(); time.Since(start) != want {
				t.Errorf("8 batches of %s each rested for %s, want %s", took, time.Since(start), want)
			}
		})
	}
}
