package formats

import (
	"cmp"
	"fmt"
	"time"

	"github.com/kvd/kvd/client"
)

// Every fixture from format 2 on also holds what follows, so none of it may change.

const (
	// earlyUpdates is how often each value gets its early change, which is enough for a fold.
	earlyUpdates = 20
	// lateTTL is that of the late update, which is not folded.
	lateTTL = 90 * 365 * 24 * time.Hour
)

var (
	// later holds an old counter, and spelled.
	later   = client.Bucket{Name: "later"}
	spelled = client.Value{
		Data: []byte("exact"), ContentType: "text/plain; charset=UTF-8", Meta: map[string]string{"userid": "7"},
		Exact: &client.Exact{ContentType: "Text/Plain", Charset: "UTF-8", Meta: []client.Pair{{Name: "UserId", Value: "7"}, {Name: "\xff", Value: ""}}},
	}
	// dense is an HLL with too many members to keep their hashes.
	dense, denseMembers = typed("hll").Bucket.Key("dense"), numbered(1000)
)

func typed(kind string) client.Key { return client.Bucket{Type: kind, Name: "b"}.Key("k") }

func numbered(n int) (members []string) {
	for i := range n {
		members = append(members, fmt.Sprint(i))
	}
	return members
}

// A history is what a data type's key was given, and so holds.
type history struct {
	key         client.Key
	early, late client.Change
	want        client.Data
	// removal, with the context from before the late change, leaves rest.
	removal client.Change
	rest    client.Data
}

var histories = []history{
	{key: later.Key("counter"), early: client.CounterChange{By: -2}, late: client.CounterChange{By: 1}, want: client.Data{Type: "counter", Counter: -39}},
	{key: typed("counter"), early: client.CounterChange{By: 1 << 57}, late: client.CounterChange{By: -1}, want: client.Data{Type: "counter", Counter: 20<<57 - 1}},
	{
		key: typed("gset"), early: client.GSetChange{Add: []string{"", "\xff"}}, late: client.GSetChange{Add: []string{"late"}},
		want: client.Data{Type: "gset", Members: []string{"", "late", "\xff"}},
	},
	{key: typed("hll"), early: client.HLLChange{Add: numbered(5)}, late: client.HLLChange{Add: numbered(7)}, want: client.Data{Type: "hll", Estimate: 7}},
	{
		key: typed("set"), early: client.SetChange{Add: []string{"both", "gone", "\xff"}}, late: client.SetChange{Add: []string{"both", "late"}, Remove: []string{"gone"}},
		want:    client.Data{Type: "set", Members: []string{"both", "late", "\xff"}},
		removal: client.SetChange{Remove: []string{"both", "late", "\xff"}}, rest: client.Data{Type: "set", Members: []string{"both", "late"}},
	},
	{
		key: typed("map"),
		early: client.MapChange{
			Counters: map[string]int64{"n": 1}, Flags: map[string]bool{"on": true, "off": true}, Registers: map[string]string{"r": "early"},
			Maps: map[string]client.MapChange{"\xff": {Sets: map[string]client.SetChange{"s": {Add: []string{"early"}}}}},
		},
		late: client.MapChange{
			Counters: map[string]int64{"n": 100}, Flags: map[string]bool{"off": false}, Registers: map[string]string{"r": "late"},
			Maps: map[string]client.MapChange{"\xff": {Sets: map[string]client.SetChange{"s": {Add: []string{"late"}}}}},
		},
		want: client.Data{Type: "map", Map: client.Map{
			Counters: map[string]int64{"n": 120}, Flags: map[string]bool{"on": true, "off": false}, Registers: map[string]string{"r": "late"},
			Maps: map[string]client.Map{"\xff": {Sets: map[string][]string{"s": {"early", "late"}}}},
		}},
		removal: client.MapChange{Remove: []client.Field{{Name: "on", Type: client.TypeFlag}, {Name: "\xff", Type: client.TypeMap}}},
		rest: client.Data{Type: "map", Map: client.Map{
			Counters: map[string]int64{"n": 120}, Flags: map[string]bool{"off": false}, Registers: map[string]string{"r": "late"},
			Maps: map[string]client.Map{"\xff": {Sets: map[string][]string{"s": {"late"}}}},
		}},
	},
}

func laterBuckets() (buckets []client.Bucket) {
	for _, h := range histories {
		buckets = append(buckets, h.key.Bucket)
	}
	return buckets
}

func laterProps() map[client.Bucket]client.Props {
	all := map[client.Bucket]client.Props{later: {"allow_mult": true}}
	for _, b := range laterBuckets() {
		if b != later {
			all[client.Bucket{Type: b.Type}] = client.Props{"datatype": b.Type}
		}
	}
	all[client.Bucket{Type: "hll"}]["hll_precision"] = 8
	return all
}

func exportFile(b client.Bucket) string { return cmp.Or(b.Type, b.Name) + ".jsonl" }
