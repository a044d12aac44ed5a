package metrics

import (
	"net"
	"testing"

	"github.com/kvd/kvd/internal/node"
	"github.com/kvd/kvd/pbapi/riakpb"
	"github.com/kvd/kvd/test/internal/pbclient"
	"github.com/kvd/kvd/test/internal/rig"
	"github.com/kvd/kvd/test/internal/workload"
)

func TestProtocolBuffersAreCounted(t *testing.T) {
	c := rig.New(t, rig.Config{Nodes: 2, Settings: func(_ int, s *node.Settings) { s.Partitions, s.PBAddr = 4, rig.AnyPort }})
	c.Crash(1)
	socket, err := net.Dial("tcp", c.Machine(0).PBAddr)
	if err != nil {
		t.Fatal(err)
	}
	conn := pbclient.Over(socket)
	defer func() { _ = conn.Close() }()
	// The first is served, the second is out of range, and the third lacks its quorum.
	for _, r := range []uint32{1, 9, riakpb.QuorumAll} {
		get := &riakpb.GetRequest{Bucket: []byte("b"), Key: []byte("k"), R: &r, Timeout: new(uint32(500))}
		if err := conn.Call(riakpb.CodeGetRequest, get, nil); (err == nil) != (r == 1) {
			t.Fatalf("with r=%d: %v", r, err)
		}
	}
	responses := func(outcome string) string { return `kvd_protobuf_responses_total{outcome="` + outcome + `"}` }
	scrapeOf(t, workload.Client{HTTP: c.HTTP, URL: c.URL(0)}, workload.Options{}).expect(values{
		responses("ok"): 1, responses("refused"): 1, responses("failed"): 1, "kvd_protobuf_connections": 1, requests("get", "ok"): 1,
	})
}
