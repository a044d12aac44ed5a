package identity

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/internal/node"
	"github.com/kvd/kvd/test/internal/fakedisk"
	"github.com/kvd/kvd/test/internal/rig"
	"github.com/kvd/kvd/test/internal/stage"
	"github.com/kvd/kvd/test/internal/workload"
)

const a, b, c = 0, 1, 2

func stop(t *testing.T, s *stage.Stage, i int) {
	t.Helper()
	if err := s.Machine(i).Node().Close(); err != nil {
		t.Fatal(err)
	}
}

// cannotTell checks that neither a read nor a listing through each node takes the key for absent.
func cannotTell(t *testing.T, s *stage.Stage, key string, nodes ...int) {
	t.Helper()
	for _, via := range nodes {
		if s.Machine(via).Node().Serving(t.Context()) == nil || s.Status(via).Service.State != admin.Unavailable {
			t.Errorf("n%d is ready, or says: %s", via, s.Status(via).Service.Text)
		}
		if r := s.TryGet(via, key); r.Status != http.StatusServiceUnavailable {
			t.Fatalf("a read through n%d got %v, want 503", via, r)
		}
		r, err := s.Client(via).Do(t.Context(), http.MethodGet, "/buckets/stage/keys?keys=true", "", workload.Options{})
		if err != nil || r.Status != http.StatusServiceUnavailable {
			t.Fatalf("a listing through n%d got %v, %v, want 503", via, r, err)
		}
	}
}

// loseAWrite leaves all three nodes down, with a write on a alone, since c's disk has gone back to before it.
func loseAWrite(s *stage.Stage, old *fakedisk.Disk) {
	s.Put(a, "k", "kept")
	s.Crash(a)
	s.Crash(c)
	s.Machine(c).Disk = old
}

func TestAnOldCopyDoesNotCountUntilItHasCaughtUp(t *testing.T) {
	// Each copies c's disk, and stops b.
	copies := map[string]func(*testing.T, *stage.Stage) *fakedisk.Disk{
		"of a stopped node": func(t *testing.T, s *stage.Stage) *fakedisk.Disk {
			stop(t, s, c)
			old := s.Machine(c).Disk.Clone()
			s.Start(c)
			s.Crash(b)
			return old
		},
		"just before the witness stops": func(t *testing.T, s *stage.Stage) *fakedisk.Disk {
			old := s.Machine(c).Disk.Clone()
			stop(t, s, b)
			return old
		},
		"seconds before the witness crashes": func(_ *testing.T, s *stage.Stage) *fakedisk.Disk {
			old := s.Machine(c).Disk.Clone()
			s.Pass(7 * time.Second)
			s.Crash(b)
			return old
		},
	}
	for name, copyAndStopB := range copies {
		for _, order := range [][]int{{b, c}, {c, b}} {
			t.Run(name+", "+stage.Name(order[0])+" first", func(t *testing.T) {
				stage.Run(t, stage.Config{Nodes: 3}, func(t *testing.T, s *stage.Stage) {
					loseAWrite(s, copyAndStopB(t, s))
					s.Start(order[0])
					s.Pass(time.Minute) // long enough for a lone copy to count past what it has lost
					s.Start(order[1])
					cannotTell(t, s, "k", b, c)
					if text := s.Warning(c, "old-copy"); !strings.Contains(text, "n0") {
						t.Errorf("the warning %q does not say that c waits for n0", text)
					}

					// By now b has seen c's new run, so only c itself knows that it is behind.
					s.Restart(c)
					cannotTell(t, s, "k", b, c)

					s.Start(a)
					s.Until("c has caught up", func() bool { return s.Warning(c, "old-copy") == "" })
					s.Crash(a)
					s.Expect(s.Get(b, "k"), "kept")
				})
			})
		}
	}
}

func TestAnOldCopyThatMeetsItsWitnessInMidRequestDoesNotCount(t *testing.T) {
	for _, via := range []int{b, c} {
		t.Run("through "+stage.Name(via), func(t *testing.T) {
			stage.Run(t, stage.Config{Nodes: 3}, func(t *testing.T, s *stage.Stage) {
				old := s.Machine(c).Disk.Clone()
				stop(t, s, b)
				loseAWrite(s, old)
				s.Partition(c)
				s.Start(b)
				s.Start(c)
				time.AfterFunc(20*time.Millisecond, s.Net.Heal)
				if r := s.TryGet(via, "k"); r.Status != http.StatusServiceUnavailable {
					t.Fatalf("the read got %v, want 503", r)
				}
			})
		})
	}
}

func TestAnOldCopyIsFoundOutBeforeItReads(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 3}, func(t *testing.T, s *stage.Stage) {
		old := s.Machine(c).Disk.Clone()
		stop(t, s, b)
		loseAWrite(s, old)
		// Only b can connect, so c learns nothing from a handshake of its own.
		s.Net.Cut(stage.Name(c), stage.Name(b))
		s.Start(b)
		s.Start(c)
		if s.Pass(10 * time.Second); s.Warning(c, "old-copy") == "" {
			t.Fatal("c takes requests from its witness, and does not know that it is behind")
		}
	})
}

