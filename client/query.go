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

// pageSize is how many results an iterator fetches, and holds, at a time.
const pageSize = 1000

// A KeyQuery selects keys by name.
type KeyQuery struct {
	Bucket Bucket
	// Prefix keeps only the keys that start with it.
	Prefix string
}

// An IndexQuery selects keys by their terms in an index.
type IndexQuery struct {
	Bucket Bucket
	// Index ends in _bin or _int, or is "$key" for the keys' names.
	Index string
	// Term asks for one term. Without it, Low and High bound a range and are included in it.
	Term, Low, High string
	// Regexp keeps only the terms in which this expression finds a match. It is not for _int.
	Regexp string
}

// A Match is a key, and the term for which a query found it.
type Match struct {
	Key  Key
	Term string
}

// Buckets yields the buckets of a type that hold a value. The default type is "".
//
// Like Keys and Query, it fetches a page at a time from any node that works, so
// it survives the loss of one without skipping or repeating anything. An error
// is the last thing that it yields, and means that the results are incomplete.
func (c *Client) Buckets(ctx context.Context, bucketType string) iter.Seq2[Bucket, error] {
	l := listing{action: "list the buckets", query: backend.Query{Scope: backend.Scope{Type: bucketType}}}
	return list(ctx, c, l, func(page api.Listing) (buckets []Bucket) {
		for _, name := range page.Buckets {
			buckets = append(buckets, Bucket{Type: bucketType, Name: string(name)})
		}
		return buckets
	})
}

// Keys yields a bucket's keys in byte order. See Buckets for how it fails.
func (c *Client) Keys(ctx context.Context, q KeyQuery) iter.Seq2[Key, error] {
	l := listing{action: "list the keys of " + q.Bucket.String(), query: backend.Query{Scope: q.Bucket.scope(), Prefix: q.Prefix}}
	if q.Bucket.Name == "" {
		l.invalid = errNoBucket
	}
	return list(ctx, c, l, func(page api.Listing) (keys []Key) {
		for _, name := range page.Keys {
			keys = append(keys, q.Bucket.Key(string(name)))
		}
		return keys
	})
}

// Query yields matches by term and then key: a key comes once for each of its
// terms that matches. See Buckets for how it fails.
func (c *Client) Query(ctx context.Context, q IndexQuery) iter.Seq2[Match, error] {
	l := listing{action: "query " + strconv.Quote(q.Index) + " of " + q.Bucket.String(), query: backend.Query{
		Scope: q.Bucket.scope(), Index: q.Index, Low: cmp.Or(q.Term, q.Low), High: cmp.Or(q.Term, q.High), Regexp: q.Regexp,
	}}
	exact, ranged := q.Term != "" && q.Low == "" && q.High == "", q.Term == "" && q.Low != "" && q.High != ""
	switch {
	case q.Bucket.Name == "":
		l.invalid = errNoBucket
	case q.Index == "" || !exact && !ranged:
		l.invalid = errors.New("a query needs an Index, and either a Term or both Low and High")
	}
	return list(ctx, c, l, func(page api.Listing) (matches []Match) {
		for _, m := range page.Results {
			matches = append(matches, Match{Key: q.Bucket.Key(string(m.Key)), Term: string(m.Term)})
		}
		for _, name := range page.Keys { // in $key, a key is its own term
			matches = append(matches, Match{Key: q.Bucket.Key(string(name)), Term: string(name)})
		}
		return matches
	})
}

type listing struct {
	action  string
	query   backend.Query
	invalid error // why it cannot be sent
}

func list[T any](ctx context.Context, c *Client, l listing, items func(api.Listing) []T) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var none T
		if l.invalid != nil {
			yield(none, &Error{action: l.action, cause: l.invalid})
			return
		}
		query := l.query
		query.PageSize = pageSize
		for {
			var page api.Listing
			err := c.retry(ctx, l.action, false, func(call backend.Call) (failure *backend.Failure) {
				page, failure = call.List(ctx, query)
				return failure
			})
			if err != nil {
				yield(none, err)
				return
			}
			for _, item := range items(page) {
				if !yield(item, nil) {
					return
				}
			}
			if page.Continuation == "" {
				return
			}
			query.Continuation = page.Continuation
		}
	}
}
