package service

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/kvd/kvd/coordinator"
)

func TestStricterSatisfiesBothInAClusterOfAnySize(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		replicas := rapid.IntRange(1, 9).Draw(t, "replicas")
		copies := rapid.IntRange(1, replicas).Draw(t, "copies")
		count := func(q coordinator.Quorum) int {
			switch q {
			case coordinator.All:
				return copies
			case coordinator.Majority:
				return copies/2 + 1
			}
			return min(int(q), copies)
		}
		a := coordinator.Quorum(rapid.IntRange(-2, replicas).Draw(t, "a"))
		b := coordinator.Quorum(rapid.IntRange(-2, replicas).Draw(t, "b"))
		got, need := count(stricter(a, b, replicas)), max(count(a), count(b))
		if got < need || got > need && copies == replicas {
			t.Fatalf("waits for %d, and needs %d", got, need)
		}
	})
}
