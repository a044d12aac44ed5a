package requests

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
)

// elements merges the siblings of a set.
func elements(r response) []string {
	return slices.Compact(slices.Sorted(slices.Values(strings.Fields(strings.Join(r.Values, " ")))))
}

// A setHistory is what the clients of one set have done and seen.
type setHistory struct {
	tried, acknowledged []string
	sloppy, conflicts   int
}

// addThroughEachNode has all clients read before any writes, so that their writes conflict.
func (h *setHistory) addThroughEachNode(s *script) {
	found := make([]response, s.Size())
	for via := range found {
		found[via] = s.tryGet(via, "timeout=200")
	}
	for via, r := range found {
		if !r.OK() && r.Status != http.StatusNotFound {
			continue
		}
		if len(r.Values) > 1 {
			h.conflicts++
		}
		element := fmt.Sprint(len(h.tried))
		h.tried = append(h.tried, element)
		put := s.tryPut(via, strings.Join(append(elements(r), element), " "), options{Context: r.Context, Query: "timeout=600"})
		if put.OK() {
			h.acknowledged = append(h.acknowledged, element)
		}
		if put.Sloppy {
			h.sloppy++
		}
	}
}

// Jepsen's 2013 workload for Riak: clients on every node add to one set by reading it and writing it back.
func TestASetKeptInSiblingsLosesNothingThroughPartitions(t *testing.T) {
	setup{nodes: 5, sloppy: true, mode: siblings}.play(t, func(s *script) {
		s.exchanges.Lift()
		var h setHistory
		h.addThroughEachNode(s)
		for _, side := range [][]int{{ownerA, outsider}, {ownerB, ownerC}, {ownerC, otherOutsider}} {
			s.Partition(side...)
			h.addThroughEachNode(s)
			s.awaitSeemDown(side[0], slices.DeleteFunc(s.Running(), func(i int) bool { return slices.Contains(side, i) })...)
			h.addThroughEachNode(s)
			h.addThroughEachNode(s)
			s.Net.Heal()
			h.addThroughEachNode(s)
		}
		s.require(h.sloppy > 0 && h.conflicts > 0 && len(h.acknowledged) > len(h.tried)/2, "the schedule was too tame or too harsh: %+v", h)

		s.awaitHintsDelivered()
		final := elements(s.succeeded(s.tryGet(ownerA, "")))
		for _, element := range h.acknowledged {
			s.require(slices.Contains(final, element), "%s was acknowledged, but the set is %v", element, final)
		}
		for _, element := range final {
			s.require(slices.Contains(h.tried, element), "%s was never added", element)
		}
	})
}
