package protocols

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/test/kvdtest"
)

func collect[T any](items iter.Seq2[T, error]) (all []T, err error) {
	for item, err := range items {
		if err != nil {
			return all, err
		}
		all = append(all, item)
	}
	return all, nil
}

// eachClient runs a test of the calls that are not on single keys, each time on a new node.
func eachClient(t *testing.T, test func(*testing.T, *client.Client)) {
	t.Run("http", func(t *testing.T) { test(t, connect(t, newCluster(t, 1).URL(0))) })
	t.Run("embedded", func(t *testing.T) { test(t, newCluster(t, 1).Client(0)) })
}

func wantAll[T any](t *testing.T, items iter.Seq2[T, error], want ...T) {
	t.Helper()
	got, err := collect(items)
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %d items, %.300v, and %v; want %d, %.300v", len(got), fmt.Sprint(got), err, len(want), fmt.Sprint(want))
	}
}

func wantFailure(t *testing.T, err error, status int, outcome error, phrase string) {
	t.Helper()
	if a := answerOf(err); a.status != status || !errors.Is(a.outcome, outcome) || !strings.Contains(a.cause, phrase) {
		t.Errorf("got %d (%v) %q, want %d (%v) %q", a.status, a.outcome, a.cause, status, outcome, phrase)
	}
}

func TestBothClientsBatchListAndQueryAlike(t *testing.T) {
	t.Parallel()
	eachClient(t, func(t *testing.T, c *client.Client) {
		ctx, b := t.Context(), client.Bucket{Type: multi, Name: "b\xff"}
		var ops []client.Op
		var keys []client.Key
		var matches []client.Match
		for i := range 1010 { // more than one batch, and than one page
			key, term := b.Key(fmt.Sprintf("k%04d", i)), fmt.Sprint(i)
			value := client.Value{Data: []byte(key.Name), Indexes: map[string][]string{"n_int": {term}, "t_bin": {"t" + term}}}
			ops, keys, matches = append(ops, client.Op{Verb: client.OpPut, Key: key, Value: value}), append(keys, key), append(matches, client.Match{Key: key, Term: term})
		}
		for _, result := range c.Batch(ctx, ops) {
			must(t, result.Err)
		}
		found, err := collect(c.GetMany(ctx, keys))
		if err != nil || len(found) != len(keys) || slices.ContainsFunc(found, func(o client.Object) bool { return string(o.Values[0].Data) != o.Key.Name }) {
			t.Errorf("GetMany gave %d objects, perhaps with wrong values, and %v", len(found), err)
		}

		wantAll(t, c.Buckets(ctx, multi), b)
		wantAll(t, c.Buckets(ctx, "default"))
		wantAll(t, c.Keys(ctx, client.KeyQuery{Bucket: b}), keys...)
		wantAll(t, c.Keys(ctx, client.KeyQuery{Bucket: b, Prefix: "k100"}), keys[1000:]...)
		wantAll(t, c.Query(ctx, client.IndexQuery{Bucket: b, Index: "N_int", Low: "2", High: "2000"}), matches[2:]...)
		wantAll(t, c.Query(ctx, client.IndexQuery{Bucket: b, Index: "n_int", Term: "07"}), matches[7])
		wantAll(t, c.Query(ctx, client.IndexQuery{Bucket: b, Index: "t_bin", Low: "t", High: "u", Regexp: "^t7$"}), client.Match{Key: keys[7], Term: "t7"})
		wantAll(t, c.Query(ctx, client.IndexQuery{Bucket: b, Index: "$key", Term: "k0007"}), client.Match{Key: keys[7], Term: "k0007"})

		_, err = collect(c.Query(ctx, client.IndexQuery{Bucket: b, Index: "n_int", Term: "x"}))
		wantFailure(t, err, 400, nil, "decimal integers")
		_, err = collect(c.Query(ctx, client.IndexQuery{Bucket: b, Index: "t_bin", Term: "x", Regexp: "("}))
		wantFailure(t, err, 400, nil, "RE2")
		_, err = collect(c.Buckets(ctx, "missing"))
		wantFailure(t, err, 404, nil, "no bucket type")
	})
}

