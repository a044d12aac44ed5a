package client

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"math"

	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/internal/backend"
)

// pageSize is the most results that one request fetches, and so that an iterator holds at a time.
const pageSize = 1000

// A Page is a query's results up to its Limit.
type Page[T any] struct {
	Items []T
	// Continuation, put in the same query, goes on after the last item. It is opaque text, safe in a URL, and
	// good on any node at any time. It is empty if nothing follows; a full page has one even if it is the last.
	Continuation string
}

// A listing is a query of any kind, ready to be sent.
type listing[T any] struct {
	action  string
	query   backend.Query
	limit   int
	invalid error // why it cannot be sent
	items   func(api.Listing) []T
}

func (l listing[T]) all(ctx context.Context, c *Client) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for page, err := range l.fetch(ctx, c, cmp.Or(l.limit, math.MaxInt)) {
			if err != nil {
				var none T
				yield(none, err)
				return
			}
			for _, item := range page.Items {
				if !yield(item, nil) {
					return
				}
			}
		}
	}
}

func (l listing[T]) page(ctx context.Context, c *Client) (whole Page[T], _ error) {
	for page, err := range l.fetch(ctx, c, cmp.Or(l.limit, pageSize)) {
		if err != nil {
			return Page[T]{}, err
		}
		whole = Page[T]{append(whole.Items, page.Items...), page.Continuation}
	}
	return whole, nil
}

// fetch yields the answer to each request, until there have been so many results, or all.
func (l listing[T]) fetch(ctx context.Context, c *Client, limit int) iter.Seq2[Page[T], error] {
	return func(yield func(Page[T], error) bool) {
		invalid := l.invalid
		if limit < 0 {
			invalid = fmt.Errorf("the Limit is %d; it must be positive, or 0 for the default", limit)
		}
		if invalid != nil {
			yield(Page[T]{}, &Error{action: l.action, cause: invalid})
			return
		}
		for query, left := l.query, limit; left > 0; {
			query.PageSize = min(left, pageSize)
			var answer api.Listing
			err := c.retry(ctx, l.action, false, func(call backend.Call) (failure *backend.Failure) {
				answer, failure = call.List(ctx, query)
				return failure
			})
			page := Page[T]{l.items(answer), answer.Continuation}
			if !yield(page, err) || err != nil || page.Continuation == "" {
				return
			}
			query.Continuation, left = page.Continuation, left-len(page.Items)
		}
	}
}
