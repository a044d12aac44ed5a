//go:build unix

package chaos

import (
	"fmt"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/test/internal/history"
	"github.com/kvd/kvd/test/internal/workload"
)

func TestAReturningNodeCatchesUpWithoutAClientsRead(t *testing.T) {
	shareMachine(t)
	// Three nodes have no fallback, so only an exchange can do it. Five have hints too.
	for _, size := range sized([]int{3}, []int{3, 5}) {
		t.Run(fmt.Sprint(size, " nodes"), func(t *testing.T) {
			nodes, l := newCluster(t).form(size), newLedger(t)
			away, others := nodes[0], nodes[1:]
			// Enough that the node, which owns 3 in every size keys, misses the number.
			missed := sized(200, 10_000)
			writes := missed * size / 3
			l.put(writes/4, nodes...)
			l.awaitHeld(3, nodes...)
			kill(away)
			l.put(writes-writes/4, others...)
			l.remove(writes/4, others...)

			began := time.Now()
			start(away)
			l.awaitHeld(3, nodes...)
			within(t, 10*time.Second, fmt.Sprintf("catching up on about %d writes and deletes", missed), began)
			l.wantCopies(3, away)
		})
	}
}

func TestTombstonesStayWhileANodeIsAwayAndGoAfterItsReturn(t *testing.T) {
	shareMachine(t)
	interval := sized(200*time.Millisecond, time.Second)
	nodes, l := newCluster(t, "--retry-window", interval.String(), "--sweep-interval", interval.String()).form(3), newLedger(t)
	away, others, deleted := nodes[2], nodes[:2], sized(30, 2000)
	l.put(2*deleted, nodes...)
	l.awaitHeld(3, nodes...)
	kill(away)
	l.remove(deleted, others...)
	for range sized(10, 20) {
		time.Sleep(interval)
		for _, n := range others {
			if held := n.status().Tombstones; held != int64(deleted) {
				t.Fatalf("%s holds %d of %d tombstones while a member is away", n.name, held, deleted)
			}
		}
	}

	began := time.Now()
	start(away)
	for _, n := range nodes {
		n.await(func(s admin.Status) error {
			return unless(s.Keys == int64(deleted) && s.Tombstones+s.Receipts == 0, "%d keys, %d tombstones and %d receipts", s.Keys, s.Tombstones, s.Receipts)
		})
	}
	within(t, 30*time.Second, "forgetting", began)
	l.wantRead("r=all", nodes...)
}

// diskUse counts allocated blocks, since Badger's files are sparse.
func (n *node) diskUse() (bytes int64) {
	entries, err := os.ReadDir(n.dir)
	must(n.t, err)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil { // or it has just been deleted
			bytes += info.Sys().(*syscall.Stat_t).Blocks * 512
		}
	}
	return bytes
}

func TestDiskUseLevelsOffUnderOverwritesAndDeletes(t *testing.T) {
	shareMachine(t)
	// Badger keeps small values in its tables and large ones in logs, and reclaims each in its own way.
	for _, valueBytes := range sized([]int{256 << 10}, []int{1500, 64 << 10}) {
		t.Run(fmt.Sprint(valueBytes, " bytes"), func(t *testing.T) {
			nodes := newCluster(t, "--retry-window", "1s", "--sweep-interval", "1s").form(sized(1, 3))
			run := workload.Start(workload.Config{
				Seed: 1, HTTP: nodes[0].HTTP, URLs: urlsOf(nodes), Targets: nodes[0].newTargets("churn", history.Register, sized(8, 200)),
				Clients: sized(2, 16), Mix: []workload.Action{workload.BlindPut, workload.BlindPut, workload.BlindPut, workload.BlindRemove},
				Padding: valueBytes, Pause: time.Duration(valueBytes) * sized[time.Duration](50, 400), Timeout: requestTimeout(),
			})
			defer run.Stop()
			written := func() int64 { return int64(run.Len()) * int64(valueBytes) * 3 / 4 }
			if *full {
				wantLevel(t, nodes[0], written)
			} else {
				eventually(t, func() error {
					total, used := written(), nodes[0].diskUse()
					return unless(total > 32<<20 && used < total/2, "%d MiB are used after %d were written", used>>20, total>>20)
				})
			}
			run.Stop()
			wantNoFailure(t, run.History().Ops)
		})
	}
}

// wantLevel compares the peaks of disk use while successive equal amounts are written.
func wantLevel(t *testing.T, n *node, written func() int64) {
	const periods, periodBytes = 4, 128 << 20
	peaks := make([]int64, periods)
	for i := range peaks {
		eventually(t, func() error {
			peaks[i] = max(peaks[i], n.diskUse()>>20)
			return unless(written() >= int64(i+1)*periodBytes, "only %d MiB have been written", written()>>20)
		})
	}
	t.Logf("peak MiB on disk while each %d MiB was written: %v", periodBytes>>20, peaks)
	if early, late := slices.Max(peaks[:periods/2]), slices.Max(peaks[periods/2:]); late > early+periodBytes>>20/4 {
		t.Errorf("the peak grew from %d to %d MiB", early, late)
	}
}