func TestBothClientsHandlePropertiesAlike(t *testing.T) {
	t.Parallel()
	eachClient(t, func(t *testing.T, c *client.Client) {
		ctx, b := t.Context(), client.Bucket{Type: brief, Name: "b"}
		must(t, c.SetProps(ctx, b, client.Props{"w": client.All, "r": 1}))
		props, err := c.Props(ctx, b)
		must(t, err)
		for name, want := range (client.Props{"w": "all", "r": 1.0, "ttl": 60.0, "allow_mult": true, "name": "b"}) {
			if props[name] != want {
				t.Errorf("%s is %v, want %v", name, props[name], want)
			}
		}
		stored, err := c.StoredProps(ctx)
		if want := (client.Props{"w": "all", "r": 1.0}); err != nil || len(stored) != 3 || !reflect.DeepEqual(stored[b], want) {
			t.Errorf("stored are %v, %v; want two types, and %v", stored, err, want)
		}
		must(t, c.SetProps(ctx, b, props)) // what was read can be put back
		must(t, c.ResetProps(ctx, b))
		if stored, err := c.StoredProps(ctx); err != nil || stored[b] != nil {
			t.Errorf("after a reset, stored are %v, %v", stored, err)
		}

		wantFailure(t, c.SetProps(ctx, b, client.Props{"colour": "red"}), 400, client.ErrNotApplied, "no property")
		wantFailure(t, c.SetProps(ctx, b, client.Props{"w": nil}), 400, client.ErrNotApplied, "w cannot be")
		wantFailure(t, c.SetProps(ctx, client.Bucket{}, client.Props{"w": 1}), 400, client.ErrNotApplied, "default type")
		_, err = c.Props(ctx, client.Bucket{Type: "missing"})
		wantFailure(t, err, 404, nil, "no bucket type")
	})
}

func TestNoClientSharesMemoryWithTheNode(t *testing.T) {
	t.Parallel()
	eachClient(t, func(t *testing.T, c *client.Client) {
		ctx, key := t.Context(), client.Bucket{Type: multi, Name: "b"}.Key("k")
		fresh := func() client.Value {
			return client.Value{
				Data: []byte("value"), ContentType: "text/plain", Meta: map[string]string{"m": "meta"},
				Indexes: map[string][]string{"i_bin": {"term"}}, Links: []client.Link{{Bucket: "b", Key: "k", Tag: "tag"}},
			}
		}
		scribble := func(v client.Value) {
			v.Data[0], v.Meta["m"], v.Indexes["i_bin"][0], v.Links[0].Tag = '!', "!", "!", "!"
		}
		written := fresh()
		must(t, c.Put(ctx, key, written))
		scribble(written)
		for range 3 { // the later reads come from the cache
			found, err := c.Get(ctx, key)
			must(t, err)
			want := fresh()
			want.Modified = found.Values[0].Modified
			if !reflect.DeepEqual(found.Values, []client.Value{want}) {
				t.Fatalf("the key holds %+v, want %+v", found.Values, want)
			}
			scribble(found.Values[0])
		}
	})
}

func TestTheEmbeddedClientFollowsItsNode(t *testing.T) {
	t.Parallel()
	cluster := kvdtest.New(t, 1)
	c, key := cluster.Client(0), client.Bucket{Name: "b"}.Key("k")
	must(t, c.Put(t.Context(), key, text("one")))

	cluster.Freeze(0)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := c.Add(ctx, key, text("frozen")); !errors.Is(err, context.DeadlineExceeded) || !errors.Is(err, client.ErrNotApplied) {
		t.Errorf("a write to a frozen node: %v", err)
	}

	cluster.Crash(0)
	ctx, cancel = context.WithTimeout(t.Context(), 20*time.Second) // less than retries would take
	defer cancel()
	wantFailure(t, c.Add(ctx, key, text("stopped")), 503, client.ErrNotApplied, "not ready")
	_, err := collect(c.Buckets(ctx, ""))
	wantFailure(t, err, 503, nil, "not ready")
	must(t, ctx.Err())

	cluster.Restart(0)
	must(t, c.Update(t.Context(), key, func(old []client.Value) (client.Value, error) { return text(string(old[0].Data) + " two"), nil }))
	if found, err := c.Get(t.Context(), key); err != nil || string(found.Values[0].Data) != "one two" {
		t.Errorf("after a restart: %v, %v", found.Values, err)
	}
}
