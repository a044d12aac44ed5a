package backup

import (
	"bytes"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/internal/cli/exact"
	"github.com/kvd/kvd/pbapi/riakpb"
)

var oldCounters = client.Bucket{Name: "old"}

// fillTyped gives a cluster a value of each data type, and an old counter with a plain sibling. It returns their buckets.
func (s site) fillTyped() []client.Bucket {
	ctx, members := s.t.Context(), []string{"a", "\xff"}
	must(s.t, s.SetProps(ctx, oldCounters, client.Props{"allow_mult": true}))
	s.add(oldCounters.Key("k"), text("beside the counter"))
	must(s.t, s.Increment(ctx, oldCounters.Key("k"), -3))
	buckets := []client.Bucket{oldCounters}
	for kind, change := range map[string]client.Change{
		"counter": client.CounterChange{By: 1 << 61}, "set": client.SetChange{Add: members}, "gset": client.GSetChange{Add: members}, "hll": client.HLLChange{Add: members},
		"map": client.MapChange{Counters: map[string]int64{"n": 2}, Maps: map[string]client.MapChange{"in": {Registers: map[string]string{"r": "x"}}}},
	} {
		b, props := client.Bucket{Type: kind, Name: "b"}, client.Props{"datatype": kind}
		if kind == "hll" {
			props["hll_precision"] = 16
		}
		must(s.t, s.SetProps(ctx, client.Bucket{Type: kind}, props), s.Apply(ctx, b.Key("k"), change))
		must(s.t, s.Batch(ctx, []client.Op{{Verb: client.OpApply, Key: b.Key("k"), Change: change, TTL: time.Hour}})[0].Err)
		buckets = append(buckets, b)
	}
	return buckets
}

func (s site) fetch(key client.Key) client.Data {
	s.t.Helper()
	data, err := s.Fetch(s.t.Context(), key)
	must(s.t, err)
	data.Context = ""
	return data
}

func TestEveryWayToCopyCarriesDatatypes(t *testing.T) {
	source := newSite(t, 1, 3)
	buckets := source.fillTyped()
	copyFrom := func(url string) func(site, client.Bucket) Counts {
		return func(target site, b client.Bucket) Counts {
			counts, _, err := target.copyFrom(url, time.Minute, b.Type)
			must(target.t, err)
			return counts
		}
	}
	for name, carry := range map[string]func(site, client.Bucket) Counts{
		"backup": func(target site, _ client.Bucket) Counts {
			counts, _ := target.restore(source.backup())
			return counts
		},
		"export": func(target site, b client.Bucket) Counts {
			ctx := target.t.Context()
			stored, err := source.StoredProps(ctx)
			scope := client.Bucket{Type: b.Type}
			if b.Type == "" {
				scope = b
			}
			var file bytes.Buffer
			out, _ := source.job()
			in, _ := target.job()
			must(target.t, err, target.SetProps(ctx, scope, stored[scope]), out.Export(ctx, b, &file), in.Import(ctx, b, bytes.NewReader(file.Bytes()), testLimits))
			return in.Counts()
		},
		"http": copyFrom(source.url),
		"pb":   copyFrom(source.pbURL),
	} {
		t.Run(name, func(t *testing.T) {
			target := newSite(t, 1, 3)
			for _, b := range buckets {
				key := b.Key("k")
				carry(target, b)
				wantEqual(t, target.fetch(key), source.fetch(key))
				wantEqual(t, carry(target, b).Written, 0)
			}
			target.wantProps(client.Bucket{Type: "hll", Name: "b"}, client.Props{"hll_precision": 16})

			// A copy replaces the value, and is not added to it.
			must(t, target.Increment(t.Context(), oldCounters.Key("k"), 10))
			wantEqual(t, carry(target, oldCounters).Written, 1)
			wantEqual(t, target.fetch(oldCounters.Key("k")).Counter, -3)
			wantEqual(t, exact.Same(target.holds(oldCounters)[oldCounters.Key("k")], source.holds(oldCounters)[oldCounters.Key("k")]), true)
		})
	}

	job, notes := source.job()
	err := job.Import(t.Context(), client.Bucket{Type: "counter", Name: "b"}, strings.NewReader(`{"key":"k","value":"5"}`), testLimits)
	wantError(t, errors.Join(err, errors.New(notes.String())), "not one as kvd exports it")
}

