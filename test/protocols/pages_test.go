package protocols

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"testing"

	"github.com/kvd/kvd/client"
)

// wantPages follows the continuations to the end, and checks each page's size and all the items.
func wantPages[T any](t *testing.T, page func(continuation string) (client.Page[T], error), sizes []int, want ...T) {
	t.Helper()
	var got []T
	var gotSizes []int
	for next := ""; (next != "" || gotSizes == nil) && len(gotSizes) <= len(sizes); {
		p, err := page(next)
		must(t, err)
		got, gotSizes, next = append(got, p.Items...), append(gotSizes, len(p.Items)), p.Continuation
	}
	if !slices.Equal(gotSizes, sizes) || !reflect.DeepEqual(got, want) {
		t.Errorf("got pages of %v with %.300v; want %v with %.300v", gotSizes, fmt.Sprint(got), sizes, fmt.Sprint(want))
	}
}

func reversed[T any](items []T) []T {
	items = slices.Clone(items)
	slices.Reverse(items)
	return items
}

func TestBothClientsLimitResumeAndReverseAlike(t *testing.T) {
	t.Parallel()
	eachClient(t, func(t *testing.T, c *client.Client) {
		ctx, b, longer := t.Context(), client.Bucket{Type: multi, Name: "b"}, client.Bucket{Type: multi, Name: "aa"}
		must(t, c.Add(ctx, longer.Key("k"), text("v")))
		keys := []client.Key{b.Key("a"), b.Key("b +"), b.Key("c")}
		var matches []client.Match
		for n, key := range keys {
			var terms []string
			for i := range 400 { // in all, more than one request fetches
				terms = append(terms, fmt.Sprint(400*n+i-600))
				matches = append(matches, client.Match{Key: key, Term: terms[i]})
			}
			must(t, c.Add(ctx, key, client.Value{Indexes: map[string][]string{"n_int": terms}}))
		}

		wantAll(t, c.QueryBuckets(ctx, client.BucketQuery{Type: multi, Descending: true, Limit: 1}), longer)
		wantAll(t, c.Keys(ctx, client.KeyQuery{Bucket: b, Descending: true, Limit: 2}), keys[2], keys[1])
		wantAll(t, c.Query(ctx, client.IndexQuery{Bucket: b, Index: "n_int", AllTerms: true, Descending: true, Limit: 1100}), reversed(matches)[:1100]...)
		wantAll(t, c.Query(ctx, client.IndexQuery{Bucket: b, Index: "n_int", Low: "598"}), matches[1198:]...)
		wantAll(t, c.Query(ctx, client.IndexQuery{Bucket: b, Index: "n_int", High: "-599"}), matches[:2]...)
		wantAll(t, c.Query(ctx, client.IndexQuery{Bucket: b, Index: "$key", Low: "b +", Limit: 1}), client.Match{Key: keys[1], Term: "b +"})

		wantPages(t, func(next string) (client.Page[client.Bucket], error) {
			return c.BucketsPage(ctx, client.BucketQuery{Type: multi, Descending: true, Limit: 1, Continuation: next})
		}, []int{1, 1, 0}, longer, b)
		wantPages(t, func(next string) (client.Page[client.Key], error) {
			return c.KeysPage(ctx, client.KeyQuery{Bucket: b, Limit: 2, Continuation: next})
		}, []int{2, 1}, keys...)
		for limit, sizes := range map[int][]int{0: {1000, 200}, 1100: {1100, 100}} {
			wantPages(t, func(next string) (client.Page[client.Match], error) {
				return c.QueryPage(ctx, client.IndexQuery{Bucket: b, Index: "n_int", AllTerms: true, Descending: true, Limit: limit, Continuation: next})
			}, sizes, reversed(matches)...)
		}

		first, err := c.KeysPage(ctx, client.KeyQuery{Bucket: b, Limit: 1})
		must(t, err)
		wantAll(t, c.Keys(ctx, client.KeyQuery{Bucket: b, Continuation: first.Continuation}), keys[1:]...)
		_, err = c.KeysPage(ctx, client.KeyQuery{Bucket: b, Descending: true, Continuation: first.Continuation})
		wantFailure(t, err, 400, nil, "order=asc")
		_, err = collect(c.Keys(ctx, client.KeyQuery{Bucket: b, Limit: -1}))
		wantFailure(t, err, -1, nil, "Limit is -1")
		for _, q := range []client.IndexQuery{{}, {Term: "1", Low: "1"}, {High: "1", AllTerms: true}} {
			q.Bucket, q.Index = b, "n_int"
			_, err = c.QueryPage(ctx, q)
			wantFailure(t, err, -1, nil, "just one of")
		}
	})
}

func TestBothClientsReadPartsOfValuesAlike(t *testing.T) {
	t.Parallel()
	eachClient(t, func(t *testing.T, c *client.Client) {
		ctx, key := t.Context(), client.Bucket{Type: multi, Name: "b"}.Key("k")
		must(t, c.Add(ctx, key, client.Value{Data: []byte("0123456789"), Meta: map[string]string{"m": "meta"}}))
		must(t, c.Add(ctx, key, text("a\xffc")))
		whole, err := c.Get(ctx, key)
		must(t, err)
		for part, data := range map[client.Range][2]string{
			{}:                                        {"", ""},
			{Offset: 1, Length: 4}:                    {"1234", "\xffc"},
			{Offset: 8, Length: client.ToEnd}:         {"89", ""},
			{Offset: -4, Length: 2}:                   {"67", "a\xff"},
			{Offset: -1 << 63, Length: client.ToEnd}:  {"0123456789", "a\xffc"},
			{Offset: 1<<63 - 1, Length: client.ToEnd}: {"", ""},
		} {
			want := whole
			want.Values = slices.Clone(whole.Values)
			for i := range want.Values {
				want.Values[i].Size, want.Values[i].Data = int64(len(whole.Values[i].Data)), []byte(data[i])
			}
			got, err := c.GetRange(ctx, key, part)
			if want.Context = got.Context; err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("%+v gave %+v, %v; want %+v", part, got, err, want)
			}
		}

		head, err := c.Head(ctx, key)
		must(t, err)
		wantFailure(t, c.Replace(ctx, head, head.Values[0]), -1, client.ErrNotApplied, "0 of its 10 bytes")
		must(t, c.Replace(ctx, head, text("new")))
		if head, err := c.Head(ctx, key); err != nil || len(head.Values) != 1 || head.Values[0].Size != 3 {
			t.Errorf("after a write with the context of a Head: %+v, %v", head, err)
		}
		if _, err := c.Head(ctx, key.Bucket.Key("absent")); !errors.Is(err, client.ErrNotFound) {
			t.Errorf("the Head of an absent key: %v", err)
		}
		_, err = c.GetRange(ctx, key, client.Range{Length: -1})
		wantFailure(t, err, -1, nil, "Length is -1")
		wantFailure(t, c.Batch(ctx, []client.Op{{Verb: client.OpDelete, Key: key, Range: &client.Range{}}})[0].Err, -1, client.ErrNotApplied, "only OpGet")
	})
}