func TestANodeThatHasOnlyCrashedCountsAtOnce(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 3}, func(_ *testing.T, s *stage.Stage) {
		s.Crash(a)
		s.Put(b, "k", "kept")
		for i := range 100 {
			s.Pass(time.Duration(i) * 13 * time.Millisecond)
			s.Restart(b + i%2)
			s.Expect(s.Get(c, "k"), "kept")
		}
	})
}

func TestAClusterStartsFromSnapshotsOfDifferentAges(t *testing.T) {
	// Sweeps finish between the snapshots, too.
	stage.Run(t, stage.Config{Nodes: 5, Partitions: 8, SweepInterval: time.Second}, func(_ *testing.T, s *stage.Stage) {
		s.Until("a sweep has finished", func() bool { return s.State(a).Swept() > 0 })
		keys := s.Fill(20, "")
		var snapshots []*fakedisk.Disk
		for i := range s.Size() {
			snapshots = append(snapshots, s.Machine(i).Disk.Clone())
			s.Put(i, "later", stage.Name(i))
			s.Pass(6 * time.Second)
		}
		for i, snapshot := range snapshots {
			s.Crash(i)
			s.Machine(i).Disk = snapshot
		}
		for i := range snapshots {
			s.Start(i)
		}
		s.ExpectWhole(keys, "")
		s.Until("no warning is left", s.Healthy)
		s.Add()
	})
}

func TestOldCopiesCatchUpWithADamagedOwnerAndDoNotDenyWhatItLost(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 3}, func(t *testing.T, s *stage.Stage) {
		old := map[int]*fakedisk.Disk{b: s.Machine(b).Disk.Clone(), c: s.Machine(c).Disk.Clone()}
		s.Put(a, "kept", "v", stage.ByAll)
		s.Put(a, "lost", "v", stage.ByAll)
		s.Pass(7 * time.Second)
		for i, disk := range old {
			s.Crash(i)
			s.Machine(i).Disk = disk
		}
		s.Corrupt(a, "lost")
		s.Start(b)
		s.Start(c)

		s.Until("both have caught up", func() bool { return s.Warning(b, "old-copy")+s.Warning(c, "old-copy") == "" })

		s.Pass(10 * time.Second)
		for via := range 3 {
			s.Expect(s.Get(via, "kept", stage.ByAll), "v")
			if r := s.TryGet(via, "lost"); r.Status != http.StatusServiceUnavailable {
				t.Fatalf("a read of the lost key through n%d got %v, want 503", via, r)
			}
		}
		s.Put(b, "lost", "again")
		s.Until("no warning is left", s.Healthy)
		s.Expect(s.Get(c, "lost", stage.ByAll), "again")
	})
}

// Only B still holds the write, and may mark its record as damaged on hearing of the damage at A.
func TestOldCopiesThatTakeOverDamageKeepTheWriteThatOneOfThemHolds(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 3}, func(_ *testing.T, s *stage.Stage) {
		old := map[int]*fakedisk.Disk{c: s.Machine(c).Disk.Clone()}
		s.Put(a, "k", "v", stage.ByAll)
		old[b] = s.Machine(b).Disk.Clone()
		s.Pass(7 * time.Second)
		for i, disk := range old {
			s.Crash(i)
			s.Machine(i).Disk = disk
		}
		s.Corrupt(a, "k")
		// C may get the write from B, and then nothing would make A look at its record.
		s.TryGet(a, "k", stage.Query("r=1&timeout=100"))
		s.Until("A has noticed the damage", func() bool { return s.Machine(a).Node().Host.Usage().Damaged == 1 })
		s.Start(c)
		s.Start(b)

		s.Until("no warning is left", s.Healthy)

		s.Expect(s.Get(c, "k", stage.ByAll), "v")
	})
}

func TestAnOldCopyDoesNotVoteAgainstWhatItHasAccepted(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 3}, func(t *testing.T, s *stage.Stage) {
		old := s.Machine(c).Disk.Clone()
		stop(t, s, b)
		s.Change(a, admin.Change{Action: admin.SetReplicas, Replicas: 4})
		s.Crash(a)
		s.Crash(c)
		s.Machine(c).Disk = old
		s.Start(b)
		s.Start(c)
		if plan, err := s.TryChange(b, admin.Change{Action: admin.SetReplicas, Replicas: 5}); err == nil {
			t.Fatalf("epoch %d was chosen twice", plan.Epoch)
		}
	})
}

