package remote

import (
	"context"
	"net/http"
	"net/url"
	"strconv"

	"github.com/kvd/kvd/httpapi/api"
)

// Buckets returns the counts of one bucket, of a type's buckets if bucket is empty, or of all if both are. It fetches every page.
func (n *Node) Buckets(ctx context.Context, bucketType, bucket string) (all api.BucketCounts, err error) {
	query := url.Values{}
	for name, value := range map[string]string{"type": bucketType, "bucket": bucket} {
		if value != "" {
			query.Set(name, value)
		}
	}
	for {
		page, err := call[api.BucketCounts](ctx, n, changeTimeout, http.MethodGet, "/admin/buckets?"+query.Encode(), nil)
		if err == nil && page.Partitions == 0 {
			err = n.notKvd("its counts are of no partition")
		}
		if err != nil {
			return api.BucketCounts{}, err
		}
		all = api.BucketCounts{
			Buckets:  append(all.Buckets, page.Buckets...),
			Total:    api.BucketTotal{Buckets: all.Total.Buckets + page.Total.Buckets, Count: all.Total.Plus(page.Total.Count)},
			Replicas: page.Replicas, Partitions: page.Partitions,
			MissingPartitions: max(all.MissingPartitions, page.MissingPartitions), UnsurePartitions: max(all.UnsurePartitions, page.UnsurePartitions),
		}
		if page.Continuation == "" {
			return all, nil
		}
		query.Set("continuation", page.Continuation)
	}
}

// Top returns so many of the cluster's busiest keys, largest keys and slowest requests.
func (n *Node) Top(ctx context.Context, entries int) (api.Top, error) {
	top, err := call[api.Top](ctx, n, readTimeout, http.MethodGet, "/admin/top?max_results="+strconv.Itoa(entries), nil)
	if err == nil && top.Busiest == nil {
		err = n.notKvd("its answer lists no keys")
	}
	return top, err
}
