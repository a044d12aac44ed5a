package sim

import (
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/internal/node"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/test/internal/rig"
	"github.com/kvd/kvd/test/internal/workload"
)

// Listings and index queries are left out: they ask every member by design.
func TestMessagesForEachRequestStayFlatAsTheClusterGrows(t *testing.T) {
	few, many, partitions := 5, 12, 16
	if *large {
		many, partitions = 100, node.DefaultPartitions
	}
	small, big := countMessages(t, few, partitions), countMessages(t, many, partitions)
	for _, request := range slices.Sorted(maps.Keys(small)) {
		t.Logf("%-40s %d messages among %d nodes, %d among %d", request, small[request], few, big[request], many)
		if small[request] == 0 || big[request] != small[request] {
			t.Errorf("%s: the count is not flat", request)
		}
	}
}

// countMessages returns the most data messages between nodes that each sort of request caused in a healthy cluster.
func countMessages(t *testing.T, nodes, partitions int) map[string]int64 {
	const (
		keys = 20
		// aftermath outlasts the copies that are sent beyond a quorum, and any hedge.
		aftermath = 60 * time.Millisecond
	)
	most := map[string]int64{}
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, scenario{nodes: nodes, partitions: partitions, length: time.Hour})
		defer w.close()
		s := script{w.cluster, t}
		s.check(w.prepare())
		s.check(await(w.allAlive))
		var sent atomic.Int64
		w.cluster.Intercept(func(m rig.Message) bool {
			if wire.ClassOf(m.Body) == wire.Data || rig.Is[*wire.Refusal](m) {
				sent.Add(1)
			}
			return false
		})
		for i := range keys {
			key, owns := workload.Key{Bucket: "registers", Name: fmt.Sprint("k", i)}, i%2 == 0
			origin := w.client(oneOf(w.dice, w.where(func(m *machine) bool { return m.owns(key) == owns })...))
			count := func(request string, r workload.Response) workload.Response {
				time.Sleep(aftermath)
				request += map[bool]string{true: " through an owner", false: " through another node"}[owns]
				most[request] = max(most[request], sent.Swap(0))
				return r
			}
			ctx := t.Context()
			count("put", s.ok(origin.Put(ctx, key, "first", workload.Options{})))
			count("keyed put", s.ok(origin.Put(ctx, key, "second", workload.Options{IdempotencyKey: key.Name})))
			seen := count("get", s.ok(origin.Get(ctx, key, workload.Options{})))
			count("delete", s.ok(origin.Delete(ctx, key, workload.Options{Context: seen.Context})))
		}
	})
	return most
}

func (m *machine) owns(key workload.Key) bool {
	state := m.Node().State()
	self, _ := state.Named(m.Name)
	return state.Placement(state.Locate(object.Key{Bucket: key.Bucket, Name: key.Name}.Hash())).Has(self.ID)
}

// allAlive demands that gossip has introduced every node to every other.
func (w *world) allAlive() error {
	for _, m := range w.running() {
		status, err := m.Node().Status(w.ended)
		if err != nil {
			return err
		}
		for _, member := range status.Members {
			if !member.Alive {
				return fmt.Errorf("%s has not heard of %s", m.Name, member.Name)
			}
		}
	}
	return nil
}
