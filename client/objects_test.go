package client_test

import (
	"bytes"
	"errors"
	"fmt"
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/httpapi/api"
)

func TestImportingTheClientPullsInOnlyTheStandardLibrary(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}", ".").Output()
	must(t, err)
	modules := strings.Fields(string(out))
	if len(modules) == 0 {
		t.Fatal("go list names no module, not even this one")
	}
	for _, module := range modules {
		if module != "github.com/kvd/kvd" {
			t.Errorf("the client depends on %s", module)
		}
	}
}

func TestKeys(t *testing.T) {
	_, c := newCluster(t, 1)
	ctx := t.Context()

	t.Run("any name and all metadata come back as they were stored", func(t *testing.T) {
		want := client.Value{
			Data: []byte("\x00\xff<text>"), ContentType: `text/plain; charset="utf-8"`, Encoding: "gzip",
			Meta: map[string]string{"note": " two\nlines"}, Indexes: map[string][]string{"n_int": {"-1", "10"}, "s_bin": {"a, b", "\xff"}},
			Links: []client.Link{{Bucket: "b/", Key: "k +", Tag: "\xfe"}}, Expires: time.Date(2200, 1, 2, 3, 4, 5, 6, time.UTC),
		}
		for _, name := range []string{"a/b", "..", "a+b c", "%2F?#", "\xff\x00", "é"} {
			key := client.Bucket{Name: name}.Key(name)
			must(t, c.Put(ctx, key, want))
			found, err := c.Get(ctx, key)
			must(t, err)
			if want.Modified = found.Values[0].Modified; want.Modified.IsZero() || !reflect.DeepEqual(found.Values, []client.Value{want}) {
				t.Fatalf("%s holds %+v, want %+v", key, found.Values, want)
			}
			if listed := collect(t, c.Keys(ctx, client.KeyQuery{Bucket: key.Bucket, Prefix: name[:1]})); len(listed) != 1 || listed[0] != key {
				t.Fatalf("listed %v, want %s", listed, key)
			}
		}
	})

	t.Run("add makes siblings, and update and put replace them", func(t *testing.T) {
		key := multi.Key("merged")
		must(t, errors.Join(c.Add(ctx, key, text("a")), c.Add(ctx, key, text("b"))))
		must(t, c.Update(ctx, key, func(siblings []client.Value) (client.Value, error) {
			return text(fmt.Sprintf("%s+%s", siblings[0].Data, siblings[1].Data)), c.Add(ctx, key, text("meanwhile"))
		}))
		wantValues(t, c, key, "meanwhile", "a+b")
		must(t, c.Put(ctx, key, text("one")))
		wantValues(t, c, key, "one")
	})

	t.Run("an update that fails writes nothing", func(t *testing.T) {
		key, no := multi.Key("aborted"), errors.New("no")
		if err := c.Update(ctx, key, func([]client.Value) (client.Value, error) { return text("x"), no }); !errors.Is(err, no) {
			t.Fatal(err)
		}
		wantValues(t, c, key)
	})

	t.Run("a missing key is not found, and a missing type is not", func(t *testing.T) {
		key := multi.Key("deleted")
		must(t, errors.Join(c.Add(ctx, key, text("a")), c.Add(ctx, key, text("b")), c.Delete(ctx, key)))
		_, err := c.Get(ctx, key)
		wantOutcome(t, err, client.ErrNotFound)
		wantOutcome(t, c.Delete(ctx, key), client.ErrNotFound)

		key.Bucket.Type = "typo"
		_, err = c.Get(ctx, key)
		wantOutcome(t, err, nil)
		wantOutcome(t, c.Put(ctx, key, text("x")), client.ErrNotApplied)
		wantOutcome(t, c.Delete(ctx, key), client.ErrNotApplied)
	})

	t.Run("a value's own lifetime beats its bucket's", func(t *testing.T) {
		brief := client.Bucket{Name: "brief"}
		must(t, c.SetProps(ctx, brief, client.Props{"ttl": 3600}))
		for ttl, want := range map[time.Duration]time.Duration{0: time.Hour, 2*time.Hour - time.Millisecond: 2 * time.Hour, client.Forever: 0} {
			must(t, c.Add(ctx, brief.Key("k"), client.Value{TTL: ttl}))
			found, err := c.Get(ctx, brief.Key("k"))
			must(t, err)
			if v := found.Values[0]; max(v.Expires.Sub(v.Modified), 0) != want {
				t.Errorf("with the TTL %s, a value of %s expires at %s", ttl, v.Modified, v.Expires)
			}
		}
	})

	t.Run("a bad operation fails alone", func(t *testing.T) {
		put := func(name string, v client.Value) client.Op {
			return client.Op{Verb: client.OpPut, Key: plain.Key(name), Value: v}
		}
		results := c.Batch(ctx, []client.Op{
			{Key: plain.Key("no verb")}, put("", text("no key")), put("ttl", client.Value{TTL: -1}), put("type", client.Value{ContentType: "text"}),
			put("index", client.Value{Indexes: map[string][]string{"n_int": {"x"}}}), put("link", client.Value{Links: []client.Link{{}}}), put("good", text("x")),
		})
		for _, r := range results[:6] {
			wantOutcome(t, r.Err, client.ErrNotApplied)
		}
		must(t, results[6].Err)
	})

	t.Run("a chosen idempotency key makes a later batch the same request", func(t *testing.T) {
		op := client.Op{Verb: client.OpPut, Key: multi.Key("keyed"), Value: text("old"), IdempotencyKey: "order-7"}
		must(t, errors.Join(c.Batch(ctx, []client.Op{op})[0].Err, c.Put(ctx, op.Key, text("new")), c.Batch(ctx, []client.Op{op})[0].Err))
		wantValues(t, c, op.Key, "new")
	})

	t.Run("a batch larger than one request is split", func(t *testing.T) {
		value, keys := client.Value{Data: bytes.Repeat([]byte{0xff}, 2<<20)}, []client.Key{plain.Key("big1"), plain.Key("big2")}
		for _, r := range c.Batch(ctx, []client.Op{{Verb: client.OpPut, Key: keys[0], Value: value}, {Verb: client.OpPut, Key: keys[1], Value: value}}) {
			must(t, r.Err)
		}
		sizes := map[string]int{}
		for _, o := range collect(t, c.GetMany(ctx, append(keys, plain.Key("none")))) {
			sizes[o.Key.Name] = 0
			for _, v := range o.Values {
				sizes[o.Key.Name] += len(v.Data)
			}
		}
		if want := map[string]int{"big1": 2 << 20, "big2": 2 << 20, "none": 0}; !reflect.DeepEqual(sizes, want) {
			t.Fatalf("got %v, want %v", sizes, want)
		}
	})

	t.Run("properties are set, inherited and reset", func(t *testing.T) {
		b := client.Bucket{Type: multi.Type, Name: "tuned"}
		must(t, c.SetProps(ctx, b, client.Props{"w": "all"}))
		wantOutcome(t, c.SetProps(ctx, b, client.Props{"w": 9}), client.ErrNotApplied)
		props, err := c.Props(ctx, b)
		stored, storedErr := c.StoredProps(ctx)
		must(t, errors.Join(err, storedErr, c.ResetProps(ctx, b)))
		if props["w"] != "all" || props["allow_mult"] != true || !reflect.DeepEqual(stored[b], client.Props{"w": "all"}) {
			t.Fatalf("in force: %v; stored: %v", props, stored)
		}
		if props, err = c.Props(ctx, b); err != nil || props["w"] != "quorum" {
			t.Fatalf("after a reset: %v, %v", props, err)
		}
	})

	t.Run("queries find terms, ranges and names", func(t *testing.T) {
		b := client.Bucket{Name: "indexed"}
		for name, age := range map[string]string{"ada": "36", "bob": "9", "cy": "100"} {
			must(t, c.Add(ctx, b.Key(name), client.Value{Indexes: map[string][]string{"age_int": {age}, "tag_bin": {"x/" + name}}}))
		}
		for q, want := range map[client.IndexQuery]string{
			{Index: "age_int", Low: "9", High: "99"}:                "bob=9 ada=36 ",
			{Index: "tag_bin", Term: "x/cy"}:                        "cy=x/cy ",
			{Index: "tag_bin", Low: "x", High: "y", Regexp: "a.+$"}: "ada=x/ada ",
			{Index: "$key", Low: "b", High: "z"}:                    "bob=bob cy=cy ",
		} {
			got := ""
			q.Bucket = b
			for _, m := range collect(t, c.Query(ctx, q)) {
				got += m.Key.Name + "=" + m.Term + " "
			}
			if got != want {
				t.Errorf("%+v found %q, want %q", q, got, want)
			}
		}
		// An empty term must not match everything.
		var last error
		for _, last = range c.Query(ctx, client.IndexQuery{Bucket: b, Index: "age_int", Term: ""}) {
			continue
		}
		wantOutcome(t, last, nil)
	})
}

func TestABatchIsSplitAtANodesLimitOfItems(t *testing.T) {
	cluster, overHTTP := newCluster(t, 1)
	value := client.Value{Indexes: map[string][]string{"a_bin": slices.Repeat([]string{"t"}, api.MaxBatchItems/4)}}
	var ops []client.Op
	for _, name := range []string{"a", "b", "c", "d"} {
		ops = append(ops, client.Op{Verb: client.OpPut, Key: client.Bucket{Name: "b"}.Key(name), Value: value})
	}
	for _, c := range []*client.Client{overHTTP, cluster.Client(0)} {
		for _, result := range c.Batch(t.Context(), ops) {
			must(t, result.Err)
		}
	}
}