func TestRiaksDatatypesOverProtocolBuffers(t *testing.T) {
	s, members := newSite(t, 1, 3), [][]byte{[]byte("a"), []byte("\xff")}
	field := func(name string, kind riakpb.Field_Type) *riakpb.Field {
		return &riakpb.Field{Name: []byte(name), Type: &kind}
	}
	copyOne := func(bucketType, kind string, value *riakpb.Value) (string, error) {
		blob := &riakpb.Content{Value: []byte("E\x02"), ContentType: []byte("application/riak_" + kind)}
		mock := &mockPB{props: &riakpb.Props{AllowMult: new(true)}, keys: map[string][]*riakpb.Content{"k": {blob, blob}}, fetched: value}
		if bucketType != "" {
			mock.props.Datatype = []byte(kind)
		}
		_, notes, err := s.copyFrom(mock.start(t), time.Minute, bucketType)
		return notes, err
	}
	for bucketType, step := range map[string]struct {
		value *riakpb.Value
		want  client.Data
	}{
		"":         {&riakpb.Value{Counter: new(int64(0))}, client.Data{Type: "counter"}},
		"counters": {&riakpb.Value{Counter: new(int64(-7))}, client.Data{Type: "counter", Counter: -7}},
		"emptied":  {&riakpb.Value{}, client.Data{Type: "set"}},
		"gsets":    {&riakpb.Value{Gset: members}, client.Data{Type: "gset", Members: []string{"a", "\xff"}}},
		"maps": {&riakpb.Value{Map: []*riakpb.Entry{
			{Field: field("x", riakpb.Field_SET), Set: members}, {Field: field("x", riakpb.Field_FLAG), Flag: new(false)},
			{Field: field("\xff", riakpb.Field_MAP), Map: []*riakpb.Entry{
				{Field: field("n", riakpb.Field_COUNTER), Counter: new(int64(2))}, {Field: field("r", riakpb.Field_REGISTER), Register: []byte("x")},
			}},
		}}, client.Data{Type: "map", Map: client.Map{
			Sets: map[string][]string{"x": {"a", "\xff"}}, Flags: map[string]bool{"x": false},
			Maps: map[string]client.Map{"\xff": {Counters: map[string]int64{"n": 2}, Registers: map[string]string{"r": "x"}}},
		}}},
	} {
		_, err := copyOne(bucketType, string(step.want.Type), step.value)
		must(t, err)
		step.want.Key = client.Bucket{Type: bucketType, Name: "b"}.Key("k")
		wantEqual(t, s.fetch(step.want.Key), step.want)
	}

	notes, err := copyOne("hlls", "hll", &riakpb.Value{Hll: new(uint64(5))})
	wantError(t, err, "1 of 1 keys")
	wantError(t, errors.New(notes), "only an estimate")
	_, err = copyOne("maps", "set", &riakpb.Value{})
	wantError(t, err, "another datatype")
}

func TestRiaksDatatypesOverHTTP(t *testing.T) {
	s := newSite(t, 1, 3)
	mock, url := newMockRiak(t)
	mock.only(map[string]answer{"k": {200, "Content-Type: application/riak_counter", "E\x01"}})
	mock.set("/buckets/my+b/counters/k", answer{200, "Content-Type: text/plain", "-12"})
	_, _, err := s.copyFrom(url, time.Minute, "")
	must(t, err)
	wantEqual(t, s.fetch(client.Bucket{Name: "my b"}.Key("k")).Counter, -12)

	const bucket = "/types/maps/buckets/b"
	props, blob := answer{200, jsonHeader, `{"props":{"datatype":"map","allow_mult":true}}`}, answer{200, "Content-Type: application/riak_map", "E\x02"}
	for path, a := range map[string]answer{
		"/types/maps/props": props, bucket + "/props": props, bucket + "/keys/k": blob, bucket + "/keys/binary": blob,
		bucket + "/keys":             {200, jsonHeader, `{"keys":["k","binary"]}|{"keys":[]}`},
		bucket + "/datatypes/k":      {200, jsonHeader, `{"type":"map","value":{"a_b_set":["y","x"],"n_counter":9007199254740993},"context":"g2w="}`},
		bucket + "/datatypes/binary": {200, jsonHeader, `{"type":"map","value":{"r_register":"` + "\xff" + `"}}`},
	} {
		mock.set(path, a)
	}
	_, notes, err := s.copyFrom(url, time.Minute, "maps", "b")
	wantError(t, err, "1 of 2 keys")
	wantError(t, errors.New(notes), `"binary": `)
	wantEqual(t, s.fetch(client.Bucket{Type: "maps", Name: "b"}.Key("k")).Map,
		client.Map{Sets: map[string][]string{"a_b": {"x", "y"}}, Counters: map[string]int64{"n": 9007199254740993}})
}
