package moves

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/internal/node"
	"github.com/kvd/kvd/test/internal/rig"
	"github.com/kvd/kvd/test/internal/stage"
)

func removal(i int) admin.Change { return admin.Change{Action: admin.Remove, Name: stage.Name(i)} }

func expectError(t *testing.T, err error, cause string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), cause) {
		t.Fatalf("got %v, want an error with %q", err, cause)
	}
}

func expectRefusal(t *testing.T, s *stage.Stage, change admin.Change, cause string) {
	t.Helper()
	before := s.State(0).Epoch()
	_, err := s.TryChange(0, change)
	if expectError(t, err, cause); !errors.As(err, new(admin.Refusal)) || s.State(0).Epoch() != before {
		t.Fatalf("%+v was not cleanly refused: %v", change, err)
	}
}

func TestADeadMemberIsRemovedAndItsCopiesAreMadeAgain(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 4, Partitions: 8}, func(t *testing.T, s *stage.Stage) {
		keys := s.Fill(30, "")
		expectRefusal(t, s, removal(3), "it is running")
		expectRefusal(t, s, removal(9), "no member is named")
		s.Crash(3)
		s.Until("it seems down", func() bool { return s.SeemDown(0, 3) })
		expectRefusal(t, s, admin.Change{Action: admin.Leave, Name: "n3"}, "is down")

		s.SlowDisks(5 * time.Millisecond)
		stop := s.Load(0, 1, 2)
		s.Change(0, removal(3))
		s.WaitSettled()
		stop()
		s.ExpectWhole(keys, "")
		s.Crash(2)
		expectRefusal(t, s, removal(2), "--force")
	})
}

func TestRemovingAMajorityOfAPartitionsOwnersTakesForce(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 5}, func(t *testing.T, s *stage.Stage) {
		keys := s.Fill(3, "")
		owners := s.Owners(key)
		s.Crash(owners[1])
		s.Crash(owners[2])
		s.Change(0, removal(owners[1]))
		last := removal(owners[2])
		expectRefusal(t, s, last, "--force")
		last.Force = true
		s.Change(0, last)
		s.WaitSettled()
		s.ExpectWhole(keys, "")
	})
}

func TestLosingTheOnlyNodeThatKnowsOfAMovesEndIsASecondLoss(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 3, Partitions: 2}, func(t *testing.T, s *stage.Stage) {
		s.Put(0, "k", "v")
		before := s.State(0).Epoch()
		knows := func(i int) bool { return s.State(i).Epoch() > before && s.State(i).Settled() }
		replace := func(i int) func(*node.Settings) {
			s.Crash(i)
			s.Wipe(i)
			return func(n *node.Settings) { n.Replace = stage.Name(i) }
		}
		mute := s.Hold(func(m rig.Message) bool { return m.From == "n0" && knows(0) || m.From == "n1" && knows(1) })
		s.Start(2, replace(2))
		s.Until("one voter has learnt that the move is over", func() bool { return knows(0) || knows(1) })
		lost := slices.IndexFunc([]int{0, 1}, knows)
		asReplacement := replace(lost)
		mute.Lift()
		s.Pass(time.Minute)

		other := 1 - lost
		expectError(t, s.TryStart(t.Context(), lost, asReplacement), "without a majority of owners")
		if s.Warning(other, "no-majority") == "" || !s.Stores(other, "k") || !s.Stores(2, "k") {
			t.Errorf("the survivors must keep the key and say what is wrong: %+v", s.Status(other))
		}
	})
}

func TestAReplacementTakesOverTheDeadMembersPartitionsAndNoOthersMove(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 5, Partitions: 16}, func(t *testing.T, s *stage.Stage) {
		keys := s.Fill(30, "")
		held := func() map[string]string {
			byName := map[string]string{}
			for _, m := range s.State(0).Members() {
				byName[m.Name] = fmt.Sprint(s.State(0).Held(m.ID))
			}
			return byName
		}
		before := held()
		replace := func(n *node.Settings) { n.Replace = "n4" }
		expectError(t, s.TryStart(t.Context(), s.NewMachine(), replace), "it is running")

		s.Crash(4)
		s.Wipe(4)
		s.Start(4, replace)
		s.WaitSettled()
		if after := held(); !reflect.DeepEqual(after, before) {
			t.Errorf("the partitions were %v, and are %v", before, after)
		}
		s.ExpectWhole(keys, "")
		// A supervisor restarts it with the same flags.
		s.Restart(4, replace)
		s.Until("all is well", s.Healthy)
	})
}

func TestADryRunChangesNothingAndForetellsTheTransfers(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 4, Partitions: 8}, func(t *testing.T, s *stage.Stage) {
		s.Fill(40, strings.Repeat(".", 1000))
		before, leavers := s.State(0).Epoch(), s.Status(3)
		plan := s.Change(0, admin.Change{Action: admin.Leave, Name: "n3", DryRun: true})
		if s.Pass(time.Second); s.State(0).Epoch() != before {
			t.Fatal("the dry run changed the cluster")
		}
		held := map[string]int64{}
		for i := range 3 {
			held[stage.Name(i)] = s.Status(i).Bytes
		}
		partitions := 0
		for _, transfer := range plan.Transfers {
			held[transfer.To] += transfer.Bytes
			partitions += transfer.Partitions
		}
		if want := leavers.Members[3].Partitions; partitions != want {
			t.Errorf("the plan moves %d partitions, and the leaver has %d", partitions, want)
		}

		batches := s.Watch(stage.Such(func(m *wire.Rows) bool { return len(m.Rows) > 0 }))
		s.Leave(3)
		for _, m := range batches.Caught() {
			if !slices.ContainsFunc(plan.Transfers, func(tr admin.Transfer) bool { return tr.From == m.From && tr.To == m.To }) {
				t.Errorf("%s sent %s data, against the plan %+v", m.From, m.To, plan)
			}
		}
		for i := range 3 {
			if got, want := s.Status(i).Bytes, held[stage.Name(i)]; got != want {
				t.Errorf("n%d holds %d bytes, and the plan came to %d", i, got, want)
			}
		}
	})
}

