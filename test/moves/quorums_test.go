package moves

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/test/internal/stage"
)

const key = "k"

// cast names the parts in a move of the only partition: first and second stay,
// and the leaver's copy goes to the heir. First drives the move.
func cast(t *testing.T, s *stage.Stage) (first, second, leaver, heir int) {
	t.Helper()
	owners := s.Owners(key)
	first, second, leaver = owners[0], owners[1], owners[2]
	member, _ := s.State(first).Named(stage.Name(leaver))
	planned, err := s.State(first).Leave(member.ID, false)
	if err != nil || first != 0 {
		t.Fatalf("cannot cast the owners %v: %v", owners, err)
	}
	return first, second, leaver, s.OwnersIn(planned, key)[2]
}

func TestRequestsDuringAMoveNeedAMajorityOfBothSets(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 4}, func(t *testing.T, s *stage.Stage) {
		first, second, leaver, heir := cast(t, s)
		s.Put(first, key, "v", stage.ByAll)
		finish := s.Hold(stage.Proposals().From(first))
		s.StartLeave(second, leaver)
		s.Await("the move is ready to finish", finish)

		for _, c := range []struct {
			answering   string
			silent      []int
			read, write int
		}{
			{"a majority of only the old set", []int{second, heir}, http.StatusServiceUnavailable, http.StatusServiceUnavailable},
			{"a majority of only the new set", []int{second, leaver}, http.StatusServiceUnavailable, http.StatusServiceUnavailable},
			{"the two that are in both", []int{leaver, heir}, http.StatusOK, http.StatusNoContent},
			{"three of the four", []int{second}, http.StatusOK, http.StatusNoContent},
		} {
			reads, stores := s.Hold(stage.Any[*wire.Read]().To(c.silent...)), s.Hold(stage.Any[*wire.Store]().To(c.silent...))
			if r := s.TryGet(first, key); r.Status != c.read {
				t.Errorf("a read that %s answered: %v, want %d", c.answering, r, c.read)
			}
			if r := s.TryPut(first, "other", "v"); r.Status != c.write {
				t.Errorf("a write that %s answered: %v, want %d", c.answering, r, c.write)
			}
			reads.Lift()
			stores.Lift()
		}
		if !s.State(first).Moving() {
			t.Fatal("the move ended before the requests did")
		}
	})
}

// expectOnNewOwners reads the key from the two new owners that did not coordinate it.
func expectOnNewOwners(s *stage.Stage, via, coordinator int, values ...string) {
	defer s.Hold(stage.Any[*wire.Read]().To(coordinator)).Lift()
	s.Expect(s.Get(via, key, stage.ByMajority), values...)
}

func TestAWriteByOldOwnersIsFencedOnceTheyHaveBeenCopied(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 4}, func(t *testing.T, s *stage.Stage) {
		first, stale, leaver, heir := cast(t, s)
		news := s.Hold(stage.Any[*wire.State]().To(stale))
		s.StartLeave(first, leaver)
		s.AwaitCopied(leaver, first, heir)
		s.Hold(stage.Exchanges().From(first, heir))

		// The stale node and the leaver are a majority of the old set, and nobody will read them again.
		s.Hold(stage.Any[*wire.Store]().To(first))
		sent := s.Watch(stage.Any[*wire.Store]().From(stale).To(leaver))
		answer := s.StartPut(stale, key, "v", stage.ByMajority)
		if m := s.Await("the write reaches the leaver", sent); m.Body.(*wire.Store).Epoch >= s.State(leaver).Layout() {
			t.Fatal("the coordinator knew of the move")
		}
		news.Release()
		if r := <-answer; !r.OK() {
			t.Fatalf("the write was not repeated under the new epoch: %v", r)
		}
		s.AwaitLeft(leaver)
		expectOnNewOwners(s, heir, stale, "v")
	})
}

func TestAReadOfOldOwnersIsFencedOnceTheMoveHasFinished(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 5}, func(t *testing.T, s *stage.Stage) {
		first, second, leaver, heir := cast(t, s)
		others := s.Others(key)
		stale := others[0] + others[1] - heir
		news := s.Hold(stage.Any[*wire.State]().To(stale))
		departure := s.Hold(stage.Proposals().From(leaver))
		s.StartLeave(first, leaver)
		s.Await("the leaver owns nothing", departure)

		s.Hold(stage.Exchanges())
		s.Hold(stage.Any[*wire.Store]().To(second))
		s.Put(first, key, "v", stage.ByMajority)

		// Second and the leaver are a majority of the old set, and neither has the value.
		s.Hold(stage.Any[*wire.Read]().To(first))
		sent := s.Watch(stage.Any[*wire.Read]().From(stale).To(leaver))
		defer time.AfterFunc(time.Second, news.Release).Stop()
		read := s.Get(stale, key, stage.ByMajority)
		if m := s.Await("the read reaches the leaver", sent); m.Body.(*wire.Read).Epoch >= s.State(leaver).Layout() {
			t.Fatal("the reader knew of the move")
		}
		s.Expect(read, "v")
	})
}

