package protocols

import (
	"slices"
	"strings"
	"testing"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/client/failover"
	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/internal/cli/remote"
)

func TestTopSeesEveryProtocolAlike(t *testing.T) {
	t.Parallel()
	cluster := newCluster(t, 1)
	node, err := remote.At(cluster.URL(0), failover.Access{})
	must(t, err)
	defer node.Close()
	for _, p := range newProtocols(t, cluster, 0) {
		key := client.Bucket{Name: "top"}.Key(p.name)
		value := client.Value{Data: []byte(strings.Repeat("v", 990)), ContentType: "text/plain"}
		for _, op := range []client.Op{put(value, ""), {Verb: client.OpGet}, {Verb: client.OpGet}, remove("")} {
			op.Key = key
			if a := p.do(t.Context(), op, client.Options{}); a.status != 0 {
				t.Fatalf("%s over %s: %s", op.Verb, p.name, a.cause)
			}
		}
		top, err := node.Top(t.Context(), 50)
		must(t, err)
		named := api.TopKey{Type: "default", Bucket: "top", Key: api.Bytes(p.name)}
		busy := slices.ContainsFunc(top.Busiest, func(k api.BusyKey) bool { return k.TopKey == named && k.Reads == 2 && k.Writes == 2 })
		others := func(r api.SlowRequest) bool { return r.TopKey != named }
		if !busy || !slices.Contains(top.Largest, api.LargeKey{TopKey: named, Bytes: 1000}) || len(slices.DeleteFunc(slices.Clone(top.Slowest), others)) != 3 {
			t.Errorf("after a put, two gets and a delete over %s: %+v", p.name, top)
		}
	}
}
