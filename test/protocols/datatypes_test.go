package protocols

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/kvd/kvd/client"
)

// keyOf creates the type that is named after a datatype, and returns a key in it.
func keyOf(t *testing.T, c *client.Client, kind client.Datatype) client.Key {
	must(t, c.SetProps(t.Context(), client.Bucket{Type: string(kind)}, client.Props{"datatype": kind}))
	return client.Bucket{Type: string(kind), Name: "b"}.Key("k")
}

func wantData(t *testing.T, c *client.Client, want client.Data) client.Data {
	t.Helper()
	got, err := c.Fetch(t.Context(), want.Key)
	want.Context = got.Context
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v\nwant %+v", got, err, want)
	}
	return got
}

func TestBothClientsKeepEveryDatatype(t *testing.T) {
	t.Parallel()
	eachClient(t, func(t *testing.T, c *client.Client) {
		ctx, members := t.Context(), []string{"", "a", "\xff"}
		for _, step := range []struct {
			change client.Change
			want   client.Data
		}{
			{client.CounterChange{By: 1<<62 + 1}, client.Data{Type: client.TypeCounter, Counter: 1<<62 + 1}},
			{client.SetChange{Add: members}, client.Data{Type: client.TypeSet, Members: members}},
			{client.SetChange{Remove: members}, client.Data{Type: client.TypeSet}},
			{client.GSetChange{Add: members}, client.Data{Type: client.TypeGSet, Members: members}},
			{client.HLLChange{Add: members}, client.Data{Type: client.TypeHLL, Estimate: 3}},
			{client.MapChange{
				Counters: map[string]int64{"\xff": 0}, Sets: map[string]client.SetChange{"x": {Add: members}}, Registers: map[string]string{"x": "\x00"},
				Maps: map[string]client.MapChange{"in": {Flags: map[string]bool{"on": true, "off": false}}},
			}, client.Data{Type: client.TypeMap, Map: client.Map{
				Counters: map[string]int64{"\xff": 0}, Sets: map[string][]string{"x": members}, Registers: map[string]string{"x": "\x00"},
				Maps: map[string]client.Map{"in": {Flags: map[string]bool{"on": true, "off": false}}},
			}}},
			{
				client.MapChange{Remove: []client.Field{{Name: "x", Type: client.TypeSet}, {Name: "in", Type: client.TypeMap}}},
				client.Data{Type: client.TypeMap, Map: client.Map{Counters: map[string]int64{"\xff": 0}, Registers: map[string]string{"x": "\x00"}}},
			},
		} {
			step.want.Key = keyOf(t, c, step.want.Type)
			must(t, c.Apply(ctx, step.want.Key, step.change))
			wantData(t, c, step.want)
		}
	})
}

func TestBothClientsRemoveOnlyWhatTheySaw(t *testing.T) {
	t.Parallel()
	eachClient(t, func(t *testing.T, c *client.Client) {
		ctx, key := t.Context(), keyOf(t, c, client.TypeSet)
		must(t, c.Apply(ctx, key, client.SetChange{Add: []string{"a", "b"}}))
		read := wantData(t, c, client.Data{Key: key, Type: client.TypeSet, Members: []string{"a", "b"}})
		must(t, c.Apply(ctx, key, client.SetChange{Add: []string{"a"}}))
		must(t, c.ApplyTo(ctx, read, client.SetChange{Remove: []string{"a", "b", "c"}}))
		wantFailure(t, c.Apply(ctx, key, client.SetChange{Add: []string{"d"}, Remove: []string{"c"}}), 412, client.ErrNotApplied, `no member "c"`)
		wantData(t, c, client.Data{Key: key, Type: client.TypeSet, Members: []string{"a"}})
	})
}

func TestBothClientsBatchUpdatesThatSucceedOrFailAlone(t *testing.T) {
	t.Parallel()
	eachClient(t, func(t *testing.T, c *client.Client) {
		key, one := keyOf(t, c, client.TypeCounter), client.CounterChange{By: 1}
		keyed := client.Op{Verb: client.OpApply, Key: key, Change: one, IdempotencyKey: "once", TTL: time.Hour}
		deep := client.MapChange{}
		for range 100 {
			deep = client.MapChange{Maps: map[string]client.MapChange{"in": deep}}
		}
		results := c.Batch(t.Context(), []client.Op{
			{Verb: client.OpFetch, Key: key},
			{Verb: client.OpApply, Key: key, Change: client.SetChange{Add: []string{"a"}}},
			{Verb: client.OpApply, Key: client.Bucket{Type: multi, Name: "b"}.Key("k"), Change: one},
			{Verb: client.OpApply, Key: key},
			{Verb: client.OpApply, Key: key.Bucket.Key("deep"), Change: deep},
			keyed, keyed, {Verb: client.OpFetch, Key: key},
		})
		wantFailure(t, results[0].Err, 404, client.ErrNotFound, "not found")
		wantFailure(t, results[1].Err, 400, client.ErrNotApplied, "datatype is counter")
		wantFailure(t, results[2].Err, 400, client.ErrNotApplied, "has no datatype")
		for i, phrase := range map[int]string{3: "needs a Change", 4: "too deep"} {
			if !strings.Contains(fmt.Sprint(results[i].Err), phrase) {
				t.Errorf("operation %d gives %v", i, results[i].Err)
			}
		}
		if data := results[7].Data; data.Counter != 1 || time.Until(data.Expires).Round(time.Hour) != time.Hour {
			t.Errorf("the counter is %+v", data)
		}
	})
}