func TestStatusSaysWhatAMoveIsWaitingFor(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 4}, func(t *testing.T, s *stage.Stage) {
		first, _, leaver, heir := cast(t, s)
		keys := s.Fill(3, "")
		awaitReason := func(reason string) {
			t.Helper()
			s.Until("status says: "+reason, func() bool {
				return slices.ContainsFunc(s.Status(first).Move.WaitingFor, func(why string) bool { return strings.Contains(why, reason) })
			})
		}
		exchanges := s.Hold(stage.Exchanges().From(heir))
		s.StartLeave(first, leaver)
		awaitReason(stage.Name(heir) + " is held up: " + stage.Name(leaver) + ": no answer")
		s.Crash(heir)
		awaitReason(stage.Name(heir) + " is down")
		exchanges.Lift()

		batches := s.Hold(stage.Any[*wire.Rows]())
		s.Start(heir)
		s.Within(20*time.Second, "status names a source that sends no batch", func() bool {
			return strings.Contains(strings.Join(s.Status(first).Move.WaitingFor, ";"), stage.Name(heir)+" is held up: "+stage.Name(leaver))
		})
		batches.Release()
		s.AwaitLeft(leaver)
		s.ExpectWhole(keys, "")
	})
}

func TestTheTransferRateBoundsAMoveAndStatusEstimatesItsEnd(t *testing.T) {
	const rate = 20_000
	stage.Run(t, stage.Config{Nodes: 1, Partitions: 64, TransferRate: rate}, func(t *testing.T, s *stage.Stage) {
		padding := strings.Repeat(".", 2000)
		keys := s.Fill(200, padding)
		least := time.Duration(s.Status(0).Bytes) * time.Second / rate
		start := time.Now()
		s.Start(s.NewMachine())
		s.Pass(least / 2)
		move := s.Status(0).Move
		if move == nil || move.CopiesDone == 0 || move.CopiesDone == move.Copies {
			t.Fatalf("half way through, the move is %+v", move)
		}
		if move.BytesPerSecond < rate/2 || move.BytesPerSecond > rate*3/2 {
			t.Errorf("the rate is %d, and the limit %d", move.BytesPerSecond, rate)
		}
		halfway := time.Now()
		s.WaitSettled()
		if took := time.Since(start); took < least*9/10 || took > least*3/2 {
			t.Errorf("the move took %s, and the limit allows for %s", took, least)
		}
		if left := time.Since(halfway).Seconds(); float64(move.SecondsLeft) < left/2 || float64(move.SecondsLeft) > left*2 {
			t.Errorf("the estimate was %d s, and %.0f s were left", move.SecondsLeft, left)
		}
		s.ExpectWhole(keys[:20], padding)
	})
}

func TestReplicasChangeUnderLoad(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 5, Partitions: 8}, func(t *testing.T, s *stage.Stage) {
		keys := s.Fill(20, "")
		s.SlowDisks(5 * time.Millisecond)
		expectRefusal(t, s, admin.Change{Action: admin.SetReplicas}, "replicas")
		stop := s.Load(0, 2, 4)
		for _, replicas := range []int{5, 1, 3} {
			s.Change(1, admin.Change{Action: admin.SetReplicas, Replicas: replicas})
			s.WaitSettled()
			if owners := s.Owners(key); len(owners) != replicas {
				t.Fatalf("the owners are %v, want %d", owners, replicas)
			}
			s.ExpectWhole(keys, "")
		}
		stop()
	})
}

func TestZonesAndWeightsChangeOnALiveCluster(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 4, Partitions: 16, Replicas: 2}, func(t *testing.T, s *stage.Stage) {
		keys := s.Fill(30, "")
		update := func(i int, zone string, weight int) {
			s.Restart(i, func(n *node.Settings) { n.Zone, n.Weight = zone, weight })
			s.Until("the change is agreed", func() bool { m := s.Status(0).Members[i]; return m.Zone == zone && m.Weight == weight })
			s.WaitSettled()
			s.ExpectWhole(keys, "")
		}
		update(2, "east", 1)
		update(3, "east", 3)
		for _, k := range keys {
			if owners := s.Owners(k); owners[0] > 1 || owners[1] < 2 {
				t.Fatalf("%s is on %v, in one zone", k, owners)
			}
		}
		var shares []int
		for _, m := range s.Status(0).Members {
			shares = append(shares, m.Partitions)
		}
		if want := []int{8, 8, 4, 12}; !slices.Equal(shares, want) {
			t.Errorf("the shares are %v, want %v", shares, want)
		}
	})
}

func TestANodeThatIsOnlyRumouredToBeDownMayLeave(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 4}, func(_ *testing.T, s *stage.Stage) {
		const leaver = 3
		s.Partition(leaver)
		s.Until("it seems down", func() bool { return s.SeemDown(0, leaver) })
		s.Net.Heal()
		s.StartLeave(0, leaver)
		s.AwaitLeft(leaver)
	})
}
