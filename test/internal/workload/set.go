package workload

import (
	"context"
	"slices"
	"strings"

	"github.com/kvd/kvd/test/internal/history"
)

// AddToSet keeps a set in the key, as Jepsen's test of Riak did: it reads, takes
// the union of the siblings, and writes that back with one more element, the
// write's own name. Mix it only with Read.
func AddToSet(s *Session, t Target) {
	if seen, ok := s.get(t); ok {
		s.write(history.Put, t, seen, strings.Join(seen.elements(), " "))
	}
}

func (s sight) elements() []string {
	elements := strings.Fields(strings.Join(s.bodies, " "))
	slices.Sort(elements)
	return slices.Compact(elements)
}

// A SetReport compares the final sets with the additions.
type SetReport struct {
	Acknowledged int
	// Lost holds acknowledged additions that are missing, and Unexpected elements that cannot have been added.
	Lost, Unexpected []string
}

// CheckSets stops the clients, and reads every target as a set, trying until ctx ends.
func (r *Run) CheckSets(ctx context.Context) (SetReport, error) {
	r.Stop()
	var report SetReport
	s := r.newSession(ctx, r.cfg.Clients)
	for _, target := range r.Targets() {
		seen, err := s.insist(target)
		if err != nil {
			return report, err
		}
		elements, possible, acknowledged := seen.elements(), map[string]bool{}, map[string]bool{}
		for _, op := range r.History().Of(target.String()) {
			if op.Kind != history.Put || op.Outcome == history.NotApplied || acknowledged[op.Write] {
				continue
			}
			possible[op.Write] = true
			if op.Outcome == history.OK {
				acknowledged[op.Write] = true
				if _, found := slices.BinarySearch(elements, op.Write); !found {
					report.Lost = append(report.Lost, op.Write)
				}
			}
		}
		report.Acknowledged += len(acknowledged)
		report.Unexpected = append(report.Unexpected, slices.DeleteFunc(elements, func(e string) bool { return possible[e] })...)
	}
	return report, nil
}
