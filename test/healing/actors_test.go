package healing

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/internal/node"
	"github.com/kvd/kvd/test/internal/stage"
	"github.com/kvd/kvd/test/internal/workload"
)

// Most of these are riak_kv#679: a replica forgets a write that it minted, and mints
// again before any repair. With its old actor, the second would cover the first.

const key = "k"

func expectMintedBy(t *testing.T, i int, write workload.Response) {
	t.Helper()
	if write.Chain[len(write.Chain)-1] != stage.Name(i) {
		t.Fatalf("the write passed %v, but n%d was to mint it", write.Chain, i)
	}
}

// putMintedBy has node i, an unfinished new owner, coordinate a write: the old owners stay silent.
func putMintedBy(t *testing.T, s *stage.Stage, i int, key, value string) {
	t.Helper()
	defer s.Hold(stage.Any[*wire.Forward]()).Lift()
	if s.Stores(i, key) {
		t.Fatalf("n%d still has its copy", i)
	}
	expectMintedBy(t, i, s.Put(i, key, value))
}

func TestAWriteAfterARestartThatLostTheLogsTailKeepsWhatWasLost(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 3}, func(t *testing.T, s *stage.Stage) {
		s.Restart(0) // so that both writes come from an actor that a start has drawn
		s.Hold(stage.Exchanges())
		s.Get(0, key) // reserves time, which needs the disk
		s.Pass(time.Millisecond)
		release := s.Machine(0).Disk.Hold()
		expectMintedBy(t, 0, s.Put(0, key, "before"))
		s.Crash(0)
		release()
		s.Start(0)
		if s.Stores(0, key) {
			t.Fatal("the write survived the crash")
		}
		expectMintedBy(t, 0, s.Put(0, key, "after"))
		s.Expect(s.Get(1, key, stage.ByAll), "before", "after")
	})
}

func TestAWriteOverACorruptRecordKeepsWhatWasLost(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 3}, func(t *testing.T, s *stage.Stage) {
		expectMintedBy(t, 0, s.Put(0, key, "before", stage.ByAll))
		s.Hold(stage.Exchanges())
		s.Corrupt(0, key)
		expectMintedBy(t, 0, s.Put(0, key, "after", stage.ByAll))
		if c := s.Copy(0, key); c.State != "damaged" || len(c.Siblings) != 1 {
			t.Fatalf("the write was not minted on a damaged record: %+v", c)
		}
		s.Expect(s.Get(1, key), "before", "after")
	})
}

func TestAWriteOnARegainedPartitionKeepsWhatWasDropped(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 3}, func(t *testing.T, s *stage.Stage) {
		values := []string{"by 0", "by 1", "by 2"}
		for i, value := range values {
			expectMintedBy(t, i, s.Put(i, key, value, stage.ByAll))
		}
		s.Change(0, admin.Change{Action: admin.SetReplicas, Replicas: 2})
		s.WaitSettled()
		loser := s.Others(key)[0]
		s.Until("the copy is dropped", func() bool { return !s.Stores(loser, key) })

		exchanges := s.Hold(stage.Exchanges())
		s.Change(0, admin.Change{Action: admin.SetReplicas, Replicas: 3})
		putMintedBy(t, s, loser, key, "after")
		exchanges.Release()
		s.WaitSettled()
		s.Expect(s.Get(0, key, stage.ByAll), append(values, "after")...)
	})
}

func TestAWriteAfterAWipeKeepsWhatWasWiped(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 3}, func(t *testing.T, s *stage.Stage) {
		expectMintedBy(t, 2, s.Put(2, key, "before", stage.ByAll))
		s.Crash(2)
		s.Wipe(2)
		if err := s.TryStart(t.Context(), 2); err == nil || !strings.Contains(err.Error(), "--replace n2") {
			t.Fatalf("a wiped node under its old name: %v, want a refusal that says what to do", err)
		}

		exchanges := s.Hold(stage.Exchanges())
		s.Start(2, func(n *node.Settings) { n.Replace = "n2" })
		putMintedBy(t, s, 2, key, "after")
		exchanges.Release()
		s.WaitSettled()
		s.Expect(s.Get(0, key, stage.ByAll), "before", "after")
	})
}

func TestTwoWritesMintedByAFallbackAreBothKept(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 5}, func(t *testing.T, s *stage.Stage) {
		fallbacks := s.Others(key)
		s.Partition(fallbacks...)
		s.Until("the owners seem down", func() bool { return s.SeemDown(fallbacks[0], s.Owners(key)...) })
		for _, value := range []string{"one", "two"} {
			write := s.Put(fallbacks[0], key, value, stage.Sloppy)
			if expectMintedBy(t, fallbacks[0], write); !write.Sloppy {
				t.Fatal("the write reached an owner")
			}
		}
		s.Net.Heal()
		s.Until("the hints are delivered", func() bool { return s.All(func(st admin.Status) bool { return st.Hints == 0 }) })
		s.Expect(s.Get(0, key, stage.ByAll), "one", "two")
	})
}

// Riak's clock pruning.
func TestTwoHundredRestartsLeaveNoFalseSiblingAndASmallContext(t *testing.T) {
	const restarts = 200
	stage.Run(t, stage.Config{Nodes: 2, SweepInterval: 10 * time.Second}, func(t *testing.T, s *stage.Stage) {
		sweeps := s.Hold(stage.SweepStep(wire.Collect))
		s.Put(0, key, "0", stage.ByAll)
		read := s.Get(0, key)
		small := len(read.Context)
		// An early value comes round again at the end, when its actor is among the oldest.
		echo := s.Watch(stage.Stores(wire.NewValue))
		for n := 1; n <= restarts; n++ {
			i, value := n%2, fmt.Sprint(n)
			s.Restart(i)
			expectMintedBy(t, i, s.Put(i, key, value, stage.Over(read)))
			read = s.Get(1-i, key)
			s.Expect(read, value)
		}
		if actors := len(s.Copy(0, key).Clock); actors < restarts {
			t.Fatalf("the clock has %d actors after %d restarts", actors, restarts)
		}
		echo.Lift()[0].Deliver()
		s.Pass(time.Second)
		s.Expect(s.Get(0, key, stage.ByAll), fmt.Sprint(restarts))

		sweeps.Lift()
		awaitFirstSweep(s)
		s.Put(1, key, "last", stage.Over(read))
		read = s.Get(0, key, stage.ByAll)
		if s.Expect(read, "last"); len(read.Context) > small {
			t.Errorf("the context has %d bytes after a sweep, and had %d after the first write", len(read.Context), small)
		}
	})
}
