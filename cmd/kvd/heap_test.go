package main

import "testing"

func TestTheHeapGrowsByItsSlackWithinBounds(t *testing.T) {
	for live, want := range map[uint64]int{0: mostGCPercent, 1 << 20: mostGCPercent, 64 << 20: 100, 128 << 20: 50, 8 << 30: leastGCPercent} {
		if got := gcPercent(live); got != want {
			t.Errorf("with %d bytes live the heap may grow by %d%%, want %d%%", live, got, want)
		}
	}
}