func TestAnOldCopyRecallsAVoteWhoseOutcomeNobodyKnows(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 3}, func(t *testing.T, s *stage.Stage) {
		old := s.Machine(c).Disk.Clone()
		stop(t, s, b)
		// Both a and c accept, so the change is chosen, but nobody hears of that.
		deaf := s.Hold(stage.Such(func(v *wire.Vote) bool { return v.Granted }).From(c))
		go func() { _, _ = s.TryChange(a, admin.Change{Action: admin.SetReplicas, Replicas: 4}) }()
		s.Await("c promises", deaf).Deliver()
		s.Until("c accepts", func() bool { return len(deaf.Caught()) > 1 })
		s.Crash(a)
		s.Crash(c)
		deaf.Lift()

		s.Machine(c).Disk = old
		quiet := s.Hold(rig.Is[*wire.Prepare])
		for _, i := range []int{a, b, c} {
			s.Start(i)
		}
		s.Until("c has caught up", func() bool { return s.Warning(c, "old-copy") == "" })
		s.Crash(a)
		quiet.Lift()
		s.Pass(time.Minute)
		if got := s.State(b).Replicas(); got != 4 {
			t.Fatalf("the chosen change was forgotten: there are %d replicas", got)
		}
	})
}

func TestAMoveDoesNotTakeAnOldCopyForASource(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 5}, func(t *testing.T, s *stage.Stage) {
		owners := s.Owners("k")
		holder, witness, copied := owners[0], owners[1], owners[2]
		old := s.Machine(copied).Disk.Clone()
		stop(t, s, witness)
		s.Partition(holder, copied) // so that no fallback gets a hint
		s.Put(holder, "k", "kept")
		s.Crash(holder)
		s.Crash(copied)
		s.Net.Heal()
		s.Machine(copied).Disk = old
		s.Start(witness)
		s.Start(copied)

		_, err := s.TryChange(witness, admin.Change{Action: admin.Remove, Name: stage.Name(holder)})
		wantError(t, err, "old copy", "--force")

		s.Change(witness, admin.Change{Action: admin.SetReplicas, Replicas: 4})
		s.Pass(time.Minute)
		if s.Status(witness).Move.CopiesDone > 0 {
			t.Fatal("a new owner took the old copy for one of a majority")
		}
	})
}

func TestFailedStartsDoNotMakeAnOldCopy(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 3}, func(t *testing.T, s *stage.Stage) {
		s.Put(a, "k", "kept")
		s.Crash(a)
		stop(t, s, c)
		for range 100 {
			refused(t, s, c, func(n *node.Settings) { n.PeerAddr = s.Machine(b).PeerAddr }, "cannot listen")
		}
		s.Start(c)
		s.Expect(s.Get(b, "k"), "kept")
	})
}

// grownFrom returns a copy of the founder's disk from when it was alone, having grown the cluster and crashed the founder.
func grownFrom(s *stage.Stage, joiners int) *fakedisk.Disk {
	alone := s.Machine(a).Disk.Clone()
	for range joiners {
		s.Add()
	}
	s.Put(b, "k", "kept", stage.ByAll)
	s.Crash(a)
	return alone
}

func TestAFoundersCopyFromWhenItWasAloneDoesNotCountByItself(t *testing.T) {
	for _, away := range []time.Duration{0, 3 * time.Second, time.Minute} {
		stage.Run(t, stage.Config{Nodes: 1, Partitions: 16}, func(_ *testing.T, s *stage.Stage) {
			s.Machine(a).Disk = grownFrom(s, 4)
			s.Pass(away)
			s.Start(a, asIs())
			s.Expect(s.Get(a, "k"), "kept")
			s.ExpectWhole(s.Fill(10, ""), "")
		})
	}
}

func TestAnOldCopyThatRanAsAClusterOfItsOwnStops(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 1, SweepInterval: 10 * time.Second}, func(t *testing.T, s *stage.Stage) {
		s.Machine(a).Disk = grownFrom(s, 2)
		s.Partition(a)
		s.Start(a, asIs())
		s.Until("the copy's sweeps have taken it to a later epoch", func() bool { return s.State(a).Epoch() > s.State(b).Epoch() })
		s.Net.Heal()
		if s.Pass(time.Minute); s.State(b).Size() != 3 || !s.Stores(b, "k") {
			t.Fatalf("the cluster was harmed: b has %d members", s.State(b).Size())
		}
		wantError(t, s.AwaitStop(0, a), "a cluster of its own", "--replace n0")
	})
}

func TestSnapshotsOnEitherSideOfTheSweepAfterAnOutageStart(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 3, SweepInterval: 20 * time.Second, RetryWindow: time.Minute}, func(_ *testing.T, s *stage.Stage) {
		for range 2 {
			horizon, early := s.State(a).Horizon(), s.Machine(c).Disk.Clone()
			for s.Pass(2 * time.Second); s.State(a).Horizon() <= horizon+int64(2*time.Minute); s.Pass(2 * time.Second) {
				early = s.Machine(c).Disk.Clone()
			}
			s.Crash(c)
			s.Machine(c).Disk = early
			s.Start(c)
			s.Until("c counts", s.Healthy)

			// The horizon leaps at the cluster's second sweep, and again at the second after an outage.
			s.Crash(b)
			s.Pass(5 * time.Minute)
			s.Start(b)
		}
	})
}
