package httpapi

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/internal/admin/usage"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/object/index"
)

// fakeUsage has had no requests, and has four buckets, whose sizes are in no order.
type fakeUsage struct{}

func (fakeUsage) Buckets(_ context.Context, of index.Range, mayRead usage.Filter, visit func(usage.Bucket) bool) (usage.Coverage, error) {
	for i, key := range []object.Key{{Bucket: "a"}, {Bucket: "b"}, {Bucket: "\xff"}, {Type: "t", Bucket: "a"}} {
		inside := bytes.Compare(of.From, key.Bytes()) <= 0 && bytes.Compare(key.Bytes(), of.To) < 0
		if inside && mayRead(key) && !visit(usage.Bucket{Key: key, Count: wire.Count{Keys: 1, Bytes: []int64{20, 40, 10, 30}[i]}}) {
			break
		}
	}
	return usage.Coverage{Replicas: 3, Partitions: 8}, nil
}

func (fakeUsage) Top(context.Context, int, usage.Filter) (*wire.Top, []string, error) {
	return &wire.Top{}, nil, nil
}

func TestCountsAreSelectedAndPaged(t *testing.T) {
	s := newSite(t)
	s.setProps("/types/t/props", `"allow_mult":false`).is(204)
	for query, want := range map[string]string{
		"":                           "default/a default/b default/\xff t/a",
		"max_results=2":              "default/a default/b | default/\xff t/a",
		"type=default&max_results=1": "default/a | default/b | default/\xff",
		"type=t":                     "t/a",
		"bucket=%FF":                 "default/\xff",
		"type=t&bucket=b":            "",
		"largest=2":                  "default/b t/a",
		"largest=1":                  "default/b",
	} {
		var got []string
		for next := ""; ; {
			var page api.BucketCounts
			if err := json.Unmarshal([]byte(s.get("/admin/buckets?"+query+next).is(200).body), &page); err != nil {
				t.Fatal(err)
			}
			for _, b := range page.Buckets {
				got = append(got, string(b.Type+"/"+b.Bucket))
			}
			if all := (api.BucketTotal{Buckets: 4, Count: api.Count{Keys: 4, Bytes: 100}}); strings.HasPrefix(query, "largest") && page.Total != all {
				t.Errorf("%s has the total %+v", query, page.Total)
			}
			if page.Continuation == "" {
				break
			}
			got, next = append(got, "|"), "&continuation="+page.Continuation
		}
		if !slices.Equal(got, strings.Fields(want)) {
			t.Errorf("%s gives %q; want %q", query, got, want)
		}
	}
}

func TestBadQuestionsAboutUsageAreRefused(t *testing.T) {
	s := newSite(t)
	for _, query := range []string{
		"buckets?type=", "buckets?bucket=", "buckets?bucket=" + strings.Repeat("b", 256), "buckets?largest=0", "buckets?largest=1001",
		"buckets?largest=1&max_results=1", "buckets?max_results=10001", "buckets?max_results=x", "buckets?continuation=!",
		"buckets?continuation=AAU", "buckets?bucket=a&continuation=AAFi", "top?max_results=51", "top?max_results=",
	} {
		s.get("/admin/" + query).is(400)
	}
	s.get("/admin/buckets?type=typo").is(404)
}
