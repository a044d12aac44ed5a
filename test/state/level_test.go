package state

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/cluster/transport"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/internal/cluster/witness"
	"github.com/kvd/kvd/internal/node"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/storage"
	"github.com/kvd/kvd/storage/meta"
	"github.com/kvd/kvd/test/internal/stage"
	"github.com/kvd/kvd/vclock"
)

func wantLevelRefused(t *testing.T, err error) {
	t.Helper()
	want := fmt.Sprintf("at feature level %d, but this kvd supports only levels up to %d; upgrade kvd", ring.MaxLevel+1, ring.MaxLevel)
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("the level was not refused: %v", err)
	}
}

func TestANodeDoesNotStartOnADirectoryOfAHigherLevel(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 1}, func(t *testing.T, s *stage.Stage) {
		raised := must(s.State(0).WithSweep(s.State(0).Swept(), 1, 0)).Since(s.State(0).Epoch())
		raised.Level = ring.MaxLevel + 1
		editDisk(t, s, 0, func(db *storage.DB) error {
			var b storage.Batch
			meta.Set(&b, meta.State, s.State(0))
			meta.Set(&b, meta.StateLog, struct{ Rows int }{1})
			meta.Set(&b, meta.StateLog+"/0", raised)
			return db.Write(t.Context(), &b)
		})
		wantLevelRefused(t, s.TryStart(t.Context(), 0))
	})
}

func TestANodeDoesNotJoinAClusterOfAHigherLevel(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 1}, func(t *testing.T, s *stage.Stage) {
		raised, _ := s.State(0).Page(ring.Key{}, 1<<20)
		raised.Level = ring.MaxLevel + 1
		later := must(transport.Listen(transport.Config{Network: s.Net.Host("later"), Addr: "127.0.9.9:8099", Self: 9, Witness: new(witness.Log)}))
		defer func() { _ = later.Close() }()
		later.Serve(transport.Handlers{
			Cluster: func() ring.ClusterID { return 9 },
			Greet: func(context.Context, []byte) []byte {
				return wire.Encode(wire.Header{Reply: true, Time: vclock.Time(time.Now().UnixNano())}, &wire.State{Delta: raised})
			},
		})
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		wantLevelRefused(t, s.TryStart(ctx, s.NewMachine(), func(n *node.Settings) { n.Join = []string{later.Addr()} }))
		if ctx.Err() != nil {
			t.Fatal("the joiner kept on trying")
		}
	})
}

func TestAMemberStopsRatherThanStoreAStateOfAHigherLevel(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 3}, func(t *testing.T, s *stage.Stage) {
		const old = 2
		s.Put(0, "k", "kept")
		before := s.State(old).Epoch()
		news := s.Hold(stage.Any[*wire.State]().To(old))
		go func() { _, _ = s.TryChange(0, admin.Change{Action: admin.SetReplicas, Replicas: 4}) }()
		m := s.Await("the new state is sent", news)
		m.Body.(*wire.State).Delta.Level = ring.MaxLevel + 1
		copy(m.Data, wire.Encode(m.Header, m.Body))
		m.Deliver()
		wantLevelRefused(t, s.AwaitStop(time.Minute, old))

		s.Start(old)
		if got := s.State(old).Epoch(); got != before {
			t.Fatalf("the node went from epoch %d to %d", before, got)
		}
		news.Lift()
		s.WaitSettled()
		s.Expect(s.Get(old, "k"), "kept")
	})
}
