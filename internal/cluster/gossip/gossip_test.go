package gossip

import (
	"math/rand/v2"
	"testing"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/kvd/kvd/internal/cluster/transport"
	"github.com/kvd/kvd/internal/cluster/witness"
	"github.com/kvd/kvd/ring"
)

// Partitions and restarts run on fake time, in test/internal/fakenet.

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestTwoNodesMeetOverRealSockets(t *testing.T) {
	alive, epochs := make(chan ring.NodeID, 64), make(chan [2]uint64, 64)
	var seeds []string
	for _, id := range []ring.NodeID{1, 2} {
		tr, err := transport.Listen(transport.Config{Addr: "127.0.0.1:0", Self: id, Witness: new(witness.Log)})
		if err != nil {
			t.Fatal(err)
		}
		g, err := Start(Config{
			Transport: tr, Self: id, Boot: 1, Seeds: seeds, Random: rand.New(rand.NewPCG(1, 1)),
			Epoch:   func() ring.Epoch { return ring.Epoch(10 * id) },
			Members: func() []ring.NodeID { return []ring.NodeID{1, 2} },
			OnEpoch: func(id ring.NodeID, e ring.Epoch) { epochs <- [2]uint64{uint64(id), uint64(e)} },
			OnAlive: func(id ring.NodeID) { alive <- id },
		})
		if err != nil {
			t.Fatal(err)
		}
		tr.Serve(transport.Handlers{Cluster: func() ring.ClusterID { return 7 }, Name: func(ring.NodeID) string { return "" }})
		t.Cleanup(func() {
			g.Close(true)
			if err := tr.Close(); err != nil {
				t.Error(err)
			}
		})
		seeds = []string{tr.Addr()}
	}
	if first, second := <-alive, <-alive; first+second != 3 {
		t.Errorf("%v and %v appeared", first, second)
	}
	if heard := <-epochs; heard[1] != 10*heard[0] {
		t.Errorf("node %d is said to be at epoch %d", heard[0], heard[1])
	}
}

func TestTheNewestRunWinsInAnyOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := newRoster(1)
		for _, boot := range rapid.Permutation([]int64{1, 2, 3, 4}).Draw(t, "boots") {
			run, ok := parseName(name{2, boot, 9}.String())
			if !ok {
				t.Fatal("a name does not parse")
			}
			r.joined(run, string(rune('0'+boot)))
			if boot != 4 && rapid.Bool().Draw(t, "dies") {
				r.left(run)
			}
		}
		if n := r.takeNews(); n.appeared[2] != "4" || n.down[2] || n.died[2] {
			t.Fatalf("the news is %+v", n)
		}
	})
}
