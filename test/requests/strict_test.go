package requests

import (
	"context"
	"net/http"
	"testing"

	"github.com/kvd/kvd/test/internal/workload"
)

func (s *script) tryDelete(via int, o options) response {
	s.t.Helper()
	return s.start(func(ctx context.Context) (response, error) { return s.Client(via).Delete(ctx, s.key, o) })()
}

func TestByDefaultTheSmallerSideOfASplitFails(t *testing.T) {
	setup{nodes: 5}.playInBothModes(t, func(s *script) {
		s.put(ownerA, "old", options{Query: "w=all"})
		s.Partition(ownerC, outsider)
		s.replace(ownerA, "new")

		// Both before and after the failure detector has noticed.
		for range 2 {
			for _, via := range []int{ownerC, outsider} {
				s.failed(s.tryPut(via, "other", options{}), http.StatusServiceUnavailable, workload.Unknown)
				s.failed(s.tryGet(via, ""), http.StatusServiceUnavailable, "")
				s.failed(s.tryDelete(via, options{}), http.StatusServiceUnavailable, workload.NotApplied)
			}
			s.awaitSeemDown(ownerC, ownerA, ownerB)
		}
		s.require(s.Status(outsider).Hints == 1, "the fallback holds no hint")
		s.requireSloppy(s.shows(ownerA, "", "new"), false)
	})
}

func TestAStrictWriteThatReachesNoOwnerLeavesNothing(t *testing.T) {
	setup{nodes: 5}.playInBothModes(t, func(s *script) {
		for _, owner := range firstOwners {
			s.Crash(owner)
		}
		s.awaitSeemDown(outsider, firstOwners...)

		s.failed(s.tryPut(outsider, "v", options{}), http.StatusServiceUnavailable, workload.NotApplied)

		s.require(s.Status(outsider).Hints+s.Status(otherOutsider).Hints == 0, "a write that was not applied left a hint")
	})
}

func TestARequestOverridesItsBucketsSloppyQuorum(t *testing.T) {
	setup{nodes: 5, mode: lastWriteWins, sloppy: true}.play(t, func(s *script) {
		s.Partition(ownerC, outsider)
		s.requireSloppy(s.put(outsider, "v", options{}), true)
		s.failed(s.tryGet(outsider, "sloppy_quorum=false"), http.StatusServiceUnavailable, "")
		s.failed(s.tryGet(outsider, "sloppy_quorum=perhaps"), http.StatusBadRequest, "")
	})
}