func TestASourceWaitsForAWriteThatItAdmittedBeforeTheMove(t *testing.T) {
	const syncTime = 10 * time.Second
	stage.Run(t, stage.Config{Nodes: 4}, func(t *testing.T, s *stage.Stage) {
		first, stale, leaver, heir := cast(t, s)
		disk := s.Machine(leaver).Disk
		staleNews := s.Hold(stage.Any[*wire.State]().To(stale))
		news := s.Hold(stage.Any[*wire.State]().To(leaver))
		exchanges := s.Hold(stage.Exchanges())
		s.StartLeave(first, leaver)

		// The leaver begins to store the epoch, and admits a write that queues behind it.
		asked := len(news.Caught())
		s.Until("the leaver asks for the epoch", func() bool { return len(news.Caught()) > asked })
		release := disk.Hold()
		news.Release()
		synctest.Wait()
		s.Hold(stage.Any[*wire.Store]().To(first))
		answer := s.StartPut(stale, key, "v", stage.Query("pw=quorum&timeout=30000"))
		synctest.Wait()
		disk.SetSyncDelay(func() time.Duration { return syncTime })
		release()
		synctest.Wait()
		disk.SetSyncDelay(nil)

		sourced := s.Watch(stage.Exchanges().From(heir).To(leaver))
		exchanges.Lift()
		s.Await("the heir asks the leaver", sourced)
		if !s.State(leaver).Moving() || s.Stores(leaver, key) {
			t.Fatal("the leaver was not asked between storing the epoch and syncing the write")
		}
		// A new owner that is complete must not have the write brought by repair.
		s.AwaitCopied(leaver, first, heir)
		s.Hold(stage.Exchanges().From(first, heir))
		if r := <-answer; !r.OK() || s.State(stale).Moving() {
			t.Fatalf("the write was not acknowledged under the old epoch: %v", r)
		}
		staleNews.Release()
		s.AwaitLeft(leaver)
		expectOnNewOwners(s, heir, stale, "v")
	})
}

// CASSANDRA-2434.
func TestANewOwnerGetsAWriteThatOneOldOwnerMissed(t *testing.T) {
	for missed, name := range []string{"by the first that stays", "by the second that stays", "by the one that goes"} {
		for _, how := range []string{"leave", "remove"} {
			t.Run(how+", missed "+name, func(t *testing.T) {
				stage.Run(t, stage.Config{Nodes: 4}, func(t *testing.T, s *stage.Stage) {
					first, second, leaver, heir := cast(t, s)
					owners := s.Owners(key)
					repair := s.Hold(stage.Exchanges().From(owners[missed]))
					s.Hold(stage.Any[*wire.Store]().To(owners[missed]))
					s.Put(owners[(missed+1)%3], key, "v", stage.ByMajority)

					finish := s.Hold(stage.Proposals().From(first))
					if how == "leave" {
						s.StartLeave(second, leaver)
					} else {
						s.Crash(leaver)
						s.Change(second, removal(leaver))
					}
					s.AwaitCopied(second, heir)
					if s.Stores(owners[missed], key) {
						t.Fatal("the owner that missed the write got it too early")
					}
					if !s.Stores(heir, key) {
						t.Fatal("the new owner is complete without an acknowledged write")
					}

					repair.Lift()
					s.Await("the move is ready to finish", finish)
					for _, owner := range []int{first, second} {
						if !s.Stores(owner, key) {
							t.Errorf("n%d stays, and is complete without an acknowledged write", owner)
						}
					}
				})
			})
		}
	}
}

func TestReceiptsMoveWithTheirPartition(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 3}, func(t *testing.T, s *stage.Stage) {
		s.Put(0, key, "old", stage.Keyed("once"), stage.ByAll)
		s.Put(0, key, "new", stage.Over(s.Get(0, key)), stage.ByAll)
		for i := range 3 {
			s.Add()
			s.Leave(i)
		}
		owners := s.Owners(key)
		if owners[0] < 3 {
			t.Fatalf("the owners are %v, and one of them saw the first try", owners)
		}
		for _, owner := range owners {
			s.Put(owner, key, "old", stage.Keyed("once"))
			s.Expect(s.Get(owner, key, stage.ByAll), "new")
		}
	})
}
