package httpapi

import (
	"cmp"
	"context"
	"encoding/base64"
	"math"
	"strconv"
	"time"

	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/internal/admin/usage"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/internal/service"
	"github.com/kvd/kvd/internal/service/auth"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/object/index"
)

const (
	// maxCountedBuckets is the size of a page of counts, and maxLargestBuckets the most that largest may ask for.
	maxCountedBuckets = 10_000
	maxLargestBuckets = 1000
	// countTimeout is the usual time for counts, which take the longer the more buckets there are.
	countTimeout = 30 * time.Second
)

// A Usage asks the whole cluster what it holds and serves. In a node it is a *usage.Reporter.
type Usage interface {
	Buckets(ctx context.Context, of index.Range, mayRead usage.Filter, visit func(usage.Bucket) bool) (usage.Coverage, error)
	Top(ctx context.Context, entries int, mayRead usage.Filter) (top *wire.Top, silent []string, err error)
}

func (c *call) mayRead(key object.Key) bool { return c.caller.Authorize(service.ReadHere, key) == nil }

// numberUpTo returns a parameter that counts something, or usual if it is not given.
func (c *call) numberUpTo(name string, most, usual int) (int, error) {
	if !c.query.Has(name) {
		return usual, nil
	}
	n, err := strconv.Atoi(c.query.Get(name))
	if err != nil || n < 1 || n > most {
		return 0, badRequest("the parameter %s is %.40q; it must be a number from 1 to %d", name, c.query.Get(name), most)
	}
	return n, nil
}

func (c *call) countBuckets() error {
	of, rangeErr := c.bucketsToCount()
	pageSize, pageErr := c.numberUpTo("max_results", maxCountedBuckets, maxCountedBuckets)
	keep, largestErr := c.numberUpTo("largest", maxLargestBuckets, 0)
	if err := cmp.Or(rangeErr, pageErr, largestErr); err != nil {
		return err
	}
	if keep > 0 && (c.query.Has("max_results") || c.query.Has("continuation")) {
		return badRequest("the parameter largest gives no pages; leave out max_results and continuation")
	}
	return ask(c, countTimeout, func(ctx context.Context) (api.BucketCounts, error) {
		counts, largest := api.BucketCounts{Buckets: []api.BucketCount{}}, usage.Largest{Limit: keep}
		coverage, err := c.Usage.Buckets(ctx, of, c.mayRead, func(b usage.Bucket) bool {
			switch {
			case keep > 0:
				largest.Add(b)
			case len(counts.Buckets) < pageSize:
				counts.Buckets = append(counts.Buckets, exportBucket(b))
			default:
				// It names a bucket, and so must be one that the caller may read.
				counts.Continuation = base64.RawURLEncoding.EncodeToString(b.Key.Bytes())
				return false
			}
			counts.Total = api.BucketTotal{Buckets: counts.Total.Buckets + 1, Count: counts.Total.Plus(api.Count(b.Count))}
			return true
		})
		for _, b := range largest.Buckets() {
			counts.Buckets = append(counts.Buckets, exportBucket(b))
		}
		counts.Replicas, counts.Partitions = coverage.Replicas, coverage.Partitions
		counts.MissingPartitions, counts.UnsurePartitions = coverage.Missing, coverage.Unsure
		return counts, err
	})
}

// bucketsToCount returns the range that the parameters type, bucket and continuation select.
func (c *call) bucketsToCount() (of index.Range, err error) {
	for _, name := range []string{"type", "bucket"} {
		if c.query.Has(name) && c.query.Get(name) == "" {
			return of, badRequest("the parameter %s is empty; give it a value, or leave it out", name)
		}
	}
	key := service.KeyOf(c.query.Get("type"), c.query.Get("bucket"), "")
	switch {
	case key.Bucket != "":
		of, err = index.Bucket(key), c.caller.Authorize(service.ReadHere, key)
	case c.query.Has("type"):
		of, err = index.Type(key.Type), c.caller.Authorize(service.SeeType, key)
	default:
		of = usage.AllBuckets()
	}
	if err == nil {
		err = c.Service.CheckType(key.Type)
	}
	if err != nil || c.query.Get("continuation") == "" {
		return of, err
	}
	from, undecoded := base64.RawURLEncoding.DecodeString(c.query.Get("continuation"))
	next, malformed := object.SplitKey(from)
	if rest := index.Bucket(next).Within(of); undecoded != nil || malformed != nil || next.Name != "" || rest.Empty() {
		return of, badRequest("the continuation is damaged, or comes from another query")
	}
	return index.Range{From: from, To: of.To}, nil
}

func exportBucket(b usage.Bucket) api.BucketCount {
	names := exportKey(b.Key)
	return api.BucketCount{Type: names.Type, Bucket: names.Bucket, Count: api.Count(b.Count)}
}

func exportKey(key object.Key) api.TopKey {
	return api.TopKey{Type: api.Bytes(cmp.Or(key.Type, auth.DefaultType)), Bucket: api.Bytes(key.Bucket), Key: api.Bytes(key.Name)}
}

func (c *call) top() error {
	entries, err := c.numberUpTo("max_results", usage.MaxTop, usage.UsualTop)
	if err != nil {
		return err
	}
	return ask(c, service.DefaultTimeout, func(ctx context.Context) (api.Top, error) {
		top, silent, err := c.Usage.Top(ctx, entries, c.mayRead)
		if err != nil {
			return api.Top{}, err
		}
		return exportTop(top, silent), nil
	})
}

func exportTop(top *wire.Top, silent []string) api.Top {
	thousandths := func(x float64) float64 { return math.Round(x*1000) / 1000 }
	out := api.Top{
		Seconds: thousandths(top.Covers.Seconds()), Silent: append([]string{}, silent...),
		Busiest: []api.BusyKey{}, Largest: []api.LargeKey{}, Slowest: []api.SlowRequest{},
	}
	for _, k := range top.Busiest {
		rate := float64(k.Reads+k.Writes) / max(out.Seconds, 1)
		out.Busiest = append(out.Busiest, api.BusyKey{TopKey: exportKey(k.Key), Reads: k.Reads, Writes: k.Writes, PerSecond: thousandths(rate)})
	}
	for _, s := range top.Largest {
		out.Largest = append(out.Largest, api.LargeKey{TopKey: exportKey(s.Key), Bytes: s.Bytes})
	}
	for _, s := range top.Slowest {
		out.Slowest = append(out.Slowest, api.SlowRequest{
			TopKey: exportKey(s.Key), Operation: s.Operation, Milliseconds: thousandths(s.Took.Seconds() * 1000),
			At: time.Unix(0, s.Began).UTC(), Node: s.Node, Request: s.Request.String(), Failed: s.Failed,
		})
	}
	return out
}
