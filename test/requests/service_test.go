package requests

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/test/internal/stage"
)

func readiness(t *testing.T, s *stage.Stage, i int) int {
	t.Helper()
	r, err := s.Client(i).Do(t.Context(), http.MethodGet, "/readyz", "", options{})
	if err != nil {
		t.Fatal(err)
	}
	return r.Status
}

func expectService(t *testing.T, s *stage.Stage, i, ready int, state admin.ServiceState, text string, down ...int) {
	t.Helper()
	if got := readiness(t, s, i); got != ready {
		t.Errorf("/readyz of n%d is %d, want %d", i, got, ready)
	}
	status := s.Status(i)
	if status.Service.State != state || !strings.HasPrefix(status.Service.Text, text) {
		t.Errorf("n%d says %+v, want %s and %q", i, status.Service, state, text)
	}
	for _, m := range status.Members {
		if m.Alive == among(m.Name, down) {
			t.Errorf("n%d says of %s that alive is %t", i, m.Name, m.Alive)
		}
	}
}

func TestANodeKnowsWithinFiveSecondsWhatItCanServe(t *testing.T) {
	for name, lose := range map[string]func(*stage.Stage, int){
		"killed":       func(s *stage.Stage, i int) { s.Crash(i) },
		"cut off":      func(s *stage.Stage, i int) { s.Partition(i) },
		"made deaf":    func(s *stage.Stage, i int) { s.Net.Cut(stage.Name(0), stage.Name(i)) },
		"made unheard": func(s *stage.Stage, i int) { s.Net.Cut(stage.Name(i), stage.Name(0)) },
	} {
		t.Run(name, func(t *testing.T) {
			stage.Run(t, stage.Config{Nodes: 3, Partitions: 8}, func(t *testing.T, s *stage.Stage) {
				s.Until("all members are up", s.Healthy)
				expectService(t, s, 0, http.StatusOK, admin.Available, "Reads and writes are served for all keys")

				lose(s, 1)
				s.Pass(2 * time.Second)
				expectService(t, s, 0, http.StatusOK, admin.Degraded, "Reads and writes are still served for all keys", 1)

				lose(s, 2)
				lost := time.Now()
				s.Pass(2 * time.Second)
				expectService(t, s, 0, http.StatusServiceUnavailable, admin.Unavailable, "Reads and writes fail for 100% of the keys", 1, 2)
				if took := time.Since(lost); took > 5*time.Second {
					t.Errorf("it took %s of simulated time", took)
				}
				// Readiness only advises: what needs no majority still works.
				s.Put(0, "k", "v", stage.Query("w=1"))

				s.Net.Heal()
				if !s.Machine(2).Running() {
					s.Start(2)
				}
				s.Within(5*time.Second, "the node is ready again", func() bool { return readiness(t, s, 0) == http.StatusOK })
			})
		})
	}
}

func TestBothSidesOfASplitStayReadyAndSayWhichShareFails(t *testing.T) {
	const partitions = 16
	stage.Run(t, stage.Config{Nodes: 5, Partitions: partitions}, func(t *testing.T, s *stage.Stage) {
		s.Until("all members are up", s.Healthy)
		keys := map[int]string{} // one in each partition
		for i := 0; len(keys) < partitions; i++ {
			keys[s.PartitionOf(fmt.Sprint(i))] = fmt.Sprint(i)
		}
		smaller := s.Owners("k")[:2]
		larger := slices.DeleteFunc(s.Running(), func(i int) bool { return slices.Contains(smaller, i) })
		s.Partition(smaller...)
		s.Pass(2 * time.Second)

		for via, beyond := range map[int][]int{smaller[0]: larger, larger[0]: smaller} {
			expectService(t, s, via, http.StatusOK, admin.Partial, "Reads and writes fail for ", beyond...)
			failed := 0
			for _, key := range keys {
				if s.TryGet(via, key, stage.Query("timeout=200")).Status == http.StatusServiceUnavailable {
					failed++
				}
			}
			if got := s.Status(via).Service.FailingShare; got != float64(failed)/partitions {
				t.Errorf("n%d says that a share of %v fails, and %d of %d partitions did", via, got, failed, partitions)
			}
		}
	})
}

func TestAMemberOnAnOldCopyOfItsDiskMakesNoQuorum(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 3}, func(t *testing.T, s *stage.Stage) {
		old := s.Machine(2).Disk.Clone()
		s.Pass(time.Minute)
		s.Crash(0)
		s.Crash(2)
		s.Machine(2).Disk = old
		s.Start(2)
		s.Pass(5 * time.Second)

		for _, via := range []int{1, 2} {
			if r := s.TryGet(via, "k"); r.Status != http.StatusServiceUnavailable {
				t.Fatalf("a read through n%d got %v, want 503", via, r)
			}
			expectService(t, s, via, http.StatusServiceUnavailable, admin.Unavailable, "Reads and writes fail for 100% of the keys: 2 of 3", 0)
		}

		s.Start(0)
		s.Until("all is well", s.Healthy)
		s.Pass(2 * time.Second)
		expectService(t, s, 1, http.StatusOK, admin.Available, "Reads and writes are served for all keys")
	})
}

func TestReadinessAsksOnlyTheOwnersOfOnePartition(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 8, Partitions: 8}, func(t *testing.T, s *stage.Stage) {
		s.Until("all members are up", s.Healthy)
		s.Hold(stage.Exchanges())
		asked := s.Watch(stage.Any[*wire.GetTime]())
		if s.Pass(10 * time.Second); len(asked.Caught()) > 0 {
			t.Errorf("an idle cluster sent %d probes", len(asked.Caught()))
		}
		for range 10 {
			readiness(t, s, 0)
		}
		if n := len(asked.Caught()); n == 0 || n > 3 {
			t.Errorf("ten checks sent %d probes, want 1 to 3", n)
		}
	})
}

func TestNewSettingsAreNotReportedWhileARunningMemberLacksThem(t *testing.T) {
	setup{nodes: 3, mode: lastWriteWins}.play(t, func(s *script) {
		deaf := s.Hold(stage.Any[*wire.State]().To(ownerC))
		err := s.Client(ownerA).SetProps(s.t.Context(), s.key, `{"allow_mult":true}`)
		s.require(err != nil && strings.Contains(err.Error(), "n2 did not confirm"), "got %v, want a failure that names n2", err)
		deaf.Release()
		s.setMode(siblings)

		// One that is not running has them before it serves.
		s.Crash(ownerC)
		s.Pass(time.Second)
		s.setMode(lastWriteWins)
		s.Start(ownerC)
		s.require(s.State(ownerC).Epoch() == s.State(ownerA).Epoch(), "n2 serves by old settings")
	})
}
