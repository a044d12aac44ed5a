package client_test

import (
	"bytes"
	"io"
	"net/http"
	"path"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/httpapi/api"
)

func TestAPutMeansTheSameAloneAndInABatch(t *testing.T) {
	cluster, direct := newCluster(t, 1)
	node := proxyTo(t, cluster.URL(0))
	var plainPuts atomic.Int32
	c := connect(t, client.Config{Patience: patience, URLs: []string{serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost && r.URL.Path != "/batch" {
			plainPuts.Add(1)
		}
		r.URL.Path, r.URL.RawPath = path.Clean(r.URL.Path), "" // as some proxies do
		node.ServeHTTP(w, r)
	})}})
	for name, test := range map[string]struct {
		value          client.Value
		idempotencyKey string
		plain          bool
	}{
		"k":             {value: text("\xff\x00"), plain: true},
		"empty":         {plain: true},
		"A-z_0.9:@":     {value: client.Value{ContentType: `Text/HTML; charset="UTF-8"`}, plain: true},
		"form":          {value: client.Value{Data: []byte("w=9"), ContentType: "application/x-www-form-urlencoded"}, plain: true},
		"parameters":    {value: client.Value{ContentType: "text/x;a=b;charset=utf-8"}, plain: true},
		"spaced-key":    {idempotencyKey: " a\n"},
		"large":         {value: text(strings.Repeat("v", 1<<20))},
		"meta":          {value: client.Value{Meta: map[string]string{"a": " b "}}},
		"encoding":      {value: client.Value{Encoding: "gzip"}},
		"ttl":           {value: client.Value{TTL: time.Hour}},
		"expires":       {value: client.Value{Expires: time.Now().Add(time.Hour)}},
		"..":            {},
		"a/b":           {},
		"a+b":           {},
		"a%2Fb?c#d\xff": {},
	} {
		op := client.Op{Verb: client.OpPut, Key: multi.Key(name), Value: test.value, IdempotencyKey: test.idempotencyKey + "once"}
		must(t, c.Batch(t.Context(), []client.Op{op})[0].Err)
		if sent := plainPuts.Swap(0) > 0; sent != test.plain {
			t.Errorf("%q: sent as a plain put: %t", name, sent)
		}
		alone, err := direct.Get(t.Context(), op.Key)
		must(t, err)

		// If the node took it for another write, it would become a sibling.
		other := op
		other.Key.Name += "-batched"
		for _, r := range c.Batch(t.Context(), []client.Op{op, other}) {
			must(t, r.Err)
		}
		again, err := direct.Get(t.Context(), op.Key)
		must(t, err)
		batched, err := direct.Get(t.Context(), other.Key)
		must(t, err)
		if !reflect.DeepEqual(again.Values, alone.Values) || alone.Values[0].ContentType != batched.Values[0].ContentType {
			t.Errorf("%q: stored %.200v alone, %.200v after a repeat, and %.200v in a batch", name, alone.Values, again.Values, batched.Values)
		}
	}
}

func TestALonePutReportsASloppyAnswer(t *testing.T) {
	for _, reply := range []string{`{"status":204,"sloppy":true}`, `{"status":409,"error":"no","outcome":"not-applied","sloppy":true}`, applied} {
		c, _ := play(t, reply)
		notified := false
		_ = c.OnSloppy(func(client.Verb, client.Key) { notified = true }).Add(t.Context(), plain.Key("k"), text("v"))
		if notified != (reply != applied) {
			t.Errorf("%s: notified: %t", reply, notified)
		}
	}
}

func TestValuesOfOneAnswerAreEachTheirOwn(t *testing.T) {
	cluster, remote := newCluster(t, 1)
	want := []string{strings.Repeat("\n\xfe", 1<<20), "", "\n", "last"}
	for _, value := range want {
		must(t, remote.Add(t.Context(), multi.Key("k"), text(value)))
	}
	must(t, remote.Add(t.Context(), plain.Key("k"), text("other")))
	for _, c := range []*client.Client{remote, cluster.Client(0), cluster.Client(0)} {
		results := c.Batch(t.Context(), []client.Op{
			{Verb: client.OpGet, Key: multi.Key("k")}, {Verb: client.OpGet, Key: plain.Key("absent")}, {Verb: client.OpGet, Key: plain.Key("k")},
		})
		values := slices.Concat(results[0].Object.Values, results[2].Object.Values)
		if len(values) != len(want)+1 {
			t.Fatalf("got %d values: %v, %v", len(values), results[0].Err, results[2].Err)
		}
		for i, value := range append(want, "other") {
			data := values[i].Data
			if data == nil || !bytes.Equal(data, []byte(value)) {
				t.Errorf("value %d is %.20q, want %.20q", i, data, value)
			}
			clear(data[:cap(data)])
		}
	}
}

func TestRawValuesThatDoNotMatchTheirSizesAreNoAnswer(t *testing.T) {
	for size, valid := range map[string]bool{"3": true, "2": false, "4": false, "-1": false} {
		c := connect(t, client.Config{URLs: []string{serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", api.RawValuesType)
			_, _ = io.WriteString(w, `{"results":[{"status":200,"siblings":[{"size":`+size+"}]}]}\nabc")
		})}})
		if valid {
			wantValues(t, c, plain.Key("k"), "abc")
			continue
		}
		_, err := c.Get(t.Context(), plain.Key("k"))
		wantOutcome(t, err, nil)
	}
}
