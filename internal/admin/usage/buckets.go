package usage

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kvd/kvd/internal/admin/lifecycle"
	"github.com/kvd/kvd/internal/cluster/peer"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/object/index"
)

const (
	// countTimeout is how long a member has to add up one step's counts.
	countTimeout = 10 * time.Second
	// maxPlans is how often owners are chosen, if those that were chosen keep failing.
	maxPlans = 4
	// maxCounters is how many members count at once.
	maxCounters = 16
)

// A Bucket is what one copy of a bucket holds.
type Bucket struct {
	// Key has no name.
	Key object.Key
	wire.Count
}

// Coverage says how far counts can be trusted.
type Coverage struct {
	Replicas, Partitions int
	// Missing partitions could be counted by no owner, and Unsure ones only by one that may lack some writes.
	Missing, Unsure int
}

// AllBuckets returns the range that has the buckets of every type. It ends after the longest position.
func AllBuckets() index.Range {
	return index.Range{To: bytes.Repeat([]byte{0xff}, 2*(1+object.MaxBucketBytes)+1)}
}

// Buckets passes the buckets of a range to visit, in order, until that returns false. It holds one step's worth at a time.
func (r *Reporter) Buckets(ctx context.Context, left index.Range, mayRead Filter, visit func(Bucket) bool) (Coverage, error) {
	if err := r.member.Gate.Err(); err != nil {
		return Coverage{}, err
	}
	var worst Coverage
	var failure error
	for range maxPlans {
		p := r.plan(ctx)
		worst = Coverage{p.Replicas, p.Partitions, max(worst.Missing, p.Missing), max(worst.Unsure, p.Unsure)}
		for failure = ctx.Err(); failure == nil; {
			var buckets []Bucket
			buckets, left, failure = r.step(ctx, p, left)
			if slices.ContainsFunc(buckets, func(b Bucket) bool { return mayRead(b.Key) && !visit(b) }) || failure == nil && left.Empty() {
				return worst, nil
			}
		}
		if ctx.Err() != nil {
			break
		}
	}
	return worst, fmt.Errorf("cannot count the buckets: %w", failure)
}

// step returns the first buckets of a range, and what is left of it. After a failure that is all of it.
func (r *Reporter) step(ctx context.Context, p plan, all index.Range) ([]Bucket, index.Range, error) {
	members := slices.Collect(maps.Keys(p.partitionsOf))
	answers := make([]*wire.Counts, len(members))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxCounters)
	for i, id := range members {
		group.Go(func() (err error) {
			answers[i], err = peer.Call[*wire.Counts](ctx, r.member.Hub, id, &wire.GetCounts{Partitions: p.partitionsOf[id], Range: all}, countTimeout)
			if err != nil {
				return fmt.Errorf("%s: %w", lifecycle.NameIn(p.state, id), err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, all, err
	}
	return addUp(answers, all)
}

// addUp sums the members' counts as far as all of them reach.
func addUp(answers []*wire.Counts, all index.Range) (buckets []Bucket, left index.Range, err error) {
	through := all.To
	for _, a := range answers {
		through = slices.MinFunc([][]byte{through, a.Through}, bytes.Compare)
	}
	sums := map[string]wire.Count{}
	for _, a := range answers {
		for _, b := range a.Buckets {
			if bytes.Compare(b.Position, through) < 0 {
				sums[string(b.Position)] = sums[string(b.Position)].Plus(b.Count)
			}
		}
	}
	for _, position := range slices.Sorted(maps.Keys(sums)) {
		key, err := object.SplitKey([]byte(position))
		if err != nil {
			return nil, all, err
		}
		buckets = append(buckets, Bucket{key, sums[position]})
	}
	return buckets, index.Range{From: through, To: all.To}, nil
}

// Largest keeps the buckets with the most bytes among those that it is shown.
type Largest struct {
	// Limit is how many it keeps.
	Limit   int
	buckets []Bucket
}

// Add shows it a bucket.
func (l *Largest) Add(b Bucket) {
	if l.buckets = append(l.buckets, b); len(l.buckets) >= 2*l.Limit {
		l.buckets = l.Buckets()
	}
}

// Buckets returns them, the largest first.
func (l *Largest) Buckets() []Bucket {
	slices.SortStableFunc(l.buckets, func(a, b Bucket) int { return cmp.Compare(b.Bytes, a.Bytes) })
	return l.buckets[:min(len(l.buckets), l.Limit)]
}
