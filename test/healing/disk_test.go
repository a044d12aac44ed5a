package healing

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/internal/node"
	"github.com/kvd/kvd/test/internal/fakedisk"
	"github.com/kvd/kvd/test/internal/stage"
	"github.com/kvd/kvd/test/internal/workload"
)

const (
	plenty     = 1 << 40
	nearlyFull = 100 << 20
	// stopLimit is how soon a node with a failed disk must have stopped.
	stopLimit = 30 * time.Second
)

func failWith(err error) func(*fakedisk.Disk) func() {
	return func(d *fakedisk.Disk) func() {
		d.FailWrites(err)
		return func() { d.FailWrites(nil) }
	}
}

var diskFaults = []struct {
	name, cause string
	inflict     func(*fakedisk.Disk) (repair func())
}{
	{"a failed sync", "fsync: input/output error", failWith(errors.New("fsync: input/output error"))},
	{"a read-only directory", syscall.EROFS.Error(), failWith(syscall.EROFS)},
	{"a write that hangs", "hangs", (*fakedisk.Disk).Hold},
	{"no space", "no space left", func(d *fakedisk.Disk) func() {
		d.SetFree(0)
		d.FailWrites(errors.New("no space left on device"))
		return func() { d.SetFree(plenty); d.FailWrites(nil) }
	}},
	{"almost no space", "no space left", func(d *fakedisk.Disk) func() {
		d.SetFree(1 << 20)
		return func() { d.SetFree(plenty) }
	}},
}

func expectStop(t *testing.T, s *stage.Stage, limit time.Duration, i int, cause string) {
	t.Helper()
	if err := s.AwaitStop(limit, i); err == nil || !strings.Contains(err.Error(), cause) {
		t.Fatalf("n%d stopped with %v, want %q", i, err, cause)
	}
}

// HDDS-17578.
func TestANodeWhoseDiskFailsUnderWritesStopsAndARestartCatchesUp(t *testing.T) {
	for _, fault := range diskFaults {
		t.Run(fault.name, func(t *testing.T) {
			stage.Run(t, stage.Config{Nodes: 3, Partitions: 4}, func(t *testing.T, s *stage.Stage) {
				const sick = 2
				s.Put(sick, key, "v", stage.ByAll)
				start, repair := time.Now(), fault.inflict(s.Machine(sick).Disk)
				// Each of these needs the sick node's word.
				var answers []<-chan workload.Response
				for via := range 3 {
					answers = append(answers, s.StartPut(via, fmt.Sprint("all-", via), "v", stage.ByAll))
				}
				for via, answer := range answers {
					if r := <-answer; r.OK() && !s.Stores(sick, fmt.Sprint("all-", via)) {
						t.Errorf("a write through n%d was acknowledged for a disk that does not have it", via)
					}
				}
				var keys []string
				for n := range 10 {
					keys = append(keys, fmt.Sprint("missed-", n))
					s.Put(n%2, keys[n], keys[n])
				}
				expectStop(t, s, stopLimit-time.Since(start), sick, fault.cause)
				if !s.Logged(fault.cause) {
					t.Error("the cause is not in the log")
				}

				repair()
				s.Start(sick)
				s.Within(10*time.Second, "it has caught up", func() bool { return s.Status(sick).Keys == s.Status(0).Keys })
				s.ExpectWhole(keys, "")
			})
		})
	}
}

// HDDS-17578.
func TestAnIdleNodeWhoseDiskFailsStopsAndDoesNotStartUntilItIsRepaired(t *testing.T) {
	for _, fault := range diskFaults {
		t.Run(fault.name, func(t *testing.T) {
			stage.Run(t, stage.Config{Nodes: 1}, func(t *testing.T, s *stage.Stage) {
				s.Put(0, key, "v")
				s.Pass(3 * time.Second)
				repair := fault.inflict(s.Machine(0).Disk)
				expectStop(t, s, stopLimit, 0, fault.cause)

				err := s.TryStart(t.Context(), 0)
				if err == nil {
					err = s.AwaitStop(stopLimit, 0)
				}
				if err == nil || !strings.Contains(err.Error(), fault.cause) {
					t.Fatalf("a start on the broken disk ended with %v", err)
				}
				repair()
				s.Start(0)
				s.Expect(s.Get(0, key), "v")
			})
		})
	}
}

func TestNearlyFullDisksRefuseNewValuesWhileReadsAndDeletesGoOn(t *testing.T) {
	stage.Run(t, sweeping(4), func(t *testing.T, s *stage.Stage) {
		keys := s.Fill(4, "")
		setFree := func(free int64) {
			for _, i := range s.Running() {
				s.Machine(i).Disk.SetFree(free)
			}
			s.Until("all have noticed", func() bool {
				return s.All(func(status admin.Status) bool { return (len(status.Warnings) > 0) == (free == nearlyFull) })
			})
		}
		setFree(nearlyFull)
		if s.Warning(0, "disk-nearly-full") == "" {
			t.Error("status does not say that the disk is nearly full")
		}
		for via, k := range keys {
			r := s.TryPut(via, key, "v")
			if r.Status != http.StatusInsufficientStorage || r.Outcome != workload.NotApplied || !strings.Contains(r.Body, "nearly full") {
				t.Errorf("a put through n%d: %v", via, r)
			}
			s.Expect(s.Get(via, k), k)
			s.Delete(via, k)
			s.Expect(s.Get(via, k))
		}
		s.Until("the deletes have freed their space", s.Forgotten)
		s.Expect(s.Get(0, key, stage.ByAll))

		setFree(plenty)
		s.Put(0, key, "v", stage.ByAll)
	})
}

func TestOneNearlyFullOwnerFailsNoWrite(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 3}, func(t *testing.T, s *stage.Stage) {
		s.Machine(0).Disk.SetFree(nearlyFull)
		s.Until("it has noticed", func() bool { return s.Warning(0, "disk-nearly-full") != "" })
		for via := range 3 {
			s.Put(via, key, stage.Name(via))
		}
		if s.Stores(0, key) {
			t.Error("the full disk took a new value")
		}
		s.Expect(s.Get(0, key), "n0", "n1", "n2")
	})
}

func TestANodeRestoredFromAnOldCopyOfItsDiskIsRefused(t *testing.T) {
	stage.Run(t, sweeping(3), func(t *testing.T, s *stage.Stage) {
		s.Put(0, key, "v", stage.ByAll)
		awaitFirstSweep(s)
		old := s.Machine(2).Disk.Clone()
		s.Delete(0, key, stage.ByAll)
		s.Until("the delete is forgotten", s.Forgotten)
		s.Crash(2)
		s.Machine(2).Disk = old

		// Until it hears of the sweeps it offers the deleted value to readers and to repair.
		news, asked := s.Hold(stage.Any[*wire.State]().To(2)), s.Watch(stage.Exchanges().To(2))
		s.Start(2)
		if r := s.TryGet(2, key); r.OK() {
			t.Errorf("the restored node showed %v", r)
		}
		s.Await("repair turns to it", asked)
		s.Expect(s.Get(0, key))
		news.Release()
		expectStop(t, s, 10*time.Second, 2, "--replace n2")

		s.Wipe(2)
		s.Start(2, func(n *node.Settings) { n.Replace = "n2" })
		s.WaitSettled()
		expectGone(t, s)
	})
}
