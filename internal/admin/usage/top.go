package usage

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/kvd/kvd/internal/cluster/peer"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
)

// Each of Top's lists usually has so many entries, and may be asked for at most so many.
const (
	UsualTop = 10
	MaxTop   = 50
)

// Top adds up the members' reports, and returns the first entries of each list. It also names the members that gave none.
func (r *Reporter) Top(ctx context.Context, entries int, mayRead Filter) (top *wire.Top, silent []string, err error) {
	m := r.member
	if err := m.Gate.Err(); err != nil {
		return nil, nil, err
	}
	state, reports := m.Consensus.State(), map[ring.NodeID]*wire.Top{}
	peer.Gather(ctx, m.Hub, m.Up(state), &wire.GetTop{}, answerTimeout, func(from ring.NodeID, report *wire.Top, err error) bool {
		if err == nil {
			reports[from] = report
		}
		return true
	})
	for _, member := range state.Members() {
		if reports[member.ID] == nil {
			silent = append(silent, member.Name)
		}
	}
	slices.Sort(silent)
	top = merge(slices.Collect(maps.Values(reports)))
	hidden := func(s wire.Served) bool { return !mayRead(s.Key) }
	top.Busiest = head(slices.DeleteFunc(top.Busiest, func(k wire.BusyKey) bool { return !mayRead(k.Key) }), entries)
	top.Largest, top.Slowest = head(slices.DeleteFunc(top.Largest, hidden), entries), head(slices.DeleteFunc(top.Slowest, hidden), entries)
	return top, silent, nil
}

// merge joins reports on different periods or nodes, and sorts each list.
func merge(parts []*wire.Top) *wire.Top {
	top, busiest := &wire.Top{}, map[object.Key]wire.BusyKey{}
	for _, part := range parts {
		top.Covers = max(top.Covers, part.Covers)
		top.Largest, top.Slowest = append(top.Largest, part.Largest...), append(top.Slowest, part.Slowest...)
		for _, k := range part.Busiest {
			sum := busiest[k.Key]
			busiest[k.Key] = wire.BusyKey{Key: k.Key, Reads: sum.Reads + k.Reads, Writes: sum.Writes + k.Writes}
		}
	}
	top.Busiest = slices.SortedFunc(maps.Values(busiest), func(a, b wire.BusyKey) int {
		return cmp.Or(cmp.Compare(b.Reads+b.Writes, a.Reads+a.Writes), compareKeys(a.Key, b.Key))
	})
	top.Largest = highest(top.Largest, func(s wire.Served) int64 { return s.Bytes }, func(s wire.Served) subject { return subject{key: s.Key} })
	top.Slowest = highest(top.Slowest, func(s wire.Served) int64 { return int64(s.Took) }, func(s wire.Served) subject { return subject{s.Key, s.Operation} })
	return top
}

// A subject is what a list has only one entry for.
type subject struct {
	key       object.Key
	operation string
}

// highest sorts requests by their scores, and keeps the first on each subject.
func highest(requests []wire.Served, score func(wire.Served) int64, about func(wire.Served) subject) []wire.Served {
	slices.SortFunc(requests, func(a, b wire.Served) int { return cmp.Or(cmp.Compare(score(b), score(a)), compareKeys(a.Key, b.Key)) })
	var kept []wire.Served
	seen := map[subject]bool{}
	for _, s := range requests {
		if !seen[about(s)] {
			kept, seen[about(s)] = append(kept, s), true
		}
	}
	return kept
}

func compareKeys(a, b object.Key) int {
	return cmp.Or(cmp.Compare(a.Type, b.Type), cmp.Compare(a.Bucket, b.Bucket), cmp.Compare(a.Name, b.Name))
}

func head[T any](list []T, n int) []T { return list[:min(len(list), n)] }
