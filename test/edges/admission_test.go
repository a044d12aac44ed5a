package edges

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/base/budget"
	"github.com/kvd/kvd/internal/cluster/transport"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/internal/local"
	"github.com/kvd/kvd/internal/service"
	"github.com/kvd/kvd/test/internal/rig"
	"github.com/kvd/kvd/test/internal/stage"
)

func TestAnEmbeddedClientsBatchesAreBulkWorkAndItsSingleCallsAreNot(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 3}, func(t *testing.T, s *stage.Stage) {
		ctx, node, bucket := t.Context(), s.Machine(0).Node(), client.Bucket{Name: "b"}
		c := client.Over(local.Backend(func(context.Context) (local.Node, error) { return node, nil }))
		for range service.MaxBatches {
			batch, err := node.Service().Admit(ctx, service.Trusted, service.Batch)
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(batch.Release)
		}
		for _, r := range c.Batch(ctx, []client.Op{{Verb: client.OpPut, Key: bucket.Key("1")}, {Verb: client.OpPut, Key: bucket.Key("2")}}) {
			if r.Err == nil || !strings.Contains(r.Err.Error(), "too many batches") {
				t.Errorf("a batch beyond the limit got %v", r.Err)
			}
		}
		bulk := s.Watch(func(m rig.Message) bool { return wire.IsBulk(m.Body) })
		if err := c.Put(ctx, bucket.Key("single"), client.Value{}); err != nil || len(bulk.Caught()) > 0 {
			t.Errorf("a single put got %v, and sent %d messages as bulk work", err, len(bulk.Caught()))
		}
	})
}

func TestAReplicaSendsALargeRecordOnlyWhenTheOriginHasRoomForIt(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 4}, func(t *testing.T, s *stage.Stage) {
		value := strings.Repeat("v", 2*budget.Small)
		s.Put(0, "large", value, stage.ByAll)
		asked, sizes := s.Watch(stage.Any[*wire.Read]()), s.Watch(stage.Refusals(wire.TooLarge))
		if r := s.TryGet(s.Others("large")[0], "large"); !slices.Equal(r.Values, []string{value}) {
			t.Fatalf("the origin did not get the record: status %d, %.200s", r.Status, r.Body)
		}
		hadRoom := slices.ContainsFunc(asked.Caught(), func(m rig.Message) bool { return m.Body.(*wire.Read).MaxBytes >= len(value) })
		if !hadRoom || len(sizes.Caught()) == 0 {
			t.Errorf("the record came before there was room for it, after %d answers with its size", len(sizes.Caught()))
		}
	})
}

// A delete without a context reads the record first. Together these reads need more than the origin's budget.
func TestAnOriginHoldsNoMemoryWhileItWaitsForAnOwner(t *testing.T) {
	const deletes = 12
	stage.Run(t, stage.Config{Nodes: 4}, func(t *testing.T, s *stage.Stage) {
		value := strings.Repeat("v", 3<<19)
		s.Put(0, "large", value, stage.ByAll)
		origin, forwards := s.Others("large")[0], s.Hold(stage.Any[*wire.Forward]())
		var deleting sync.WaitGroup
		defer deleting.Wait()
		for range deletes {
			deleting.Go(func() { s.TryDelete(origin, "large", stage.Query("timeout=4000")) })
		}
		s.Pass(time.Second)
		s.Await("a forward", forwards)
		if r := s.TryGet(origin, "large", stage.Query("timeout=1000")); r.Status != http.StatusOK {
			t.Errorf("a get found no room: status %d, %.200s", r.Status, r.Body)
		}
	})
}

// amidBackgroundWork makes single gets and puts on slow disks until some background work is done.
// None may fail, and the messages that carry the work's data must not share their connections.
func amidBackgroundWork(t *testing.T, s *stage.Stage, vias []int, data stage.Match, work func()) {
	t.Helper()
	s.SlowDisks(200 * time.Millisecond)
	sent, stop := s.Watch(data), s.Load(vias...)
	work()
	if writes := stop(); writes < 2*len(vias) || len(sent.Caught()) == 0 {
		t.Errorf("only %d writes overlapped with %d messages of background work", writes, len(sent.Caught()))
	}
	if slices.ContainsFunc(sent.Caught(), func(m rig.Message) bool { return m.Lane == transport.Requests }) {
		t.Error("background work competes with single requests")
	}
}

// nearlyLarge is as much as a record can hold and still need no reservation.
var nearlyLarge = strings.Repeat(".", budget.Small-8<<10)

func TestSingleRequestsGoOnDuringATransfer(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 3, Partitions: 16}, func(t *testing.T, s *stage.Stage) {
		keys := s.Fill(96, nearlyLarge)
		amidBackgroundWork(t, s, s.Running(), stage.Any[*wire.Rows](), func() {
			joiner := s.NewMachine()
			s.SlowDisks(200 * time.Millisecond)
			s.Start(joiner)
			s.WaitSettled()
		})
		s.ExpectWhole(keys, nearlyLarge)
	})
}

// Two fallbacks together send each owner more than its disk's queue takes of bulk work.
func TestSingleRequestsGoOnWhileHintsAreDelivered(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 5}, func(t *testing.T, s *stage.Stage) {
		owners, fallbacks := s.Owners("any"), s.Others("any")
		hints := s.Hold(stage.Stores(wire.Hint))
		s.Partition(fallbacks...)
		s.Until("the owners seem down", func() bool { return s.SeemDown(fallbacks[0], owners...) })
		for i := range 96 {
			s.Put(fallbacks[0], fmt.Sprint("hinted-", i), nearlyLarge, stage.Sloppy)
		}
		s.Net.Heal()
		s.Until("all is well", func() bool { return !s.SeemDown(fallbacks[0], owners[0]) && !s.SeemDown(owners[0], fallbacks[0]) })
		hints.Lift()
		amidBackgroundWork(t, s, owners, stage.Stores(wire.Hint), func() {
			s.Until("the hints are delivered", func() bool { return s.All(func(st admin.Status) bool { return st.Hints == 0 }) })
		})
	})
}
