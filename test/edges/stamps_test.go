package edges

import (
	"testing"
	"time"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/test/internal/stage"
	"github.com/kvd/kvd/test/internal/workload"
)

const key = "k"

// inLastWriteWins plays a script on a stage whose bucket keeps only the latest write.
func inLastWriteWins(t *testing.T, nodes int, script func(*testing.T, *stage.Stage)) {
	stage.Run(t, stage.Config{Nodes: nodes}, func(t *testing.T, s *stage.Stage) {
		for _, scope := range s.State(0).Scopes() {
			if err := s.Client(0).SetProps(t.Context(), workload.Key{Bucket: scope.Bucket}, `{"allow_mult":false}`); err != nil {
				t.Fatal(err)
			}
		}
		script(t, s)
	})
}

func TestAWriteThroughANodeThatRestartedOutOfReachIsNotStampedInThePast(t *testing.T) {
	inLastWriteWins(t, 3, func(t *testing.T, s *stage.Stage) {
		const away, other = 0, 1
		s.Put(away, key, "first", stage.ByAll)
		s.Crash(away)
		s.Pass(30 * time.Second)
		s.Put(other, key, "second")
		s.Partition(away)
		s.Start(away)
		s.Until("its clock goes unchecked", func() bool { return s.Warning(away, "clock-unchecked") != "" })

		answer := s.StartPut(away, key, "third", stage.Query("timeout=30000"))
		s.Pass(2 * time.Second)
		s.Net.Heal()
		if r := <-answer; !r.OK() {
			t.Fatalf("the write failed though the network healed in time: %v", r)
		}
		s.Expect(s.Get(other, key, stage.ByAll), "third")
	})
}

func TestARetryStampedByAFastClockDoesNotUndoWhatReplacedIt(t *testing.T) {
	for name, replace := range map[string]func(s *stage.Stage, via int, read workload.Response) (left []string){
		"a write with a context": func(s *stage.Stage, via int, read workload.Response) []string {
			s.Put(via, key, "new", stage.Over(read))
			return []string{"new"}
		},
		"a delete without one": func(s *stage.Stage, via int, _ workload.Response) []string {
			s.Delete(via, key)
			return nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			inLastWriteWins(t, 5, func(_ *testing.T, s *stage.Stage) {
				owners, others := s.Owners(key), s.Others(key)
				fast, reader := owners[0], owners[1]
				s.Hold(stage.Exchanges())
				copies := s.Hold(stage.Stores(wire.NewValue).From(fast))
				s.Machine(fast).Skew.Store(int64(30 * time.Second))
				s.StartPut(fast, key, "old", stage.Keyed("once"), stage.Query("timeout=3000"))
				s.Await("one try has minted, and reached no other owner", copies)
				s.Partition(fast)

				s.Put(others[0], key, "old", stage.Keyed("once"), stage.Query("timeout=3000"))
				read := s.Get(reader, key, stage.ByMajority)
				s.Expect(read, "old")
				left := replace(s, others[1], read)

				s.Net.Heal()
				s.Until("every owner answers", func() bool { return s.TryGet(reader, key, stage.ByAll).Status < 500 })
				s.Expect(s.Get(reader, key, stage.ByAll), left...)
			})
		})
	}
}
