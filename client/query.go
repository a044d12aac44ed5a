package client

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"strconv"

	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/internal/backend"
)

// A BucketQuery selects the buckets of a type that hold a value.
type BucketQuery struct {
	// Type is "" for the default type.
	Type string

	// Descending, Limit and Continuation are as in a KeyQuery.
	Descending   bool
	Limit        int
	Continuation string
}

// A KeyQuery selects keys by name.
type KeyQuery struct {
	Bucket Bucket
	// Prefix keeps only the keys that start with it.
	Prefix string

	// Descending reverses the order, at no extra cost.
	Descending bool
	// Limit is the most results to return. Zero means all of them from an iterator, and 1,000 in a Page.
	Limit int
	// Continuation, from a Page of the same query in the same order, goes on after that page.
	Continuation string
}

// An IndexQuery selects keys by their terms in an index. It needs a Term, or a range, or AllTerms.
type IndexQuery struct {
	Bucket Bucket
	// Index ends in _bin or _int, or is "$key" for the keys' names.
	Index string
	// Term asks for one term. Without it, Low and High bound a range and are included
	// in it. Leave either empty for a range that is open at that end.
	Term, Low, High string
	// AllTerms asks for the range that is open at both ends. It must be
	// said, so that a Term which happens to be empty does not match everything.
	AllTerms bool
	// Regexp keeps only the terms in which this expression finds a match. It is not for _int.
	Regexp string

	// Descending, Limit and Continuation are as in a KeyQuery.
	Descending   bool
	Limit        int
	Continuation string
}

// A Match is a key, and the term for which a query found it.
type Match struct {
	Key  Key
	Term string
}

// Buckets yields the buckets of a type that hold a value, shorter names first. The default type is "".
//
// Like Keys and Query, it fetches a page at a time from any node that works, so
// it survives the loss of one without skipping or repeating anything. An error
// is the last thing that it yields, and means that the results are incomplete.
func (c *Client) Buckets(ctx context.Context, bucketType string) iter.Seq2[Bucket, error] {
	return c.QueryBuckets(ctx, BucketQuery{Type: bucketType})
}

// QueryBuckets is Buckets with an order, a limit or a continuation.
func (c *Client) QueryBuckets(ctx context.Context, q BucketQuery) iter.Seq2[Bucket, error] {
	return q.listing().all(ctx, c)
}

// BucketsPage returns one page of what QueryBuckets yields.
func (c *Client) BucketsPage(ctx context.Context, q BucketQuery) (Page[Bucket], error) {
	return q.listing().page(ctx, c)
}

// Keys yields a bucket's keys in byte order. See Buckets for how it fails.
func (c *Client) Keys(ctx context.Context, q KeyQuery) iter.Seq2[Key, error] {
	return q.listing().all(ctx, c)
}

// KeysPage returns one page of what Keys yields.
func (c *Client) KeysPage(ctx context.Context, q KeyQuery) (Page[Key], error) {
	return q.listing().page(ctx, c)
}

// Query yields matches by term and then key: a key comes once for each of its
// terms that matches. See Buckets for how it fails.
func (c *Client) Query(ctx context.Context, q IndexQuery) iter.Seq2[Match, error] {
	return q.listing().all(ctx, c)
}

// QueryPage returns one page of what Query yields.
func (c *Client) QueryPage(ctx context.Context, q IndexQuery) (Page[Match], error) {
	return q.listing().page(ctx, c)
}

func (q BucketQuery) listing() listing[Bucket] {
	return listing[Bucket]{
		action: "list the buckets", limit: q.Limit,
		query: backend.Query{Scope: backend.Scope{Type: q.Type}, Descending: q.Descending, Continuation: q.Continuation},
		items: func(page api.Listing) (buckets []Bucket) {
			for _, name := range page.Buckets {
				buckets = append(buckets, Bucket{Type: q.Type, Name: string(name)})
			}
			return buckets
		},
	}
}

func (q KeyQuery) listing() listing[Key] {
	l := listing[Key]{
		action: "list the keys of " + q.Bucket.String(), limit: q.Limit,
		query: backend.Query{Scope: q.Bucket.scope(), Prefix: q.Prefix, Descending: q.Descending, Continuation: q.Continuation},
		items: func(page api.Listing) (keys []Key) {
			for _, name := range page.Keys {
				keys = append(keys, q.Bucket.Key(string(name)))
			}
			return keys
		},
	}
	if q.Bucket.Name == "" {
		l.invalid = errNoBucket
	}
	return l
}

func (q IndexQuery) listing() listing[Match] {
	return listing[Match]{
		action: "query " + strconv.Quote(q.Index) + " of " + q.Bucket.String(), limit: q.Limit, invalid: q.check(),
		query: backend.Query{
			Scope: q.Bucket.scope(), Index: q.Index, Low: cmp.Or(q.Term, q.Low), High: cmp.Or(q.Term, q.High), Regexp: q.Regexp,
			Descending: q.Descending, Continuation: q.Continuation,
		},
		items: func(page api.Listing) (matches []Match) {
			for _, m := range page.Results {
				matches = append(matches, Match{Key: q.Bucket.Key(string(m.Key)), Term: string(m.Term)})
			}
			for _, name := range page.Keys { // in $key, a key is its own term
				matches = append(matches, Match{Key: q.Bucket.Key(string(name)), Term: string(name)})
			}
			return matches
		},
	}
}

func (q IndexQuery) check() error {
	ways := 0
	for _, taken := range []bool{q.Term != "", q.Low != "" || q.High != "", q.AllTerms} {
		if taken {
			ways++
		}
	}
	switch {
	case q.Bucket.Name == "":
		return errNoBucket
	case q.Index == "" || ways != 1:
		return errors.New("a query needs an Index, and just one of: a Term; Low, High or both; AllTerms")
	}
	return nil
}
