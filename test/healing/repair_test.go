package healing

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/test/internal/stage"
)

func TestAReturningNodeCatchesUpAtOnceWithoutARead(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 3, Partitions: 8}, func(t *testing.T, s *stage.Stage) {
		keys := s.Fill(20, "")
		s.Crash(2)
		for _, k := range keys[:10] {
			s.Delete(0, k)
			s.Put(1, "new "+k, "v")
		}
		s.Pass(10 * time.Second)
		reads := s.Watch(stage.Any[*wire.Read]())
		s.Start(2)
		s.Within(time.Second, "it has caught up", func() bool { st := s.Status(2); return st.Keys == 20 && st.Tombstones == 10 })
		if len(reads.Caught()) > 0 {
			t.Error("a read did the repair")
		}
	})
}

func TestHintsSurviveACrashAndFollowAMove(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 5}, func(t *testing.T, s *stage.Stage) {
		owners, fallbacks := s.Owners(key), s.Others(key)
		hints := s.Hold(stage.Stores(wire.Hint))
		s.Partition(fallbacks...)
		s.Until("the owners seem down", func() bool { return s.SeemDown(fallbacks[0], s.Owners(key)...) })
		s.Put(fallbacks[0], key, "v", stage.Sloppy)
		for _, i := range fallbacks {
			s.Restart(i)
		}
		s.Net.Heal()
		s.Until("all is well", s.Healthy)
		s.Leave(owners[2])
		if storers := s.Storers(key); len(storers) > 0 {
			t.Fatalf("%v got the value before the move ended", storers)
		}

		s.Hold(stage.Exchanges())
		hints.Lift()
		s.Until("the hints are delivered", func() bool { return s.All(func(st admin.Status) bool { return st.Hints == 0 }) })
		if storers := s.Storers(key); !slices.Equal(storers, s.Owners(key)) {
			t.Fatalf("the value is on %v, and belongs on %v", storers, s.Owners(key))
		}
	})
}

func awaitMended(s *stage.Stage, limit time.Duration, i int) {
	s.Within(limit, "the record is mended", func() bool { return s.Healthy() && s.Copy(i, key).State == "value" })
}

func TestACorruptRecordIsCannotTellUntilItIsMended(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 3}, func(t *testing.T, s *stage.Stage) {
		// Only nodes 0 and 2 have the value, so node 0 passing for absent would make a majority say so.
		exchanges := s.Hold(stage.Exchanges())
		putPastNode1(s)
		s.Crash(2)
		exchanges.Lift()
		s.Corrupt(0, key)
		for range 3 {
			for _, via := range []int{0, 1} {
				if r := s.TryGet(via, key); r.Status != http.StatusServiceUnavailable || !strings.Contains(r.Body, "damaged") {
					t.Fatalf("a read through n%d: %v, want 503 with the cause", via, r)
				}
			}
			s.Restart(0)
			s.Pass(5 * time.Second)
		}
		if s.Warning(0, "damaged-records") == "" {
			t.Error("status does not mention the damage")
		}
		s.Start(2)
		awaitMended(s, 10*time.Second, 0)
		s.Crash(2)
		s.Expect(s.Get(0, key), "v")
	})
}

func TestAReadOfACorruptRecordIsAnsweredByTheOthersAndGetsItMended(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 3}, func(t *testing.T, s *stage.Stage) {
		s.Put(0, key, "v", stage.ByAll)
		s.Corrupt(0, key)
		s.Expect(s.Get(0, key, stage.Query("r=1")), "v")
		if s.Warning(0, "damaged-records") == "" {
			t.Fatal("the read did not meet the damage")
		}
		awaitMended(s, 5*time.Second, 0)
	})
}

func TestTheScrubFindsAndMendsRotThatNobodyReads(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 3, Partitions: 4}, func(t *testing.T, s *stage.Stage) {
		keys := s.Fill(9, "")
		for n, k := range keys {
			s.Corrupt(n%3, k)
		}
		s.Until("the scrub has found it", func() bool { return s.Logged("found damaged records") })
		s.Pass(5 * time.Second)
		// A look at a record that is still corrupt would show it as damaged.
		for n, k := range keys {
			if c := s.Copy(n%3, k); c.State != "value" {
				t.Errorf("n%d's copy of %s is %s", n%3, k, c.State)
			}
		}
		s.ExpectWhole(keys, "")
	})
}

func TestAKeyCorruptOnEveryOwnerIsNeverNotFoundAndCanBeWrittenAgain(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 3}, func(t *testing.T, s *stage.Stage) {
		s.Put(0, key, "lost", stage.ByAll)
		for i := range 3 {
			s.Corrupt(i, key)
		}
		for via := range 3 {
			if r := s.TryGet(via, key); r.Status != http.StatusServiceUnavailable {
				t.Fatalf("a read through n%d: %v", via, r)
			}
			s.Pass(5 * time.Second)
		}
		s.Put(0, key, "again")
		awaitMended(s, 5*time.Second, 0)
		s.Expect(s.Get(1, key), "again")
	})
}

func TestAMoveFromASourceWithACorruptRecordEndsWhole(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 4}, func(t *testing.T, s *stage.Stage) {
		keys := s.Fill(5, "")
		leaver := s.Owners(key)[2]
		s.Corrupt(leaver, keys[0])
		s.Leave(leaver)
		if !s.Logged("found damaged records") {
			t.Fatal("the move did not meet the damage")
		}
		s.ExpectWhole(keys, "")
	})
}

func TestCorruptTreesAndReceiptsAreRebuilt(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 3}, func(t *testing.T, s *stage.Stage) {
		keys := s.Fill(5, "")
		s.Put(0, key, "old", stage.Keyed("once"), stage.ByAll)
		s.Put(0, key, "new", stage.Over(s.Get(0, key)), stage.ByAll)
		before := s.Status(2)
		s.Crash(2)
		rotten := s.Machine(2).Disk.Corrupt(func(row []byte) bool {
			return row[0] == 't' || row[0] == 'd' && wire.Section(row[3]) == wire.Receipts
		})
		if before.Receipts != 1 || rotten < 3 {
			t.Fatalf("there are %d receipts, and %d rows have rotted", before.Receipts, rotten)
		}
		s.Start(2)
		s.Within(10*time.Second, "it holds what it held", func() bool {
			now := s.Status(2)
			return now.Keys == before.Keys && now.Bytes == before.Bytes && len(s.Copy(2, key).Receipts) == 1
		})
		s.ExpectWhole(keys, "")
	})
}

// Such a key holds up every move and sweep until somebody writes it again.
func TestStatusNamesAKeyThatNoOwnerCanMend(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 1}, func(t *testing.T, s *stage.Stage) {
		const lost = "needle"
		s.Put(0, lost, "v")
		s.Corrupt(0, lost)
		s.Start(s.NewMachine())
		s.Until("the move is held up", func() bool { return strings.Contains(strings.Join(s.Status(0).Move.WaitingFor, ""), "damaged") })
		if warning := s.Warning(0, "damaged-records"); !strings.Contains(warning, lost) {
			t.Errorf("the warning is %q, and does not say which key to write", warning)
		}
		s.Put(0, lost, "again")
		s.WaitSettled()
		s.Expect(s.Get(1, lost, stage.ByAll), "again")
	})
}
